//go:build !wasip1

package sdk_test

import (
	"fmt"

	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/sdktest"
)

func ExampleKV() {
	seen := sdk.KV("seen")
	handle := func(m *sdk.Message) error {
		if _, found, err := seen.Get(string(m.Body)); err != nil {
			return err
		} else if found {
			return sdk.Drop
		}
		return seen.Put(string(m.Body), []byte("yes"))
	}
	first := sdktest.Run(handle, sdktest.Input{Body: "a", KV: sdktest.Buckets{"seen": {}}})
	fmt.Println(first.Outcome, first.KV, sdktest.Run(handle, sdktest.Input{Body: "a", KV: first.KV}).Outcome)
	fmt.Println(sdktest.Run(handle, sdktest.Input{Body: "a"}).Detail)
	// Output:
	// pass map[seen:map[a:yes]] drop
	// bucket "seen" is not granted: add it to Input.KV
}

func ExampleFetch() {
	handle := func(m *sdk.Message) error {
		res, err := sdk.Fetch(sdk.Request{URL: "https://api.example.com/v1/rate"})
		m.Body = res.Body
		return err
	}
	for _, status := range []int{200, 503} {
		res := sdktest.Run(handle, sdktest.Input{Body: "?", Fetch: func(sdk.Request) (sdk.Response, error) {
			return sdk.Response{Status: status, Body: []byte("1.1")}, nil
		}})
		fmt.Println(res.Outcome, res.Body)
	}
	// Output:
	// pass 1.1
	// retry ?
}

func ExampleQuery() {
	handle := func(m *sdk.Message) error {
		rows, err := sdk.Query("customer", string(m.Body))
		for _, row := range rows {
			m.Header.Set("Tier", row.Text("tier"))
		}
		return err
	}
	res := sdktest.Run(handle, sdktest.Input{Body: "c1", Queries: map[string]sdktest.Query{
		"customer": func(args ...any) ([]map[string]any, error) {
			return []map[string]any{{"tier": fmt.Sprint("gold for ", args[0])}}, nil
		},
	}})
	fmt.Println(res.Header.Get("Tier"))
	// Output: gold for c1
}
