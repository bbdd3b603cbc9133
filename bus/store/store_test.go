package store

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/selector"
	"github.com/waypost-bus/waypost/bus/server"
	_ "github.com/waypost-bus/waypost/internal/seeded"
)

var testPoints = []plan.Point{
	{Name: "M_a", MaxMessages: 1 << 30}, {Name: "J_a", MaxMessages: 1 << 30},
	{Name: "Q_a", MaxMessages: 1 << 30, Consumers: []plan.Consumer{{Name: message.Receiver, AckWait: time.Minute, MaxDeliveries: 5}}},
	{Name: "T_a", MaxMessages: 1 << 30, Consumers: []plan.Consumer{{Name: "a", Filter: always}, {Name: "b", Filter: always}, {Name: "c"}}},
}

var always = func() (f selector.Filter) {
	f.Selector, _ = selector.Compile("TRUE")
	return f
}()

type fataler interface{ Fatal(...any) }

func must(t fataler, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func startServer(t *testing.T) *server.Server {
	srv, err := server.Start(server.Options{Name: "T", Dir: t.TempDir(), Listen: "127.0.0.1:0", Log: slog.Default()})
	must(t, err)
	t.Cleanup(srv.Stop)
	return srv
}

func open(t fataler, srv *server.Server) *Store {
	s, err := Open(context.Background(), srv, nil, time.Minute, slog.Default())
	must(t, err)
	must(t, s.Recover(context.Background()))
	must(t, s.Reconcile(context.Background(), testPoints))
	return s
}

// crash leaves the store as kill -9 would, with no last checkpoint.
func (s *Store) crash() {
	s.keeper.stop()
	s.disconnect()
}

// entries makes a source's entries first to last. Records are three long, and
// every fifth index belongs to another lane.
func entries(first, last int) (all []message.Entry) {
	for n := first; n <= last; n++ {
		pos := message.Position{Seq: uint64(1 + n/3), Index: uint64(n + n/4)}
		all = append(all, message.Entry{Pos: pos, Msg: message.Message{Body: []byte(strconv.Itoa(n))}})
	}
	return all
}

func bodies(t fataler, p Point) (all []string) {
	must(t, p.base().scan(context.Background(), 1, 1<<40, func(m stored) error {
		if _, ok := p.(*Queue); ok {
			all = append(all, string(m.Body))
			return nil
		}
		r, err := message.Unpack(m.seq, m.Body)
		for _, e := range r.Entries {
			all = append(all, string(e.Msg.Body))
		}
		return err
	}))
	return all
}

func TestAppendStoresEachEntryOnceWhateverHappens(t *testing.T) {
	for _, name := range []message.Point{"Q_a", "M_a"} {
		srv, ctx := startServer(t), t.Context()
		s := open(t, srv)
		var want []string
		epoch := uint64(0)
		rapid.Check(t, func(t *rapid.T) {
			epoch++ // the same positions again, which must count as new
			from, done := message.SourceID{Name: "J_x>" + string(name), Epoch: epoch}, 0
			for range 4 {
				switch rapid.SampledFrom([]string{"append", "append", "send", "checkpoint", "crash"}).Draw(t, "step") {
				case "append":
					first, last := max(1, done+1-rapid.IntRange(0, 5).Draw(t, "again")), done+rapid.IntRange(1, 12).Draw(t, "new")
					_, err := s.Point(name).Append(ctx, from, entries(first, last))
					must(t, err)
					for ; done < last; done++ {
						want = append(want, strconv.Itoa(done+1))
					}
				case "send":
					sends := slices.Repeat([]Send{{Msg: message.Message{Body: []byte("door")}}}, rapid.IntRange(1, 6).Draw(t, "sends"))
					s.Point(name).Admit(ctx, sends)
					want = append(want, slices.Repeat([]string{"door"}, len(sends))...)
				case "checkpoint":
					must(t, s.Point(name).base().checkpoint(ctx, false))
				case "crash":
					s.crash()
					s = open(t, srv)
				}
				var at message.Position
				if done > 0 {
					at = entries(done, done)[0].Pos
				}
				if cursor, err := s.Point(name).Cursor(ctx, from); err != nil || cursor != at || s.Point(name).Depth() != len(want) {
					t.Fatalf("cursor %v, want %v; depth %d, want %d; %v", cursor, at, s.Point(name).Depth(), len(want), err)
				}
			}
		})
		if got := bodies(t, s.Point(name)); !slices.Equal(got, want) {
			t.Errorf("%s holds %d messages, want %d", name, len(got), len(want))
		}
		s.crash()
	}
}

// This is also what a write looks like that timed out and was stored after all.
func TestAWriterThatIsBehindIsFencedAndCatchesUp(t *testing.T) {
	srv, ctx := startServer(t), t.Context()
	old, fresh := open(t, srv), open(t, srv)
	defer old.crash()
	defer fresh.crash()
	from := message.SourceID{Name: "J_x", Epoch: 1}
	for _, name := range []message.Point{"Q_a", "M_a"} {
		for done, step := 0, 1; step <= 9; done, step = done+step+1, step+4 { // plain writes and batches
			fresh.Point(name).base().stale = true
			_, err := fresh.Point(name).Append(ctx, from, entries(done+1, done+step))
			must(t, err)
			if _, err := old.Point(name).Append(ctx, from, entries(done+1, done+step+1)); err == nil {
				t.Fatalf("%s took a write from a writer that was behind", name)
			}
			_, err = old.Point(name).Append(ctx, from, entries(done+1, done+step+1))
			must(t, err)
		}
		got := bodies(t, old.Point(name))
		for i, body := range got {
			if body != strconv.Itoa(i+1) || len(got) != 18 || old.Point(name).Depth() != 18 {
				t.Fatalf("%s holds %v, and its depth is %d", name, got, old.Point(name).Depth())
			}
		}
	}
}

func TestTooManyIDsAreRefusedNotForgotten(t *testing.T) {
	s := open(t, startServer(t))
	defer s.crash()
	s.ids.limit = 2
	var sends []Send
	for _, id := range []string{"a", "b", "c", "a"} {
		sends = append(sends, Send{ID: message.HashedID(time.Now(), "a", "", []byte(id))})
	}
	sends = append(sends, Send{ID: message.NewID(time.Now())})
	s.Point("Q_a").Admit(t.Context(), sends)
	if sends[1].Err != nil || !errors.Is(sends[2].Err, ErrTooManyIDs) || !sends[3].Duplicate || sends[4].Number != 3 {
		t.Errorf("got %+v", sends)
	}
}

// A write that is given up on may still land, after the scan that follows it.
func TestAbandonedWritesLoseNothing(t *testing.T) {
	s, ctx := open(t, startServer(t)), t.Context()
	defer s.crash()
	q, from := s.Point("Q_a"), message.SourceID{Name: "J_x", Epoch: 1}
	gone, cancel := context.WithCancel(ctx)
	cancel()
	const n = 300
	for done := 0; done < n; done += 3 {
		q.Admit(gone, []Send{{Msg: message.Message{Body: []byte("door")}}})
		_, err := q.Append(ctx, from, entries(done+1, done+3))
		must(t, err)
	}
	got := slices.DeleteFunc(bodies(t, q), func(body string) bool { return body == "door" })
	for i, body := range got {
		if body != strconv.Itoa(i+1) || len(got) != n {
			t.Fatalf("message %d of %d is %s", i+1, len(got), body)
		}
	}
}

func TestPublicationStoredInPartIsFinished(t *testing.T) {
	srv, ctx := startServer(t), t.Context()
	s := open(t, srv)
	q, _ := s.Point("T_a").(*Queue)
	from, e := message.SourceID{Name: "J_x", Epoch: 1}, entries(1, 1)
	e[0].Msg.Header = message.Header("Bus-Topic: t\r\n")
	copies := q.audience.Load().place(nil, &e[0])
	q.writing.Lock()
	s.keeper.stop()
	must(t, q.writeCopies(ctx, from, copies[:1]))
	s.disconnect()

	s = open(t, srv)
	defer s.crash()
	q, _ = s.Point("T_a").(*Queue)
	_, err := q.Append(ctx, from, e)
	must(t, err)
	for _, l := range q.Ledgers() {
		if info, err := l.info(ctx); err != nil || info.NumPending != 1 || l.Depth() != 1 {
			t.Errorf("subscription %s has depth %d and %+v (%v)", l.Name, l.Depth(), info, err)
		}
	}
	if got := bodies(t, q); len(copies) != 3 || !slices.Equal(got, []string{"1", "1", "1"}) {
		t.Errorf("the stream holds %q", got)
	}
}
