package main

import (
	"cmp"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/client"
)

func requestCommand() *cli.Command {
	return &cli.Command{
		Name: "request", Usage: "send a message, and print its reply", ArgsUsage: "ADDRESS [BODY]",
		Flags: serverFlags(headerFlag(), fileFlag(),
			&cli.StringFlag{Name: "reply-to", Usage: "have the reply sent to `ADDRESS`", DefaultText: "a temporary queue"},
			&cli.DurationFlag{Name: "wait", Value: 10 * time.Second, Usage: "give up after `D`"},
			jsonFlag("print the reply's headers and body as JSON")),
		Action: request,
	}
}

func request(c *cli.Context) error {
	to, header, in, err := openSend(c)
	if err != nil {
		return err
	}
	defer in.Close()
	r := client.Request{To: to, ReplyTo: cmp.Or(c.String("reply-to"), header.Get(message.HeaderReplyTo)), Wait: c.Duration("wait")}
	body, err := in.whole()
	if err != nil {
		return err
	}
	nc, err := connect(c)
	if err != nil {
		return err
	}
	defer nc.Close()
	return r.Run(c.Context, nc, message.Message{Header: header, Body: body}, printMessages(c))
}
