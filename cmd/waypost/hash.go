package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/login"
	"github.com/waypost-bus/waypost/internal/table"
)

func hashCommand() *cli.Command {
	return &cli.Command{
		Name: "hash", Usage: "print a password's bcrypt hash, for a [[user]] table",
		Description: "Asks for the password, or reads it from standard input. It is no argument, since other programs can see those.",
		Action: func(c *cli.Context) error {
			if c.NArg() > 0 { // which must not be repeated
				return usagef(c.Command, "the password is no argument: type it when asked, or pipe it in")
			}
			password, err := newPassword()
			if err == nil {
				err = config.CheckPassword(password)
			}
			if err == nil {
				password, err = login.Hash(password)
			}
			if err == nil {
				fmt.Println(password)
			}
			return err
		},
	}
}

func newPassword() (string, error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		data, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<10))
		text, bad := table.Text(data)
		return strings.TrimRight(text, "\r\n"), errors.Join(err, bad)
	}
	typed, err := askPasswords("Password", "The same again")
	if err != nil {
		return "", err
	} else if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ")
	}
	return typed[0], nil
}
