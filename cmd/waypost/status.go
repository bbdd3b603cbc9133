package main

import (
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show where messages wait, and why", ArgsUsage: "[NAME]",
		Flags: serverFlags(jsonFlag("print one JSON object")),
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 0, 1); err != nil {
				return err
			}
			nc, err := connect(c)
			if err != nil {
				return err
			}
			defer nc.Close()
			status, err := admin.GetStatus.Call(c.Context, nc, c.Args().First())
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return jsonEncoder(os.Stdout).Encode(status)
			}
			return printStatus(os.Stdout, status)
		},
	}
}

func printStatus(out io.Writer, s admin.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "DESTINATION\tPOINT\tSTREAM\tDEPTH\tLOCKED\tSTATE")
	for _, d := range s.Destinations {
		for _, p := range d.Points {
			if p.Kind == "journal" && p.Depth == 0 {
				continue
			}
			state := p.State
			if p.Blocker != "" {
				state += ": " + printable(p.Blocker)
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%s\n", d.Name, p.Kind, p.Stream, p.Depth, p.Locked, state)
		}
	}
	heading := "\nDESTINATION\tMEDIATION\tPASSED\tDROPPED\tFAILED\tRETRIES\n"
	for _, d := range s.Destinations {
		if n := d.Counts; n != nil {
			fmt.Fprintf(w, "%s%s\t%s\t%d\t%d\t%d\t%d\n", heading, d.Name, d.Mediation, n.Passed, n.Dropped, n.Failed, n.Retries)
			heading = ""
		}
	}
	if s.Refused > 0 {
		fmt.Fprintf(w, "\nSends refused: %d, of which %d asked for no ack.\n", s.Refused, s.Unanswered)
	}
	return w.Flush()
}
