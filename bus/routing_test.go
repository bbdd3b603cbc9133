package bus_test

import (
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

const routes = mediated + `
[[service]]
name = "shout"
mediation = "probe"
properties = { do = "upper" }

[[queue]]
name = "closed"
send_allowed = false
forward_path = ["audit"]

[[alias]]
name = "side.door"
target = "closed"
send_allowed = true

[[alias]]
name = "stay"
target = "side.door"
forward_path = []

[[alias]]
name = "ORDERS@FAR"
target = "in"
forward_path = ["shout", "stay"]

[[alias]]
name = "read.only"
target = "audit"
send_allowed = false
`

func TestAliasesAndServices(t *testing.T) {
	b := Start(t, routes)
	b.Refused(Msg("closed", "x"), `sending to "closed" is not allowed`)
	b.Refused(Msg("read.only", "x"), `sending to "read.only" is not allowed`)
	b.Send("side.door", "a")
	b.Expect("audit", "a")
	b.Send("stay", "b")
	b.Send("ORDERS@FAR", "c", "Nats-Msg-Id", "1")
	b.Expect("closed", "b", "C")
	if !b.Send("in", "c", "Nats-Msg-Id", "1").Duplicate {
		t.Error("an alias and its target do not share their ids")
	}
	if d := b.Status("stay").Destinations[0]; d.Kind != "alias" || d.Target != "closed" || d.Points[0].Stream != "Q_closed" {
		t.Errorf("the alias's status is %+v", d)
	}

	for _, c := range [][4]string{
		{"shout", "", "bad-path", "shout"}, {"in", "closed", "send-not-allowed", "in"},
		{"audit", "nowhere", "unknown-destination", "audit"}, {"in", "shout,nowhere@FAR", "unknown-destination", "shout"},
	} {
		b.Send(c[0], "X", "Bus-Forward-Path", c[1])
		HasHeaders(t, b.Expect("_exceptions", "X")[0], "Bus-Exception-Reason", c[2], "Bus-Exception-Destination", c[3])
	}
	b.WaitEmpty()
}

func TestSplitsAndReturnsAreNotTakenForDuplicates(t *testing.T) {
	b := Start(t, mediated)
	b.Send("in", "whole", "Nats-Msg-Id", "1", "Do", "sends 3 in; drop")
	b.Expect("in", "0", "1", "2")
	for i := range 5 { // by the shortcut too
		id := b.Send("in", "back", "Nats-Msg-Id", "again"+strconv.Itoa(i), "Do", "del Do; route in").ID
		HasHeaders(t, b.Expect("in", "back")[0], "Bus-Id", id, "Bus-Hops", "1")
	}
	b.WaitEmpty()
}

const pair = Probe + `
[[queue]]
name = "a"
mediation = "probe"
max_messages = 4

[[queue]]
name = "b"
mediation = "probe"
max_messages = 4

[[queue]]
name = "out"
`

// sendWhenThereIsRoom sends n messages to a bus that keeps filling up.
func sendWhenThereIsRoom(b *Bus, n int, msg func(int) *nats.Msg) {
	for i := range n {
		Eventually(b.T, "room", func() bool { _, err := b.JS.PublishMsg(b.T.Context(), msg(i)); return err == nil })
	}
}

func TestFullDestinationsThatForwardToEachOther(t *testing.T) {
	b := Start(t, pair)
	sendWhenThereIsRoom(b, 200, func(i int) *nats.Msg {
		return Msg([]string{"a", "b"}[i%2], "x", "Bus-Forward-Path", []string{"b,a,b,a,out", "a,b,a,b,out"}[i%2])
	})
	b.Take("out", 200)
	b.WaitEmpty()
}

func TestDeadlockIsBrokenWithAnException(t *testing.T) {
	b := Start(t, pair)
	// Each of these comes back for another hop, so they cannot all fit.
	b.Send("a", "x", "Do", "chains 40 b a,b,out; drop")
	Eventually(t, "all to come out", func() bool {
		return b.Point("out", "queue").Depth+b.Point("_exceptions", "queue").Depth == 40
	})
	broken := b.Point("_exceptions", "queue").Depth
	if broken == 0 {
		t.Fatal("there was no deadlock to break")
	}
	HasHeaders(t, b.Take("_exceptions", broken)[0], "Bus-Exception-Reason", "deadlock")
	b.Take("out", 40-broken)
	b.WaitEmpty()
}

func TestTemporaryQueue(t *testing.T) {
	b := Start(t, routes)
	c := Connect(t, b.Conn.ConnectedUrl())
	replies, err := c.Conn.SubscribeSync("bus.topic._temporary.mine")
	c.Must(err)
	id := c.Send("in", "question", "Bus-Reply-To", "_temporary/mine").ID
	request := b.Expect("in", "question")[0].Headers()
	b.Send(request.Get("Bus-Reply-To"), "answer", "Bus-Correlation-Id", request.Get("Bus-Id"))
	reply, err := replies.NextMsg(Patience)
	if c.Must(err); string(reply.Data) != "answer" || reply.Header.Get("Bus-Correlation-Id") != id {
		t.Errorf("the reply is %s %v", reply.Data, reply.Header)
	}

	c.Conn.Close()
	Eventually(t, "the queue to go", func() bool { _, err := b.JS.PublishMsg(t.Context(), Msg("_temporary/mine", "")); return err != nil })
	b.Refused(Msg("_temporary/mine", "late"), `temporary queue "_temporary/mine" has gone`)
	b.Send("shout", "late", "Bus-Reply-To", "_temporary/mine", "Do", "reply; drop")
	Contains(t, b.Expect("_exceptions", "LATE")[0].Headers().Get("Bus-Exception-Detail"), "has gone")
	b.WaitEmpty()
}

func TestNewMediationIsNotSkipped(t *testing.T) {
	full := mediated + "max_messages = 1\n"
	b := Start(t, full)
	b.SendAll(3, Numbered("in", "Do", "route audit"))
	b.WaitDepth("in", "journal", 2)
	refusedStart(t, b.TryRestart(full+"mediation = \"probe\"\n"), `2 messages wait in the journal of "in" for the queue point of "audit", without a mediation`)
}
