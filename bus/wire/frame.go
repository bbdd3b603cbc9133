package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/waypost-bus/waypost/bus/message"
)

const (
	crlf        = "\r\n"
	headerStart = "NATS/1.0"
	maxLine     = 16 << 10
)

// Msg is a message from the server. Its bytes are valid only during the call
// that it is given to.
type Msg struct {
	Subject, Reply []byte
	Status         []byte // such as "404 No Messages"; empty unless the server made the message
	message.Message
}

// Plain reports whether the subject and reply can be written into a frame. The server passes on a
// carriage return inside one, and may then misread that frame's size, and take its body for commands.
func (m *Msg) Plain() bool {
	return bytes.IndexByte(m.Subject, '\r') < 0 && bytes.IndexByte(m.Reply, '\r') < 0
}

// AppendPublish appends the frame that publishes one message. Its headers are
// the parts of header, joined.
func AppendPublish[S, R string | []byte](b []byte, subject S, reply R, body []byte, header ...message.Header) []byte {
	return append(append(appendHead(b, subject, reply, len(body), header), body...), crlf...)
}

// AppendStatus appends the frame of a message such as the server makes. status is a number and a line of text.
func AppendStatus(b []byte, subject, status string) []byte {
	head := headerStart + " " + status + crlf + crlf
	return fmt.Appendf(b, "HPUB %s %d %[2]d"+crlf+"%s"+crlf, subject, len(head), head)
}

// appendHead appends all of a publish that comes before its body.
func appendHead[S, R string | []byte](b []byte, subject S, reply R, bodyLen int, header []message.Header) []byte {
	headerLen := 0
	for _, h := range header {
		headerLen += len(h)
	}
	if headerLen > 0 {
		headerLen += len(headerStart + crlf + crlf)
		b = append(b, 'H')
	}
	b = append(append(append(b, "PUB "...), subject...), ' ')
	if len(reply) > 0 {
		b = append(append(b, reply...), ' ')
	}
	if headerLen > 0 {
		b = append(strconv.AppendInt(b, int64(headerLen), 10), ' ')
	}
	b = append(strconv.AppendInt(b, int64(headerLen+bodyLen), 10), crlf...)
	if headerLen > 0 {
		b = append(b, headerStart+crlf...)
		for _, h := range header {
			b = append(b, h...)
		}
		b = append(b, crlf...)
	}
	return b
}

// frameReader reads what the server sends, without copying.
type frameReader struct {
	r    *bufio.Reader
	line []byte
}

// next reads one frame. It returns the operation, and for a message its
// subscription id; msg is valid until the next call.
func (f *frameReader) next(msg *Msg) (op string, sid int, err error) {
	if err := f.readLine(); err != nil {
		return "", 0, err
	}
	var fields [6][]byte
	n := 0
	for rest := f.line; len(rest) > 0 && n < len(fields); {
		if fields[n], rest, _ = bytes.Cut(rest, []byte{' '}); len(fields[n]) > 0 {
			n++
		}
	}
	sizes := 1
	switch string(fields[0]) {
	case "MSG":
	case "HMSG":
		sizes = 2
	default:
		return string(fields[0]), 0, nil
	}
	if n < 3+sizes {
		return "", 0, fmt.Errorf("bad frame %q", f.line)
	}
	*msg = Msg{Subject: fields[1]}
	if n > 3+sizes {
		msg.Reply = fields[3]
	}
	total, headerLen := int(Number(fields[n-1])), 0
	if sizes == 2 {
		headerLen = min(total, int(Number(fields[n-2])))
	}
	payload, err := f.payload(total + len(crlf))
	if err != nil {
		return "", 0, err
	}
	if len(f.line) > maxLine { // no client can publish such a subject, but one can have the server trace to it
		f.line = nil
		return "", 0, nil
	}
	msg.Body = payload[headerLen:total:total]
	msg.Status, msg.Header = splitHeader(payload[:headerLen])
	return "MSG", int(Number(fields[2])), nil
}

func (f *frameReader) readLine() error {
	for f.line = f.line[:0]; ; {
		piece, err := f.r.ReadSlice('\n')
		if f.line = append(f.line, piece...); !errors.Is(err, bufio.ErrBufferFull) {
			f.line = bytes.TrimSuffix(f.line, []byte(crlf))
			return err
		}
	}
}

func (f *frameReader) payload(n int) ([]byte, error) {
	if n > f.r.Size() {
		b := make([]byte, n)
		_, err := io.ReadFull(f.r, b)
		return b, err
	}
	b, err := f.r.Peek(n)
	if err == nil {
		_, err = f.r.Discard(n)
	}
	return b, err
}

// HeaderOf reads a whole header block.
func HeaderOf(block []byte) message.Header {
	_, header := splitHeader(block)
	return header
}

// splitHeader takes off the first line and the closing empty one. The server
// does not check a client's header block, so this may be anything.
func splitHeader(block []byte) (status []byte, header message.Header) {
	if rest, ok := bytes.CutPrefix(block, []byte(headerStart)); ok {
		status, block, _ = bytes.Cut(rest, []byte{'\n'})
	}
	if string(block) == crlf || bytes.HasSuffix(block, []byte("\n"+crlf)) {
		block = block[:len(block)-len(crlf)]
	}
	return bytes.TrimSpace(status), block[:len(block):len(block)]
}

// Number reads decimal digits. Anything else gives 0.
func Number(b []byte) uint64 {
	var n uint64
	for _, c := range b {
		if c < '0' || c > '9' {
			return 0
		}
		n = n*10 + uint64(c-'0')
	}
	return n
}
