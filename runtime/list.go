package runtime

import (
	"context"

	"github.com/waypost-bus/waypost/runtime/kv"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Step is a handler with the properties that it sees at one destination.
type Step struct {
	Handler    *Handler
	Properties map[string]string
}

// List is handlers in the order that they run. It is safe for concurrent use.
type List []Step

// Run passes a message down the list until a handler gives another outcome
// than abi.Pass. The extra sends and KV writes of all its handlers are made or discarded
// together. Once ctx is done the result means nothing.
//
// trace, if not nil, is told each handler's own result.
func (l List) Run(ctx context.Context, header abi.Header, body []byte, txn *kv.Txn, trace func(handler string, res Result)) Result {
	call := Call{Header: header, Body: body, Txn: txn}
	res := Result{Result: abi.Result{Header: header, Body: body}}
	var sends []abi.Send
	for _, step := range l {
		call.Properties = step.Properties
		res = step.Handler.Call(ctx, call)
		if trace != nil {
			trace(step.Handler.name, res)
		}
		sends = append(sends, res.Sends...)
		if res.Outcome != abi.Pass {
			res.Handler = step.Handler.name
			break
		}
		call.Header, call.Body, call.left, call.spent = res.Header, res.Body, res.left, res.spent
	}
	if res.Sends = sends; !res.Outcome.KeepsSends() {
		res.Sends = nil
		txn.Undo(0)
	}
	return res
}
