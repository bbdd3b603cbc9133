package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

func jsonEncoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// printLines prints JSON Lines.
func printLines[T any](items []T) (err error) {
	for _, item := range items {
		err = cmp.Or(err, jsonEncoder(os.Stdout).Encode(item))
	}
	return err
}

func newTable(out io.Writer, heading string) *tabwriter.Writer {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, heading)
	return w
}

// age is a duration in its largest unit.
func age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(0, d.Milliseconds()))
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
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
