package e2e

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

// Stock clients refuse such subjects, so this speaks the protocol itself.
func TestOddSubjectsNeverReachTheBussOwnConnections(t *testing.T) {
	t.Parallel()
	p := Run(t, Binary(t), Folder(t, "[[queue]]\nname = \"q\"\n"))
	url := p.URL(t)
	c := Connect(t, url)
	c.Send("q", "kept")
	m := c.Pull("q", 1)[0]
	raw, err := net.Dial("tcp", strings.TrimPrefix(url, "nats://"))
	c.Must(err)
	defer raw.Close()
	_, err = fmt.Fprintf(raw, "CONNECT {\"verbose\":false}\r\nPUB %s a\rb 4\r\n+ACK\r\nPUB bus.send.q a\rb 1\r\nx\r\nPING\r\n", m.Reply())
	c.Must(err)
	for lines := bufio.NewScanner(raw); lines.Scan() && lines.Text() != "PONG"; {
		continue
	}
	c.Must(c.Conn.PublishMsg(&nats.Msg{Subject: "any", Header: nats.Header{"Nats-Trace-Dest": {"bus.send." + strings.Repeat("a", 300_000)}}}))
	c.Send("q", "after")
	if depth := c.Point("q", "queue").Depth; depth != 2 {
		t.Errorf("%d messages wait, want the two that were sent properly", depth)
	}
	Lacks(t, p.Log(), "reconnecting")
}

func TestAcksNeedADeliveryWhereReceivingIsBarred(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, "[[queue]]\nname = \"q\"\nreceive_allowed = false\n"+Admin+User("u", `receive = ["q"]`))
	root, u := s.As("admin"), s.As("u")
	root.Send("q", "kept")
	u.Must(u.Conn.Publish("$JS.ACK.Q_q.receive.1.1.1.0.0", nil))
	if depth := u.Point("q", "queue").Depth; depth != 1 {
		t.Errorf("%d messages wait", depth)
	}
}

func TestAPathMayLeadToATemporaryQueueWithReceive(t *testing.T) {
	t.Parallel()
	u := RunSecure(t, "[[queue]]\nname = \"q\"\n"+User("u", `send = ["q"]`, `receive = ["q"]`)).As("u")
	mine, err := u.Conn.SubscribeSync("bus.topic._temporary.mine")
	u.Must(err)
	u.Send("q", "by a path", "Bus-Forward-Path", "_temporary/mine")
	if m := nextOf(u, mine); string(m.Data) != "by a path" {
		t.Errorf("the path brought %q", m.Data)
	}
}

func TestASecretDoesNotFollowOtherChanges(t *testing.T) {
	t.Parallel()
	const define = `[[query]]
name = "tier"
url = "sqlite:tiers.db"
sql = "%s"
[[handler]]
name = "probe"
module = "probe.wasm"
allow = { queries = ["tier"] }
properties = { key = "${API_KEY}" }
[[handler]]
name = "price"
hook = true
properties = { %s }
`
	s := RunSecure(t, fmt.Sprintf(define, "select 1", "")+Admin)
	s.Write("other.toml", fmt.Sprintf(define, "select ?1", "")+Admin)
	Contains(t, s.CLIFails("admin", "apply", "-c", "other.toml"), `handler "probe" would get ${API_KEY}`)

	// An admin's worker, and only later the file's secret.
	s.Write("other.toml", fmt.Sprintf(define, "select 1", "")+Admin+User("mine", `mediate = ["price"]`))
	s.CLI("admin", "apply", "-c", "other.toml")
	s.Write("waypost.toml", fmt.Sprintf(define, "select 1", `key = "${API_KEY}"`)+Admin)
	s.Kill()
	p := Run(t, Binary(t), s.Dir)
	if p.Wait() == nil {
		t.Fatal("the bus started")
	}
	Contains(t, p.Log(), `handler "price" would get ${API_KEY}`, "run --apply")
}
