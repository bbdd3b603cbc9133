package runtime

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/waypost-bus/waypost/runtime/kv"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Access answers a handler's requests for data. deadline returns a context for one that may take long.
type Access func(deadline func() (context.Context, context.CancelFunc), txn *kv.Txn, op string, args abi.Fields) abi.Fields

// Host is the bus as one call of a handler sees it. It implements abi.Host.
type Host struct {
	handler *Handler
	ctx     context.Context
	started time.Duration
	timeout time.Duration
	call    Call
	sends   []abi.Send
	fault   *fault
	// outage is set once a request has been cut short by the handler's time limit.
	outage   string
	ready    func() bool
	starting bool // there is no message yet
}

var processStart = time.Now()

func (h *Host) timeLeft() time.Duration { return h.timeout - (time.Since(processStart) - h.started) }

// Context ends with the call's time, or when it is no longer wanted.
func (h *Host) Context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(h.ctx, h.timeLeft())
}

// Property implements abi.Host.
func (h *Host) Property(name string) string {
	if value, ok := h.call.left[name]; ok {
		return value
	}
	return h.call.Properties[name]
}

// Properties returns all that Property can give.
func (h *Host) Properties() map[string]string {
	all := maps.Collect(maps.All(h.call.Properties))
	maps.Copy(all, h.call.left)
	return all
}

// SetProperty implements abi.Host.
func (h *Host) SetProperty(name, value string) { h.fail(h.call.setProperty(name, value)) }

// Send adds an extra send, whose bytes it keeps.
func (h *Host) Send(s abi.Send) {
	h.within("the address", len(s.Address), maxAddress)
	h.checkSize(s.Header, s.Body)
	if h.fail(h.call.spent.addSend(s, h.handler.limits.MaxMessage)); h.fault == nil {
		h.sends = append(h.sends, s)
	}
}

// Absent says that a Retry is for want of a worker, and is worth making only once ready reports true.
func (h *Host) Absent(ready func() bool) { h.ready = ready }

func (h *Host) checkSize(header abi.Header, body []byte) {
	h.within("the header", len(header), MaxHeader)
	h.within("the body", len(body), max(h.handler.limits.MaxMessage, len(h.call.Body)))
}

func (h *Host) within(what string, size, limit int) {
	if size > limit {
		h.fail(fmt.Errorf("%s is %d bytes; the limit is %d", what, size, limit))
	}
}

func (h *Host) fail(err error) {
	if err != nil && h.fault == nil {
		h.fault = &fault{ReasonBadResult, err.Error()}
	}
}

// Call implements abi.Host. It keeps none of request.
func (h *Host) Call(request abi.Fields) abi.Fields {
	op, args, _ := request.Next()
	if string(op) == abi.OpLog {
		text, _, _ := args.Next()
		h.handler.logs.line(text[:min(len(text), maxLogLine)], h.call.Header)
		return abi.Pack(abi.OK)
	}
	if h.starting || h.handler.access == nil {
		return abi.Pack(abi.Refused, "data can be reached only while a message is in hand")
	}
	// A request ends a little before the call must, so that the handler hears of it.
	margin := min(h.timeout/10, 100*time.Millisecond)
	answer := h.handler.access(func() (context.Context, context.CancelFunc) {
		return context.WithTimeout(h.ctx, h.timeLeft()-margin)
	}, h.call.Txn, string(op), args)
	if status, rest, _ := answer.Next(); string(status) == abi.Outage && h.timeLeft() <= margin {
		text, _, _ := rest.Next()
		h.outage = string(text)
	}
	return answer
}

// result adds to res what the call left with the host.
func (h *Host) result(res abi.Result) Result {
	if res.Sends = h.sends; len(res.Detail) > MaxDetail {
		res.Detail = res.Detail[:MaxDetail]
	}
	out := Result{Result: res, Ready: h.ready, left: h.call.left, spent: h.call.spent}
	if res.Outcome == abi.Fail {
		out.Reason = ReasonError
	}
	return out
}

// failed is the result of a call that ended in f.
func (h *Host) failed(f *fault) Result {
	if f.reason == ReasonTimeout && h.outage != "" { // the time went on waiting, which is not the message's fault
		return Result{Result: abi.Result{Outcome: abi.Retry, Detail: h.outage}}
	}
	return Result{Result: abi.Result{Outcome: abi.Fail, Detail: f.detail}, Reason: f.reason}
}
