package hook

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/waypost-bus/waypost/sdk/abi"
	"github.com/waypost-bus/waypost/sdk/worker"
)

const (
	queueGroup = "workers"
	// maxQueued is far more than a bus has in flight for one handler.
	maxQueued = 4096
)

// Workers answers one hook with copies of a program that calls worker.Serve.
type Workers struct {
	Handler string
	Program string
	Count   int
	Log     *slog.Logger
	Ready   func() // called once messages are taken
}

// request is a message, and when the bus stops waiting for its reply.
type request struct {
	*nats.Msg
	deadline time.Time
}

// Run works until ctx is done, and then finishes the messages in hand.
func (w Workers) Run(ctx context.Context, nc *nats.Conn) error {
	processes := make([]*process, w.Count)
	for i := range processes {
		processes[i] = &process{program: w.Program}
		defer processes[i].stop()
		if err := processes[i].start(ctx); err != nil {
			return err
		}
	}
	group, running := errgroup.WithContext(ctx)
	requests, err := w.subscribe(running, nc)
	if err != nil {
		return err
	}
	w.Ready()
	for _, p := range processes {
		group.Go(func() error {
			for r := range requests {
				if w.answer(nc, p, r) {
					continue
				} else if err := p.start(running); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	if _ = nc.FlushTimeout(time.Second); ctx.Err() != nil {
		return nil
	} else if err == nil {
		err = nats.ErrConnectionClosed
	}
	return err
}

// subscribe returns the requests. Once ctx is done, they end with the last that the bus had sent.
func (w Workers) subscribe(ctx context.Context, nc *nats.Conn) (<-chan request, error) {
	requests := make(chan request, maxQueued)
	sub, err := nc.QueueSubscribe(Prefix+w.Handler, queueGroup, func(m *nats.Msg) {
		ms, err := strconv.ParseInt(m.Header.Get(headerTimeout), 10, 64)
		if err != nil || m.Reply == "" { // it is not from the bus
			return
		}
		select {
		case requests <- request{m, time.Now().Add(time.Duration(ms) * time.Millisecond)}:
		default: // the bus tries it again
		}
	})
	if err != nil {
		return nil, err
	}
	sub.SetClosedHandler(func(string) { close(requests) })
	context.AfterFunc(ctx, func() {
		if !nc.IsConnected() || sub.Drain() != nil {
			_ = sub.Unsubscribe()
		}
	})
	return requests, errors.Join(sub.SetPendingLimits(-1, -1), nc.Flush())
}

// answer reports whether the process can take another message.
func (w Workers) answer(nc *nats.Conn, p *process, r request) (sound bool) {
	header, properties, err := unpack(r.Msg, headerProperties)
	if err != nil || time.Now().After(r.deadline) {
		return true
	}
	ask := func(call abi.Fields) abi.Fields {
		if op, args, _ := call.Next(); string(op) == abi.OpLog {
			text, _, _ := args.Next()
			w.Log.Info("handler output", "text", string(text))
		}
		answer, err := nc.RequestMsg(&nats.Msg{Subject: r.Reply, Header: nats.Header{headerCall: {"1"}}, Data: call}, time.Until(r.deadline))
		if errors.Is(err, nats.ErrMaxPayload) {
			return abi.Pack(abi.Refused, "the request is too large for the bus")
		} else if err != nil {
			return abi.Pack(abi.Outage, tooLate)
		}
		return answer.Data
	}
	report, err := p.run(worker.Job{Header: header, Body: r.Data, Properties: properties}, r.deadline, ask)
	if id := header.Get(abi.IDHeader); errors.Is(err, os.ErrDeadlineExceeded) {
		w.Log.Error("the handler ran out of time, so its program is started again", "id", id)
		return false
	} else if err != nil {
		w.Log.Error("the handler's program ended, and is started again", "id", id)
		report = worker.Report{Result: retry("a worker ended while it had the message")}
	}
	reply(r.Msg, makeSends(report.Result, ask), report.Left)
	return err == nil
}

// makeSends returns res, unless one of its extra sends did not reach the bus.
func makeSends(res abi.Result, ask func(abi.Fields) abi.Fields) abi.Result {
	for _, s := range res.Sends {
		status, rest, _ := ask(abi.AppendField(abi.AppendField(abi.Pack(abi.OpSend, s.Address), s.Header), s.Body)).Next()
		if text, _, _ := rest.Next(); string(status) == abi.Refused {
			return fail("an extra send: " + string(text))
		} else if string(status) != abi.OK {
			return retry("%s", text)
		}
	}
	return res
}

func reply(to *nats.Msg, res abi.Result, left map[string]string) {
	m := pack(res.Header, res.Body, headerSetProperties, left)
	if res.Outcome != abi.Pass {
		m.Header[headerOutcome], m.Header[headerReason] = []string{res.Outcome.String()}, strings.Split(res.Detail, "\n")
	}
	// After any other error the bus hears nothing, and tries again.
	if err := to.RespondMsg(m); errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrBadHeaderMsg) {
		_ = to.RespondMsg(&nats.Msg{Header: nats.Header{headerOutcome: {abi.Fail.String()}, headerReason: {"the result cannot be sent: " + explain(m, err)}}})
	}
}
