package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/waypost-bus/waypost/sdk"
)

// kv is "kv VERB BUCKET KEY [VALUE]".
func kv(m *sdk.Message, args []string) error {
	bucket, key := sdk.KV(args[1]), args[2]
	n, _ := strconv.Atoi(args[3])
	switch args[0] {
	case "put":
		return bucket.Put(key, []byte(args[3]))
	case "fill":
		return bucket.Put(key, make([]byte, n))
	case "delete":
		return bucket.Delete(key)
	case "add":
		return bucket.Add(key, int64(n))
	}
	value, found, err := bucket.Get(key)
	if err != nil {
		return err
	}
	if args[0] == "next" { // takes a ticket, by reading and then writing
		n, _ = strconv.Atoi(string(value))
		m.Header.Set("Ticket", strconv.Itoa(n))
		return bucket.Put(key, []byte(strconv.Itoa(n+1)))
	}
	m.Header.Add("Got", fmt.Sprint(found, ":", string(value)))
	return nil
}

func fetch(m *sdk.Message, url string) error {
	res, err := sdk.Fetch(sdk.Request{URL: url})
	m.Header.Set("Fetched", fmt.Sprint(res.Status, " ", string(res.Body)))
	return err
}

// query takes the body as its one argument, and makes the rows the body.
func query(m *sdk.Message, name string) error {
	rows, err := sdk.Query(name, string(m.Body))
	var out []string
	for _, row := range rows {
		for column, value := range row.All() {
			out = append(out, fmt.Sprintf("%s=%T(%v)", column, value, value))
		}
	}
	m.Body = []byte(strings.Join(out, " "))
	return err
}
