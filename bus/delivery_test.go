package bus_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestDependencyDownForFiveSeconds(t *testing.T) {
	t.Parallel()
	b := Start(t, mediated)
	b.SendAll(100, Numbered("in", "Do", fmt.Sprint("down-until ", time.Now().Add(5*time.Second).UnixMilli())))
	Eventually(t, "status to say why", func() bool { return strings.Contains(b.Point("in", "mediation").Blocker, "the dependency is down") })
	b.Expect("in", Numbers(0, 100)...)
	b.WaitEmpty()
	// Waits of 0.25, 0.5, 1, 2 and 4 s.
	if counts := b.Status("in").Destinations[0].Counts; counts.Failed != 0 || counts.Retries > 5 {
		t.Errorf("the counts are %+v", *counts)
	}
}

func TestQueuePointFillsThenTheExceptionQueue(t *testing.T) {
	b := Start(t, Probe+`
[[mediation]]
name = "probe"
retry_wait = "1ms"
retry_for = "1s"

[[queue]]
name = "in"
mediation = "probe"
max_messages = 4
exception = "bad"

[[queue]]
name = "bad"
max_messages = 2
`)
	fill := func(from, to int, do string) {
		sendWhenThereIsRoom(b, to-from, func(i int) *nats.Msg { return Msg("in", strconv.Itoa(from+i), "Do", do) })
	}
	blockedBy := func(queue string) {
		want := fmt.Sprintf("the queue point of %q, which is full", queue)
		Eventually(t, want, func() bool { return strings.Contains(b.Point("in", "mediation").Blocker, want) })
		b.Refused(Msg("in", "x"), `the mediation point of "in" is full`, want)
	}
	fill(0, 8, "")
	blockedBy("in")
	b.Expect("in", Numbers(0, 4)...)
	b.WaitDepth("in", "journal", 0)
	fill(8, 9, "sends 6 bad; drop") // fills the journal too
	b.Expect("bad", "0")
	b.WaitDepth("in", "journal", 3)
	fill(9, 10, "reject why")
	blockedBy("bad")
	b.Expect("bad", "1")
	b.WaitDepth("in", "journal", 3)
	fill(10, 11, "retry 2")
	b.WaitDepth("in", "journal", 4)
	blockedBy("bad")
	time.Sleep(1200 * time.Millisecond) // longer than retry_for
	b.Expect("bad", "2", "3", "4", "5", "9")
	b.Expect("in", "4", "5", "6", "7", "10")
	b.WaitEmpty()
}

func TestOrderedQueue(t *testing.T) {
	b := Start(t, "[[queue]]\nname = \"q\"\nordered = true\nack_wait = \"300ms\"\nmax_deliveries = 2\n")
	b.SendAll(5, Numbered("q"))
	dying := Connect(t, b.Conn.ConnectedUrl())
	dying.Pull("q", 1)
	dying.Conn.Close()
	for _, refuse := range []func(jetstream.Msg) error{jetstream.Msg.Nak, jetstream.Msg.Term, jetstream.Msg.Nak} {
		m := b.Pull("q", 1)[0]
		if string(m.Data()) != "0" {
			t.Fatalf("message %s overtook the first", m.Data())
		}
		b.Must(refuse(m))
	}
	b.Expect("q", Numbers(0, 5)...)
	b.WaitEmpty()
}

func TestNoExceptionDestination(t *testing.T) {
	definition := Probe + "[[mediation]]\nname = \"probe\"\nretry_wait = \"5ms\"\nretry_for = \"1ms\"\n" +
		"[[queue]]\nname = \"plain\"\nexception = \"none\"\n[[queue]]\nname = \"in\"\nmediation = \"probe\"\nexception = \"none\"\n"
	b := Start(t, definition+"properties = { do = \"send plain; reject not-yet\" }\n")
	b.Refused(Msg("plain", "x", "Bus-Forward-Path", "nowhere"), "unknown-destination")
	b.Refused(Msg("in", "x", "Bus-Forward-Path", "nowhere"), "unknown-destination")
	b.SendAll(3, Numbered("in"))
	Eventually(t, "some tries", func() bool { return b.Status("in").Destinations[0].Counts.Retries > 3 })
	Contains(t, b.Point("in", "mediation").Blocker, "not-yet")
	b.Restart(definition)
	b.Expect("in", "0", "1", "2")
	b.Send("in", "late", "Bus-Reply-To", "_temporary/gone", "Do", "reply; drop")
	Contains(t, b.Expect("_exceptions", "late")[0].Headers().Get("Bus-Exception-Detail"), "has gone")
	b.WaitEmpty()
}

