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

	"github.com/waypost-bus/waypost/bus/wire"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Caller is the bus's side of every hook. It is safe for concurrent use.
type Caller struct {
	nc        *nats.Conn
	listening func(subject string) bool
	inbox     string
	last      atomic.Uint64
	waiting   sync.Map // a *mailbox for each reply subject
}

// NewCaller lasts until nc closes.
func NewCaller(nc *nats.Conn, listening func(subject string) bool) (*Caller, error) {
	c := &Caller{nc: nc, listening: listening, inbox: nats.InboxPrefix + rand.Text() + "."}
	sub, err := nc.Subscribe(c.inbox+"*", func(m *nats.Msg) {
		found, _ := c.waiting.Load(m.Subject)
		if box, ok := found.(*mailbox); !ok || !box.put(m) {
			turnAway(m)
		}
	})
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
		request.Subject, request.Reply = Prefix+name, c.inbox+strconv.FormatUint(c.last.Add(1), 36)
		request.Header.Set(headerTimeout, strconv.FormatInt(time.Until(deadline).Milliseconds()+1, 10))
		c.waiting.Store(request.Reply, box)
		defer func() {
			c.waiting.Delete(request.Reply)
			for _, m := range box.close() {
				turnAway(m)
			}
		}()
		if err := c.nc.PublishMsg(request); errors.Is(err, nats.ErrBadHeaderMsg) { // no wait would help
			return fail(explain(request, err))
		} else if err != nil {
			return retry("hook %q: %v", name, err)
		}
		return c.await(ctx, name, host, box)
	}
}

// await serves a worker's calls until its reply.
func (c *Caller) await(ctx context.Context, name string, host *runtime.Host, box *mailbox) abi.Result {
	for {
		m, err := box.take(ctx)
		switch {
		case errors.Is(err, errFlooded):
			return fail(err.Error())
		case err != nil:
			return retry("no worker of hook %q answered within its timeout", name)
		case m.Header.Get("Status") == "503" && m.Header.Get("Nats-Subject") == Prefix+name: // the server's own
			host.Absent(func() bool { return c.listening(Prefix + name) })
			return retry("hook %q has no worker: start one that subscribes to %s", name, Prefix+name)
		case !isCall(m):
			return result(host, m)
		}
		respond(m, serve(host, m.Data))
	}
}

func isCall(m *nats.Msg) bool { return len(valuesOf(m, headerCall)) > 0 }

func respond(m *nats.Msg, answer abi.Fields) {
	if m.Reply != "" && wire.MayAnswer(m.Reply) {
		_ = m.Respond(answer) // else the call times out
	}
}

// turnAway saves a late worker from waiting for an answer.
func turnAway(m *nats.Msg) {
	if isCall(m) {
		respond(m, abi.Pack(abi.Outage, tooLate))
	}
}

func serve(host *runtime.Host, request abi.Fields) abi.Fields {
	op, args, _ := request.Next()
	if string(op) != abi.OpSend {
		return host.Call(request)
	}
	var address, header, body []byte
	if _, ok := args.Scan(&address, &header, &body); !ok {
		return abi.Pack(abi.Refused, "send takes an address, a header and a body")
	}
	host.Send(abi.Send{Address: string(address), Header: header, Body: body})
	return abi.Pack(abi.OK)
}

func result(host *runtime.Host, m *nats.Msg) abi.Result {
	outcome, reason, bad := outcomeOf(m)
	header, left, err := unpack(m, headerSetProperties)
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
