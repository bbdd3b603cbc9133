package hook

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/waypost-bus/waypost/sdk/abi"
	"github.com/waypost-bus/waypost/sdk/worker"
)

// process is one copy of a program that calls worker.Serve.
type process struct {
	program string
	cmd     *exec.Cmd
	conn    net.Conn
	out     *gob.Encoder
	in      *gob.Decoder
}

// start ends any earlier copy. ctx only cuts the start short.
func (p *process) start(ctx context.Context) error {
	p.stop()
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
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	cmd := exec.Command(p.program)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), worker.SocketVariable+"="+listener.Addr().String()), os.Stderr, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd = cmd
	go func() { _ = cmd.Wait(); _ = listener.Close() }()
	if p.conn, err = listener.Accept(); err != nil {
		return cmp.Or(ctx.Err(), errors.New("the handler's program ended as it started"))
	}
	p.out, p.in = gob.NewEncoder(p.conn), gob.NewDecoder(p.conn)
	return nil
}

// run gives the program one message. After an error, it must be started again.
func (p *process) run(job worker.Job, deadline time.Time, ask func(abi.Fields) abi.Fields) (worker.Report, error) {
	for err := cmp.Or(p.conn.SetDeadline(deadline), p.out.Encode(job)); ; {
		var report worker.Report
		if err == nil {
			err = p.in.Decode(&report)
		}
		if err != nil || report.Request == nil {
			return report, err
		}
		err = p.out.Encode(worker.Job{Answer: ask(report.Request)})
	}
}

func (p *process) stop() {
	if p.conn != nil {
		_ = p.conn.Close()
	}
	if p.cmd != nil {
		_ = p.cmd.Process.Kill()
	}
}
