package bus_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/client"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

const (
	unmediatedIn = Probe + "[[queue]]\nname = \"audit\"\n[[queue]]\nname = \"in\"\n"
	externalIn   = unmediatedIn + "external_mediation = true\n"
	ordinaryIn   = unmediatedIn + "mediation = \"probe\"\nproperties = { do = \"append -wasm\" }\n"
)

func mediationConsumer(b *Bus, queue string) jetstream.Consumer {
	b.T.Helper()
	c, err := b.JS.Consumer(b.T.Context(), string(message.MediationPoint.Of(queue)), "receive")
	b.Must(err)
	return c
}

// pullUnmediated takes n messages as the outside program.
func pullUnmediated(b *Bus, queue string, n int) (msgs []jetstream.Msg) {
	b.T.Helper()
	batch, err := mediationConsumer(b, queue).Fetch(n, jetstream.FetchMaxWait(Patience))
	b.Must(err)
	for m := range batch.Messages() {
		msgs = append(msgs, m)
	}
	if len(msgs) != n {
		b.T.Fatalf("got %d messages, want %d (%v)", len(msgs), n, batch.Error())
	}
	return msgs
}

// resultOf is what the outside program makes of m: its headers, and a body with "!" added.
func resultOf(queue string, m jetstream.Msg) *nats.Msg {
	m.Headers().Set("Nats-Msg-Id", m.Headers().Get("Bus-Id"))
	return &nats.Msg{Subject: "bus.mediated." + queue, Header: m.Headers(), Data: []byte(string(m.Data()) + "!")}
}

func putResult(b *Bus, result *nats.Msg) (ack Ack) {
	b.T.Helper()
	reply, err := b.Conn.RequestMsg(result, Patience)
	b.Must(err)
	if b.Must(json.Unmarshal(reply.Data, &ack)); ack.ID == "" {
		b.T.Fatalf("the result got %s", reply.Data)
	}
	return ack
}

func mediateOutside(b *Bus, queue string, n int) {
	b.T.Helper()
	for _, m := range pullUnmediated(b, queue, n) {
		putResult(b, resultOf(queue, m))
		b.Must(m.DoubleAck(b.T.Context()))
	}
}

func TestExternalResultIsStoredOnce(t *testing.T) {
	b := Start(t, externalIn)
	sent := b.Send("in", "a", "Nats-Msg-Id", "1", "Own", "x", "Bus-TTL", "1h")
	m := pullUnmediated(b, "in", 1)[0]
	first, again := putResult(b, resultOf("in", m)), putResult(b, resultOf("in", m))
	same(t, []any{first.ID, first.Duplicate, again.ID, again.Duplicate}, []any{sent.ID, false, sent.ID, true})
	HasHeaders(t, b.Expect("in", "a!")[0], "Bus-Id", sent.ID, "Bus-Time", m.Headers().Get("Bus-Time"), "Own", "x", "Bus-TTL", "1h")
	b.Must(m.Nak()) // as if the program had died before its ack

	b.Restart(externalIn)
	mediateOutside(b, "in", 1)
	same(t, b.Send("in", "a", "Nats-Msg-Id", "1").Duplicate, true)
	// A sender's ids and a result's are apart, and a result needs no original.
	same(t, putResult(b, &nats.Msg{Subject: "bus.mediated.in", Header: nats.Header{"Nats-Msg-Id": {"1"}}, Data: []byte("new")}).Duplicate, false)
	b.Expect("in", "new")
	b.WaitEmpty()
}

func TestExternalResultsAreChecked(t *testing.T) {
	b := Start(t, "max_message = \"1KiB\"\n"+externalIn+"max_messages = 1\n")
	result := func(queue, body string, headers ...string) *nats.Msg {
		m := Msg(queue, body, headers...)
		m.Subject = "bus.mediated." + queue
		return m
	}
	b.Refused(result("audit", "x"), `"audit" is not a queue with external_mediation`)
	b.Refused(result("in", strings.Repeat("x", 1025)), "max_message")
	b.Refused(result("in", "x", "Bus-TTL", "soon"), "Bus-TTL")
	putResult(b, result("in", "first"))
	b.Refused(result("in", "second", "Nats-Msg-Id", "2"), `the queue point of "in" is full`)
	b.Expect("in", "first")
	b.WaitEmpty()
	putResult(b, result("in", "second", "Nats-Msg-Id", "2"))
	b.Expect("in", "second")
}

