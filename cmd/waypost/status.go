package main

import (
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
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
	fmt.Fprintln(w, "DESTINATION\tPOINT\tSTREAM\tDEPTH\tLOCKED\tEXPIRED\tSTATE")
	for _, d := range s.Destinations {
		name, barred := d.Name, ""
		if d.Target != "" {
			name += " → " + d.Target
		}
		if !d.SendAllowed {
			barred += ", no sending"
		}
		if !d.ReceiveAllowed {
			barred += ", no receiving"
		}
		if len(d.Points) == 0 {
			fmt.Fprintf(w, "%s\t-\t-\t0\t0\t0\t%s\n", name, admin.StateOK+barred)
		}
		for _, p := range d.Points {
			if p.Kind == message.Journal.String() && p.Depth == 0 {
				continue
			}
			if p.State += barred; p.Blocker != "" {
				p.State += ": " + printable(p.Blocker)
			}
			if p.Kind == message.PublicationPoint.String() && p.Consumer != "" {
				p.Kind = "subscription " + message.PlainName(p.Consumer)
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%d\t%s\n", name, p.Kind, p.Stream, p.Depth, p.Locked, p.Expired, p.State)
		}
	}
	heading := "\nDESTINATION\tMEDIATION\tPASSED\tSKIPPED\tDROPPED\tFAILED\tRETRIES\n"
	for _, d := range s.Destinations {
		if n := d.Counts; n != nil {
			fmt.Fprintf(w, "%s%s\t%s\t%d\t%d\t%d\t%d\t%d\n", heading, d.Name, d.Mediation, n.Passed, n.Skipped, n.Dropped, n.Failed, n.Retries)
			heading = ""
		}
	}
	if s.Refused > 0 {
		fmt.Fprintf(w, "\nSends refused: %d, of which %d asked for no ack.\n", s.Refused, s.Unanswered)
	}
	return w.Flush()
}
