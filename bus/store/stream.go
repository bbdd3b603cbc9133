package store

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/wire"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const (
	headerExpected      = "Nats-Expected-Last-Sequence"
	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"

	scanBytes = 4 << 20
)

// stream is the JetStream stream behind a point, or behind the bus's own state.
type stream struct {
	name string
	conn *wire.Conn
	js   jetstream.JetStream
	api  jetstream.Stream
	// large is set where messages are often large, and their headers unimportant.
	large bool
}

// info leaves api alone, whose cached copy is not safe for concurrent use.
func (s *stream) info(ctx context.Context) (jetstream.StreamState, error) {
	api, err := s.js.Stream(ctx, s.name)
	if err != nil {
		return jetstream.StreamState{}, fmt.Errorf("look up %s: %w", s.name, err)
	}
	return api.CachedInfo().State, nil
}

// stored is a message read from a stream. Its bytes are valid only during the
// call that it is given to, which must not block.
type stored struct {
	seq uint64
	message.Message
	at time.Time // only from a large fetch
}

// time is when the message was stored.
func (s stored) time() time.Time {
	if s.at.IsZero() {
		s.at, _ = time.Parse(time.RFC3339Nano, s.Header.Get("Nats-Time-Stamp"))
	}
	return s.at
}

func (s stored) subject() []byte {
	subject, _ := s.Header.Lookup("Nats-Subject")
	return subject
}

// fetch gives visit up to count messages from seq on, stopping after about
// maxBytes. It returns the last sequence seen, or 0 if there was none.
func (s *stream) fetch(ctx context.Context, seq uint64, count, maxBytes int, visit func(stored) error) (last uint64, err error) {
	if s.large {
		return s.fetchLarge(ctx, seq, count, maxBytes, visit)
	}
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d,"next_by_subj":">"}`, max(seq, 1), count, maxBytes)
	var failure error
	err = s.conn.Request(ctx, func(w *wire.Writer) {
		w.Publish("$JS.API.DIRECT.GET."+s.name, w.Reply, request)
	}, func(m *wire.Msg) bool {
		if len(m.Status) > 0 {
			failure = endStatus(m.Status)
			return true
		}
		text, _ := m.Header.Lookup("Nats-Sequence")
		last = wire.Number(text)
		failure = visit(stored{seq: last, Message: m.Message})
		return failure != nil
	})
	if err = errors.Join(err, failure); err != nil {
		return 0, fmt.Errorf("read %s: %w", s.name, err)
	}
	return last, nil
}

// fetchLarge is fetch without a direct get, which copies each message into one of
// the server's pooled delivery buffers. Those never shrink, so that reading a
// backlog of large messages beside a busy consumer would keep all of it in memory.
func (s *stream) fetchLarge(ctx context.Context, seq uint64, count, maxBytes int, visit func(stored) error) (last uint64, err error) {
	for ; count > 0 && maxBytes > 0; count-- {
		var got stored
		var failure error
		err := s.conn.Request(ctx, func(w *wire.Writer) {
			w.Publish("$JS.API.STREAM.MSG.GET."+s.name, w.Reply, fmt.Appendf(nil, `{"seq":%d,"next_by_subj":">"}`, max(seq, 1)))
		}, func(m *wire.Msg) bool {
			got, failure = parseGet(m.Body)
			return true
		})
		if err = errors.Join(err, failure); errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err == nil {
			err = visit(got)
		}
		if err != nil {
			return 0, fmt.Errorf("read %s: %w", s.name, err)
		}
		last, seq, maxBytes = got.seq, got.seq+1, maxBytes-len(got.Body)
	}
	return last, nil
}

// parseGet cuts the body out first, since encoding/json takes ten times as long over it.
func parseGet(response []byte) (got stored, err error) {
	before, rest, _ := bytes.Cut(response, []byte(`"data":"`))
	data, after, found := bytes.Cut(rest, []byte(`"`))
	if found {
		response = slices.Concat(before, []byte(`"data":""`), after)
	}
	var r struct {
		Error   *jetstream.APIError
		Message struct {
			Seq  uint64
			Time time.Time
		}
	}
	if err := json.Unmarshal(response, &r); err != nil {
		return got, err
	} else if r.Error != nil {
		return got, r.Error
	}
	got.seq, got.at = r.Message.Seq, r.Message.Time
	got.Body, err = base64.StdEncoding.AppendDecode(nil, data)
	return got, err
}

// endStatus is nil for the statuses that only end a run of messages.
func endStatus(status []byte) error {
	switch string(status[:min(3, len(status))]) {
	case "204", "404", "408":
		return nil
	}
	return fmt.Errorf("status %s", status)
}

// scan gives visit every message from seq through last.
func (s *stream) scan(ctx context.Context, seq, last uint64, visit func(stored) error) error {
	for seq <= last {
		const count = 8192
		seen, err := s.fetch(ctx, seq, int(min(count, last-seq+1)), scanBytes, visit)
		if seen == 0 {
			return err
		}
		seq = seen + 1
	}
	return nil
}

// publish sends messages that ask for this many acks, and returns the first refusal.
func (s *stream) publish(ctx context.Context, acks int, send func(*wire.Writer)) error {
	var failure error
	err := s.conn.Request(ctx, send, func(m *wire.Msg) bool {
		var ack struct{ Error *jetstream.APIError }
		switch {
		case len(m.Status) > 0:
			failure = fmt.Errorf("status %s", m.Status)
		case len(m.Body) == 0: // a batch's first message was staged
		case json.Unmarshal(m.Body, &ack) != nil:
			failure = fmt.Errorf("bad ack %.80q", m.Body)
		case ack.Error != nil:
			failure = ack.Error
		}
		acks--
		return acks == 0 || failure != nil
	})
	if err = errors.Join(err, failure); err != nil {
		return fmt.Errorf("write %s: %w", s.name, err)
	}
	return nil
}

// put stores one message.
func (s *stream) put(ctx context.Context, subject string, header message.Header, body []byte) error {
	return s.publish(ctx, 1, func(w *wire.Writer) { w.Publish(subject, w.Reply, body, header) })
}

func appendNumber(h message.Header, name string, n uint64) message.Header {
	var digits [20]byte
	return abi.Append(h, name, strconv.AppendUint(digits[:0], n, 10))
}

// purge removes the messages before seq.
func (s *stream) purge(ctx context.Context, seq uint64) error {
	if seq <= 1 { // 0 would purge everything
		return nil
	}
	return s.api.Purge(ctx, jetstream.WithPurgeSequence(seq))
}
