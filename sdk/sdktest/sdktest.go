// Package sdktest runs a handler inside `go test`, with no Wasm and no bus.
package sdktest

import (
	"fmt"
	"maps"
	"runtime/debug"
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
	props := properties{}
	maps.Copy(props, in.Properties)

	res := invoke(h, props, header, []byte(in.Body))
	if res.Outcome != Pass {
		res.Header, res.Body = header, []byte(in.Body)
	}
	out := Result{Message: message("", res.Header, res.Body), Outcome: res.Outcome, Detail: res.Detail, Properties: props}
	for _, s := range res.Sends {
		out.Sends = append(out.Sends, message(s.Address, s.Header, s.Body))
	}
	return out
}

func invoke(h sdk.Handler, host abi.Host, header abi.Header, body []byte) (res abi.Result) {
	defer func() {
		if p := recover(); p != nil {
			res = abi.Result{Outcome: Fail, Detail: fmt.Sprintf("panic: %v\n\n%s", p, debug.Stack())}
		}
	}()
	return sdk.Invoke(h, host, header, body)
}

func message(address string, header abi.Header, body []byte) Message {
	return Message{Address: address, Body: string(body), Header: header, ForwardPath: header.Path()}
}

type properties map[string]string

func (p properties) Property(name string) string    { return p[name] }
func (p properties) SetProperty(name, value string) { p[name] = value }
