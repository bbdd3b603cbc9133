package door

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/store"
	"github.com/waypost-bus/waypost/bus/wire"
)

// code is a status and error number of JetStream's, which stock clients understand.
type code struct {
	status int
	number jetstream.ErrorCode
}

var (
	badRequest  = code{400, 10003}
	forbidden   = code{403, 10003}
	notFound    = code{404, 10059}
	tooLarge    = code{400, 10054}
	tooMany     = code{429, 10167}
	unavailable = code{503, 10077}
)

type refusal struct {
	code
	err error
}

func classify(err error) refusal {
	switch {
	case errors.Is(err, errTooLarge):
		return refusal{tooLarge, err}
	case errors.As(err, new(*plan.DeniedError)):
		return refusal{forbidden, err}
	case errors.Is(err, errBusy):
		return refusal{tooMany, err}
	}
	return refusal{badRequest, err}
}

func (d *Door) refuse(to Sender, r refusal) {
	to.Conn.Post(func(b []byte) []byte { return d.appendRefusal(b, to.Reply, r) })
}

func (d *Door) appendRefusal(b []byte, reply string, r refusal) []byte {
	d.Refused.Add(1)
	if reply == "" {
		n := d.Unanswered.Add(1)
		d.warnings.Do(func() { d.log.Warn("refused a send that asked for no ack", "error", r.err, "so_far", n) })
		return b
	}
	body, _ := json.Marshal(map[string]jetstream.APIError{
		"error": {Code: r.status, ErrorCode: r.number, Description: r.err.Error()},
	})
	return wire.AppendPublish(b, reply, "", body)
}

// answer gives each send a PubAck or an error.
func (d *Door) answer(point message.Point, sends []store.Send, senders []Sender) {
	for start, i := 0, 0; i < len(sends); i++ {
		if i+1 == len(sends) || senders[i+1].Conn != senders[i].Conn {
			d.answerUser(point, sends[start:i+1], senders[start:i+1])
			start = i + 1
		}
	}
}

func (d *Door) answerUser(point message.Point, sends []store.Send, senders []Sender) {
	senders[0].Conn.Post(func(b []byte) []byte {
		ack := append(append(append(make([]byte, 0, 256), `{"stream":"`...), point...), `","seq":`...)
		start := len(ack)
		for i := range sends {
			s := &sends[i]
			if s.Err != nil {
				b = d.appendRefusal(b, senders[i].Reply, refusal{unavailable, s.Err})
			} else if senders[i].Reply != "" {
				if ack = strconv.AppendUint(ack[:start], s.Number, 10); s.Duplicate {
					ack = append(ack, `,"duplicate":true`...)
				}
				ack = append(cmp.Or(s.Kept, &s.ID).AppendTo(append(ack, `,"id":"`...)), `"}`...)
				b = wire.AppendPublish(b, senders[i].Reply, "", ack)
			}
		}
		return b
	})
}
