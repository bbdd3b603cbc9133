//go:build !wasip1

package sdk

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Registered returns what Handle was given. It is for hosts.
func Registered() Handler { return registered }

// Invoke runs h on one message, and turns a panic into a failure. It is for
// hosts; tests use package sdktest. The handler may change header and body in
// place, and reaches data only by the message's methods.
func Invoke(h Handler, host abi.Host, header abi.Header, body []byte) (res abi.Result) {
	defer func() {
		if p := recover(); p != nil {
			res = abi.Result{Outcome: abi.Fail, Detail: fmt.Sprintf("panic: %v\n\n%s", p, debug.Stack())}
		}
	}()
	m := &Message{Body: body, Header: Header{lines: header}, host: host}
	if res.Outcome, res.Detail, res.Sends = m.run(h); res.Outcome == abi.Pass {
		res.Header, res.Body = m.Header.lines, m.Body
	}
	return res
}

var alone sync.Mutex

// InvokeAlone is Invoke for one message at a time in the whole program, so that KV, Fetch and Query know which.
func InvokeAlone(h Handler, host abi.Host, header abi.Header, body []byte) abi.Result {
	alone.Lock()
	defer alone.Unlock()
	defer func() { inHand = nil }()
	return Invoke(func(m *Message) error { inHand = m; return h(m) }, host, header, body)
}
