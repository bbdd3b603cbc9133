//go:build !wasip1

package sdktest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Buckets holds each bucket's keys and values.
type Buckets map[string]map[string]string

func (b Buckets) clone() Buckets {
	all := Buckets{}
	for name, bucket := range b {
		all[name] = maps.Collect(maps.All(bucket))
	}
	return all
}

// Query stands for a [[query]]. Its rows map columns to values.
type Query func(args ...any) ([]map[string]any, error)

// host is the bus as one message sees it.
type host struct {
	Input
	log []string
}

func (h *host) Property(name string) string    { return h.Properties[name] }
func (h *host) SetProperty(name, value string) { h.Properties[name] = value }

func (h *host) Call(request abi.Fields) abi.Fields {
	var op, name []byte
	request, _ = request.Scan(&op, &name)
	switch string(op) {
	case abi.OpLog:
		h.log = append(h.log, string(name))
		return abi.Pack(abi.OK)
	case abi.OpFetch:
		return h.fetch(string(name), request)
	case abi.OpQuery:
		return h.query(string(name), request)
	}
	var key, value []byte
	request.Scan(&key, &value)
	if bucket := h.KV[string(name)]; bucket != nil {
		return kv(bucket, string(op), string(key), string(value))
	}
	return failure(fmt.Errorf("bucket %q is not granted: add it to Input.KV", name))
}

// failure is an outage if err is an sdk.Retry.
func failure(err error) abi.Fields {
	if sdk.IsRetry(err) {
		return abi.Pack(abi.Outage, err.Error())
	}
	return abi.Pack(abi.Refused, err.Error())
}

func kv(bucket map[string]string, op, key, value string) abi.Fields {
	old, found := bucket[key]
	switch {
	case op == abi.OpGet && !found:
		return abi.Pack(abi.Missing)
	case op == abi.OpGet:
		return abi.Pack(abi.OK, old)
	case op == abi.OpDelete:
		delete(bucket, key)
	case op == abi.OpPut:
		bucket[key] = value
	default:
		n, _ := strconv.ParseInt(value, 10, 64)
		sum, err := abi.Sum(old, found, n)
		if err != nil {
			return failure(err)
		}
		bucket[key] = sum
	}
	return abi.Pack(abi.OK)
}

func (h *host) fetch(method string, request abi.Fields) abi.Fields {
	if h.Fetch == nil {
		return failure(errors.New("no URL is granted: set Input.Fetch"))
	}
	var url, header, body []byte
	request.Scan(&url, &header, &body)
	r := sdk.Request{Method: method, URL: string(url), Body: body}
	if method == "" {
		r.Method = "GET"
	}
	for name, value := range abi.Header(header).All() {
		r.Header.Add(string(name), string(value))
	}
	res, err := h.Fetch(r)
	if err != nil {
		return failure(err)
	}
	var lines abi.Header
	for name, value := range res.Header.All() {
		lines = abi.Append(lines, name, value)
	}
	return abi.Fetched("the server", res.Status, lines, res.Body)
}

func (h *host) query(name string, request abi.Fields) abi.Fields {
	if h.Queries[name] == nil {
		return failure(fmt.Errorf("query %q is not granted: add it to Input.Queries", name))
	}
	args, _ := abi.Values(request)
	rows, err := h.Queries[name](args...)
	var columns []string
	if len(rows) > 0 {
		columns = slices.Sorted(maps.Keys(rows[0]))
	}
	answer := abi.Pack(append([]string{abi.OK, strconv.Itoa(len(columns))}, columns...)...)
	for _, row := range rows {
		for _, column := range columns {
			if err == nil {
				answer, err = abi.AppendValue(answer, row[column])
			}
		}
	}
	if err != nil {
		return failure(err)
	}
	return answer
}
