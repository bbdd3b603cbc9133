package main

import (
	"bufio"
	"bytes"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/client"
)

func receiveCommand() *cli.Command {
	return &cli.Command{
		Name: "receive", Usage: "print messages, then ack them", ArgsUsage: "ADDRESS",
		Flags: serverFlags(
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "stop after `N` messages", DefaultText: "no limit"},
			&cli.DurationFlag{Name: "wait", Value: time.Second, Usage: "stop after `D` without a message"},
			&cli.BoolFlag{Name: "follow", Usage: "keep waiting, across restarts of the bus too"},
			&cli.StringFlag{Name: "subscription", Usage: "take the durable subscription `NAME` of a topic space, which is otherwise heard live"},
			jsonFlag("print headers and body as JSON Lines")),
		Action: receive,
	}
}

func receive(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	r := client.Receive{Address: c.Args().First(), Subscription: c.String("subscription"), Limit: c.Int("count"), Wait: c.Duration("wait")}
	if c.IsSet("count") && r.Limit < 1 {
		return usagef(c.Command, "-n must be 1 or more")
	}
	var opts []nats.Option
	if c.Bool("follow") {
		if c.IsSet("wait") {
			return usagef(c.Command, "--follow never stops waiting: leave out --wait")
		}
		r.Wait = client.Forever
		opts = reconnecting()
	}
	nc, err := connect(c, opts...)
	if err != nil {
		return err
	}
	defer nc.Close()

	_, err = r.Run(c.Context, nc, printMessages(c))
	return whyClosed(nc, err)
}

// printMessages returns what writes each group of messages to stdout.
func printMessages(c *cli.Context) func([]message.Message) error {
	// A closed pipe must be an error, so that what was not printed is given back.
	signal.Ignore(syscall.SIGPIPE)
	out := bufio.NewWriterSize(os.Stdout, 256<<10)
	encoder, asJSON := jsonEncoder(out), c.Bool("json")
	return func(msgs []message.Message) error {
		for _, m := range msgs { // Flush reports any error
			if asJSON {
				_ = encoder.Encode(m.JSON())
			} else if _, _ = out.Write(m.Body); !bytes.HasSuffix(m.Body, []byte{'\n'}) {
				_ = out.WriteByte('\n')
			}
		}
		return out.Flush()
	}
}
