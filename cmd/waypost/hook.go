package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/hook"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/scaffold"
)

func hookCommand() *cli.Command {
	return &cli.Command{
		Name: "hook", Usage: "run a Go handler's source as a native program that answers a hook", ArgsUsage: "HANDLER DIR",
		Description: "The handler needs no change, and is outside the sandbox. It runs until SIGTERM or Ctrl-C, across restarts of the bus too.",
		Flags:       serverFlags(&cli.IntFlag{Name: "workers", Value: 1, Usage: "run `N` copies, each with one message at a time"}),
		Action:      runHook,
	}
}

func runHook(c *cli.Context) error {
	w := hook.Workers{Handler: c.Args().First(), Count: c.Int("workers"), Log: newLoader().Log}
	if err := wantArgs(c, 2, 2); err != nil {
		return err
	} else if w.Count < 1 || w.Count > runtime.MaxInstances {
		return usagef(c.Command, "--workers must be from 1 to %d", runtime.MaxInstances)
	}
	nc, err := connect(c, reconnecting()...)
	if err != nil {
		return err
	}
	defer nc.Close()
	status, err := admin.GetStatus.Call(c.Context, nc, "")
	if err != nil {
		return err
	} else if !status.Mediate.Match(w.Handler) {
		return &plan.DeniedError{User: status.User, Role: plan.RoleMediate, Name: w.Handler}
	} else if !slices.ContainsFunc(status.Handlers, func(h admin.Handler) bool { return h.Name == w.Handler && h.Hook }) {
		w.Log.Warn("the bus has no handler of this name with hook = true, so nothing will come until it does", "handler", w.Handler)
	}
	dir, err := os.MkdirTemp("", "waypost-hook-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	w.Program, w.Ready = filepath.Join(dir, "worker.exe"), func() { fmt.Printf("waypost ready: answering %s%s\n", hook.Prefix, w.Handler) }
	if err := scaffold.BuildWorker(c.Context, c.Args().Get(1), w.Program); err != nil {
		return err
	}
	return whyClosed(nc, w.Run(c.Context, nc))
}
