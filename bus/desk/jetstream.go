package desk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/wire"
)

const (
	apiPrefix, ackPrefix = "$JS.API.", "$JS.ACK."
	pullPrefix           = "CONSUMER.MSG.NEXT."

	// maxRequest is far above any pull or lookup.
	maxRequest = 4 << 10
	apiTimeout = 10 * time.Second
)

var errOwnStreams = errors.New("clients may look up streams and consumers and pull from them, but not create, change or read them directly: " +
	`send to bus.send.NAME, and look up the consumer "receive" of stream Q_NAME`)

// ack passes on an ack of any kind. One that is not allowed is dropped, and its message comes again.
func (d *desk) ack(u *plan.User, rest []byte, m *wire.Msg) {
	if stream, _, _ := bytes.Cut(rest, []byte{'.'}); u != d.acksAt.user || !bytes.Equal(stream, d.acksAt.stream) {
		if u.MayPull(message.Point(stream)) == nil {
			d.acksAt.user, d.acksAt.stream = u, append(d.acksAt.stream[:0], stream...)
		} else if !d.pulled[string(stream)] || !u.Sees(message.Point(stream)) || bytes.HasPrefix(m.Body, []byte("+NXT")) {
			return // but what it took before receive_allowed became false can still be acked
		}
	}
	d.Engine.Store.Ack(m.Subject, d.outside(m), m.Body[:min(len(m.Body), maxRequest)])
}

func (d *desk) api(u *plan.User, rest []byte, m *wire.Msg) {
	reply := m.SafeReply()
	if reply == "" {
		return
	}
	var err error
	if len(m.Body) > maxRequest || len(rest) > wire.MaxSubject {
		err = fmt.Errorf("the request is over the limit of %d bytes", maxRequest)
	}
	if consumer, isPull := bytes.CutPrefix(rest, []byte(pullPrefix)); isPull {
		stream, name, _ := strings.Cut(string(consumer), ".")
		if err == nil {
			err = u.MayPull(message.Point(stream))
		}
		if err == nil {
			d.pulled[stream] = true
			err = d.Engine.Store.Pull(message.Point(stream), name, d.outside(m), m.Body)
		}
		if err != nil {
			d.conn.Post(func(b []byte) []byte { // the Node client ignores a 403, and ends the pull at a 409
				return wire.AppendStatus(wire.AppendStatus(b, reply, "403 "+err.Error()), reply, "409 "+err.Error())
			})
		}
		return
	}
	request, body := string(rest), bytes.Clone(m.Body)
	if err == nil && !d.ask(reply, func() []byte { return d.lookUp(u, request, body) }) {
		err = errTooMany
	}
	if err != nil {
		d.reply(reply, refusal(err))
	}
}

func refusal(err error) []byte {
	body, _ := json.Marshal(map[string]jetstream.APIError{"error": {Code: 403, ErrorCode: jetstream.JSErrCodeBadRequest, Description: err.Error()}})
	return body
}

// lookUp answers the requests that change nothing, about the streams that a user may see.
func (d *desk) lookUp(u *plan.User, request string, body []byte) (answer []byte) {
	words, err := append(strings.Split(request, "."), "", ""), errOwnStreams
	switch verb, stream := words[0]+"."+words[1], message.Point(words[2]); verb {
	case "INFO.":
		answer, err = d.accountInfo(u)
	case "STREAM.NAMES", "STREAM.LIST":
		answer, err = d.streams(u, request, body)
	case "STREAM.INFO", "CONSUMER.INFO", "CONSUMER.NAMES", "CONSUMER.LIST":
		if err = u.MayPull(stream); u.Sees(stream) {
			answer, err = d.request(request, body)
		}
	}
	if err != nil {
		return refusal(err)
	}
	return answer
}

func (d *desk) request(request string, body []byte) ([]byte, error) {
	m, err := d.Conn.Request(apiPrefix+request, body, apiTimeout)
	if err != nil {
		return nil, fmt.Errorf("JetStream did not answer: %w", err)
	}
	return m.Data, nil
}

// accountInfo is what some clients ask for as they start. Its figures are of the whole bus.
func (d *desk) accountInfo(u *plan.User) ([]byte, error) {
	answer, err := d.request("INFO", nil)
	if err != nil || u.Admin {
		return answer, err
	}
	var info jetstream.AccountInfo
	if err := json.Unmarshal(answer, &info); err != nil {
		return nil, err
	}
	return json.Marshal(jetstream.AccountInfo{Tier: jetstream.Tier{Limits: info.Limits}, API: jetstream.APIStats{Level: info.API.Level}})
}

// streams lists those that the user may see, as one page.
func (d *desk) streams(u *plan.User, request string, body []byte) ([]byte, error) {
	var query struct {
		Offset  int    `json:"offset"`
		Subject string `json:"subject,omitempty"`
	}
	_ = json.Unmarshal(body, &query) // it is often empty
	skip, seen := max(0, query.Offset), map[string]json.RawMessage{}
	for query.Offset = 0; ; {
		var page struct {
			Total   int
			Streams []json.RawMessage
		}
		body, _ = json.Marshal(query)
		if answer, err := d.request(request, body); err != nil || json.Unmarshal(answer, &page) != nil {
			return answer, err
		}
		for _, item := range page.Streams {
			var info struct{ Config struct{ Name string } }
			if json.Unmarshal(item, &info) != nil {
				_ = json.Unmarshal(item, &info.Config.Name)
			}
			if u.Sees(message.Point(info.Config.Name)) {
				seen[info.Config.Name] = item
			}
		}
		if query.Offset += len(page.Streams); query.Offset >= page.Total || len(page.Streams) == 0 {
			break
		}
	}
	streams := []json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(seen))[min(skip, len(seen)):] {
		streams = append(streams, seen[name])
	}
	return json.Marshal(map[string]any{"total": len(seen), "offset": skip, "limit": len(seen) + 1, "streams": streams})
}
