package client

import (
	"bufio"
	"errors"
	"net"
	"time"
)

const greetingTimeout = 1500 * time.Millisecond

// impatient gives a member up for the next if it does not greet soon. A frozen one still accepts connections.
type impatient struct{}

type greeted struct {
	net.Conn
	reader *bufio.Reader
}

func (g greeted) Read(p []byte) (int, error) { return g.reader.Read(p) }

func (impatient) Dial(network, address string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, greetingTimeout)
	if err != nil {
		return nil, err
	}
	reader := bufio.NewReaderSize(conn, 0) // the smallest, so that later reads pass it by
	if err = conn.SetReadDeadline(time.Now().Add(greetingTimeout)); err == nil {
		_, err = reader.Peek(1)
	}
	if err = errors.Join(err, conn.SetReadDeadline(time.Time{})); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return greeted{conn, reader}, nil
}
