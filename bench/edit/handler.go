// The JSON edit that the benchmarks compare: set "status" and delete "card".
package main

import (
	"encoding/json"

	"github.com/tidwall/sjson"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) (err error) {
	if m.Property("with") == "encoding/json" {
		return decoded(m)
	}
	if m.Body, err = sjson.DeleteBytes(m.Body, "card"); err == nil {
		m.Body, err = sjson.SetBytes(m.Body, "status", "seen")
	}
	return err
}

func decoded(m *sdk.Message) (err error) {
	var order map[string]any
	if err := json.Unmarshal(m.Body, &order); err != nil {
		return err
	}
	order["status"] = "seen"
	delete(order, "card")
	m.Body, err = json.Marshal(order)
	return err
}
