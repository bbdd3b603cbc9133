package runtime

import (
	"context"
	"time"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Func is a handler that is not Wasm: part of the binary, or a way to another
// program. It must bound its own time, and never changes header or body in place.
type Func func(host *Host, header abi.Header, body []byte) abi.Result

// NewFunc makes a handler whose output has the same limits as any other's.
func NewFunc(f Func, o Options) *Handler {
	h := newHandler(o)
	h.run = f
	return h
}

func (h *Handler) callFunc(ctx context.Context, call Call, started time.Duration) Result {
	host := &Host{handler: h, ctx: ctx, started: started, timeout: h.limits.Timeout, call: call}
	res := h.run(host, call.Header, call.Body)
	host.checkSize(res.Header, res.Body)
	for _, s := range res.Sends {
		host.Send(s)
	}
	if host.fault != nil {
		return host.failed(host.fault)
	}
	return host.result(res)
}
