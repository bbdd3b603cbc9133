package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/scaffold"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name: "init", Usage: "write a working bus with one handler", ArgsUsage: "[DIR]",
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 0, 1); err != nil {
				return err
			}
			dir := cmp.Or(c.Args().First(), ".")
			if err := scaffold.NewBus(dir); err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, `Wrote %s and the handler %s. In that folder:

  waypost run                      # and then, in another terminal:
  waypost send orders '{"id":1}'
  waypost receive --json orders
`, filepath.Join(dir, config.DefaultFile), filepath.Join(dir, scaffold.FirstHandler))
			return nil
		},
	}
}
