package hook

import (
	"bytes"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
)

// answer is what a worker has sent. With no user, it is the server's word that there is no worker.
type answer struct {
	*nats.Msg
	user *plan.User
}

// Pass takes what a worker has published on message.AnswerPrefix and then rest,
// which is CALLER.NUMBER.HANDLER. reply is in the bus's own account. It never blocks.
func (c *Caller) Pass(u *plan.User, rest, reply string, m message.Message) {
	if words := strings.SplitN(rest, ".", 3); len(words) == 3 && u.Mediate.Match(words[2]) {
		c.deliver(answer{&nats.Msg{Subject: message.AnswerPrefix + rest, Reply: reply, Header: m.Header.Map(), Data: bytes.Clone(m.Body)}, u})
	}
}

func (c *Caller) deliver(a answer) {
	found, _ := c.waiting.Load(a.Subject)
	if box, ok := found.(*mailbox); !ok || !box.put(a) {
		c.turnAway(a)
	}
}
