package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/client"
)

func sendCommand() *cli.Command {
	return &cli.Command{
		Name: "send", Usage: "send messages, and print each Bus-Id", ArgsUsage: "ADDRESS [BODY]",
		Description: "With no BODY and no --file, reads standard input. An id is printed once its message is on disk.",
		Flags: serverFlags(headerFlag(),
			fileFlag(),
			&cli.BoolFlag{Name: "lines", Usage: "each line is a message's body"},
			jsonFlag("each line is a message: "+messageForm)),
		Action: send,
	}
}

// openSend reads ADDRESS, the headers and the input of a command that sends.
func openSend(c *cli.Context) (to message.Address, header message.Header, in input, err error) {
	if err = wantArgs(c, 1, 2); err == nil {
		to, err = message.ParseAddress(c.Args().First())
	}
	if err == nil {
		header, err = headerOf(c)
	}
	if err == nil {
		in, err = openInput(c, 1)
	}
	return to, header, in, err
}

func send(c *cli.Context) error {
	to, header, in, err := openSend(c)
	if err != nil {
		return err
	}
	defer in.Close()
	form := wholeBody
	if c.Bool("json") {
		form = jsonLines
	} else if c.Bool("lines") {
		form = bodyLines
	}
	if _, ok := header.Lookup(message.HeaderMsgID); ok && form != wholeBody {
		return usagef(c.Command, "one %s for many messages would store only the first: give each its own, with --json", message.HeaderMsgID)
	}
	nc, err := connect(c)
	if err != nil {
		return err
	}
	defer nc.Close()

	ctx, stop := context.WithCancel(c.Context)
	defer stop()
	tally := &sendTally{in: in, out: bufio.NewWriter(os.Stdout), stop: func() { stop(); _ = in.Close() }}
	sender, err := client.NewSender(nc, tally.add)
	if err != nil {
		return err
	}
	for it, inputErr := range in.items(form) {
		if err = errors.Join(inputErr, ctx.Err()); err != nil {
			break
		}
		if err = sender.Send(ctx, to, withHeader(it.Message, header), it.line); err != nil {
			err = fmt.Errorf("%s: %w", in.where(it.line), err)
			break
		}
	}
	sender.Close()
	return tally.finish(err)
}

// sendTally prints each answer, and sums up a send that went wrong.
type sendTally struct {
	in   input
	out  *bufio.Writer
	stop func()

	stored, duplicates, lastLine int
	first                        error
	failed                       [][2]int // runs of lines
	lastFailed                   bool
}

func (t *sendTally) add(ack client.Ack, more bool) {
	t.lastLine = ack.Tag
	switch {
	case ack.Err == nil:
		_, _ = t.out.WriteString(ack.ID + "\n") // Flush reports the error
		if t.stored++; ack.Duplicate {
			t.duplicates++
		}
	case t.lastFailed:
		t.failed[len(t.failed)-1][1] = ack.Tag
	default:
		t.failed = append(t.failed, [2]int{ack.Tag, ack.Tag})
	}
	if t.lastFailed = ack.Err != nil; t.lastFailed && t.first == nil {
		if t.first = ack.Err; ack.Tag > 0 {
			t.first = fmt.Errorf("%s: %w", t.in.where(ack.Tag), ack.Err)
		}
		t.stop()
	}
	if !more {
		_ = t.out.Flush()
	}
}

func (t *sendTally) finish(err error) error {
	if t.first != nil {
		err = t.first
	}
	if t.duplicates > 0 {
		fmt.Fprintf(os.Stderr, "duplicates of earlier sends, not stored again: %d\n", t.duplicates)
	}
	if err != nil && t.lastLine > 0 {
		// Sends are pipelined, so lines after a refused one may be stored.
		unsent := ""
		for _, run := range t.failed {
			if unsent += fmt.Sprint(run[0]); run[1] > run[0] {
				unsent += fmt.Sprint("-", run[1])
			}
			unsent += ", "
		}
		err = fmt.Errorf("%w\nmessages sent: %d; lines not sent: %sany after %d", err, t.stored, unsent, t.lastLine)
	}
	return errors.Join(err, t.out.Flush())
}
