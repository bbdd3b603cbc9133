package hook

import (
	"context"
	"encoding/gob"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/waypost-bus/waypost/sdk/abi"
	"github.com/waypost-bus/waypost/sdk/worker"
)

const (
	queueGroup = "workers"
	// callTimeout is only for a bus that has gone, since it answers within the handler's own.
	callTimeout = time.Minute
)

// Workers answers one hook with copies of a program that calls worker.Serve.
type Workers struct {
	Handler string
	Program string
	Count   int
	Log     *slog.Logger
	Ready   func() // called once messages are taken
}

// Run works until ctx is done, and then finishes the messages in hand.
func (w Workers) Run(ctx context.Context, nc *nats.Conn) error {
	processes := make([]*process, w.Count)
	for i := range processes {
		processes[i] = &process{program: w.Program}
		defer processes[i].stop()
		if err := processes[i].start(); err != nil {
			return err
		}
	}
	requests := make(chan *nats.Msg, 4096)
	sub, err := nc.ChanQueueSubscribe(Prefix+w.Handler, queueGroup, requests)
	if err = errors.Join(err, nc.Flush()); err != nil {
		return err
	}
	w.Ready()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(requests)
		<-ctx.Done()
		if sub.Unsubscribe() == nil {
			_ = nc.FlushTimeout(time.Second)
		}
		return nil
	})
	for _, p := range processes {
		group.Go(func() error {
			for m := range requests {
				if err := w.answer(nc, p, m); err != nil {
					return err
				}
			}
			_ = nc.FlushTimeout(time.Second)
			return nil
		})
	}
	return group.Wait()
}

func (w Workers) answer(nc *nats.Conn, p *process, m *nats.Msg) error {
	header, properties, err := unpack(m, headerProperties)
	if err != nil || m.Reply == "" {
		return nil //nolint:nilerr // it is not from the bus
	}
	ask := func(request abi.Fields) abi.Fields {
		if op, args, _ := request.Next(); string(op) == abi.OpLog {
			text, _, _ := args.Next()
			w.Log.Info("handler output", "text", string(text))
		}
		answer, err := nc.RequestMsg(&nats.Msg{Subject: m.Reply, Header: nats.Header{headerCall: {"1"}}, Data: request}, callTimeout)
		if err != nil {
			return abi.Pack(abi.Outage, "the bus no longer waits for this message")
		}
		return answer.Data
	}
	report, failure := p.run(worker.Job{Header: header, Body: m.Data, Properties: properties}, ask)
	res := report.Result
	if failure != nil {
		w.Log.Error("the handler's program ended, and is started again", "id", header.Get(abi.IDHeader))
		res = abi.Result{Outcome: abi.Retry, Detail: "a worker ended while it had the message"}
	}
	for _, s := range res.Sends {
		if status, rest, _ := ask(abi.AppendField(abi.AppendField(abi.Pack(abi.OpSend, s.Address), s.Header), s.Body)).Next(); string(status) != abi.OK {
			text, _, _ := rest.Next()
			res = abi.Result{Outcome: abi.Retry, Detail: string(text)}
			break
		}
	}
	reply := pack(res.Header, res.Body, headerSetProperties, report.Left)
	if res.Outcome != abi.Pass {
		reply.Header[headerOutcome], reply.Header[headerReason] = []string{res.Outcome.String()}, strings.Split(res.Detail, "\n")
	}
	if err := m.RespondMsg(reply); err != nil {
		_ = m.RespondMsg(&nats.Msg{Header: nats.Header{headerOutcome: {abi.Fail.String()}, headerReason: {"the result cannot be sent: " + err.Error()}}})
	}
	if failure != nil {
		p.stop()
		return p.start()
	}
	return nil
}

// process is one copy of the program.
type process struct {
	program string
	cmd     *exec.Cmd
	conn    net.Conn
	out     *gob.Encoder
	in      *gob.Decoder
}

func (p *process) start() error {
	dir, err := os.MkdirTemp("", "waypost-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		return err
	}
	defer listener.Close()
	p.cmd = exec.Command(p.program)
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), worker.SocketVariable+"="+listener.Addr().String()), os.Stderr, os.Stderr
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func(cmd *exec.Cmd) { _ = cmd.Wait(); _ = listener.Close() }(p.cmd)
	if p.conn, err = listener.Accept(); err != nil {
		return errors.New("the handler's program ended as it started")
	}
	p.out, p.in = gob.NewEncoder(p.conn), gob.NewDecoder(p.conn)
	return nil
}

func (p *process) run(job worker.Job, ask func(abi.Fields) abi.Fields) (worker.Report, error) {
	for err := p.out.Encode(job); ; {
		var report worker.Report
		if err == nil {
			err = p.in.Decode(&report)
		}
		if err != nil || report.Request == nil {
			return report, err
		}
		err = p.out.Encode(ask(report.Request))
	}
}

func (p *process) stop() {
	if p.conn != nil {
		_ = p.conn.Close()
		_ = p.cmd.Process.Kill()
	}
}
