package bus_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// hooked mediates "in" with the hook "h" alone. settings are the mediation's.
func hooked(timeout, settings string) string {
	return "[[handler]]\nname = \"h\"\nhook = true\ntimeout = \"" + timeout + "\"\n[[mediation]]\nname = \"m\"\nlist = \"h\"\n" + settings +
		"\n[[queue]]\nname = \"in\"\nmediation = \"m\"\n[[queue]]\nname = \"audit\"\n"
}

// hookWorker answers "h" on a connection of its own. work edits a copy of the request into the reply.
func hookWorker(b *Bus, work func(nc *nats.Conn, m *nats.Msg)) {
	nc := Connect(b.T, b.Conn.ConnectedUrl()).Conn
	_, err := nc.QueueSubscribe("bus.hook.h", "workers", func(m *nats.Msg) {
		work(nc, m)
		_ = nc.PublishMsg(&nats.Msg{Subject: m.Reply, Header: m.Header, Data: m.Data})
	})
	b.Must(err)
	b.Must(nc.Flush())
}

func hookCall(reply string, fields ...string) *nats.Msg {
	return &nats.Msg{Subject: reply, Header: nats.Header{"Bus-Call": {"1"}}, Data: abi.Pack(fields...)}
}

// askBus makes a call, and returns the answer's fields with spaces between.
func askBus(nc *nats.Conn, reply string, fields ...string) string {
	answer, err := nc.RequestMsg(hookCall(reply, fields...), Patience)
	if err != nil {
		return err.Error()
	}
	var texts []string
	for field, rest, ok := abi.Fields(answer.Data).Next(); ok; field, rest, ok = rest.Next() {
		texts = append(texts, string(field))
	}
	return strings.Join(texts, " ")
}

const hookBetween = Probe + `
[[handler]]
name = "h"
hook = true
timeout = "30s"
properties = { greeting = "a b&c=é\n" }
allow = { kv = ["b"] }
[[handler]]
name = "after"
module = "probe.wasm"
properties = { do = "append -after; show tier" }
[[list]]
name = "l"
handlers = { 1 = "probe", 2 = "h", 3 = "after" }
[[mediation]]
name = "l"
retry_wait = "1ms"
[[queue]]
name = "in"
mediation = "l"
[[queue]]
name = "audit"
`

func TestHookIsOneStepOfAList(t *testing.T) {
	b := Start(t, hookBetween)
	hookWorker(b, func(nc *nats.Conn, m *nats.Msg) {
		properties, _ := url.ParseQuery(m.Header.Get("Bus-Properties"))
		m.Data = append(m.Data, "-hook"...)
		m.Header.Set("Saw", strconv.Quote(properties.Get("greeting")+properties.Get("from")+m.Header.Get("Before")))
		m.Header.Set("Bus-Set-Properties", "tier=gold+%26+more")
		m.Header.Set("Bus-Forward-Path", "audit")
		m.Header.Set("Bus-Id", "mine")
		m.Header.Set("Refused", askBus(nc, m.Reply, "kv.get", "other", "k"))
		m.Header.Del("Do")
	})
	ack := b.Send("in", "\xffx", "Do", "append -before; leave from 1; set Before 2", "twice", "a", "twice", "b")
	m := b.Expect("audit", "\xffx-before-hook-after")[0]
	HasHeaders(t, m, "Saw", `"a b&c=é\n12"`, "Property-tier", "gold & more", "Bus-Id", ack.ID, "twice", "a|b", "Do", "",
		"Bus-Properties", "", "Bus-Set-Properties", "", "Bus-Timeout", "")
	Contains(t, m.Headers().Get("Refused"), "error ", `"other"`, "allow")
	b.WaitEmpty()
}