func TestExternalMediationIsOneStopOfAPath(t *testing.T) {
	b := Start(t, ordinaryIn+"[[queue]]\nname = \"a.b\"\nexternal_mediation = true\nforward_path = [\"in\", \"audit\"]\n")
	sent := b.Send("a.b", "x")
	mediateOutside(b, "a.b", 1)
	HasHeaders(t, b.Expect("audit", "x!-wasm")[0], "Bus-Id", sent.ID, "Bus-Hops", "2")

	b.Send("in", "y", "Bus-Forward-Path", "a.b,audit")
	mediateOutside(b, "a.b", 1)
	HasHeaders(t, b.Expect("audit", "y-wasm!")[0], "Bus-Hops", "2")

	b.Send("a.b", "twice", "Bus-Forward-Path", "a.b,audit")
	for range 2 {
		mediateOutside(b, "a.b", 1)
	}
	b.Expect("audit", "twice!!")

	b.Send("a.b", "z", "Bus-Forward-Path", "nowhere")
	mediateOutside(b, "a.b", 1)
	HasHeaders(t, b.Expect("_exceptions", "z!")[0], "Bus-Exception-Reason", "unknown-destination")
	b.WaitEmpty()
}

func TestExternalFailuresReplayToTheProgram(t *testing.T) {
	b := Start(t, externalIn+"max_deliveries = 2\n")
	b.Send("in", "term", "Bus-Forward-Path", "audit")
	b.Must(pullUnmediated(b, "in", 1)[0].TermWithReason("not for me"))
	b.WaitDepth("_exceptions", "queue", 1)
	b.Send("in", "nak")
	for range 2 {
		b.Must(pullUnmediated(b, "in", 1)[0].Nak())
	}
	b.WaitDepth("_exceptions", "queue", 2)
	for i, m := range b.Browse(at("_exceptions", "", "")) {
		same(t, HeaderOf(m, "Bus-Exception-Point")+" "+HeaderOf(m, "Bus-Exception-Reason"), "mediation "+[]string{"terminated", "max-deliveries"}[i])
	}
	b.Repair(repair(admin.Replay, at("_exceptions", "", ""), ""), 2)
	mediateOutside(b, "in", 2)
	b.Expect("audit", "term!")
	b.Expect("in", "nak!")
	b.WaitEmpty()
}

func TestExternalExceptionQueueKeepsTheReason(t *testing.T) {
	b := Start(t, externalIn+"[[queue]]\nname = \"q\"\nexception = \"in\"\n")
	b.Send("q", "x")
	for range 2 { // a later failure is not a repeat of the first
		b.Must(b.Pull("q", 1)[0].Term())
		mediateOutside(b, "in", 1)
		same(t, len(b.Browse(at("in", "", `"Bus-Exception-Reason" = 'terminated'`))), 1)
		b.Repair(repair(admin.Replay, at("in", "", ""), ""), 1)
	}
	b.Expect("q", "x!!")
}

func pausedForProgram(b *Bus) bool { return mediationConsumer(b, "in").CachedInfo().Paused }

func TestExternalPauseOutlastsARestart(t *testing.T) {
	b := Start(t, externalIn)
	b.SendAll(2, Numbered("in"))
	held := pullUnmediated(b, "in", 1)[0]
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in", Paused: true})
	putResult(b, resultOf("in", held))
	b.Must(held.DoubleAck(t.Context()))
	b.Restart(externalIn)
	b.Apply(externalIn + "ack_wait = \"1m\"\n")
	same(t, []any{pausedForProgram(b), b.Point("in", "mediation").State}, []any{true, admin.StatePaused})
	b.Expect("in", "0!")
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in"})
	b.Restart(externalIn)
	mediateOutside(b, "in", 1)
	b.Expect("in", "1!")
	b.WaitEmpty()
}

