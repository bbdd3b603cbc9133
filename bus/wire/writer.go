package wire

import (
	"sync"

	"github.com/waypost-bus/waypost/bus/message"
)

// Writer sends a request's messages in pieces, so that the server works on one
// piece while the next is made, and both stay in the processor's cache.
type Writer struct {
	// Reply is the subject on which the request hears its answers.
	Reply string

	conn *Conn
	buf  []byte
	err  error
}

const pieceSize = 64 << 10

var writers = sync.Pool{New: func() any { return new(Writer) }}

// Publish sends one message, whose headers are the parts of header, joined.
func (w *Writer) Publish(subject, reply string, body []byte, header ...message.Header) {
	w.buf = appendHead(w.buf, subject, reply, len(body), header)
	if len(body) >= pieceSize {
		w.flush(body, []byte(crlf))
	} else if w.buf = append(append(w.buf, body...), crlf...); len(w.buf) >= pieceSize {
		w.flush(nil, nil)
	}
}

func (w *Writer) flush(body, end []byte) {
	if w.err == nil {
		w.err = w.conn.write(w.buf, body, end)
	}
	w.buf = w.buf[:0]
}

// Send returns once the server has read what send publishes.
func (c *Conn) Send(send func(*Writer)) error {
	w, _ := writers.Get().(*Writer)
	defer writers.Put(w)
	*w = Writer{conn: c, buf: w.buf}
	send(w)
	w.flush(nil, nil)
	return w.err
}
