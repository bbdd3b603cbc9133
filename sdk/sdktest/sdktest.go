//go:build !wasip1

// Package sdktest runs a handler inside `go test`, with no Wasm and no bus.
package sdktest

import (
	"maps"
	"slices"

	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// The values of Result.Outcome.
const (
	Pass   = abi.Pass
	Drop   = abi.Drop
	Reject = abi.Reject
	Retry  = abi.Retry
	Fail   = abi.Fail
)

// Input is a message and the properties that the handler sees with it.
type Input struct {
	Body        string
	Header      map[string]string
	ForwardPath []string
	Properties  map[string]string

	// The data that the handler is granted. An sdk.Retry error stands for an outage.
	KV      Buckets
	Fetch   func(sdk.Request) (sdk.Response, error)
	Queries map[string]Query
}

// Message is a message after the handler.
type Message struct {
	Address     string // of an extra send
	Body        string
	Header      abi.Header // read it with Get or Map
	ForwardPath []string
}

// Result is what the bus would do. Unless Outcome is Pass, Message is the original.
type Result struct {
	Message
	Outcome    abi.Outcome
	Detail     string            // the error's text, or a panic and its stack
	Sends      []Message         // the extra sends that would be made
	Properties map[string]string // as the next handler would see them
	KV         Buckets           // as the next message would see them
	Log        []string          // what it gave to Message.Log
}

// Run gives h one message. Time and memory limits do not apply.
func Run(h sdk.Handler, in Input) Result {
	var header abi.Header
	for _, name := range slices.Sorted(maps.Keys(in.Header)) {
		header = abi.Append(header, name, in.Header[name])
	}
	if len(in.ForwardPath) > 0 {
		header = header.WithPath(in.ForwardPath)
	}
	bus := &host{Input: in}
	bus.Properties, bus.KV = maps.Collect(maps.All(in.Properties)), in.KV.clone()

	res := sdk.InvokeAlone(h, bus, header, []byte(in.Body))
	if !res.Outcome.KeepsSends() {
		bus.KV = in.KV.clone()
	}
	if res.Outcome != Pass {
		res.Header, res.Body = header, []byte(in.Body)
	}
	out := Result{Message: message("", res.Header, res.Body), Outcome: res.Outcome, Detail: res.Detail, Properties: bus.Properties, KV: bus.KV, Log: bus.log}
	for _, s := range res.Sends {
		out.Sends = append(out.Sends, message(s.Address, s.Header, s.Body))
	}
	return out
}

func message(address string, header abi.Header, body []byte) Message {
	return Message{Address: address, Body: string(body), Header: header, ForwardPath: header.Path()}
}
