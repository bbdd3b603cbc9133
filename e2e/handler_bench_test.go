package e2e

import (
	"database/sql"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

var withRust = flag.Bool("rust", false, "benchmark the Rust handler too, which needs cargo")

func orderOf(items int) string {
	return `{"id":"0000012345","customer":{"id":"c1","email":"dana@example.com"},"card":"4111111111111111","total":88,"items":[` +
		strings.Repeat(`{"sku":"kettle-blue","count":2,"price":34.5},`, items-1) + `{"sku":"teapot","count":1,"price":19}],"city":"Leeds"}`
}

// workload is a handler, or with no keys a list of the others, and the queue of the same name.
type workload struct {
	name, keys  string
	share       int // it gets this part of the messages, to keep slow ones short
	concurrency int
}

func stock(name, properties string) string {
	return fmt.Sprintf("stock = %q\nproperties = { %s }", name, properties)
}

func module(dir string) string {
	return fmt.Sprintf("module = %q\n", filepath.Join(testguest.Root(), dir))
}

func workloads(lookup string) []workload {
	const keeping = "module = \"probe.wasm\"\nallow = { kv = [\"b\"] }\nproperties = { do = %q }"
	return []workload{
		{"upper", module("bench/upper"), 1, 1},
		{"transform", stock("transform", `set = 'status = "seen"', delete = "card"`), 1, 1},
		{"edit-go", module("bench/edit"), 2, 1},
		{"edit-go-encoding-json", module("bench/edit") + `properties = { with = "encoding/json" }`, 10, 1},
		{"edit-rust", module("bench/edit-rust"), 1, 1},
		{"set", stock("set", `headers = "City = body.city"`), 1, 1},
		{"filter", stock("filter", `keep = "body.total > 0"`), 1, 1},
		{"route", stock("route", `rules = "upper = body.total > 1000"`), 1, 1},
		{"validate", stock("validate", `schema = '{"required":["id"],"properties":{"items":{"items":{"required":["sku"]}}}}'`), 2, 1},
		{"mask", stock("mask", `fields = "card, customer.email"`), 1, 1},
		{"split", stock("split", `to = "parts", items = "[body.customer]"`), 2, 1},
		{"enrich", stock("enrich", `bucket = "b", key = '"n"', into = "n", missing = "keep"`) + "\nallow = { kv = [\"b\"] }", 1, 1},
		{"enrich-sqlite", stock("enrich", `query = "customer", args = "[body.customer.id]", into = "account"`) + "\nallow = { queries = [\"customer\"] }", 10, 1},
		{"convert", stock("convert", `from = "json", to = "xml", root = "order"`), 2, 1},
		{"log", stock("log", `text = "body.total > 1000 ? body.id : null"`), 1, 1},
		{"five", "", 4, 1},
		{"kv-get", fmt.Sprintf(keeping, "kv get b n"), 2, 1},
		{"kv-add", fmt.Sprintf(keeping, "kv add b n 1"), 2, 1},
		{"kv-get-put", fmt.Sprintf(keeping, "kv next b ticket"), 2, 1},
		{"kv-get-put-8", fmt.Sprintf(keeping, "kv next b ticket"), 2, 8},
		{"hook", "hook = true", 20, 1},
		{"hook-32", "hook = true", 4, 32},
		{"lookup-10ms-32", fmt.Sprintf("module = \"probe.wasm\"\nallow = { http = [%q] }\nproperties = { do = \"fetch %s\" }", lookup, lookup), 30, 32},
	}
}

func workloadBus(b *testing.B, all []workload) *Client {
	definition := `[[queue]]
name = "parts"
[[query]]
name = "customer"
url = "sqlite:shop.db"
sql = "SELECT tier FROM customers WHERE id = ?"
[[list]]
name = "five"
handlers = { 1 = "validate", 2 = "enrich", 3 = "set", 4 = "mask", 5 = "route" }
`
	for _, w := range all {
		if w.keys != "" {
			definition += fmt.Sprintf("[[handler]]\nname = %q\n%s\n", w.name, w.keys)
		}
		definition += fmt.Sprintf("[[mediation]]\nname = %[1]q\nconcurrency = %[2]d\n[[queue]]\nname = %[1]q\nmediation = %[1]q\n", w.name, w.concurrency)
	}
	dir := Folder(b, definition)
	url := Run(b, Binary(b), dir).URL(b)
	c := Connect(b, url)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	c.Must(err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE customers (id TEXT PRIMARY KEY, tier TEXT); INSERT INTO customers VALUES ('c1', 'gold')`)
	c.Must(err)
	_, err = Connect(b, url).Conn.Subscribe("bus.hook.>", func(m *nats.Msg) { _ = m.RespondMsg(&nats.Msg{Data: m.Data}) })
	c.Must(err)
	return c
}

// rate sends n messages, 4,096 at a time, and times them until a consumer has had the last.
func (w workload) rate(c *Client, n int, body string) float64 {
	left, done, from := n, make(chan struct{}), strings.Replace(w.name, "split", "parts", 1)
	consuming, err := Connect(c.T, c.Conn.ConnectedUrl()).Consumer(from).Consume(func(m jetstream.Msg) {
		if _ = m.Ack(); left == 1 {
			close(done)
		}
		left--
	}, jetstream.PullMaxMessages(min(4096, 16<<20/len(body))))
	c.Must(err)
	defer consuming.Stop()
	started, data, futures := time.Now(), []byte(body), make([]jetstream.PubAckFuture, min(4000, 16<<20/len(body)))
	for i := range n {
		if f := futures[i%len(futures)]; f != nil {
			select {
			case <-f.Ok():
			case err := <-f.Err():
				c.Must(err)
			}
		}
		futures[i%len(futures)], err = c.JS.PublishAsync("bus.send."+w.name, data, jetstream.WithStallWait(Patience))
		c.Must(err)
	}
	select {
	case <-done:
	case <-time.After(Patience):
		c.T.Fatalf("%s: not every message came out: %+v", w.name, c.Browse(admin.Selection{Destination: "_exceptions"})[:1])
	}
	return float64(n) / time.Since(started).Seconds()
}

// BenchmarkHandlers prints medians of three rounds, producer to consumer, and each handler's own mean time.
func BenchmarkHandlers(b *testing.B) {
	lookup := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Millisecond) }))
	defer lookup.Close()
	all := workloads(lookup.URL)
	if !*withRust {
		all = slices.DeleteFunc(all, func(w workload) bool { return w.name == "edit-rust" })
	}
	for _, size := range []struct{ items, messages int }{{2, 90_000}, {1000, 900}} {
		body := orderOf(size.items)
		b.Run(fmt.Sprint(len(body), "B"), func(b *testing.B) {
			c, rates := workloadBus(b, all), map[string][]float64{}
			for range 3 {
				for _, w := range all {
					rates[w.name] = append(rates[w.name], w.rate(c, max(300, size.messages/w.share), body))
					slices.Sort(rates[w.name])
				}
			}
			times := map[string]float64{}
			for _, h := range c.Status("").Handlers {
				times[h.Name] = h.MeanTime * 1e6
			}
			for _, w := range all {
				fmt.Fprintf(os.Stdout, "%-24s %7.0f/s %5.2f× upper %9.1f µs\n", w.name, rates[w.name][1], rates[w.name][1]/rates["upper"][1], times[w.name])
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
