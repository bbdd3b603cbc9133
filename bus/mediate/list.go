// Package mediate runs a destination's handler list over its mediation point,
// and commits the results to its journal.
package mediate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/runtime/kv"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// NewList binds a mediation's steps to loaded handlers.
func NewList(m *plan.Mediation, handlers map[string]*runtime.Handler) runtime.List {
	list := make(runtime.List, len(m.Steps))
	for i, step := range m.Steps {
		list[i] = runtime.Step{Handler: handlers[step.Handler], Properties: step.Properties}
	}
	return list
}

// Apply runs a list on one message, and holds the result to the bus's rules:
// headers are checked, the bus's own are put back, and extra sends get theirs.
func Apply(ctx context.Context, list runtime.List, m message.Message, txn *kv.Txn, trace func(string, runtime.Result)) runtime.Result {
	res := list.Run(ctx, m.Header, m.Body, txn, trace)
	if err := conform(&res, m); err != nil {
		res = badResult(err)
		txn.Undo(0)
		if len(list) == 1 { // in a longer list, any of them could have done it
			res.Handler = list[0].Handler.Name()
		}
	}
	return res
}

func badResult(err error) runtime.Result {
	return runtime.Result{Result: abi.Result{Outcome: abi.Fail, Detail: err.Error()}, Reason: runtime.ReasonBadResult}
}

func conform(res *runtime.Result, original message.Message) (err error) {
	untouched := len(res.Header) == len(original.Header) && unsafe.SliceData(res.Header) == unsafe.SliceData(original.Header)
	if res.Outcome == abi.Pass && !untouched {
		own := slices.Grow(original.Header.Filter(message.IsBusOwned), len(res.Header)-min(len(res.Header), len(original.Header)))
		if res.Header, err = message.AppendClean(own, res.Header); err != nil {
			return err
		}
		res.Header = message.AppendTrace(res.Header, original.Header)
	}
	for i := range res.Sends {
		s := &res.Sends[i]
		own := message.Stamp(make(message.Header, 0, message.StampSize+len(s.Header)), message.NewID(time.Now()))
		for _, name := range [...]string{message.HeaderUser, message.HeaderHops} {
			if value, ok := original.Header.Lookup(name); ok {
				own = abi.Append(own, name, value)
			}
		}
		if s.Header, err = message.AppendClean(own, s.Header); err == nil {
			s.Header = message.AppendTrace(s.Header, original.Header)
			err = message.Message{Header: s.Header, Body: s.Body}.CheckDeliverable()
		}
		if err != nil {
			return fmt.Errorf("the extra send to %q: %w", s.Address, err)
		}
	}
	if res.Outcome != abi.Pass {
		return nil
	}
	return message.Message{Header: res.Header, Body: res.Body}.CheckDeliverable()
}

// Explain says why a result that is not Pass or Drop would become an exception.
func Explain(res runtime.Result) message.Exception {
	e := message.Exception{Reason: string(res.Reason), Detail: res.Detail, Handler: res.Handler, Attempts: 1, Time: time.Now()}
	switch {
	case res.Outcome == abi.Retry:
		e.Reason = message.ReasonRetries
	case res.Outcome == abi.Reject && res.Detail == "":
		e.Reason, e.Detail = message.ReasonRejected, message.ReasonRejected
	case res.Outcome == abi.Reject:
		e.Reason, _, _ = strings.Cut(res.Detail, "\n")
		e.Detail = message.ReasonRejected + ": " + res.Detail
	case res.Reason == runtime.ReasonTimeout, res.Reason == runtime.ReasonMemory:
		e.Attempts = 2
	}
	return e
}
