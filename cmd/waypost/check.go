package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/login"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "validate the bus's file and its modules, and report every problem",
		Flags: []cli.Flag{configFlag()},
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 0, 0); err != nil {
				return err
			}
			cfg, problems := config.Load(c.String("config"))
			if cfg == nil {
				return problems
			}
			handlers, err := newLoader().Open(c.Context, cfg)
			if err == nil {
				handlers.Close()
			}
			_, insecure := login.ServerTLS(cfg.Bus.TLS, nil)
			if err := errors.Join(problems, insecure, err); err != nil {
				return err
			}
			fmt.Printf("%s is valid (handlers: %d, destinations: %d)\n", c.String("config"), len(cfg.Handlers), len(cfg.Destinations))
			return nil
		},
	}
}
