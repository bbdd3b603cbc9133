package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/client"
)

func tailCommand() *cli.Command {
	flags := selectionFlags(
		&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "stop after `N` messages", DefaultText: "no limit"},
		jsonFlag("print headers and body as JSON Lines"))
	return &cli.Command{
		Name: "tail", Usage: "print messages as they come to a point, without consuming them", ArgsUsage: "DEST",
		Flags: slices.DeleteFunc(flags, func(f cli.Flag) bool { return f.Names()[0] == "subscription" || f.Names()[0] == "id" }),
		Action: onBus(1, 1, func(c *cli.Context, nc *nats.Conn) error {
			sel, err := selectionOf(c)
			if err != nil {
				return err
			}
			limit, err := countOf(c)
			if err != nil {
				return err
			}
			t := client.Tail{Selection: sel, Limit: limit, Say: func(text string) { fmt.Fprintln(os.Stderr, text) }}
			return t.Run(c.Context, nc, printMessages(c))
		}),
	}
}
