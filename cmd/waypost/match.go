package main

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/selector"
)

func matchCommand() *cli.Command {
	return &cli.Command{
		Name: "match", Usage: "print whether a selector matches some headers", ArgsUsage: "SELECTOR",
		Description: "Prints true or false. Exits with 2 if the selector is not valid.",
		Flags:       []cli.Flag{headerFlag()},
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 1, 1); err != nil {
				return err
			}
			header, err := headerOf(c)
			if err != nil {
				return err
			}
			if err := message.CheckTypes(header.Get(message.HeaderTypes)); err != nil {
				return usagef(c.Command, "%s: %v", message.HeaderTypes, err)
			}
			s, err := selector.Compile(c.Args().First())
			if syntax := (&selector.SyntaxError{}); errors.As(err, &syntax) {
				return usageError{fmt.Errorf("%w\n%s", err, pointAt(c.Args().First(), syntax.Column))}
			}
			fmt.Println(s.Matches(header))
			return nil
		},
	}
}

// pointAt shows the text around a column, with a mark below it.
func pointAt(text string, column int) string {
	const around = 50
	runes := []rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
	from := max(0, column-1-around)
	return fmt.Sprintf("  %s\n  %*s", string(runes[from:min(len(runes), column+around)]), column-from, "^")
}
