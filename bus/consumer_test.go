package bus_test

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

const plain = "[[queue]]\nname = \"q\"\nmax_deliveries = 3\n"

func storedIn(b *Bus, stream string) uint64 {
	return b.Stream(stream).Msgs
}

func TestFailingConsumers(t *testing.T) {
	for _, c := range []struct {
		name, ackWait, reason, attempts string
		deliveries                      int
		answer                          func(jetstream.Msg) error
	}{
		{"nak", "30s", "max-deliveries", "3", 3, jetstream.Msg.Nak},
		{"nak with delay", "30s", "max-deliveries", "3", 3, func(m jetstream.Msg) error { return m.NakWithDelay(10 * time.Millisecond) }},
		{"term", "30s", "terminated", "1", 1, func(m jetstream.Msg) error { return m.TermWithReason("cannot\r\nparse") }},
		{"never acks", "200ms", "max-deliveries", "3", 3, func(jetstream.Msg) error { return nil }},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := Start(t, plain+"ack_wait = \""+c.ackWait+"\"\n")
			id := b.Send("q", "poison", "Kept", "yes").ID
			for range c.deliveries {
				b.Must(c.answer(b.Pull("q", 1)[0]))
			}
			m := b.Expect("_exceptions", "poison")[0]
			HasHeaders(t, m, "Bus-Id", id, "Kept", "yes", "Bus-Exception-Reason", c.reason, "Bus-Exception-Attempts", c.attempts,
				"Bus-Exception-Destination", "q", "Bus-Exception-Point", "queue")
			if c.name == "term" {
				Contains(t, m.Headers().Get("Bus-Exception-Detail"), "cannot | parse")
			}
			b.Send("q", "next")
			b.Expect("q", "next")
			b.WaitEmpty()
		})
	}
}

func TestNothingVanishesFromExceptions(t *testing.T) {
	b := Start(t, plain+"[[queue]]\nname = \"_exceptions\"\nack_wait = \"50ms\"\n")
	b.Send("q", "x")
	b.Must(b.Pull("q", 1)[0].Term())
	for range 4 {
		b.Must(b.Pull("_exceptions", 1)[0].Term())
		b.Must(b.Pull("_exceptions", 1)[0].Nak())
	}
	b.Must(b.Pull("_exceptions", 1)[0].DoubleAck(t.Context()))
	b.WaitEmpty()
}

func TestFailuresWaitForAFullExceptionQueue(t *testing.T) {
	const n = 2500
	definition := plain + "[[queue]]\nname = \"_exceptions\"\nmax_messages = 100\n"
	b := Start(t, definition)
	b.SendAll(n+1, Numbered("q"))
	for _, m := range b.Pull("q", n) {
		b.Must(m.Term())
	}
	Eventually(t, "the consumer to be paused", func() bool { return b.Consumer("q").CachedInfo().Paused })
	// The pause can come before the mover has filled that queue.
	Eventually(t, "the mover to wait", func() bool { return b.Point("q", "queue").Blocker != "" })
	Contains(t, b.Point("q", "queue").Blocker, `the queue point of "_exceptions", which is full`)
	b.Restart(definition)
	b.WaitDepth("q", "queue", n+1-100)
	b.Expect("_exceptions", Numbers(0, n)...)
	b.Expect("q", Numbers(n, n+1)...)
	b.WaitEmpty()
}

func TestCleanStopForgetsNoAck(t *testing.T) {
	definition := plain + "ack_wait = \"2s\"\n"
	b := Start(t, definition)
	b.SendAll(3000, Numbered("q"))
	for i, m := range b.Pull("q", 2000) {
		if i != 5 && i != 1500 {
			b.Must(m.Ack())
		}
	}
	b.Restart(definition)
	b.WaitDepth("q", "queue", 1002)
	got := map[string]bool{}
	for _, m := range b.Take("q", 1002) {
		got[string(m.Data())] = true
	}
	for _, body := range append(Numbers(2000, 3000), "5", "1500") {
		if !got[body] {
			t.Fatalf("message %s did not come", body)
		}
	}
	b.WaitEmpty()
}

func TestDiskIsReclaimed(t *testing.T) {
	b := Start(t, mediated)
	body := strings.Repeat("x", 50_000)
	b.SendAll(1000, func(int) *nats.Msg { return Msg("in", body) })
	size := func() (total int64) {
		_ = filepath.WalkDir(filepath.Join(b.Dir, "data"), func(_ string, d fs.DirEntry, err error) error {
			if err == nil {
				if info, err := d.Info(); err == nil {
					total += info.Size()
				}
			}
			return nil
		})
		return total
	}
	b.WaitDepth("in", "queue", 1000)
	if size() < 50_000_000 {
		t.Fatalf("only %d bytes are stored", size())
	}
	b.Take("in", 1000)
	Eventually(t, "the disk to be reclaimed", func() bool { return size() < 16<<20 })
}

// A purge makes JetStream forget pending redeliveries.
func TestNakIsNotDelayedByATrim(t *testing.T) {
	b := Start(t, plain+"ack_wait = \"1h\"\n[[queue]]\nname = \"clock\"\n")
	for _, queue := range []string{"q", "clock"} {
		b.SendAll(10, Numbered(queue))
		b.Take(queue, 9)
	}
	b.Must(b.Pull("q", 1)[0].Nak())
	Eventually(t, "a trim", func() bool { return storedIn(b, "Q_clock") == 1 })
	b.Expect("q", "9")
	Eventually(t, "the trim after the ack", func() bool { return storedIn(b, "Q_q") == 1 })
}
