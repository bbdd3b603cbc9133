// Package client sends to a bus and receives from it. The command line is built
// on it; applications need only a stock NATS client.
package client

import (
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// answerTimeout is how long the bus may stay silent before a call fails.
const answerTimeout = 30 * time.Second

// Connect reaches the bus at a URL, which may hold credentials.
func Connect(server string, opts ...nats.Option) (*nats.Conn, error) {
	if !strings.Contains(server, "://") {
		server = "nats://" + server
	}
	u, err := url.Parse(server)
	if err != nil {
		// The parser's own error would repeat the password.
		return nil, fmt.Errorf("the bus's URL is not like nats://HOST:PORT or nats://USER:PASSWORD@HOST:PORT")
	}
	u.User = nil
	nc, err := nats.Connect(server, append([]nats.Option{nats.Name("waypost"), nats.NoReconnect()}, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("cannot reach a bus at %s (%w): start one with `waypost run`, or name it with --server", u, err)
	}
	return nc, nil
}
