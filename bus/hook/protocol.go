// Package hook makes a NATS subscriber one step of a handler list. It has both
// sides: the bus's, and that of `waypost hook`. docs/external.md has the protocol.
package hook

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Prefix comes before a handler's name in the subject of its workers.
const Prefix = message.HookPrefix

const (
	headerProperties    = "Bus-Properties"
	headerTimeout       = "Bus-Timeout"
	headerSetProperties = "Bus-Set-Properties"
	headerOutcome       = "Bus-Outcome"
	headerReason        = "Bus-Reason"
	headerCall          = "Bus-Call"
	// headerServiceError is how the service API of every NATS client reports a failure.
	headerServiceError = "Nats-Service-Error"
)

const tooLate = "the bus no longer waits for this message"

var protocolHeaders = []string{headerProperties, headerTimeout, headerSetProperties, headerOutcome, headerReason, headerCall}

// ownHeaders leaves out the protocol's, in any case. A worker copies a request's
// headers to its reply, so a sender could otherwise choose the outcome.
// It also leaves out those that the server would obey.
func ownHeaders(header abi.Header) abi.Header {
	return header.Filter(func(name []byte) bool {
		return !message.IsCommand(name) && !slices.ContainsFunc(protocolHeaders, func(h string) bool { return strings.EqualFold(h, string(name)) })
	})
}

// pack makes a request or a reply.
func pack(header abi.Header, body []byte, name string, properties map[string]string) *nats.Msg {
	m, values := &nats.Msg{Header: ownHeaders(header).Map(), Data: body}, url.Values{}
	for key, value := range properties {
		values.Set(key, value)
	}
	if len(values) > 0 {
		m.Header.Set(name, values.Encode())
	}
	return m
}

// unpack undoes pack.
func unpack(m *nats.Msg, name string) (header abi.Header, properties map[string]string, err error) {
	if m.Header[""] != nil { // a line with no colon
		return nil, nil, errors.New("its headers cannot be read")
	}
	values, err := url.ParseQuery(strings.Join(valuesOf(m, name), "&"))
	if err != nil {
		return nil, nil, fmt.Errorf("header %s: %w", name, err)
	}
	properties = map[string]string{}
	for key := range values {
		properties[key] = values.Get(key)
	}
	header, err = message.HeaderOf(m.Header)
	return ownHeaders(header), properties, err
}

// valuesOf ignores case, or a slip would pass a message that was meant to be stopped.
func valuesOf(m *nats.Msg, name string) (all []string) {
	for have, values := range m.Header {
		if strings.EqualFold(have, name) {
			all = append(all, values...)
		}
	}
	return all
}

// outcomeOf reads a reply's outcome, and its reason.
func outcomeOf(m *nats.Msg) (_ abi.Outcome, reason string, _ error) {
	given := valuesOf(m, headerOutcome)
	if failure := m.Header.Values(headerServiceError); len(given) == 0 && len(failure) > 0 {
		return abi.Fail, failure[0], nil
	} else if len(given) == 0 {
		return abi.Pass, "", nil
	}
	text := strings.Join(given, ", ")
	for o := abi.Pass; o.Valid(); o++ {
		if strings.EqualFold(strings.TrimSpace(text), o.String()) {
			return o, strings.Join(valuesOf(m, headerReason), "\n"), nil
		}
	}
	return 0, "", fmt.Errorf("%s is %.40q, and must be pass, drop, reject, retry or fail", headerOutcome, text)
}

// explain says what nats.go leaves out of its error for a message that it will not send.
func explain(m *nats.Msg, err error) string {
	const refused = `"()/,;<=>?@[\]{}`
	for name := range m.Header {
		if errors.Is(err, nats.ErrBadHeaderMsg) && strings.ContainsAny(name, refused) {
			return fmt.Sprintf("header %.80q cannot pass a hook, where a name may not hold any of %s", name, refused)
		}
	}
	return err.Error()
}
