package door

import (
	"fmt"
	"strconv"
	"time"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/store"
	"github.com/waypost-bus/waypost/bus/wire"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const (
	// resultMark starts the address of an external mediation's result. No subject can hold it.
	resultMark = " "
	// maxException is more than the bus writes, and keeps a result within JetStream's limit for headers.
	maxException = 12 << 10
)

func (d *Door) mediated(m *wire.Msg) {
	d.take(resultMark+string(m.Subject[len(message.MediatedPrefix):]), m)
}

func (d *Door) routeResult(queue, reply string, m message.Message) {
	to := d.plan.Destination(queue)
	if to == nil || !to.External {
		d.refuse(reply, refusal{notFound, fmt.Errorf("%.200q is not a queue with external_mediation", queue)})
		return
	}
	// A message that comes by again has the same Bus-Id, which programs give as Nats-Msg-Id. It is no repeat.
	visit := resultMark + queue + " " + m.Header.Get(message.HeaderHops) + " " + m.Header.Get(message.HeaderReplayed)
	msg, id, err := Accept(visit, m, d.plan.Bus.MaxMessage)
	if err != nil {
		d.refuse(reply, classify(err))
		return
	}
	send := store.Send{ID: id}
	if kept, ok := m.ID(); ok {
		msg.Header, send.Kept = continued(msg.Header, m, kept, id), &kept
	}
	entry, err := d.plan.Leave(to, msg)
	if send.Msg = entry.Msg; err == nil {
		err = d.enqueue(entry.To, send, reply)
	}
	if err != nil {
		d.refuse(reply, classify(err))
	}
}

// continued gives a result the bus's own headers of the message that it came from, as the program copied them.
func continued(accepted message.Header, from message.Message, kept, once message.ID) message.Header {
	h := message.Stamp(make(message.Header, 0, len(accepted)+message.StampSize), kept)
	if _, isHash := once.Key(); isHash { // a scan must find it, and Bus-Id no longer holds it
		h = abi.Append(h, message.HeaderOnce, once.String())
	}
	if hops := from.Hops(); hops > 0 {
		h = abi.Append(h, message.HeaderHops, strconv.Itoa(min(hops, message.MaxHops)))
	}
	if replayed, err := time.Parse(message.TimeFormat, from.Header.Get(message.HeaderReplayed)); err == nil {
		h = abi.Append(h, message.HeaderReplayed, replayed.Format(message.TimeFormat))
	}
	// An exception that is mediated must still say why it failed, and be fit to replay.
	if why := from.Header.Filter(message.IsException); len(why) <= maxException {
		h = append(h, why...)
	}
	return append(h, accepted[message.StampSize:]...)
}
