// Package desk stands between clients and the bus. Each user has a NATS account
// of its own, and in it a connection of the bus's: its desk. So the bus knows who
// asks, and nothing that a client publishes reaches the store but through a desk.
package desk

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/engine"
	"github.com/waypost-bus/waypost/bus/login"
	"github.com/waypost-bus/waypost/bus/server"
)

// lastAnswers is how long an admin who must go may wait for answers, such as to the change that removed it.
const lastAnswers = 2 * time.Second

// Desks holds a desk for each user who has connected. It is safe for concurrent use.
type Desks struct {
	Server *server.Server
	Engine *engine.Engine
	Admin  *admin.Service
	Logins *login.Checker
	// Conn is in the bus's own account.
	Conn *nats.Conn
	Log  *slog.Logger

	mu      sync.Mutex
	open    map[login.Session]*desk
	stopped bool
	leaving sync.WaitGroup
}

// Admit is a server.Admit.
func (ds *Desks) Admit(c server.Credentials) *server.Account {
	session, err := ds.Logins.Check(c)
	if err != nil {
		return nil
	}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	u := ds.Logins.User(session)
	if u == nil || ds.stopped {
		return nil
	}
	if ds.open[session] == nil {
		d, err := ds.newDesk(session, u)
		if err != nil {
			ds.Log.Error("cannot serve a user", "user", u.Name, "error", err)
			return nil
		} else if ds.open == nil {
			ds.open = map[login.Session]*desk{}
		}
		ds.open[session] = d
	}
	return ds.open[session].account
}

// Review follows each change of the definition. It disconnects a user who has
// gone, has another password, or could go on getting what it no longer may: by a
// subscription, or by a pull that already waits.
func (ds *Desks) Review() {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for session, d := range ds.open {
		if u := ds.Logins.User(session); u != nil && !u.Lost(d.rights) && d.hear(u.Heard()) == nil {
			d.rights = u
			continue
		}
		delete(ds.open, session)
		// An admin could see all that it may yet hear, but for a hook's properties.
		if d.asking.Load() == 0 || !d.rights.Admin || len(d.rights.Mediate) > 0 && d.rights.Name != "" {
			d.account.Close()
		}
		ds.leaving.Go(d.leave)
	}
}

// Flush returns once all that clients have sent has been passed on, and every answer is on its way.
func (ds *Desks) Flush(ctx context.Context) (err error) {
	ds.mu.Lock()
	all := slices.Collect(maps.Values(ds.open))
	ds.mu.Unlock()
	for _, d := range all {
		err = errors.Join(err, d.conn.Flush(ctx))
	}
	return err
}

// Close follows the last client.
func (ds *Desks) Close() {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, d := range ds.open {
		d.conn.Close()
	}
	ds.open, ds.stopped = nil, true
	ds.leaving.Wait()
}
