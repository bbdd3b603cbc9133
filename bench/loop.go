package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/store"
)

// LoopCommand is the hidden command that calls ServeLoop.
const LoopCommand = "bench-loop"

// ServeLoop runs what a team would write instead of a bus, at its best: a
// JetStream server, and in the same process a pipelined, at-least-once Go loop
// that upper-cases messages from one work queue onto another. A third work queue
// has no loop. It prints its URL once it is ready, and serves until ctx is done.
func ServeLoop(ctx context.Context, dir string, fsync bool, out io.Writer) error {
	srv, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoSigs: true, MaxPayload: 8 << 20, MaxPending: 256 << 20,
		JetStream: true, StoreDir: dir, SyncAlways: fsync,
	})
	if err != nil {
		return err
	}
	srv.Start()
	defer srv.WaitForShutdown()
	defer srv.Shutdown()
	if !srv.ReadyForConnections(10 * time.Second) {
		return errors.New("the NATS server did not start")
	}
	nc, err := nats.Connect("", nats.InProcessServer(srv))
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncMaxPending(2*inFlight))
	if err != nil {
		return err
	}
	var in jetstream.Consumer
	for _, name := range []string{"plain", "out", "in"} {
		stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Retention: jetstream.WorkQueuePolicy})
		if err != nil {
			return err
		}
		if in, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "receive", MaxAckPending: store.MaxUnacked}); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "loop ready at", srv.ClientURL())
	return loop(ctx, js, in)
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
