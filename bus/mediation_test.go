package bus_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

const mediated = Probe + `
[[queue]]
name = "in"
mediation = "probe"

[[queue]]
name = "audit"
`

func TestOutcomes(t *testing.T) {
	b := Start(t, `
[[handler]]
name = "first"
module = "probe.wasm"
timeout = "500ms"
memory = "64MiB"

[[handler]]
name = "later"
module = "probe.wasm"
properties = { do = "error the-mediation-should-override-this" }

[[list]]
name = "both"
handlers = { 10 = "first", 20 = "later" }

[[mediation]]
name = "both"
retry_wait = "1ms"
retry_for = "300ms"
properties = { "later.do" = "append -later" }

[[queue]]
name = "in"
mediation = "both"

[[queue]]
name = "audit"
`)
	for _, c := range []struct {
		do, reason, detail, attempts string
		sends                        bool
	}{
		{do: "drop", sends: true},
		{do: "reject no-stock", reason: "no-stock", detail: "rejected: no-stock", attempts: "1", sends: true},
		{do: "error broken", reason: "handler-error", detail: "error broken", attempts: "1"},
		{do: "panic boom", reason: "handler-panic", detail: "panic: boom | goroutine", attempts: "1"},
		{do: "panic boom", reason: "handler-panic", detail: "main.explode(", attempts: "1"},
		{do: "exit 0", reason: "handler-exit", detail: "status 0", attempts: "1"},
		{do: "spin", reason: "timeout", detail: "the limit is 500ms", attempts: "2"},
		{do: "hog", reason: "out-of-memory", detail: "the limit is 64 MiB", attempts: "2"},
		{do: "retry 1000000", reason: "retries-exhausted", detail: "not yet"},
		{do: "grow 4194305", reason: "bad-result", detail: "4194305 bytes; the limit is 4194304", attempts: "1"},
		{do: `set X a\nNats-Rollup:all`, reason: "handler-error", detail: "line break", attempts: "1"},
		{do: "set Bus-Nonsense x", reason: "bad-result", detail: "owns the prefix", attempts: "1"},
		{do: "sends 10001 audit", reason: "bad-result", detail: "more than 10000 extra sends", attempts: "1"},
	} {
		t.Log(c.do)
		id := b.Send("in", "body", "Do", "upper; set Changed yes; send audit; "+c.do, "Bus-Forward-Path", "audit").ID
		if c.reason != "" {
			m := b.Expect("_exceptions", "body")[0]
			HasHeaders(t, m, "Bus-Id", id, "Changed", "", "Bus-Exception-Reason", c.reason, "Bus-Exception-Destination", "in",
				"Bus-Exception-Point", "mediation", "Bus-Forward-Path", "", "Bus-Exception-Forward-Path", "audit")
			Contains(t, m.Headers().Get("Bus-Exception-Detail"), c.detail)
			if c.attempts != "" {
				HasHeaders(t, m, "Bus-Exception-Attempts", c.attempts)
			}
			if !strings.Contains(c.do, "Bus-Nonsense") {
				HasHeaders(t, m, "Bus-Exception-Handler", "first")
			}
		}
		if c.sends {
			b.Expect("audit", "BODY")
		}
		b.Send("in", "good")
		b.Expect("in", "good-later")
		b.WaitEmpty()
	}
}

func TestRetryKeepsOrderAndDiscardsSends(t *testing.T) {
	b := Start(t, mediated+"[[mediation]]\nname = \"probe\"\nretry_wait = \"20ms\"\n")
	b.Send("in", "first", "Do", "append !; send audit; retry 3")
	b.Send("in", "second")
	b.Expect("in", "first!", "second")
	b.Expect("audit", "first!")
	b.WaitEmpty()
	if counts := b.Status("in").Destinations[0].Counts; counts.Retries != 3 || counts.Passed != 2 {
		t.Errorf("counts are %+v", *counts)
	}
}