func TestHookOutcomesDecideSendsAndWrites(t *testing.T) {
	b := Start(t, hookBetween)
	retried := false
	hookWorker(b, func(nc *nats.Conn, m *nats.Msg) {
		outcome := string(m.Data)
		askBus(nc, m.Reply, "kv.add", "b", "n", "1")
		askBus(nc, m.Reply, "send", "audit", "Count: "+askBus(nc, m.Reply, "kv.get", "b", "n")+"\r\n", outcome)
		if outcome == "retry" && retried {
			outcome = "pass"
		}
		retried = outcome == "retry"
		m.Data = append(m.Data, '!')
		m.Header.Set("Bus-Outcome", outcome)
		m.Header.Set("Bus-Reason", "because")
	})
	for _, outcome := range []string{"pass", "drop", "reject", "fail", "retry"} {
		b.Send("in", outcome)
	}
	b.Expect("in", "pass!-after", "retry!-after")
	failed := b.Expect("_exceptions", "reject", "fail")
	HasHeaders(t, failed[0], "Bus-Exception-Reason", "because", "Bus-Exception-Handler", "h")
	HasHeaders(t, failed[1], "Bus-Exception-Detail", "because", "Bus-Exception-Handler", "h")
	for i, m := range b.Expect("audit", "pass", "drop", "reject", "retry") {
		HasHeaders(t, m, "Count", "ok "+strconv.Itoa(i+1))
	}
	b.WaitEmpty()
}

func TestHookCanBeTriedOnARunningBus(t *testing.T) {
	b := Start(t, hooked("30s", ""))
	hookWorker(b, func(nc *nats.Conn, m *nats.Msg) {
		m.Data = []byte("the send got " + askBus(nc, m.Reply, "send", "audit", "", "x"))
	})
	tried, err := json.Marshal(Do(b.Client, admin.Try, admin.TryRequest{Destination: "in", Message: message.Message{Body: []byte("x")}.JSON()}))
	b.Must(err)
	Contains(t, string(tried), "the send got ok")
	same(t, b.Empty(), true)
}

func TestHookKeepsSendsThatItDidNotWaitFor(t *testing.T) {
	b := Start(t, hooked("30s", ""))
	hookWorker(b, func(nc *nats.Conn, m *nats.Msg) {
		for i := range 5000 {
			_ = nc.PublishMsg(hookCall(m.Reply, "send", "audit", "", strconv.Itoa(i)))
		}
	})
	b.Send("in", "x")
	b.Expect("in", "x")
	b.Expect("audit", Numbers(0, 5000)...)
	b.WaitEmpty()
}

func TestHookWorkersShareTheLoadInOrder(t *testing.T) {
	b := Start(t, hooked("30s", "concurrency = 16"))
	for i := range 3 {
		hookWorker(b, func(_ *nats.Conn, m *nats.Msg) { m.Header.Set("Worker", strconv.Itoa(i)) })
	}
	b.SendAll(1000, Numbered("in"))
	by := map[string]bool{}
	for _, m := range b.Expect("in", Numbers(0, 1000)...) {
		by[m.Headers().Get("Worker")] = true
	}
	same(t, slices.Sorted(maps.Keys(by)), Numbers(0, 3))
	b.WaitEmpty()
}

func TestHookWorkerThatDiesCostsARetry(t *testing.T) {
	b := Start(t, hooked("1s", `retry_wait = "1ms"`))
	seen := make(chan *nats.Msg, 100)
	hookWorker(b, func(nc *nats.Conn, m *nats.Msg) {
		askBus(nc, m.Reply, "send", "audit", "", "never made")
		nc.Close()
		seen <- m
	})
	b.SendAll(3, Numbered("in"))
	lost := <-seen
	hookWorker(b, func(*nats.Conn, *nats.Msg) {})
	HasHeaders(t, b.Expect("in", Numbers(0, 3)...)[0], "Bus-Id", lost.Header.Get("Bus-Id"))
	same(t, askBus(b.Conn, lost.Reply, "send", "audit", "", "late"), "retry the bus no longer waits for this message")
	b.WaitEmpty()
}

func TestHookWithNoWorkerWaits(t *testing.T) {
	// Any retry that counted would be the last.
	definition := hooked("30s", "retry_for = \"1ns\"\nconcurrency = 4")
	b := Start(t, definition)
	b.Send("in", "expires", "Bus-TTL", "200ms")
	b.SendAll(5, Numbered("in"))
	b.WaitDepth("in", "mediation", 5)
	b.Restart(definition)
	Eventually(t, "the reason", func() bool {
		p := b.Point("in", "mediation")
		return p.State == admin.StateWaiting && p.Blocker == `hook "h" has no worker: start one that subscribes to bus.hook.h`
	})
	hookWorker(b, func(*nats.Conn, *nats.Msg) {})
	b.Expect("in", Numbers(0, 5)...)
	b.WaitEmpty()
	same(t, b.Point("in", "mediation").State, admin.StateOK)
}