func TestReceiveNotAllowed(t *testing.T) {
	b := Start(t, plain+"receive_allowed = false\n")
	b.Send("q", "x")
	if m, err := b.Consumer("q").Next(jetstream.FetchMaxWait(200 * time.Millisecond)); err == nil {
		t.Fatalf("received %s", m.Data())
	}
	b.Restart(plain)
	b.Expect("q", "x")
}

func TestNakSurvivesACleanRestart(t *testing.T) {
	b := Start(t, plain+"ack_wait = \"1h\"\n")
	b.Send("q", "x")
	b.Must(b.Pull("q", 1)[0].Nak())
	b.Restart(plain + "ack_wait = \"1h\"\n")
	b.Expect("q", "x")
}

func TestMemoryStorage(t *testing.T) {
	disk := Probe + "[[queue]]\nname = \"audit\"\n[[queue]]\nname = \"in\"\nmediation = \"probe\"\n"
	memory := disk + "storage = \"memory\"\n"
	b := Start(t, disk)
	b.Send("in", "on disk")
	refusedStart(t, b.TryRestart(memory), `1 message waits`)
	b.Restart(disk)
	b.Expect("in", "on disk")
	for range 2 {
		b.Restart(memory)
		b.SendAll(100, func(i int) *nats.Msg {
			return Msg("in", strconv.Itoa(i), "Nats-Msg-Id", strconv.Itoa(i), "Do", "send audit")
		})
		b.Expect("in", Numbers(0, 50)...)
		b.Expect("audit", Numbers(0, 100)...)
	}
	if s, err := b.JS.Stream(t.Context(), "Q_in"); err != nil || s.CachedInfo().Config.Storage != jetstream.MemoryStorage {
		t.Errorf("Q_in is not in memory (%v)", err)
	}
	b.Restart(disk)
	b.WaitEmpty()
}

func TestTimeToLive(t *testing.T) {
	t.Parallel()
	definition := mediated + "[[topic_space]]\nname = \"s\"\nsubscriptions = [{ name = \"a\" }, { name = \"b\", selector = \"TRUE\" }]\n"
	b := Start(t, definition)
	b.Refused(Msg("in", "x", "Bus-TTL", "30"), "Bus-TTL", "not a duration")

	b.Send("in", "waits", "Bus-TTL", "300ms", "Do", "retry 1000000")
	b.Send("in", "behind it", "Bus-TTL", "100ms", "Do", "send audit")
	b.Send("in", "exception", "Bus-TTL", "2s", "Do", "reject why")
	b.Send("in", "lives", "Bus-TTL", "1h")
	b.Expect("in", "lives")
	if n := b.Point("in", "mediation").Expired; n != 2 {
		t.Errorf("%d messages expired before mediation", n)
	}

	// At the head of a point, in its middle and at its end.
	for to, from := range map[string][]string{"audit": {"audit"}, "s/t": {"s:a", "s:b"}} {
		b.SendAll(300, Numbered(to, "Bus-TTL", "500ms"))
		b.Send(to, "first")
		b.SendAll(10, Numbered(to, "Bus-TTL", "500ms"))
		b.Send(to, "second")
		b.Send(to, "last", "Bus-TTL", "500ms")
		stream := map[string]string{"audit": "Q_audit", "s/t": "T_s"}[to]
		Eventually(t, "the messages to go", func() bool { return storedIn(b, stream) == uint64(2*len(from)) })
		for _, consumer := range from {
			b.Expect(consumer, "first", "second")
		}
	}
	if n := b.Point("audit", "queue").Expired; n != 311 {
		t.Errorf("%d messages expired at the queue point", n)
	}

	b.Send("audit", "kept")
	b.Send("audit", "expires while the bus is down", "Bus-TTL", "1s")
	b.Stop()
	time.Sleep(1200 * time.Millisecond)
	b.Restart(definition)
	b.Send("audit", "after")
	b.Expect("audit", "kept", "after")
	b.Expect("_exceptions", "exception")
	b.WaitEmpty()
}