func TestSequenceAndProperties(t *testing.T) {
	b := Start(t, `
[[handler]]
name = "a"
module = "probe.wasm"
properties = { do = "append a; show p; show q; show r; show s; leave p left", p = "handler", q = "handler", r = "handler" }

[[handler]]
name = "b"
module = "probe.wasm"
properties = { do = "append b; show p; show q; show r; show s" }

[[list]]
name = "l"
handlers = { 100 = "b", 9 = "a" }

[[mediation]]
name = "m"
list = "l"
properties = { q = "mediation", "a.r" = "mediation for a", a.s = 5 }

[[queue]]
name = "in"
mediation = "m"
properties = { r = "queue", "b.r" = "queue for b" }
`)
	for range 2 { // the value that a left must not reach the next message's a
		b.Send("in", "")
		HasHeaders(t, b.Expect("in", "ab")[0], "Property-p", "handler|left", "Property-q", "mediation|mediation",
			"Property-r", "queue|queue for b", "Property-s", "5|")
	}
}

func TestConcurrencyKeepsOrder(t *testing.T) {
	b := Start(t, mediated+"[[mediation]]\nname = \"probe\"\nconcurrency = 8\nretry_wait = \"1ms\"\n")
	const n = 400
	b.SendAll(n, func(i int) *nats.Msg {
		if i%50 == 7 {
			return Msg("in", strconv.Itoa(i), "Do", "count; retry 1")
		}
		return Msg("in", strconv.Itoa(i), "Do", "count; jitter 10ms")
	})
	instances := 0
	for _, m := range b.Expect("in", Numbers(0, n)...) {
		if m.Headers().Get("Calls") == "2" {
			instances++
		}
	}
	if instances < 2 || instances > 8 {
		t.Errorf("%d instances worked, want 2 to 8", instances)
	}
}

// Lone sends take the shortcut past the mediation point, and bursts do not.
func TestLoneSendsAndBurstsRunOnceInOrder(t *testing.T) {
	b := Start(t, mediated)
	sent, last := 0, uint64(0)
	for _, do := range []string{"", "", "send audit", "", "sleep 5ms", "", "", "route in", ""} {
		for range 5 {
			ack := b.Send("in", strconv.Itoa(sent), "Do", "count; del Do; "+do)
			if sent++; ack.Sequence <= last || ack.Stream != "M_in" {
				t.Fatalf("ack %+v follows sequence %d", ack, last)
			}
			if last = ack.Sequence; do == "route in" {
				b.WaitDepth("in", "queue", sent)
			}
		}
		b.SendAll(20, func(i int) *nats.Msg { return Msg("in", strconv.Itoa(sent+i), "Do", "count") })
		sent += 20
	}
	msgs := b.Expect("in", Numbers(0, sent)...)
	HasHeaders(t, msgs[sent-1], "Calls", strconv.Itoa(sent+5)) // five went round twice
	b.Restart(mediated)
	if ack := b.Send("in", "again"); ack.Sequence <= last {
		t.Errorf("sequence %d follows %d", ack.Sequence, last)
	}
	b.Expect("in", "again")
}

func TestOtherDestinationsFlowBesideAStuckHandler(t *testing.T) {
	b := Start(t, strings.Replace(mediated, Probe, Probe+"timeout = \"1h\"\n", 1)+"[[queue]]\nname = \"other\"\nmediation = \"probe\"\n")
	b.Send("in", "before")
	b.Send("in", "stuck", "Do", "spin")
	b.Expect("in", "before")
	b.SendAll(3000, Numbered("other"))
	b.Expect("other", Numbers(0, 3000)...)
	b.Restart(mediated + "[[queue]]\nname = \"other\"\n") // the stop interrupts the handler
	b.WaitDepth("in", "mediation", 1)
}

func TestLeakCostsNoMessage(t *testing.T) {
	b := Start(t, strings.Replace(mediated, Probe, Probe+"memory = \"32MiB\"\n", 1))
	b.SendAll(200, Numbered("in", "Do", "leak 1000000; count"))
	if calls, _ := strconv.Atoi(b.Expect("in", Numbers(0, 200)...)[199].Headers().Get("Calls")); calls > 32 {
		t.Errorf("the last instance took %d messages, so it was not fresh", calls)
	}
	b.WaitEmpty()
}

