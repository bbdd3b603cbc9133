// Package hook makes a NATS subscriber one step of a handler list. It has both
// sides: the bus's, and that of `waypost hook`. docs/external.md has the protocol.
package hook

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Prefix, and then a handler's name, is where its workers subscribe.
const Prefix = "bus.hook."

const (
	headerProperties    = "Bus-Properties"
	headerSetProperties = "Bus-Set-Properties"
	headerOutcome       = "Bus-Outcome"
	headerReason        = "Bus-Reason"
	headerCall          = "Bus-Call"
)

// pack makes a request or a reply.
func pack(header abi.Header, body []byte, name string, properties map[string]string) *nats.Msg {
	m, values := &nats.Msg{Header: header.Map(), Data: body}, url.Values{}
	for key, value := range properties {
		values.Set(key, value)
	}
	if len(values) > 0 {
		m.Header.Set(name, values.Encode())
	}
	return m
}

// unpack undoes pack, and leaves out the protocol's own headers.
func unpack(m *nats.Msg, name string) (header abi.Header, properties map[string]string, err error) {
	values, err := url.ParseQuery(m.Header.Get(name))
	if err != nil {
		return nil, nil, fmt.Errorf("header %s: %w", name, err)
	}
	properties = map[string]string{}
	for key := range values {
		properties[key] = values.Get(key)
	}
	header, err = message.HeaderOf(m.Header)
	return header.Filter(func(name []byte) bool {
		switch string(name) {
		case headerProperties, headerSetProperties, headerOutcome, headerReason:
			return false
		}
		return true
	}), properties, err
}

func outcomeOf(m *nats.Msg) (abi.Outcome, error) {
	text := m.Header.Get(headerOutcome)
	for name := range m.Header {
		// It would otherwise pass a message that was meant to be stopped.
		if name != headerOutcome && strings.EqualFold(name, headerOutcome) {
			text = m.Header.Get(name)
			delete(m.Header, name)
		}
	}
	for o := abi.Pass; o.Valid(); o++ {
		if text == "" || strings.EqualFold(text, o.String()) {
			return o, nil
		}
	}
	return 0, fmt.Errorf("%s is %.40q, and must be pass, drop, reject, retry or fail", headerOutcome, text)
}
