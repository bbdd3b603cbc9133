// Package bus is the broker: it wires the packages below it to a definition.
package bus

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/door"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/server"
	"github.com/waypost-bus/waypost/bus/store"
)

// The server takes 10 ms to stop each consumer. By then all that matters is on
// disk, in synced messages and the bus's own checkpoints, so it can be cut short.
const exitPatience = 2 * time.Second

// Options are what a bus needs beyond its definition.
type Options struct {
	Log *slog.Logger
	// Cache is the folder for built and compiled handlers. The default is in the data folder.
	Cache string
	// Discard allows removing points that hold messages.
	Discard bool
	// Exits says that the process ends as soon as Stop returns, so Stop need not
	// wait long for the embedded server.
	Exits bool
}

// Bus is a running bus.
type Bus struct {
	// URL is where clients connect.
	URL string

	folder *store.Folder // held so that the collector does not close its lock
	plan   *plan.Plan
	server *server.Server
	store  *store.Store
	flows  *flows
	door   *door.Door
	stops  []func(context.Context) error // in the order of starting
}

// Start recovers what is stored, and returns once sends are accepted.
func Start(ctx context.Context, cfg *config.Config, opts Options) (*Bus, error) {
	b := &Bus{}
	if err := b.start(ctx, cfg, opts); err != nil {
		_ = b.Stop(context.WithoutCancel(ctx)) // the first error is the cause
		return nil, err
	}
	return b, nil
}

func (b *Bus) onStop(stop func()) {
	b.stops = append(b.stops, func(context.Context) error { stop(); return nil })
}

func (b *Bus) start(ctx context.Context, cfg *config.Config, opts Options) error {
	folder, err := store.OpenFolder(cfg.Bus.Data)
	if err != nil {
		return err
	}
	if !opts.Exits { // else the lock must last as long as the server may
		b.onStop(folder.Close)
	}
	b.folder = folder
	if opts.Cache == "" {
		opts.Cache = filepath.Join(folder.Path, "cache")
	}
	b.server, err = server.Start(server.Options{Name: cfg.Bus.Name, Dir: folder.Path, Listen: cfg.Bus.Listen, Log: opts.Log})
	if err != nil {
		return err
	}
	if opts.Exits {
		b.onStop(func() { b.server.StopWithin(exitPatience) })
	} else {
		b.onStop(b.server.Stop)
	}
	b.plan = plan.New(cfg, b.server.HasSubscriber)
	handlers, err := LoadHandlers(ctx, cfg, opts.Cache, opts.Log)
	if err != nil {
		return err
	}
	b.onStop(handlers.Close)
	if err := b.openStore(ctx, opts); err != nil {
		return err
	}

	b.flows = startFlows(b.plan, b.store, handlers, opts.Log)
	b.onStop(b.flows.stop)
	if b.door, err = door.Open(ctx, b.server.Dialer(), b.plan, b.store, b.flows, opts.Log); err != nil {
		return err
	}
	b.onStop(b.door.Disconnect)
	nc, err := b.server.Connect()
	if err != nil {
		return err
	}
	b.onStop(nc.Close)
	if err := admin.GetStatus.Serve(nc, b.status); err != nil {
		return err
	}
	b.stops = append(b.stops, b.server.DismissClients, b.door.Close)
	b.URL, err = b.server.Listen()
	return err
}

func (b *Bus) openStore(ctx context.Context, opts Options) (err error) {
	if b.store, err = store.Open(ctx, b.server, b.plan.Bus.DuplicateWindow, opts.Log); err != nil {
		return err
	}
	b.stops = append(b.stops, b.store.Close)
	var points []plan.Point
	for _, d := range b.plan.Destinations() {
		points = append(points, d.Points()...)
	}
	return b.store.Reconcile(ctx, points, opts.Discard)
}

// Stop answers the sends that it has taken, records every ack, and shuts down.
// If ctx ends first, the next start recovers as it would from a crash.
func (b *Bus) Stop(ctx context.Context) error {
	var errs []error
	for _, stop := range slices.Backward(b.stops) {
		errs = append(errs, stop(ctx))
	}
	b.stops = nil
	return errors.Join(errs...)
}