func TestTheBusOwnsItsHeaders(t *testing.T) {
	b := Start(t, mediated)
	b.Send("in", "kept")
	started := time.Now().Add(-time.Second)
	id := b.Send("in", "x", "Bus-Id", "forged", "Bus-Exception-Reason", "forged", "Nats-Rollup", "all", "Note", "Nats-Rollup: all",
		"X-Nats-TTL", "1s", "mixedCase", "1", "mixedCase", "2", "Do", "set Bus-Id forged; del Bus-Time; set Nats-Rollup all").ID
	m := b.Expect("in", "kept", "x")[1]
	HasHeaders(t, m, "Bus-Id", id, "Bus-Exception-Reason", "", "Nats-Rollup", "", "mixedCase", "1|2", "X-Nats-TTL", "1s")
	if at, err := time.Parse(time.RFC3339, m.Headers().Get("Bus-Time")); err != nil || at.Before(started) || at.After(time.Now()) {
		t.Errorf("Bus-Time is %v (%v)", at, err)
	}
}

func TestForwardPathsAndExtraSends(t *testing.T) {
	b := Start(t, mediated+`
[[queue]]
name = "second.step"
mediation = "probe"
properties = { do = "append +2" }

[[queue]]
name = "entry"
forward_path = ["second.step", "audit"]
`)
	id := b.Send("in", "a", "Bus-Forward-Path", "second.step, audit@BUS").ID
	HasHeaders(t, b.Expect("audit", "a+2")[0], "Bus-Id", id, "Bus-Forward-Path", "", "Bus-Hops", "2")

	b.Send("entry", "b")
	b.Expect("audit", "b+2")
	b.Send("entry", "c", "Bus-Forward-Path", "in")
	b.Expect("in", "c")

	id = b.Send("in", "d", "Do", "send second.step one; send nowhere; route audit").ID
	b.Expect("audit", "d")
	if extra := b.Expect("second.step", "d+2")[0]; extra.Headers().Get("Bus-Id") == id || extra.Headers().Get("Extra") != "one" {
		t.Errorf("the extra send has %v", extra.Headers())
	}
	HasHeaders(t, b.Expect("_exceptions", "d")[0], "Bus-Exception-Reason", "unknown-destination", "Bus-Exception-Forward-Path", "nowhere")

	b.Send("in", "e", "Do", "append .; route in")
	HasHeaders(t, b.Expect("_exceptions", "e"+strings.Repeat(".", 21))[0], "Bus-Exception-Reason", "too-many-hops")
	b.Send("in", "f", "Do", "echo in; drop")
	HasHeaders(t, b.Expect("_exceptions", "f")[0], "Bus-Exception-Reason", "too-many-hops")
	b.WaitEmpty()
}

func TestNamedExceptionQueue(t *testing.T) {
	b := Start(t, Probe+`
[[queue]]
name = "in"
mediation = "probe"
exception = "bad"

[[queue]]
name = "bad"
`)
	b.Send("in", "x", "Do", "reject why")
	HasHeaders(t, b.Expect("bad", "x")[0], "Bus-Exception-Reason", "why")
	b.WaitEmpty()
}

func TestLargestMessagesAndOutputs(t *testing.T) {
	b := Start(t, mediated)
	body := strings.Repeat("x", 4<<20)
	b.SendAll(3, func(int) *nats.Msg { return Msg("in", body, "Do", "send audit; send audit") })
	b.Expect("in", body, body, body)
	b.Expect("audit", body, body, body, body, body, body)
	b.Send("in", "x", "Do", "sends 10000 audit")
	b.Expect("audit", Numbers(0, 10000)...)
	b.Send("in", body, "Do", strings.Repeat("send audit;", 6))
	Contains(t, b.Expect("_exceptions", body)[0].Headers().Get("Bus-Exception-Detail"), fmt.Sprint(20<<20, " bytes of extra sends"))
}
