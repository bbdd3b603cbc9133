package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
)

// revisionArg is 0 if there is none.
func revisionArg(c *cli.Context) (int, error) {
	n, err := strconv.Atoi(c.Args().First())
	if c.NArg() > 0 && (err != nil || n < 1) {
		return 0, usagef(c.Command, "%q is not a revision's number: `waypost history` lists them", c.Args().First())
	}
	return n, nil
}

func historyCommand() *cli.Command {
	return &cli.Command{
		Name: "history", Usage: "list the bus's revisions, or show what one changed", ArgsUsage: "[REVISION]",
		Flags:  serverFlags(jsonFlag("print each revision as a line of JSON")),
		Action: onBus(0, 1, history),
	}
}

func history(c *cli.Context, nc *nats.Conn) error {
	number, err := revisionArg(c)
	if err != nil {
		return err
	}
	all, err := admin.GetHistory.Call(c.Context, nc, admin.None{})
	if err != nil {
		return err
	}
	if all = slices.DeleteFunc(all, func(r admin.Revision) bool { return number != 0 && r.Number != number }); len(all) == 0 {
		return fmt.Errorf("there is no revision %d: `waypost history` lists them", number)
	}
	if c.Bool("json") {
		return printLines(all)
	}
	w := newTable(os.Stdout, "REVISION\tTIME\tUSER\tBY\tCHANGES")
	for _, r := range all {
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", r.Number, r.Time.Local().Format(time.DateTime), r.User, printable(r.Summary), r.Changes)
	}
	if err = w.Flush(); number != 0 {
		fmt.Println()
		printDifferences(os.Stdout, all[0].Differences)
	}
	return err
}

func rollbackCommand() *cli.Command {
	return &cli.Command{
		Name: "rollback", Usage: "run an earlier revision again", ArgsUsage: "[REVISION]",
		Description: "With no REVISION, goes one step back; repeating it goes further.",
		Flags:       changeFlags(discardFlag()),
		Action: onBus(0, 1, func(c *cli.Context, nc *nats.Conn) error {
			number, err := revisionArg(c)
			if err != nil {
				return err
			}
			return change(c, nc, admin.Rollback, admin.RollbackRequest{Revision: number, Discard: c.Bool("discard")})
		}),
	}
}
