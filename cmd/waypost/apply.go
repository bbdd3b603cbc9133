package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/client"
	"github.com/waypost-bus/waypost/runtime"
)

func discardFlag() cli.Flag {
	return &cli.BoolFlag{Name: "discard", Usage: "delete the messages of destinations, points and subscriptions that go"}
}

func changeFlags(more ...cli.Flag) []cli.Flag {
	return serverFlags(append(more, jsonFlag("print what changed as one JSON object"))...)
}

func applyCommand() *cli.Command {
	return &cli.Command{
		Name: "apply", Usage: "make the running bus equal to its file",
		Flags:  changeFlags(&cli.BoolFlag{Name: "dry-run", Usage: "check everything and print the difference, but change nothing"}, discardFlag()),
		Action: onBus(0, 0, apply),
	}
}

func apply(c *cli.Context, nc *nats.Conn) error {
	file, err := config.Read(c.String("config"))
	if err != nil {
		return err
	}
	req, err := client.Applying(c.Context, nc, file, newLoader())
	if err != nil {
		return err
	}
	req.DryRun, req.Discard = c.Bool("dry-run"), c.Bool("discard")
	return change(c, nc, admin.Apply, req)
}

func deployCommand() *cli.Command {
	return &cli.Command{
		Name: "deploy", Usage: "give a handler a new module, or build one from a source folder", ArgsUsage: "HANDLER MODULE",
		Description: "The module is compiled and started first. If that fails, the old one keeps running.",
		Flags:       changeFlags(),
		Action: onBus(2, 2, func(c *cli.Context, nc *nats.Conn) error {
			path, err := filepath.Abs(c.Args().Get(1))
			if err != nil {
				return err
			}
			wasm, err := newLoader().ReadModule(c.Context, path)
			if err != nil {
				return err
			}
			req := admin.DeployRequest{Handler: c.Args().First(), Path: path, Module: admin.ModuleRef{Digest: runtime.Digest(wasm)}}
			if req.Module.Upload, err = admin.Send(c.Context, nc, bytes.NewReader(wasm)); err != nil {
				return err
			}
			return change(c, nc, admin.Deploy, req)
		}),
	}
}

// change calls an operation that changes the definition, and prints what it did.
func change[Request any](c *cli.Context, nc *nats.Conn, op admin.Operation[Request, admin.Changed], req Request) error {
	bar := newProgress()
	changed, err := op.Follow(c.Context, nc, req, func(p admin.Progress) {
		if p.Total > 0 {
			bar.show(p.Done, p.Total, "restored %s", messages(p.Done))
		}
	})
	if bar.end(); err != nil {
		return err
	}
	if c.Bool("json") {
		return jsonEncoder(os.Stdout).Encode(changed)
	}
	printDifferences(os.Stdout, changed.Differences)
	for _, note := range changed.Notes {
		fmt.Fprintln(os.Stderr, note)
	}
	switch {
	case len(changed.Differences) == 0 && c.Command.Name != "restore":
		fmt.Printf("no change: revision %d runs\n", changed.Revision)
	case c.Bool("dry-run"):
		fmt.Printf("dry run: revision %d still runs\n", changed.Revision)
	default:
		fmt.Printf("revision %d runs\n", changed.Revision)
	}
	return nil
}

func printDifferences(w io.Writer, diffs []config.Difference) {
	for _, d := range diffs {
		fmt.Fprintln(w, map[string]string{config.Added: "+", config.Removed: "-", config.Changed: "~"}[d.Change], d.Table)
		for _, edit := range d.Keys {
			for sign, value := range []string{edit.Old, edit.New} {
				if value != "" {
					fmt.Fprintf(w, "    %c %s = %s\n", "-+"[sign], edit.Key, printable(value))
				}
			}
		}
	}
}
