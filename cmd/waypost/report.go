package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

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
	fmt.Fprintf(w, "  result: %s\n", printable(fate(r)))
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

func fate(r trial.Report) string {
	switch res := r.Result; res.Outcome {
	case abi.Pass:
		if path := res.Header.Path(); len(path) > 0 {
			return "forwarded to " + strings.Join(path, ", ")
		}
		return "passed to consumers"
	case abi.Drop:
		return "dropped"
	case abi.Retry:
		return "mediated again after a wait"
	default:
		o := r.Outcome()
		if len(r.Steps) > 0 && r.Steps[len(r.Steps)-1].Outcome != abi.Fail && res.Outcome == abi.Fail {
			o.Reason += ": " + o.Detail // no step showed it
		}
		return "the original goes to the exception destination (" + o.Reason + ")"
	}
}

// shown is the start of a body, on one line.
func shown(body []byte) string {
	const longest = 2000
	if body = bytes.TrimSuffix(body, []byte{'\n'}); len(body) > longest {
		return fmt.Sprintf("%s… (%d bytes; --json shows all)", printable(strings.ToValidUTF8(string(body[:longest]), "")), len(body))
	}
	return printable(string(body))
}

// printable keeps a message's text from acting on the terminal.
func printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	return strconv.Quote(s)
}
