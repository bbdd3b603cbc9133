package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/store"
)

// LoopCommand is the hidden command that serves a Loop.
const LoopCommand = "bench-loop"

// Loop is what a team would write instead of a bus, at its best: a JetStream server, and in
// the same process a pipelined, at-least-once Go loop that upper-cases messages from one work
// queue onto another. A third work queue has no loop.
type Loop struct {
	Dir   string
	Fsync bool
	// Routes has an address for each server of a cluster. The first leads every stream, and runs the loop.
	Routes []string
	Member int
}

func (l Loop) options() *natsserver.Options {
	o := &natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoSigs: true, MaxPayload: 8 << 20, MaxPending: 256 << 20,
		JetStream: true, StoreDir: l.Dir, SyncAlways: l.Fsync,
	}
	if len(l.Routes) > 0 {
		o.ServerName, o.Routes = members[l.Member], natsserver.RoutesFromStr("nats://"+strings.Join(l.Routes, ",nats://"))
		o.Cluster = natsserver.ClusterOpts{Name: "loop", Host: o.Host}
		o.Cluster.Port, _ = strconv.Atoi(o.Routes[l.Member].Port())
	}
	return o
}

// Serve prints the URL once it is ready, and serves until ctx is done.
func (l Loop) Serve(ctx context.Context, out io.Writer) error {
	srv, err := natsserver.NewServer(l.options())
	if err != nil {
		return err
	}
	srv.Start()
	defer srv.WaitForShutdown()
	defer srv.Shutdown()
	if !srv.ReadyForConnections(10 * time.Second) {
		return errors.New("the NATS server did not start")
	} else if l.Member > 0 {
		fmt.Fprintln(out, "server ready at", srv.ClientURL())
		<-ctx.Done()
		return nil
	}
	nc, err := nats.Connect("", nats.InProcessServer(srv))
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncMaxPending(2*inFlight), jetstream.WithDefaultTimeout(time.Second))
	if err != nil {
		return err
	}
	var in jetstream.Consumer
	for _, name := range []string{"plain", "out", "in"} {
		for started := time.Now(); ; time.Sleep(100 * time.Millisecond) { // a cluster must first meet
			if in, err = l.queue(ctx, js, name); err == nil {
				break
			} else if ctx.Err() != nil || time.Since(started) > stallTimeout {
				return err
			}
		}
	}
	fmt.Fprintln(out, "loop ready at", srv.ClientURL())
	return loop(ctx, js, in)
}

// queue makes a work queue, and fails until the first server leads it.
func (l Loop) queue(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Consumer, error) {
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Retention: jetstream.WorkQueuePolicy, Replicas: len(l.Routes)})
	if err != nil {
		return nil, err
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "receive", MaxAckPending: store.MaxUnacked})
	if err != nil || len(l.Routes) == 0 {
		return consumer, err
	}
	for request, group := range map[string]*jetstream.ClusterInfo{
		"STREAM.LEADER.STEPDOWN." + name: stream.CachedInfo().Cluster, "CONSUMER.LEADER.STEPDOWN." + name + ".receive": consumer.CachedInfo().Cluster,
	} {
		if group == nil || group.Leader != members[0] {
			err = errors.Join(errors.New("another server leads "+name), js.Conn().PublishRequest("$JS.API."+request, nats.NewInbox(), fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, members[0])))
		}
	}
	return consumer, err
}

func loop(ctx context.Context, js jetstream.JetStream, in jetstream.Consumer) error {
	type moving struct {
		in  jetstream.Msg
		out jetstream.PubAckFuture
	}
	pipeline := make(chan moving, inFlight)
	consuming, err := in.Consume(func(m jetstream.Msg) {
		if out, err := js.PublishAsync("out", bytes.ToUpper(m.Data())); err == nil { // else it comes again
			pipeline <- moving{m, out}
		}
	}, jetstream.PullMaxMessagesWithBytesLimit(inFlight, inFlightBytes))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case m := <-pipeline:
			select {
			case <-m.out.Ok():
				_ = m.in.Ack()
			case <-m.out.Err(): //nolint:errcheck // any error means the same
				_ = m.in.Nak()
			case <-ctx.Done():
			}
		}
	}
}
