// Package sdk is what a Waypost handler imports.
//
// A handler is a main package that registers one function:
//
//	func init() { sdk.Handle(handle) }
//	func main() {}
//
//	func handle(m *sdk.Message) error {
//		m.Header.Set("Checked-By", m.Property("name"))
//		return nil
//	}
//
// `waypost build` compiles it to Wasm. The package also builds natively, so
// that `go test` can run a handler through package sdktest.
package sdk

import (
	"errors"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Handler works on one message. Its result decides what happens next:
//
//   - nil: the message goes on, changed, to the next handler.
//   - [Drop]: the message is deleted.
//   - [Reject]: the original goes to the exception destination.
//   - [Retry]: the original is mediated again after a wait.
//   - any other error, or a panic: the original goes to the exception destination.
//
// Extra sends and KV writes are made in the first three cases only. Drop, Reject and Retry
// may be wrapped. A handler can run more than once for one message, and its
// package variables can be reset between any two messages.
type Handler func(m *Message) error

var registered Handler

// Handle sets the module's handler. Call it from init: main does not run.
func Handle(h Handler) { registered = h }

// Drop deletes the message when a handler returns it.
var Drop error = &verdict{abi.Drop, errors.New("message dropped")} //nolint:errname,staticcheck // reads as `return sdk.Drop`

// Reject returns the error that sends the original message to the exception
// destination, with reason as its Bus-Exception-Reason.
func Reject(reason string) error { return &verdict{abi.Reject, errors.New(reason)} }

// Retry returns the error that has the message mediated again after a wait.
// Later messages wait too, so order holds.
func Retry(err error) error {
	if err == nil {
		err = errors.New("the handler asked for a retry")
	}
	return &verdict{abi.Retry, err}
}

// IsRetry reports whether returning err would have the message mediated again.
func IsRetry(err error) bool {
	v := (*verdict)(nil)
	return errors.As(err, &v) && v.outcome == abi.Retry
}

type verdict struct {
	outcome abi.Outcome
	cause   error
}

func (v *verdict) Error() string { return v.cause.Error() }
func (v *verdict) Unwrap() error { return v.cause }

func (m *Message) run(h Handler) (outcome abi.Outcome, detail string, sends []abi.Send) {
	err := h(m)
	if err == nil {
		err = m.Header.err
	}
	if err != nil {
		outcome, detail = abi.Fail, err.Error()
		if v := (*verdict)(nil); errors.As(err, &v) {
			outcome = v.outcome
		}
	}
	if len(m.sends) > 0 && outcome.KeepsSends() {
		if sends, err = m.appendSends(nil); err != nil {
			return abi.Fail, err.Error(), nil
		}
	}
	return outcome, detail, sends
}
