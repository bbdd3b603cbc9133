package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/handlers"
)

func stockCommand() *cli.Command {
	return &cli.Command{
		Name: "stock", Usage: "list the stock handlers, or show one's properties", ArgsUsage: "[NAME]",
		Flags: []cli.Flag{jsonFlag("print each as a line of JSON")},
		Action: func(c *cli.Context) error {
			all := handlers.All
			if err := wantArgs(c, 0, 1); err != nil {
				return err
			} else if c.NArg() == 1 {
				stock, err := handlers.Find(c.Args().First())
				if all = []*handlers.Stock{stock}; err != nil {
					return err
				}
			}
			if c.Bool("json") {
				return printLines(all)
			} else if c.NArg() == 1 {
				_, err := fmt.Print(all[0].Manual())
				return err
			}
			w := newTable(os.Stdout, "STOCK\tDOES")
			for _, stock := range all {
				first, _, _ := strings.Cut(stock.About, ". ")
				fmt.Fprintf(w, "%s\t%s\n", stock.Name, strings.TrimSuffix(first, "."))
			}
			return w.Flush()
		},
	}
}
