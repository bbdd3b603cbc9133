package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/scaffold"
)

func buildCommand() *cli.Command {
	return &cli.Command{
		Name: "build", Usage: "build a handler's source folder into a Wasm module, and print its path", ArgsUsage: "DIR",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write the module to `FILE`", DefaultText: "the folder's name with .wasm"},
		},
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 1, 1); err != nil {
				return err
			}
			dir, err := filepath.Abs(c.Args().First())
			if err != nil {
				return err
			}
			out, name := c.String("output"), filepath.Base(dir)+".wasm"
			if info, err := os.Stat(out); out == "" || err == nil && info.IsDir() {
				out = filepath.Join(out, name)
			}
			if err := scaffold.Build(c.Context, dir, out); err != nil {
				return err
			}
			fmt.Println(out)
			return nil
		},
	}
}
