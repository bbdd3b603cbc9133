package bus_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestRefusalsNameTheCause(t *testing.T) {
	b := Start(t, "max_message = \"1KiB\"\n"+mediated)
	b.Refused(Msg("audti", "x"), `destination "audti" is not defined (did you mean "audit"?)`)
	b.Refused(Msg("in@OTHER", "x"), `bus "OTHER" is not defined`)
	b.Refused(&nats.Msg{Subject: "bus.send.a$b"}, "not a valid name")
	b.Refused(Msg("in", strings.Repeat("x", 1025)), "1025 bytes", "max_message is 1024")
	b.Refused(Msg("in", "x", "Big", strings.Repeat("x", 33<<10)), "the headers are", "32768")
	b.Refused(Msg("in", "x", "Bus-ReplyTo", "audit"), `did you mean "Bus-Reply-To"?`)
	b.Refused(Msg("in", "x", "bus-ttl", "1s"), "write Bus-TTL")
	b.Refused(Msg("in", "x", "Nats-Msg-ID", "1"), "write Nats-Msg-Id")
	b.Refused(Msg("in", "x", "Bus-Forward-Path", "a b"), "Bus-Forward-Path", "not a valid name")
	b.Send("in@BUS", strings.Repeat("x", 1024))
	b.Take("in", 1)
	b.WaitEmpty()
}

func TestCorePublish(t *testing.T) {
	b := Start(t, mediated)
	b.Must(b.Conn.Publish("bus.send.nowhere", nil))
	b.Must(b.Conn.Publish("bus.send.in", nil))
	b.Expect("in", "")
	if s := b.Status(""); s.Refused != 1 || s.Unanswered != 1 {
		t.Errorf("status counts %d refused and %d unanswered", s.Refused, s.Unanswered)
	}
	Contains(t, b.Log(), "asked for no ack", "nowhere")
}

func TestDuplicates(t *testing.T) {
	b := Start(t, mediated)
	firsts := map[string]Ack{}
	for _, queue := range []string{"in", "audit"} { // the same id is new at each destination
		if firsts[queue] = b.Send(queue, "one", "Nats-Msg-Id", "1"); firsts[queue].Duplicate {
			t.Errorf("the first send to %s is a duplicate", queue)
		}
		b.SendAll(2000, func(i int) *nats.Msg { return Msg(queue, strconv.Itoa(i/2), "Nats-Msg-Id", "n"+strconv.Itoa(i/2)) })
		HasHeaders(t, b.Expect(queue, append([]string{"one"}, Numbers(0, 1000)...)...)[0], "Nats-Msg-Id", "")
	}
	Eventually(t, "the messages to be purged", func() bool { return storedIn(b, "Q_audit") == 1 && storedIn(b, "M_in") == 1 })
	b.Restart(mediated)
	for queue, first := range firsts {
		if again := b.Send(queue, "other", "Nats-Msg-Id", "1"); !again.Duplicate || again.ID != first.ID || again.Sequence != first.Sequence {
			t.Errorf("the repeat to %s got %+v, and the first %+v", queue, again, first)
		}
	}
	b.WaitEmpty()
}

func TestDuplicateWindowEnds(t *testing.T) {
	b := Start(t, "duplicate_window = \"300ms\"\n"+mediated)
	started := time.Now()
	first := b.Send("in", "x", "Nats-Msg-Id", "1")
	Eventually(t, "the window to end", func() bool { return !b.Send("in", "y", "Nats-Msg-Id", "1").Duplicate })
	if took := time.Since(started); took < 299*time.Millisecond {
		t.Errorf("the id was forgotten after %v", took)
	}
	if b.Expect("in", "x", "y")[1].Headers().Get("Bus-Id") == first.ID {
		t.Error("two messages have one Bus-Id")
	}
}

