// Package abi holds what a handler and the bus agree on: names, outcomes and
// the form of headers. Handler authors import package sdk instead.
package abi

// Names in a handler's Wasm module.
const (
	// HostModule is the module that a handler imports the bus's functions from.
	HostModule = "waypost"
	// HandlePrefix, followed by an ABI version, names a handler's entry point.
	HandlePrefix = "waypost_handle_v"
	// Version is the ABI version that this package describes.
	Version = "1"
	// ReadyExport, if a module has it, returns 0 when no handler is registered.
	ReadyExport = "waypost_ready"
)

// IDHeader holds the id that a message keeps across every hop.
const IDHeader = "Bus-Id"

// ForwardPathHeader holds the addresses that a message visits next.
const ForwardPathHeader = "Bus-Forward-Path"

// Outcome is what a handler decided for a message.
type Outcome uint32

// The values are part of the ABI.
const (
	Pass   Outcome = iota // the message goes on, changed
	Drop                  // the message is deleted
	Reject                // the original goes to the exception destination
	Retry                 // the original is mediated again after a wait
	Fail                  // like Reject, but extra sends are discarded
)

var outcomeNames = [...]string{"pass", "drop", "reject", "retry", "fail"}

// Valid reports whether o is one of the defined outcomes.
func (o Outcome) Valid() bool { return int(o) < len(outcomeNames) }

// KeepsSends reports whether a message's extra sends are made after o.
func (o Outcome) KeepsSends() bool { return o <= Reject }

func (o Outcome) String() string {
	if !o.Valid() {
		return "unknown"
	}
	return outcomeNames[o]
}

// Send is an extra message made by a handler.
type Send struct {
	Address string
	Header  Header
	Body    []byte
}

// Result is everything that one call of a handler gives back.
type Result struct {
	Outcome Outcome
	Detail  string // why, after Reject, Retry and Fail
	Header  Header // changed only after Pass
	Body    []byte // likewise
	Sends   []Send
}

// Host is what a handler can reach while it works on one message.
type Host interface {
	// Property returns a configured value, or one left by an earlier handler.
	Property(name string) string
	// SetProperty leaves a value for the rest of this message's list.
	SetProperty(name, value string)
	// Call makes a request, and returns the answer, which the caller may keep.
	Call(request Fields) Fields
}
