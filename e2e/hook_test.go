package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

// startHook runs `waypost hook` in a process group of its own, and returns once it takes messages.
func startHook(t *testing.T, url string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), append([]string{"hook", "--server", url}, args...)...)
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	// Wait also waits for every copy of the program, since they hold its stderr.
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	if line, _ := bufio.NewReader(out).ReadString('\n'); !strings.HasPrefix(line, "waypost ready") {
		t.Fatalf("waypost hook printed %q", line)
	}
	return cmd
}

var probeSource = filepath.Join(testguest.Root(), testguest.Probe)

// bothWays defines a handler, a queue and a bucket that all have one name.
func bothWays(name, kind string) string {
	return fmt.Sprintf(`[[handler]]
name = %[1]q
%[2]s
timeout = "30s"
properties = { colour = "red & blue" }
allow = { kv = [%[1]q] }
[[list]]
name = "%[1]s-list"
handlers = { 1 = %[1]q, 2 = "after" }
[[mediation]]
name = "%[1]s-list"
retry_wait = "1ms"
[[queue]]
name = %[1]q
mediation = "%[1]s-list"
`, name, kind)
}

func TestGoHandlerRunsUnchangedAsAHook(t *testing.T) {
	c := Connect(t, Run(t, Binary(t), Folder(t, bothWays("wasm", `module = "probe.wasm"`)+bothWays("native", "hook = true")+`
[[handler]]
name = "after"
module = "probe.wasm"
properties = { do = "show colour" }
[[queue]]
name = "audit"
`)).URL(t))
	startHook(t, c.Conn.ConnectedUrl(), "native", probeSource)
	for _, name := range []string{"wasm", "native"} {
		for i, do := range []string{
			"append \xff; set A b; del Gone; show colour; leave colour green; show colour; print hello; kv add " + name + " n 5",
			"send audit x; drop", "send audit y; reject no", "send audit z; error oops", "panic boom", "kv get other k",
			"kv add " + name + " n 1; retry 2; kv get " + name + " n", "route audit", "grow 0",
		} {
			c.Send(name, strconv.Itoa(i), "Do", do+"; del Do", "Gone", "1")
		}
		passed := c.Expect(name, "0\xff", "6", "")
		HasHeaders(t, passed[0], "A", "b", "Gone", "", "Property-colour", "red & blue|green|green", "Bus-Properties", "")
		HasHeaders(t, passed[1], "Got", "true:6")
		HasHeaders(t, c.Expect("audit", "1", "2", "7")[1], "Extra", "y")
		for i, m := range c.Expect("_exceptions", "2", "3", "4", "5") {
			HasHeaders(t, m, "Bus-Exception-Handler", name)
			Contains(t, m.Headers().Get("Bus-Exception-Detail"), []string{"rejected: no", "error oops", "boom", "allow"}[i])
		}
		c.WaitEmpty()
	}
}

const hookOnly = "[[handler]]\nname = \"h\"\nhook = true\ntimeout = %q\n[[queue]]\nname = \"in\"\nmediation = \"h\"\n"

func TestHookCommandOutlivesItsHandler(t *testing.T) {
	c := Connect(t, Run(t, Binary(t), Folder(t, fmt.Sprintf(hookOnly, "1s"))).URL(t))
	startHook(t, c.Conn.ConnectedUrl(), "h", probeSource)
	for do, why := range map[string]string{"exit 3": "a worker ended", "spin": "within its timeout"} {
		id := c.Send("in", "bad", "Do", do).ID
		Eventually(t, why, func() bool { return strings.Contains(c.Point("in", "mediation").Blocker, why) })
		c.Repair(admin.RepairRequest{Action: admin.Discard, Selection: admin.Selection{Destination: "in", Point: "mediation", ID: id}}, 1)
		c.Send("in", "good", "Do", "upper")
		c.Expect("in", "GOOD")
	}
}

// inHand returns once the handler has printed a word.
func inHand(c *Client, word string) {
	c.T.Helper()
	Eventually(c.T, "the handler to begin", func() bool {
		return strings.Contains(fmt.Sprint(Do(c, admin.GetLogs, admin.LogsRequest{})), word)
	})
}

