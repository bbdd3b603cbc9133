package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/client"
)

func lockedFlag() cli.Flag {
	return &cli.BoolFlag{Name: "locked", Usage: "also take messages that a consumer holds, and may yet process"}
}

func moveCommand() *cli.Command {
	return repairCommand(admin.Move, "moved", "move messages to another address",
		&cli.StringFlag{Name: "to", Usage: "the `ADDRESS` that gets them, as it would a send"}, lockedFlag())
}

func discardCommand() *cli.Command {
	return repairCommand(admin.Discard, "discarded", "delete messages")
}

func unlockCommand() *cli.Command {
	return repairCommand(admin.Unlock, "unlocked", "have messages that a consumer holds delivered again now")
}

func replayCommand() *cli.Command {
	return repairCommand(admin.Replay, "replayed", "return exceptions to the points where they failed", lockedFlag())
}

func repairCommand(action, done, usage string, flags ...cli.Flag) *cli.Command {
	return &cli.Command{
		Name: action, Usage: usage, ArgsUsage: "DEST",
		Description: "Needs --id, --selector or --all. If it is interrupted, each message is in one place or the other: run it again.",
		Flags: selectionFlags(append([]cli.Flag{&cli.BoolFlag{Name: "all", Usage: "every message that waits now"}},
			append(flags, jsonFlag("print the counts as one JSON object"))...)...),
		Action: onBus(1, 1, func(c *cli.Context, nc *nats.Conn) (err error) {
			req := admin.RepairRequest{Action: action, All: c.Bool("all"), To: c.String("to"), Locked: c.Bool("locked")}
			if req.Selection, err = selectionOf(c); err != nil {
				return err
			}
			if req.All == (req.ID != "" || req.Selector != "") {
				return usagef(c.Command, "say which messages, with either --id or --selector, or else --all")
			} else if action == admin.Move && req.To == "" {
				return usagef(c.Command, "--to is missing")
			}
			return repair(c, nc, req, done)
		}),
	}
}

func repair(c *cli.Context, nc *nats.Conn, req admin.RepairRequest, done string) error {
	bar := newProgress()
	total, err := client.Repair(c.Context, nc, req, func(r admin.Repaired) {
		bar.show(int64(r.Seen), int64(r.Seen+r.Unseen), "%s %s", done, messages(r.Count))
	})
	count, left := total.Count, total.Left
	if bar.end(); err != nil && count == 0 {
		return err
	}
	if c.Bool("json") {
		err = errors.Join(err, jsonEncoder(os.Stdout).Encode(map[string]any{done: count, "left": left}))
	} else {
		fmt.Println(done, messages(count))
	}
	for _, reason := range slices.Sorted(maps.Keys(left)) {
		err = errors.Join(err, fmt.Errorf("left %s: %s", messages(left[reason]), printable(reason)))
	}
	if count == 0 && err == nil && req.ID != "" {
		state := map[bool]string{false: "waits", true: "is locked"}[req.Action == admin.Unlock]
		return fmt.Errorf("no such message %s there: `waypost locate %s` finds it", state, req.ID)
	} else if count == 0 && err == nil && req.Action != admin.Unlock {
		fmt.Fprintln(os.Stderr, "no such message waits there"+elsewhere(c, nc))
	}
	return err
}