func TestMaxMessages(t *testing.T) {
	b := Start(t, Probe+`
[[queue]]
name = "in"
mediation = "probe"
max_messages = 5

[[queue]]
name = "plain"
max_messages = 3
`)
	b.SendAll(3, Numbered("plain"))
	b.Refused(Msg("plain", "3", "Nats-Msg-Id", "3"), `the queue point of "plain" is full`, "max_messages is 3")
	b.Expect("plain", "0")
	if b.Send("plain", "3", "Nats-Msg-Id", "3").Duplicate {
		t.Error("a refused send's id was remembered")
	}
	if !b.Send("plain", "3", "Nats-Msg-Id", "3").Duplicate {
		t.Error("a full point must still recognise a duplicate")
	}
	b.Expect("plain", "1", "2", "3")

	b.SendAll(5, Numbered("in"))
	b.WaitDepth("in", "queue", 5)
	b.WaitDepth("in", "journal", 0)
	b.WaitDepth("in", "mediation", 0)
	b.SendAll(5, func(i int) *nats.Msg { return Msg("in", strconv.Itoa(5+i)) })
	Eventually(t, "status to name the blocker", func() bool { return b.Point("in", "mediation").Blocker != "" })
	b.Refused(Msg("in", "10"), `the mediation point of "in" is full`, `waits for the queue point of "in", which is full`)
	b.Expect("in", Numbers(0, 10)...)
	b.WaitEmpty()
}

func TestAFullTargetStallsOnlyItself(t *testing.T) {
	b := Start(t, mediated+"max_messages = 1\n")
	b.SendAll(100, Numbered("in", "Do", "send audit"))
	b.Expect("in", Numbers(0, 100)...)
	b.WaitDepth("in", "journal", 99)
	b.Restart(mediated + "max_messages = 1\n")
	b.WaitDepth("in", "journal", 99)
	b.Expect("audit", Numbers(0, 100)...)
	b.WaitEmpty()
}

func TestClientsCannotTouchTheStreams(t *testing.T) {
	b := Start(t, mediated)
	b.Send("audit", "kept")
	denied := make(chan error, 1)
	c := Connect(t, b.Conn.ConnectedUrl(), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denied <- err }))
	check := func(subject string) {
		select {
		case err := <-denied:
			if !errors.Is(err, nats.ErrPermissionViolation) {
				t.Errorf("%s: %v", subject, err)
			}
		case <-time.After(Patience):
			t.Fatalf("%s was allowed", subject)
		}
	}
	for _, request := range []string{
		"STREAM.PURGE.Q_audit", "STREAM.DELETE.Q_audit", "STREAM.MSG.GET.M_in", "DIRECT.GET.M_in", "CONSUMER.CREATE.M_in.spy",
		"CONSUMER.DELETE.Q_audit.receive", "CONSUMER.RESET.Q_audit.receive", "STREAM.INFO.M_in", "STREAM.INFO.WAYPOST_SHELF",
	} {
		answer, err := c.Conn.Request("$JS.API."+request, []byte("{}"), Patience)
		c.Must(err)
		Contains(t, string(answer.Data), `"code":403`)
	}
	for _, subject := range []string{
		"$JS.EVENT.WAYPOST.Q_in", "$JS.EVENT.WAYPOST.M_in", "bus.topic.a.b", "$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.Q_audit.receive", "$SYS.REQ.USER.INFO",
	} {
		c.Must(c.Conn.Publish(subject, []byte("{}")))
		check(subject)
	}
	for _, subject := range []string{"bus.send.in", "_WP.>", "$JS.EVENT.WAYPOST.M_in"} {
		_, err := c.Conn.SubscribeSync(subject)
		c.Must(err)
		check(subject)
	}
	// Nor can an answer be steered into a stream, or break the door.
	c.Must(c.Conn.PublishRequest("$JS.API.STREAM.INFO.Q_in", "$JS.EVENT.WAYPOST.M_in", nil))
	check("a stream's subject as a reply")
	for _, reply := range []string{"bus.send.in", "a.*", "a..b", "$NRG.x"} {
		c.Must(c.Conn.PublishRequest("bus.send.audit", reply, []byte(reply)))
	}
	b.Expect("audit", "kept", "bus.send.in", "a.*", "a..b", "$NRG.x")
	_, err := b.Conn.SubscribeSync(">") // which must not hide what this client pulls
	b.Must(err)
	b.Send("in", "last")
	b.Expect("in", "last")
}

func TestHeadersThatCouldConfuseNATS(t *testing.T) {
	b := Start(t, mediated)
	b.SendAll(50, Numbered("in", "Note", strings.Repeat("Nats-Batch-Sequence", 2)+strings.Repeat("Nats-Batch-Id", 2), "Status", "404"))
	b.Expect("in", Numbers(0, 50)...)
	b.Refused(Msg("in", "", "Status", "shipped"), "Status", "empty body")
	b.Send("in", "x", "Status", "shipped", "Do", "grow 0")
	HasHeaders(t, b.Expect("_exceptions", "x")[0], "Bus-Exception-Reason", "bad-result")
}