func TestExternalPointCanBeSeenAndRepaired(t *testing.T) {
	b := Start(t, externalIn)
	b.SendAll(5, counted("in"))
	mediateOutside(b, "in", 1)
	pullUnmediated(b, "in", 1)
	b.WaitDepth("in", "mediation", 4)
	p := b.Point("in", "mediation")
	same(t, []any{b.Status("in").Destinations[0].External, p.Stream, p.Consumer, p.Locked}, []any{true, "M_in", "receive", 1})
	same(t, states(b.Browse(at("in", "mediation", ""))), "1 locked, 2 waiting, 3 waiting, 4 waiting")

	var got []string
	_, err := client.Receive{Address: "in", Limit: 1, Wait: Patience}.Run(t.Context(), b.Conn, func(msgs []message.Message) error {
		got = append(got, string(msgs[0].Body))
		return nil
	})
	b.Must(err)
	same(t, got, []string{"0!"})

	b.Repair(repair(admin.Move, at("in", "mediation", "n = 3"), "audit"), 1)
	b.Repair(repair(admin.Discard, at("in", "mediation", "n = 4"), ""), 1)
	b.Repair(repair(admin.Unlock, at("in", "mediation", ""), ""), 1)
	mediateOutside(b, "in", 2)
	b.Expect("in", "1!", "2!")
	b.Expect("audit", "3")
	b.WaitEmpty()
}

func TestExternalMediationChangesOnlyWhenNothingWaits(t *testing.T) {
	b := Start(t, unmediatedIn)
	refused := func(definition string) {
		t.Helper()
		Fails(b.Client, admin.Apply, b.Applying(b.Dir, definition), `1 message waits at the mediation point of "in"`)
	}
	b.Send("in", "none")
	b.Apply(externalIn)
	b.Send("in", "external")
	refused(ordinaryIn)
	refused(unmediatedIn)
	Fails(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Mediation: "probe"}, "1 message waits")
	Fails(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in"}, "unmediate --release in")
	b.Restart(externalIn)
	refusedStart(t, b.TryRestart(ordinaryIn), "1 message waits")
	b.Restart(externalIn)
	mediateOutside(b, "in", 1)
	b.WaitDepth("in", "mediation", 0)

	b.Apply(ordinaryIn)
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in", Paused: true})
	b.Send("in", "ordinary")
	refused(externalIn)
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in"})
	b.WaitDepth("in", "queue", 3)
	b.Apply(externalIn)
	b.Send("in", "again")
	b.Restart(externalIn)
	mediateOutside(b, "in", 1)
	b.Expect("in", "none", "external!", "ordinary-wasm", "again!")
	b.WaitEmpty()
}

func TestExternalMediationCanBeReleased(t *testing.T) {
	b := Start(t, externalIn)
	b.SendAll(10_000, Numbered("in"))
	b.Send("in", "onward", "Bus-Forward-Path", "audit")
	held := pullUnmediated(b, "in", 1)[0]
	Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Release: true})
	b.Refused(resultOf("in", held), "not a queue with external_mediation")
	b.Send("in", "10000")
	b.Restart(externalIn) // the file has not changed, so the bus stays as it is
	b.Expect("in", Numbers(0, 10_001)...)
	b.Expect("audit", "onward")
	b.WaitEmpty()
}

func TestExternalReleaseStopsAtAFullQueue(t *testing.T) {
	b := Start(t, externalIn+"max_messages = 3\n")
	b.Send("in", "first")
	mediateOutside(b, "in", 1)
	b.WaitDepth("in", "mediation", 0)
	b.SendAll(3, Numbered("in"))
	Fails(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Release: true}, "keeps its external mediation", "is full")
	b.Expect("in", "first!", "0", "1")
	b.WaitDepth("in", "queue", 0)
	mediateOutside(b, "in", 1)
	b.Expect("in", "2!")
	b.WaitEmpty()
}

func TestBackupHoldsAnExternalMediation(t *testing.T) {
	b := Start(t, externalIn)
	b.SendAll(3, Numbered("in"))
	mediateOutside(b, "in", 1)
	putResult(b, resultOf("in", pullUnmediated(b, "in", 1)[0])) // and no ack
	b.WaitDepth("in", "mediation", 2)
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in", Paused: true})

	other := Start(t, ordinaryIn)
	Do(other.Client, admin.Restore, restoring(other, takeBackup(b), false))
	same(t, pausedForProgram(other), true)
	other.Restart(ordinaryIn)
	Do(other.Client, admin.Pause, admin.PauseRequest{Name: "in"})
	mediateOutside(other, "in", 2)
	other.Expect("in", "0!", "1!", "2!")
	other.WaitEmpty()
}
