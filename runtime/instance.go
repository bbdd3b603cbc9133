package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/sys"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// minStartTime keeps a short per-message timeout from failing a guest's start.
const minStartTime = 2 * time.Second

// fault is why an instance can no longer be trusted.
type fault struct {
	reason Reason
	detail string
}

func (f *fault) Error() string { return f.detail }

// instance is one running copy of a module, used by one goroutine at a time.
type instance struct {
	guestCtx       context.Context // carries the instance to the host functions
	module         api.Module
	entry          api.Function
	memory         *linearMemory
	stdout, stderr output

	// The call in progress.
	Host
	copied uint64
	out    abi.Result
	answer abi.Fields // to the last request
	stack  [2]uint64
}

func (h *Handler) start(ctx context.Context) (*instance, error) {
	memory, err := newLinearMemory(h.limits.Memory, h.stats)
	if err != nil {
		return nil, fmt.Errorf("%s: reserve memory: %w", h.module.name, err)
	}
	in := &instance{Host: Host{handler: h}, memory: memory}
	in.stdout, in.stderr = output{in: in}, output{in: in, keep: true}
	in.guestCtx = context.WithValue(experimental.WithMemoryAllocator(context.Background(), memory), instanceKey{}, in)
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions(initExport).
		WithSysWalltime().WithSysNanotime().WithNanosleep(in.sleep).WithRandSource(rand.Reader).
		WithStdout(&in.stdout).WithStderr(&in.stderr)

	in.begin(ctx, max(h.limits.Timeout, minStartTime), Call{})
	in.starting = true
	ready := []uint64{1}
	in.module, err = h.module.runtime.InstantiateModule(in.guestCtx, h.module.compiled, config)
	if err == nil && in.module.IsClosed() {
		err = sys.NewExitError(0) // wazero counts exit status 0 as success
	}
	if err == nil {
		if f := in.module.ExportedFunction(abi.ReadyExport); f != nil {
			ready, err = f.Call(in.guestCtx)
		}
	}
	if f := in.end(err); f != nil {
		in.close()
		return nil, fmt.Errorf("%s failed to start: %w", h.module.name, f)
	}
	if uint32(ready[0]) == 0 {
		in.close()
		return nil, fmt.Errorf("%s has no handler: call sdk.Handle from init, since main does not run", h.module.name)
	}
	in.entry = in.module.ExportedFunction(handleExport)
	return in, nil
}

func (in *instance) begin(ctx context.Context, timeout time.Duration, call Call) {
	in.Host = Host{handler: in.handler, ctx: ctx, started: time.Since(processStart), timeout: timeout, call: call}
	in.out = abi.Result{Header: call.Header, Body: call.Body}
	in.stderr.recent = in.stderr.recent[:0]
}

// handle reports whether the instance can be used again.
func (in *instance) handle(ctx context.Context, call Call) (res Result, sound bool) {
	in.begin(ctx, in.handler.limits.Timeout, call)
	in.stack = [2]uint64{uint64(len(call.Header)), uint64(len(call.Body))}
	err := in.entry.CallWithStack(in.guestCtx, in.stack[:])
	in.out.Outcome = abi.Outcome(in.stack[0])
	res = in.result(in.out)
	f := in.end(err)
	if f == nil && !res.Outcome.Valid() {
		f = &fault{ReasonBadResult, fmt.Sprintf("the handler returned %d, which is not an outcome", uint32(res.Outcome))}
	}
	if f != nil {
		return in.failed(f), false
	}
	return res, true
}

// end finishes a call, and explains its error if it had one.
func (in *instance) end(err error) *fault {
	in.stdout.flush()
	in.stderr.flush()
	detail := in.out.Detail
	in.ctx, in.call, in.sends, in.out, in.answer = nil, Call{}, nil, abi.Result{}, nil
	if err == nil {
		return nil
	}
	if in.fault != nil {
		return in.fault
	}
	report := cmp.Or(in.stderr.crashReport(), detail)
	var exit *sys.ExitError
	switch {
	case in.memory.refused:
		return &fault{ReasonMemory, "ran out of memory: the limit is " + humanize.IBytes(in.handler.limits.Memory)}
	case strings.HasPrefix(err.Error(), "stack overflow"):
		return &fault{ReasonMemory, "ran out of memory for its call stack: the recursion is too deep"}
	case report != "":
		return &fault{ReasonPanic, report}
	case errors.As(err, &exit):
		return &fault{ReasonExit, fmt.Sprintf("the handler exited with status %d", exit.ExitCode())}
	default:
		return &fault{ReasonPanic, err.Error()}
	}
}

// checkTime ends a call that is late, or no longer wanted.
func (in *instance) checkTime() {
	if in.timeLeft() <= 0 {
		in.abort(ReasonTimeout, "ran out of time: the limit is %s", in.timeout)
	}
	select {
	case <-in.ctx.Done():
		in.abort(ReasonTimeout, "interrupted")
	default:
	}
}

func (in *instance) sleep(ns int64) {
	timer := time.NewTimer(min(time.Duration(ns), in.timeLeft()))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-in.ctx.Done():
	}
	in.checkTime()
}

func (in *instance) close() {
	if in.module != nil {
		_ = in.module.Close(in.guestCtx)
	}
	in.memory.release()
}
