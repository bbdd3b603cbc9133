package runtime

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/waypost-bus/waypost/internal/histogram"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const (
	// MaxInstances is how many messages one handler works on at once, over all
	// destinations. Further calls wait.
	MaxInstances = 256
	// idleLife is how long a spare instance keeps its memory.
	idleLife = time.Minute
)

// Limits bound each call of a handler.
type Limits struct {
	Timeout    time.Duration
	Memory     uint64 // bytes, for each instance
	MaxMessage int    // bytes, for each body that it makes
}

// Handler is a module with its limits and a pool of instances. It is safe for
// concurrent use.
type Handler struct {
	name   string
	module *Module
	run    Func // in place of a module
	limits Limits
	access Access
	logs   *logLimiter
	slots  chan struct{}
	stats  *Stats

	mu       sync.Mutex
	idle     []*instance // most recently used last
	unused   int         // instances that have been idle since the last trim
	trimming bool
}

// Stats count a handler's calls. Its successive versions may share them.
type Stats struct {
	Outcomes          [abi.Fail + 1]atomic.Uint64
	Times             histogram.Histogram
	Instances, Memory atomic.Int64 // now; Memory is in bytes
}

// Options are what every kind of handler has.
type Options struct {
	Name string
	Limits
	Access Access // nil grants nothing
	Stats  *Stats
	Log    *slog.Logger // gets what it prints
}

func newHandler(o Options) *Handler {
	return &Handler{
		name: o.Name, limits: o.Limits, access: o.Access, stats: cmp.Or(o.Stats, &Stats{}),
		logs: newLogLimiter(o.Log.With("handler", o.Name)), slots: make(chan struct{}, MaxInstances),
	}
}

// NewHandler starts one instance, so that a module that cannot start is refused now.
func NewHandler(ctx context.Context, module *Module, o Options) (*Handler, error) {
	if module.minMemory > o.Memory {
		return nil, fmt.Errorf("%s needs %s of memory to start and may have %s: raise the handler's memory",
			module.name, humanize.IBytes(module.minMemory), humanize.IBytes(o.Memory))
	}
	h := newHandler(o)
	h.module = module
	in, err := h.start(ctx)
	if err != nil {
		return nil, err
	}
	h.put(in)
	return h, nil
}

// Name is the name that the handler was given.
func (h *Handler) Name() string { return h.name }

// Call runs the handler on one message. After running out of time or memory it
// tries once more on a fresh instance, since a leak is not the message's fault.
func (h *Handler) Call(ctx context.Context, call Call) Result {
	select {
	case h.slots <- struct{}{}:
	default:
		select {
		case h.slots <- struct{}{}:
		case <-ctx.Done():
			return retry(ctx.Err())
		}
	}
	started := time.Since(processStart)
	var res Result
	if mark := call.Txn.Mark(); h.run != nil {
		res = h.callFunc(ctx, call, started)
	} else if res = h.callOn(ctx, h.take(), call); (res.Reason == ReasonTimeout || res.Reason == ReasonMemory) && ctx.Err() == nil {
		call.Txn.Undo(mark)
		res = h.callOn(ctx, nil, call)
	}
	<-h.slots
	if ctx.Err() == nil {
		h.stats.Outcomes[res.Outcome].Add(1)
		h.stats.Times.Add(time.Since(processStart)-started, 1)
	}
	return res
}

func retry(err error) Result {
	return Result{Result: abi.Result{Outcome: abi.Retry, Detail: err.Error()}}
}

func (h *Handler) callOn(ctx context.Context, in *instance, call Call) Result {
	if in == nil {
		var err error
		if in, err = h.start(ctx); err != nil {
			return retry(err)
		}
	}
	res, sound := in.handle(ctx, call)
	if !sound {
		in.close()
		return res
	}
	if in.memory.refused {
		// A guest that survives a refusal would fail the next message too.
		in.close()
		if res.Outcome == abi.Fail {
			res.Reason = ReasonMemory
		}
		return res
	}
	h.put(in)
	return res
}

func (h *Handler) take() *instance {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := len(h.idle) - 1
	if n < 0 {
		return nil
	}
	in := h.idle[n]
	h.idle, h.unused = h.idle[:n], min(h.unused, n)
	return in
}

func (h *Handler) put(in *instance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.idle = append(h.idle, in)
	h.planTrim()
}

func (h *Handler) planTrim() {
	if len(h.idle) > 1 && !h.trimming {
		h.trimming, h.unused = true, len(h.idle)
		time.AfterFunc(idleLife, func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.closeIdle(max(0, min(h.unused, len(h.idle)-1)))
			h.trimming = false
			h.planTrim()
		})
	}
}

func (h *Handler) closeIdle(n int) {
	for _, in := range h.idle[:n] {
		in.close()
	}
	h.idle = append([]*instance(nil), h.idle[n:]...)
}

// Close frees the instances. No call may be running.
func (h *Handler) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closeIdle(len(h.idle))
}
