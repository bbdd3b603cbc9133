package runtime

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/waypost-bus/waypost/internal/testguest"
	"github.com/waypost-bus/waypost/runtime/guard"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// BenchmarkTimeLimit runs the same guest with and without the loop counter, in
// alternating bursts, and reports what the counter adds.
func BenchmarkTimeLimit(b *testing.B) {
	order := `{"id":"0000012345","customer":{"name":"Dana Whitlock","email":"dana@example.com"},"card":"4111111111111111",` +
		`"items":[{"sku":"kettle-blue","count":2,"price":34.5},{"sku":"teapot","count":1,"price":19}],"city":"Leeds"}`
	for _, c := range []struct{ name, guest, do, body string }{
		{"upper/220B", "bench/upper", "", order},
		{"upper/64KiB", "bench/upper", "", strings.Repeat(order, 300)},
		{"json/220B", testguest.Probe, "json", order},
	} {
		b.Run(c.name, func(b *testing.B) {
			wasm := testguest.Wasm(b, c.guest)
			guarded, err := Load(b.Context(), c.guest, wasm, "")
			if err != nil {
				b.Fatal(err)
			}
			defer guarded.Close()
			parsed, _ := guard.Parse(wasm)
			bare := &Module{minMemory: parsed.MinMemory}
			if err := bare.compile(b.Context(), wasm, ""); err != nil {
				b.Fatal(err)
			}
			defer bare.Close()

			var handlers [2]*Handler
			for i, m := range []*Module{bare, guarded} {
				limits := Limits{Timeout: time.Minute, Memory: 128 << 20, MaxMessage: 4 << 20}
				if handlers[i], err = NewHandler(b.Context(), m, Options{Name: c.name, Limits: limits, Log: slog.Default()}); err != nil {
					b.Fatal(err)
				}
				defer handlers[i].Close()
			}
			call := Call{Header: abi.Header("Bus-Id: 1\r\n"), Body: []byte(c.body), Properties: map[string]string{"do": c.do}}
			const burst = 100
			var took [2]time.Duration
			for b.Loop() {
				for i, h := range handlers {
					started := time.Now()
					for range burst {
						if res := h.Call(b.Context(), call); res.Outcome != abi.Pass {
							b.Fatal(res.Detail)
						}
					}
					took[i] += time.Since(started)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(took[1])/float64(b.N*burst), "ns/message")
			b.ReportMetric(100*(float64(took[1])/float64(took[0])-1), "%overhead")
		})
	}
}
