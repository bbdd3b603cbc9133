package main

import (
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
)

func auditCommand() *cli.Command {
	return &cli.Command{
		Name: "audit", Usage: "list who changed the bus, how and when",
		Flags: serverFlags(
			&cli.IntFlag{Name: "count", Aliases: []string{"n"}, Usage: "show the last `N` changes", DefaultText: "all"},
			jsonFlag("print each change as a line of JSON")),
		Action: onBus(0, 0, audit),
	}
}

func audit(c *cli.Context, nc *nats.Conn) error {
	limit, err := countOf(c)
	if err != nil {
		return err
	}
	var all []admin.Audited
	for page, first := (admin.AuditPage{}), true; len(all) < limit && (first || page.Earlier > 0); first = false {
		if page, err = admin.GetAudit.Call(c.Context, nc, admin.AuditRequest{Before: page.Earlier, Count: limit - len(all)}); err != nil {
			return err
		}
		all = append(page.Entries, all...)
	}
	if c.Bool("json") {
		return printLines(all)
	}
	w := newTable(os.Stdout, "TIME\tUSER\tACTION\tOUTCOME")
	for _, a := range all {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", a.Time.Local().Format(time.DateTime), a.User, printable(a.Action), printable(a.Outcome))
	}
	return w.Flush()
}
