package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/config"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "print the definition that runs, or an earlier one, as TOML", ArgsUsage: "[REVISION]",
		Flags:  serverFlags(&cli.StringFlag{Name: "to", Usage: "write it and its modules into the new folder `DIR`"}),
		Action: onBus(0, 1, export),
	}
}

func export(c *cli.Context, nc *nats.Conn) error {
	number, err := revisionArg(c)
	if err != nil {
		return err
	}
	e, err := admin.Export.Call(c.Context, nc, number)
	if err != nil {
		return err
	}
	dir, heading := c.String("to"), fmt.Sprintf("# Revision %d.\n", e.Revision)
	if dir == "" {
		_, err = fmt.Print(heading + e.Definition.TOML(e.Bus))
		return err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s already exists and is not empty: choose another folder", dir)
	}
	err = os.MkdirAll(dir, 0o777)
	def := e.Definition.WithModules(func(t config.Table) config.Module {
		if t.Module.Path = t.Name + ".wasm"; err == nil {
			err = saveModule(c, nc, t.Module.Digest, filepath.Join(dir, t.Module.Path))
		}
		return t.Module
	})
	if err != nil {
		return err
	}
	path := filepath.Join(dir, config.DefaultFile)
	if err = os.WriteFile(path, []byte(heading+def.TOML(e.Bus)), 0o666); err == nil {
		fmt.Println(path)
	}
	return err
}

func saveModule(c *cli.Context, nc *nats.Conn, digest, path string) error {
	var wasm []byte
	for {
		piece, err := admin.GetModule.Call(c.Context, nc, admin.ModulePiece{Digest: digest, Offset: uint32(len(wasm))})
		if err != nil {
			return err
		}
		if wasm = append(wasm, piece...); len(piece) < admin.PieceSize {
			return os.WriteFile(path, wasm, 0o666)
		}
	}
}
