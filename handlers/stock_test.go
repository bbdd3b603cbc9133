package handlers_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/waypost-bus/waypost/handlers"
	"github.com/waypost-bus/waypost/handlers/stocktest"
	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

func TestLinked(t *testing.T) { stocktest.Run(t, nil) }

type host struct {
	abi.Host
	properties map[string]string
}

func (h host) Property(name string) string { return h.properties[name] }

// Messages share what is compiled, and nothing else.
func TestMessagesAtOnce(t *testing.T) {
	h := host{properties: map[string]string{
		"schema": `{"required":["a"]}`, "set": `a = {"l": body.a.map(n, n), "k": {"x": 1}["x"]}`, "fields": "**.k",
	}}
	var all sync.WaitGroup
	for n := range 64 {
		all.Go(func() {
			res := abi.Result{Body: fmt.Appendf(nil, `{"a":[%d.50]}`, n)}
			for _, name := range []string{"validate", "transform", "mask"} {
				stock, _ := handlers.Find(name)
				res = sdk.Invoke(stock.Handle, h, nil, res.Body)
			}
			if want := fmt.Sprintf(`{"a":{"l":[%d.50],"k":"***"}}`, n); string(res.Body) != want {
				t.Errorf("got %s %s, want %s", res.Body, res.Detail, want)
			}
		})
	}
	all.Wait()
}
