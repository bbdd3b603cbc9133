// The Go SDK's guest for the conformance table, which explains the steps.
package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

func init() { sdk.Handle(handle) }
func main() {}

var hoard [][]byte

func handle(m *sdk.Message) error {
	var out []byte
	say := func(text string) { out = append(out, text...); m.Body = out }
	for step := range strings.FieldsFuncSeq(string(m.Body), func(r rune) bool { return r == ';' }) {
		rest := step[1:]
		first, second, _ := strings.Cut(rest, "|")
		switch step[0] {
		case 'b':
			say(rest)
		case 'e':
			say(lines(m.Header))
		case 'h':
			m.Header.Add(first, second)
		case 'z':
			for name := range m.Header.All() {
				m.Header.Del(name)
			}
		case 'f':
			m.SetForwardPath(append(m.ForwardPath(), rest)...)
		case 'r':
			say(m.Property(rest))
		case 'w':
			m.SetProperty(first, second)
		case 's':
			m.Send(first, []byte(second)).Header.Set("Extra", "yes")
		case 'c':
			say(show(call(m, strings.Split(rest, "|"))))
		case 'C':
			if _, err := call(m, strings.Split(rest, "|")); err != nil {
				return err
			}
		case 'n':
			random := make([]byte, 8)
			if _, _ = rand.Read(random); time.Now().Year() > 2020 && !bytes.Equal(random, make([]byte, 8)) {
				say("real")
			}
		case '1':
			return sdk.Drop
		case '2':
			return sdk.Reject(rest)
		case '3':
			return sdk.Retry(errors.New(rest))
		case '4':
			return errors.New(rest)
		case 't':
			panic(rest)
		case 'l':
			for {
				hoard = nil
			}
		case 'm':
			for {
				hoard = append(hoard, make([]byte, 1<<20))
			}
		}
	}
	return nil
}

func lines(h sdk.Header) (text string) {
	for name, value := range h.All() {
		text += name + ": " + value + "\r\n"
	}
	return text
}

func show(answer []string, err error) string {
	switch {
	case sdk.IsRetry(err):
		answer = append([]string{"retry", err.Error()}, answer[min(1, len(answer)):]...)
	case err != nil:
		answer = []string{"error", err.Error()}
	}
	return strings.Join(answer, "|") + ";"
}

// call makes a request through the SDK, and turns the result back into the ABI's fields.
func call(m *sdk.Message, f []string) ([]string, error) {
	ok := []string{"ok"}
	switch f[0] {
	case "log":
		m.Log(f[1])
		return ok, nil
	case "kv.get":
		value, found, err := sdk.KV(f[1]).Get(f[2])
		if !found {
			return []string{"missing"}, err
		}
		return append(ok, string(value)), err
	case "kv.put":
		return ok, sdk.KV(f[1]).Put(f[2], []byte(f[3]))
	case "kv.delete":
		return ok, sdk.KV(f[1]).Delete(f[2])
	case "kv.add":
		n, _ := strconv.ParseInt(f[3], 10, 64)
		return ok, sdk.KV(f[1]).Add(f[2], n)
	case "fetch":
		request := sdk.Request{Method: f[1], URL: f[2], Body: []byte(f[4])}
		for name, value := range abi.Header(f[3]).All() {
			request.Header.Add(string(name), string(value))
		}
		res, err := sdk.Fetch(request)
		if res.Status == 0 {
			return nil, err
		}
		return append(ok, strconv.Itoa(res.Status), lines(res.Header), string(res.Body)), err
	}
	return query(f[1], f[2:])
}

func query(name string, fields []string) ([]string, error) {
	args := make([]any, len(fields))
	for i, field := range fields {
		args[i], _ = abi.Value([]byte(field))
	}
	rows, err := sdk.Query(name, args...)
	var columns, values []string
	for _, row := range rows {
		columns = nil
		for column, value := range row.All() {
			kind := map[string]string{"<nil>": "n", "int64": "i", "float64": "f", "string": "t", "[]uint8": "x"}[fmt.Sprintf("%T", value)]
			columns, values = append(columns, column), append(values, kind+row.Text(column))
		}
	}
	return append(append([]string{"ok", strconv.Itoa(len(columns))}, columns...), values...), err
}
