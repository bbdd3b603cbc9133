//go:build peers

package peers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

func TestExternalExample(t *testing.T) {
	example := func(name string) []byte {
		text, err := os.ReadFile(filepath.Join(testguest.Root(), "examples", "external", name))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	_, tables, _ := strings.Cut(string(example("waypost.toml")), "listen = \"127.0.0.1:4222\"\n")
	// The last table is that of invoices, whose queue point is to fill.
	dir := Folder(t, tables+"max_messages = 2\n")
	c := Connect(t, Run(t, Binary(t), dir).URL(t))
	for _, name := range []string{"package.json", "hook.js", "mediation.js"} {
		c.Must(os.WriteFile(filepath.Join(dir, name), example(name), 0o600))
	}
	install := exec.CommandContext(t.Context(), "npm", "install", "--no-audit", "--no-fund", "--ignore-scripts")
	install.Dir = dir
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm: %v\n%s", err, out)
	}
	for _, script := range []string{"hook.js", "hook.js", "mediation.js"} {
		cmd := exec.CommandContext(t.Context(), "node", script, c.Conn.ConnectedUrl())
		cmd.Dir, cmd.Stderr = dir, t.Output()
		c.Must(cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
	}

	c.Send("orders", `{"item":"unicorn","quantity":1}`)
	c.Send("orders", "not JSON")
	var priced []string
	c.SendAll(200, func(i int) *nats.Msg {
		priced = append(priced, fmt.Sprintf(`{"item":"tea","quantity":%d,"total":%d}`, i, 4*i))
		return Msg("orders", fmt.Sprintf(`{"item":"tea","quantity":%d}`, i), "Shop", "north")
	})
	HasHeaders(t, c.Expect("orders", priced...)[0], "Shop", "north", "Bus-Properties", "")
	HasHeaders(t, c.Expect("_exceptions", `{"item":"unicorn","quantity":1}`, "not JSON")[0], "Bus-Exception-Reason", "not for sale")
	if sold := Do(c, admin.GetKey, admin.KeyRequest{Bucket: "sold", Key: []byte("tea")}); string(sold) != "19900" {
		t.Errorf("sold %s", sold)
	}

	c.Send("invoices", "{}")
	Contains(t, c.Expect("_exceptions", "{}")[0].Headers().Get("Bus-Exception-Detail"), "no net amount")
	var sent Ack
	for _, net := range []string{"5", "10", "15"} {
		c.WaitDepth("invoices", "mediation", 0)
		sent = c.Send("invoices", `{"net":`+net+"}")
	}
	Eventually(t, "a result to find the queue full", func() bool { return c.Status("").Refused > 0 })
	HasHeaders(t, c.Expect("invoices", `{"net":5,"tax":1}`, `{"net":10,"tax":2}`, `{"net":15,"tax":3}`)[2], "Bus-Id", sent.ID)
	c.WaitEmpty()
}
