package hook

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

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
	waiting   sync.Map // a chan *nats.Msg for each reply subject
}

// NewCaller lasts until nc closes.
func NewCaller(nc *nats.Conn, listening func(subject string) bool) (*Caller, error) {
	c := &Caller{nc: nc, listening: listening, inbox: nats.InboxPrefix + rand.Text() + "."}
	sub, err := nc.Subscribe(c.inbox+"*", func(m *nats.Msg) {
		replies, _ := c.waiting.Load(m.Subject)
		to, _ := replies.(chan *nats.Msg)
		select {
		case to <- m:
		default: // it is late, or one too many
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

// Func returns the handler of a name. With a nil Caller, it only says that there is no bus.
func (c *Caller) Func(name string) runtime.Func {
	return func(host *runtime.Host, header abi.Header, body []byte) abi.Result {
		if c == nil {
			return abi.Result{Outcome: abi.Fail, Detail: "a hook's workers answer only a running bus: try it in the console"}
		}
		request, replies := pack(header, body, headerProperties, host.Properties()), make(chan *nats.Msg, 64)
		request.Subject, request.Reply = Prefix+name, c.inbox+strconv.FormatUint(c.last.Add(1), 36)
		c.waiting.Store(request.Reply, replies)
		defer c.waiting.Delete(request.Reply)
		ctx, cancel := host.Context()
		defer cancel()
		if err := c.nc.PublishMsg(request); err != nil {
			return retry("hook %q: %v", name, err)
		}
		for {
			select {
			case <-ctx.Done():
				return retry("no worker of hook %q answered within its timeout", name)
			case m := <-replies:
				if len(m.Data) == 0 && m.Header.Get("Status") == "503" {
					host.Absent(func() bool { return c.listening(request.Subject) })
					return retry("hook %q has no worker: start one that subscribes to %s", name, request.Subject)
				} else if m.Header.Get(headerCall) == "" {
					return result(host, m)
				} else if answer := serve(host, m.Data); m.Reply != "" && wire.MayAnswer(m.Reply) {
					_ = m.Respond(answer) // else the call times out
				}
			}
		}
	}
}

func serve(host *runtime.Host, request abi.Fields) abi.Fields {
	var op, address, header, body []byte
	if _, ok := request.Scan(&op, &address, &header, &body); ok && string(op) == abi.OpSend {
		host.Send(abi.Send{Address: string(address), Header: header, Body: body})
		return abi.Pack(abi.OK)
	}
	return host.Call(request)
}

func result(host *runtime.Host, m *nats.Msg) abi.Result {
	outcome, bad := outcomeOf(m)
	header, left, err := unpack(m, headerSetProperties)
	if err = cmp.Or(bad, err); err != nil {
		return abi.Result{Outcome: abi.Fail, Detail: "the worker's reply: " + err.Error()}
	}
	for name, value := range left {
		host.SetProperty(name, value)
	}
	if outcome != abi.Pass {
		return abi.Result{Outcome: outcome, Detail: strings.Join(m.Header.Values(headerReason), "\n")}
	}
	return abi.Result{Header: header, Body: m.Data}
}
