package hook

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Caller is the bus's side of every hook. It is safe for concurrent use.
type Caller struct {
	nc        *nats.Conn
	listening func(subject string) bool
	user      func(name string) *plan.User
	inbox     string
	last      atomic.Uint64
	waiting   sync.Map // a *mailbox for each reply subject
}

// NewCaller lasts until nc closes.
func NewCaller(nc *nats.Conn, listening func(subject string) bool, user func(name string) *plan.User) (*Caller, error) {
	c := &Caller{nc: nc, listening: listening, user: user, inbox: message.AnswerPrefix + rand.Text()[:12] + "."}
	sub, err := nc.Subscribe(c.inbox+">", c.hear)
	if err != nil {
		return nil, err
	}
	return c, sub.SetPendingLimits(-1, -1)
}

func retry(format string, args ...any) abi.Result {
	return abi.Result{Outcome: abi.Retry, Detail: fmt.Sprintf(format, args...)}
}

func fail(detail string) abi.Result { return abi.Result{Outcome: abi.Fail, Detail: detail} }

// Func returns the handler of a name. With a nil Caller, it only says that there is no bus.
func (c *Caller) Func(name string) runtime.Func {
	return func(host *runtime.Host, header abi.Header, body []byte) abi.Result {
		if c == nil {
			return fail("a hook's workers answer only a running bus: try it in the console")
		}
		ctx, cancel := host.Context()
		defer cancel()
		deadline, _ := ctx.Deadline()
		request, box := pack(header, body, headerProperties, host.Properties()), newMailbox()
		request.Subject, request.Reply = Prefix+name, c.inbox+strconv.FormatUint(c.last.Add(1), 36)+"."+name
		request.Header.Set(headerTimeout, strconv.FormatInt(time.Until(deadline).Milliseconds()+1, 10))
		c.waiting.Store(request.Reply, box)
		defer func() {
			c.waiting.Delete(request.Reply)
			for _, m := range box.close() {
				c.turnAway(m)
			}
		}()
		if err := c.nc.PublishMsg(request); errors.Is(err, nats.ErrBadHeaderMsg) { // no wait would help
			return fail(explain(request, err))
		} else if err != nil {
			return retry("hook %q: %v", name, err)
		}
		return c.await(ctx, name, host, header, box)
	}
}

// await serves a worker's calls until its reply.
func (c *Caller) await(ctx context.Context, name string, host *runtime.Host, given abi.Header, box *mailbox) abi.Result {
	for {
		m, err := box.take(ctx)
		switch {
		case errors.Is(err, errFlooded):
			return fail(err.Error())
		case err != nil:
			return retry("no worker of hook %q answered within its timeout", name)
		case m.user == nil:
			host.Absent(func() bool { return c.listening(Prefix + name) })
			return retry("hook %q has no worker: start one that subscribes to %s", name, Prefix+name)
		case !isCall(m):
			return result(host, m, given)
		}
		c.respond(m, serve(host, m, given))
	}
}

func isCall(m answer) bool { return len(valuesOf(m.Msg, headerCall)) > 0 }

func (c *Caller) respond(m answer, fields abi.Fields) {
	if m.Reply != "" {
		_ = c.nc.Publish(m.Reply, fields) // else the call times out
	}
}

// turnAway saves a late worker from waiting for an answer.
func (c *Caller) turnAway(m answer) {
	if isCall(m) {
		c.respond(m, abi.Pack(abi.Outage, tooLate))
	}
}

// serve lets a worker send only where its user may, or where the message was already bound.
func serve(host *runtime.Host, m answer, given abi.Header) abi.Fields {
	request := abi.Fields(m.Data)
	op, args, _ := request.Next()
	if string(op) != abi.OpSend {
		return host.Call(request)
	}
	var address, header, body []byte
	if _, ok := args.Scan(&address, &header, &body); !ok {
		return abi.Pack(abi.Refused, "send takes an address, a header and a body")
	}
	if err := cmp.Or(m.user.MaySendOn(string(address), given), m.user.MayRoute(header, given)); err != nil {
		return abi.Pack(abi.Refused, err.Error())
	}
	host.Send(abi.Send{Address: string(address), Header: header, Body: body})
	return abi.Pack(abi.OK)
}

func result(host *runtime.Host, m answer, given abi.Header) abi.Result {
	outcome, reason, bad := outcomeOf(m.Msg)
	header, left, err := unpack(m.Msg, headerSetProperties)
	if outcome == abi.Pass {
		err = cmp.Or(err, m.user.MayRoute(header, given))
	}
	if err = cmp.Or(bad, err); err != nil {
		return fail("the worker's reply: " + err.Error())
	}
	for name, value := range left {
		host.SetProperty(name, value)
	}
	if outcome != abi.Pass {
		return abi.Result{Outcome: outcome, Detail: reason}
	}
	return abi.Result{Header: header, Body: m.Data}
}
