package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/trial"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// printReport shows what each handler did to one message.
func printReport(out io.Writer, n int, r trial.Report) error {
	w := &bytes.Buffer{}
	fmt.Fprintf(w, "message %d: %s\n", n, shown(r.Input.Body))
	if len(r.Steps) == 0 {
		fmt.Fprintln(w, "  not mediated: it does not match the selector or topic")
	}
	var left map[string]string
	for _, s := range r.Steps {
		fmt.Fprintf(w, "  %s: %s\n", s.Handler, s.Outcome)
		if s.Outcome == abi.Pass {
			printChanges(w, s.Before, message.Message{Header: s.Header, Body: s.Body})
			for _, name := range slices.Sorted(maps.Keys(s.Left())) {
				if value, had := left[name]; !had || value != s.Left()[name] {
					fmt.Fprintf(w, "    + property %s: %s\n", printable(name), printable(s.Left()[name]))
				}
			}
			left = s.Left()
		} else if s.Outcome != abi.Drop {
			for line := range strings.Lines(s.Detail) {
				fmt.Fprintf(w, "    %s\n", printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
			}
		}
		for _, send := range s.Sends {
			fmt.Fprintf(w, "    + send to %s: %s\n", printable(send.Address), shown(send.Body))
		}
	}
	for _, write := range r.Writes {
		if key := printable(write.Bucket + " " + write.Name); write.Found {
			fmt.Fprintf(w, "  + kv %s: %s\n", key, shown([]byte(write.Text)))
		} else {
			fmt.Fprintf(w, "  - kv %s\n", key)
		}
	}
	fmt.Fprintf(w, "  result: %s\n", printable(r.Fate()))
	_, err := w.WriteTo(out)
	return err
}

func printChanges(w io.Writer, before, after message.Message) {
	old, now := before.Header.Map(), after.Header.Map()
	all := maps.Clone(old)
	maps.Copy(all, now)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if slices.Equal(old[name], now[name]) {
			continue
		}
		for sign, values := range [][]string{old[name], now[name]} {
			for _, value := range values {
				fmt.Fprintf(w, "    %c header %s: %s\n", "-+"[sign], printable(name), printable(value))
			}
		}
	}
	if !bytes.Equal(before.Body, after.Body) {
		fmt.Fprintf(w, "    - body %s\n    + body %s\n", shown(before.Body), shown(after.Body))
	}
}
