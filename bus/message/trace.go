package message

import (
	"bytes"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// isTrace matches W3C Trace Context headers, in any case, since tracing libraries differ.
func isTrace(name []byte, which string) bool {
	return len(name) == len(which) && bytes.EqualFold(name, []byte(which))
}

func hasParent(h Header) bool {
	for name := range h.All() {
		if isTrace(name, "traceparent") {
			return true
		}
	}
	return false
}

// AppendTrace gives h the trace context of the message that it came from, unless it has its own.
func AppendTrace(h, from Header) Header {
	if !hasParent(from) || hasParent(h) {
		return h
	}
	h = h.Filter(func(name []byte) bool { return !isTrace(name, "tracestate") })
	for name, value := range from.All() {
		if isTrace(name, "traceparent") || isTrace(name, "tracestate") {
			h = abi.Append(h, name, value)
		}
	}
	return h
}