func TestHookBadRepliesAreExceptions(t *testing.T) {
	b := Start(t, "max_message = \"1KiB\"\n"+hooked("30s", ""))
	cases := []struct {
		header     nats.Header
		body, want string
	}{
		{nats.Header{"Bus-Outcome": {"dorp"}}, "x", `Bus-Outcome is "dorp", and must be`},
		{nats.Header{"Bus-Outcome": {""}}, "x", `Bus-Outcome is ""`},
		{nats.Header{"Bus-Outcome": {"pass", "reject"}}, "x", `Bus-Outcome is "pass, reject"`},
		{nats.Header{"bus-outcome": {"Reject"}, "bus-reason": {"quietly"}}, "x", "rejected: quietly"},
		{nats.Header{"Bus-Set-Properties": {"%"}}, "x", "Bus-Set-Properties"},
		{nats.Header{"Bus-TTL": {"soon"}}, "x", "Bus-TTL"},
		{nats.Header{"Nats-Service-Error": {"it broke"}}, "", "it broke"},
		{nats.Header{"Status": {"503"}}, "", "Status"},
		{nil, strings.Repeat("x", 1025), "the limit is 1024"},
	}
	hookWorker(b, func(_ *nats.Conn, m *nats.Msg) {
		i, _ := strconv.Atoi(string(m.Data))
		m.Header, m.Data = cases[i].header, []byte(cases[i].body)
	})
	b.SendAll(len(cases), Numbered("in"))
	for i, m := range b.Expect("_exceptions", Numbers(0, len(cases))...) {
		Contains(t, m.Headers().Get("Bus-Exception-Detail"), cases[i].want)
	}
	b.WaitEmpty()
}

func TestHookHeadersThatNATSGoCannotCarry(t *testing.T) {
	b := Start(t, hooked("30s", ""))
	hookWorker(b, func(_ *nats.Conn, m *nats.Msg) {
		publishRaw(b, m.Reply, "Bus-Outcome: reject\r\nno colon\r\n", "changed")
		m.Reply = "nowhere"
	})
	publishRaw(b, "bus.send.in", "a/b: c\r\n", "odd name")
	Contains(t, b.Expect("_exceptions", "odd name")[0].Headers().Get("Bus-Exception-Detail"), `header "a/b" cannot pass a hook`)
	b.Send("in", "odd reply")
	Contains(t, b.Expect("_exceptions", "odd reply")[0].Headers().Get("Bus-Exception-Detail"), "its headers cannot be read")
	b.WaitEmpty()
}

// publishRaw publishes headers that nats.go would refuse.
func publishRaw(b *Bus, subject, header, body string) {
	conn, err := net.Dial("tcp", b.Conn.ConnectedAddr())
	if err != nil {
		b.T.Error(err)
		return
	}
	b.T.Cleanup(func() { _ = conn.Close() })
	header = "NATS/1.0\r\n" + header + "\r\n"
	fmt.Fprintf(conn, "CONNECT {\"headers\":true}\r\nHPUB %s %d %d\r\n%s%s\r\n", subject, len(header), len(header+body), header, body)
}

func TestHookOutcomeIsNotTheSenders(t *testing.T) {
	b := Start(t, hooked("30s", ""))
	hookWorker(b, func(_ *nats.Conn, m *nats.Msg) {
		if string(m.Data) == "bad" {
			m.Header.Set("Bus-Outcome", "reject")
		}
	})
	b.Send("in", "good", "bus-outcome", "drop", "bus-call", "1")
	b.Send("in", "bad", "bus-outcome", "pass")
	b.Expect("in", "good")
	HasHeaders(t, b.Expect("_exceptions", "bad")[0], "Bus-Exception-Reason", "rejected")
	b.WaitEmpty()
}

func TestHookThatNeverAnswersDoesNotHoldUpAStop(t *testing.T) {
	definition := hooked("1m", "")
	b := Start(t, definition)
	var calls atomic.Int32
	hookWorker(b, func(_ *nats.Conn, m *nats.Msg) {
		if calls.Add(1); string(m.Data) == "1" {
			m.Reply = "nowhere"
		}
	})
	b.SendAll(3, Numbered("in"))
	Eventually(t, "the second call", func() bool { return calls.Load() == 2 })
	b.Restart(definition) // which fails if the stop runs out of patience
	hookWorker(b, func(_ *nats.Conn, m *nats.Msg) { m.Data = append(m.Data, '!') })
	b.Expect("in", "0", "1!", "2!")
	b.WaitEmpty()
}
