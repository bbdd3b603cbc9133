package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/scaffold"
)

func newCommand() *cli.Command {
	return &cli.Command{
		Name: "new", Usage: "write a handler and its test into ./NAME", ArgsUsage: "NAME",
		Flags: []cli.Flag{&cli.StringFlag{Name: "lang", Value: "go", Usage: "the handler's `LANGUAGE`: go or rust"}},
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 1, 1); err != nil {
				return err
			}
			dir := filepath.Clean(c.Args().First())
			if err := message.CheckName(filepath.Base(dir)); err != nil {
				return err
			}
			lang := scaffold.Language(c.String("lang"))
			source, err := scaffold.NewHandler(dir, lang)
			if err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, `Wrote %[1]s. Edit it, and then:

  (cd %[2]s && %[4]s test)
  waypost try %[2]s '{"id":1}'

To use it, add this to waypost.toml, and mediation = %[3]q to a queue:

  [[handler]]
  name = %[3]q
  module = %[2]q
`, source, dir, filepath.Base(dir), map[scaffold.Language]string{scaffold.Go: "go", scaffold.Rust: "cargo"}[lang])
			return nil
		},
	}
}
