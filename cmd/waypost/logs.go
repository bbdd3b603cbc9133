package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/logbook"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "print what a handler has printed, or the whole bus's log", ArgsUsage: "[HANDLER]",
		Flags: serverFlags(
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "print the last `N` lines", DefaultText: strconv.Itoa(logbook.Kept)},
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing new lines"},
			jsonFlag("print each line as JSON")),
		Action: onBus(0, 1, logs),
	}
}

func logs(c *cli.Context, nc *nats.Conn) (err error) {
	req := admin.LogsRequest{Handler: c.Args().First()}
	if req.Count, err = countOf(c); err != nil {
		return err
	}
	for {
		lines, err := admin.GetLogs.Call(c.Context, nc, req)
		for i, l := range lines {
			if req.After = l.Number; c.Bool("json") {
				err = printLines(lines[i : i+1])
			} else {
				_, err = fmt.Println(logText(l))
			}
		}
		if req.Count = 0; err != nil && c.Err() == nil || !c.Bool("follow") {
			return err
		}
		if flow.Sleep(c.Context, 200*time.Millisecond) != nil {
			return nil //nolint:nilerr // Ctrl-C is how it ends
		}
	}
}

func logText(l logbook.Line) string {
	words := []string{l.Time.Local().Format(time.DateTime + ".000"), fmt.Sprintf("%-5s", l.Level)}
	if l.Member != "" {
		words = append(words, "["+l.Member+"]")
	}
	if l.Handler != "" {
		words = append(words, l.Handler+":")
	}
	words = append(words, printable(strings.ReplaceAll(l.Text, "\t", "    ")))
	for _, name := range slices.Sorted(maps.Keys(l.Fields)) {
		value := l.Fields[name]
		if value == "" || strings.Contains(value, " ") {
			value = strconv.Quote(value)
		}
		words = append(words, name+"="+printable(value))
	}
	return strings.Join(words, " ")
}
