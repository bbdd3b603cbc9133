package server

import (
	"crypto/subtle"
	"strings"
	"sync/atomic"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/waypost-bus/waypost/bus/wire"
)

// Subjects that only the bus may publish to. Through any of them a client
// could get around a mediation, or damage what the bus stores.
var denyPublish = append(prefixed("$JS.API.",
	"STREAM.CREATE", "STREAM.UPDATE", "STREAM.DELETE", "STREAM.PURGE", "STREAM.SNAPSHOT", "STREAM.RESTORE",
	"STREAM.MSG", "STREAM.PEER", "STREAM.LEADER", "STREAM.CANCEL_MOVE", "DIRECT",
	"CONSUMER.CREATE", "CONSUMER.DURABLE", "CONSUMER.DELETE", "CONSUMER.PAUSE", "CONSUMER.RESET",
	"CONSUMER.UNPIN", "CONSUMER.PEER", "CONSUMER.LEADER", "META", "SERVER", "ACCOUNT"),
	prefixed("", "$JS.EVENT", wire.Private, "bus.topic")...)

// Subjects that only the bus may subscribe to: they carry unmediated messages,
// or are requests that the bus answers. No stored message may have such a subject:
// the server would keep it from any client that also has a wildcard subscription.
var denySubscribe = prefixed("", "$JS.API", wire.Private, wire.Ingest, "bus.send", "bus.publish", "bus.mediated", "bus.admin")

func prefixed(prefix string, names ...string) []string {
	subjects := make([]string, len(names))
	for i, name := range names {
		subjects[i] = prefix + strings.TrimSuffix(name, ".") + ".>"
	}
	return subjects
}

// gate tells the bus's own connections from clients.
type gate struct {
	token   string
	closed  atomic.Bool
	running func() bool
}

// Check admits a connection.
func (g *gate) Check(c natsserver.ClientAuthentication) bool {
	if subtle.ConstantTimeCompare([]byte(c.GetOpts().Token), []byte(g.token)) == 1 {
		return true
	}
	// A refusal would make a client give up reconnecting, so hold it until the server closes it.
	if g.closed.Load() {
		for g.running() {
			time.Sleep(5 * time.Millisecond)
		}
		return false
	}
	c.RegisterUser(&natsserver.User{Permissions: &natsserver.Permissions{
		Publish:   &natsserver.SubjectPermission{Deny: denyPublish},
		Subscribe: &natsserver.SubjectPermission{Deny: denySubscribe},
	}})
	return true
}
