package sdk

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Message is the message in hand. It is valid until the handler returns, though
// Body may be kept, and is not safe for concurrent use.
type Message struct {
	// Body may be read, changed in place or replaced.
	Body []byte
	// Header holds the message's properties. Bus-Id and Bus-Time belong to
	// the bus, which undoes any change to them.
	Header Header

	host    abi.Host
	address string // of an extra send
	sends   []*Message
}

// Property returns a value from the configuration, or "" if there is none.
// A value from SetProperty beats the destination's, which beats the
// mediation's, which beats the handler's.
func (m *Message) Property(name string) string { return m.host.Property(name) }

// SetProperty leaves a value for later handlers of the same message.
func (m *Message) SetProperty(name, value string) { m.host.SetProperty(name, value) }

// ForwardPath returns the addresses that the message visits after this
// mediation. With none, it goes to this destination's consumers.
func (m *Message) ForwardPath() []string { return m.Header.lines.Path() }

// SetForwardPath replaces the forward path. An address that is empty or holds
// a comma or a line break fails the message.
func (m *Message) SetForwardPath(addresses ...string) {
	for _, a := range addresses {
		if strings.TrimSpace(a) == "" || strings.ContainsAny(a, ",\r\n") {
			m.Header.fail(errors.New("forward path: " + strconv.Quote(a) + " is not an address"))
			return
		}
	}
	m.Header.lines = m.Header.lines.WithPath(addresses)
}

// Send adds an extra message for address, with a copy of body and no headers,
// and returns it for editing. It is stored together with the handler's
// outcome, exactly once, and gets a Bus-Id of its own.
func (m *Message) Send(address string, body []byte) *Message {
	extra := &Message{Body: bytes.Clone(body), host: m.host, address: address}
	m.sends = append(m.sends, extra)
	return extra
}

func (m *Message) appendSends(sends []abi.Send) ([]abi.Send, error) {
	for _, extra := range m.sends {
		if extra.Header.err != nil {
			return nil, extra.Header.err
		}
		var err error
		sends = append(sends, abi.Send{Address: extra.address, Header: extra.Header.lines, Body: extra.Body})
		if sends, err = extra.appendSends(sends); err != nil {
			return nil, err
		}
	}
	return sends, nil
}
