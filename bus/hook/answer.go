package hook

import (
	"bytes"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/wire"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// answer is what a worker has sent. With no user, it is the server's word that there is no worker.
type answer struct {
	*nats.Msg
	user *plan.User
}

// Pass takes what a worker has published on message.AnswerPrefix and then rest,
// which is CALLER.NUMBER.HANDLER. reply is in the bus's own account.
func (c *Caller) Pass(u *plan.User, rest, reply string, m message.Message) {
	words, subject := strings.SplitN(rest, ".", 3), message.AnswerPrefix+rest
	switch {
	case len(words) < 3 || !u.Mediate.Match(words[2]) || len(rest) > wire.MaxSubject:
	case strings.HasPrefix(subject, c.inbox):
		c.deliver(answer{&nats.Msg{Subject: subject, Reply: reply, Header: m.Header.Map(), Data: bytes.Clone(m.Body)}, u})
	default: // another member's. The headers go in the body, since the server would obey some with the bus's rights.
		data := abi.AppendField(abi.AppendField(abi.Pack(u.Name), m.Header), m.Body)
		_ = c.nc.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: data}) // else the message is mediated again
	}
}

// hear takes what another member has passed on, or else the server's word.
func (c *Caller) hear(m *nats.Msg) {
	var user, header, body []byte
	if _, passed := abi.Fields(m.Data).Scan(&user, &header, &body); !passed {
		c.deliver(answer{Msg: m})
	} else if u := c.user(string(user)); u != nil {
		c.deliver(answer{&nats.Msg{Subject: m.Subject, Reply: m.Reply, Header: abi.Header(header).Map(), Data: body}, u})
	}
}

func (c *Caller) deliver(a answer) {
	found, _ := c.waiting.Load(a.Subject)
	if box, ok := found.(*mailbox); !ok || !box.put(a) {
		c.turnAway(a)
	}
}