func TestHookCommandFinishesWhatItHasAtCtrlC(t *testing.T) {
	// A module of its own, which the binary must give the SDK.
	dir, gate := t.TempDir(), filepath.Join(t.TempDir(), "gate")
	source := `package main

import (
	"os"
	"time"

	"github.com/waypost-bus/waypost/sdk"
)

func main() {}
func init() {
	sdk.Handle(func(m *sdk.Message) error {
		m.Log("begun-" + string(m.Body))
		for _, err := os.Stat(m.Header.Get("Gate")); err != nil; _, err = os.Stat(m.Header.Get("Gate")) {
			time.Sleep(time.Millisecond)
		}
		return nil
	})
}
`
	c := Connect(t, Run(t, Binary(t), Folder(t, fmt.Sprintf(hookOnly, "1m"))).URL(t))
	c.Must(os.WriteFile(filepath.Join(dir, "handler.go"), []byte(source), 0o600))
	cmd := startHook(t, c.Conn.ConnectedUrl(), "--workers", "2", "h", dir)
	c.Send("in", "a", "Gate", gate)
	inHand(c, "begun-a")
	c.Must(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
	c.Must(os.WriteFile(gate, nil, 0o600))
	c.Must(cmd.Wait())
	c.Expect("in", "a")
	if retries := c.Status("").Handlers[0].Outcomes["retry"]; retries > 0 {
		t.Errorf("the stop cost %d retries", retries)
	}

	// The cleanup's kill -9 must also end a copy whose handler never returns.
	startHook(t, c.Conn.ConnectedUrl(), "h", dir)
	c.Send("in", "b", "Gate", gate+"-never")
	inHand(c, "begun-b")
}

func TestHookCommandFollowsTheBusThroughAKill(t *testing.T) {
	dir := Folder(t, fmt.Sprintf(hookOnly, "30s"))
	p := Run(t, Binary(t), dir)
	c := Connect(t, p.URL(t))
	startHook(t, c.Conn.ConnectedUrl(), "--workers", "2", "h", probeSource)
	address := c.Conn.ConnectedAddr()
	c.SendAll(2000, Numbered("in", "Do", "set By hook"))
	p.Kill()
	file := fmt.Sprintf("[bus]\nlisten = %q\nconsole = \"127.0.0.1:0\"\n"+hookOnly, address, "30s")
	c.Must(os.WriteFile(filepath.Join(dir, "waypost.toml"), []byte(file), 0o600))
	c = Connect(t, Run(t, Binary(t), dir).URL(t))
	c.Send("in", "2000", "Do", "set By hook")
	HasHeaders(t, c.Expect("in", Numbers(0, 2001)...)[2000], "By", "hook")
	c.WaitEmpty()
}

func TestKillForgetsNoExternalResult(t *testing.T) {
	dir := Folder(t, oneQueue+"[[queue]]\nname = \"x\"\nexternal_mediation = true\n")
	p := Run(t, Binary(t), dir)
	c := Connect(t, p.URL(t))
	c.Send("x", "stays")
	c.Send("x", "goes on", "Bus-Forward-Path", "in")
	for _, repeat := range []bool{false, true} {
		consumer, err := c.JS.Consumer(t.Context(), "M_x", "receive")
		c.Must(err)
		var pulled []jetstream.Msg
		for range 2 {
			m, err := consumer.Next(jetstream.FetchMaxWait(Patience))
			c.Must(err)
			ack, err := c.JS.PublishMsg(t.Context(), &nats.Msg{Subject: "bus.mediated.x", Header: m.Headers(), Data: m.Data()}, jetstream.WithMsgID(m.Headers().Get("Bus-Id")))
			if c.Must(err); ack.Duplicate != repeat {
				t.Errorf("%s: duplicate is %v", m.Data(), ack.Duplicate)
			}
			pulled = append(pulled, m)
		}
		if repeat {
			c.Must(pulled[0].Ack())
			c.Must(pulled[1].Ack())
		} else {
			p.Kill()
			c = Connect(t, Run(t, Binary(t), dir).URL(t))
		}
	}
	c.Expect("x", "stays")
	c.Expect("in", "goes on")
	c.WaitEmpty()
}
