package sdk

import (
	"strconv"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Request is an HTTP request.
type Request struct {
	Method string // the default is GET
	URL    string
	Header Header
	Body   []byte
}

// Response is an HTTP response, read whole.
type Response struct {
	Status int
	Header Header // with names as in Content-Type
	Body   []byte
}

// Fetch makes a request to a URL that the handler's allow grants. It may be made
// more than once for one message, so send the Bus-Id with any that changes something.
//
// If the server cannot be reached in time, or answers 408, 429 or a 5xx that may
// pass, the error is a [Retry]; any response comes with it. Other statuses are no error.
func Fetch(r Request) (Response, error) { return inHand.Fetch(r) }

// Fetch is the function Fetch; see [Message.KV].
func (m *Message) Fetch(r Request) (Response, error) {
	if r.Header.err != nil {
		return Response{}, r.Header.err
	}
	answer, _, err := m.ask(abi.AppendField(abi.AppendField(abi.Pack(abi.OpFetch, r.Method, r.URL), r.Header.lines), r.Body))
	var status, header, body []byte
	answer.Scan(&status, &header, &body)
	code, _ := strconv.Atoi(string(status))
	return Response{Status: code, Header: Header{lines: header}, Body: body}, err
}
