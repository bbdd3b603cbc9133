package store

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/server"
)

// queueModel is a queue point beside the list of what should wait there.
type queueModel struct {
	dir     string
	server  *server.Server
	store   *Store
	waiting []string
	sent    int
}

func (m *queueModel) start(t fataler) {
	var err error
	m.server, err = server.Start(server.Options{Name: "T", Dir: m.dir, Listen: "127.0.0.1:0", Log: slog.Default()})
	must(t, err)
	m.store = open(t, m.server)
}

func (m *queueModel) stop() {
	m.store.crash()
	m.server.Stop()
}

func (m *queueModel) queue() *Queue { return m.store.Point("Q_a").(*Queue) } //nolint:errcheck // it is one

func (m *queueModel) send(t fataler, n int) {
	sends := make([]Send, n)
	for i := range sends {
		m.sent++
		m.waiting = append(m.waiting, strconv.Itoa(m.sent))
		id := message.NewID(time.Now())
		sends[i] = Send{ID: id, Msg: message.Message{Header: message.Stamp(nil, id), Body: []byte(strconv.Itoa(m.sent))}}
	}
	m.queue().Admit(context.Background(), sends)
	must(t, sends[0].Err)
}

func (m *queueModel) browse(t fataler) []Held {
	page, err := Browse(context.Background(), m.queue(), Query{Count: 1000, Bytes: 1 << 20})
	must(t, err)
	var got []string
	for _, h := range page.Messages {
		got = append(got, string(h.Msg.Body))
	}
	if !slices.Equal(got, m.waiting) {
		t.Fatal(fmt.Sprint("the point shows ", got, ", want ", m.waiting))
	}
	return page.Messages
}

func (m *queueModel) discard(t fataler, from, to int) {
	take := Take{From: "Q_a"}
	for _, h := range m.browse(t)[from:to] {
		take.Entries = append(take.Entries, message.Entry{Pos: h.Pos})
	}
	_, err := m.store.Take(context.Background(), take)
	must(t, err)
	m.waiting = slices.Delete(m.waiting, from, to)
}

func (m *queueModel) receive(t fataler, n int) {
	ctx := context.Background()
	consumer, err := m.store.js.Consumer(ctx, "Q_a", message.Receiver)
	must(t, err)
	for _, want := range m.waiting[:n] {
		got, err := consumer.Next(jetstream.FetchMaxWait(2 * time.Second))
		if must(t, err); string(got.Data()) != want {
			t.Fatal("received ", string(got.Data()), ", want ", want)
		}
		m.store.Ack([]byte(got.Reply()), "", nil)
	}
	m.waiting = m.waiting[n:]
	must(t, m.store.acks.applied(ctx, m.queue().Ledgers()[0]))
}

func (m *queueModel) trim(t fataler) {
	q := m.queue()
	must(t, q.checkpoint(context.Background(), false))
	q.saving.Lock()
	defer q.saving.Unlock()
	must(t, q.trim(context.Background(), q.saved))
}

// JetStream hid the messages that followed a purge, if the last before it had been deleted.
func TestMessagesAfterADeleteAndAPurge(t *testing.T) {
	m := &queueModel{dir: t.TempDir()}
	m.start(t)
	defer m.stop()
	for range 4 {
		m.send(t, 2)
		m.discard(t, 1, 2)
		m.receive(t, 1)
		m.trim(t)
		m.send(t, 1)
		m.trim(t)
		m.browse(t)
		m.receive(t, 1)
		m.trim(t)
	}
}

func TestQueuePointHoldsJustWhatWaits(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "") //nolint:usetesting // each run has its own, within the test's
		must(t, err)
		m := &queueModel{dir: dir}
		m.start(t)
		defer m.stop()
		some := func(t *rapid.T, least int) int {
			return len(m.waiting) - rapid.IntRange(0, len(m.waiting)-least).Draw(t, "from the end")
		}
		t.Repeat(map[string]func(*rapid.T){
			"send":    func(t *rapid.T) { m.send(t, rapid.SampledFrom([]int{1, 1, 2, 5}).Draw(t, "n")) },
			"receive": func(t *rapid.T) { m.receive(t, some(t, 0)) },
			"trim":    func(t *rapid.T) { m.trim(t) },
			"discard": func(t *rapid.T) { from := some(t, 0); m.discard(t, from, some(t, from)) },
			"crash": func(t *rapid.T) {
				if rapid.IntRange(0, 3).Draw(t, "seldom") == 0 {
					must(t, m.store.Checkpoint(context.Background()))
					m.stop()
					m.start(t)
				}
			},
			"": func(t *rapid.T) { m.browse(t) },
		})
		m.receive(t, len(m.waiting))
	})
}
