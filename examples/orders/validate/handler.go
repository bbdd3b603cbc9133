// Rejects an order that is not JSON or lacks what later handlers need.
package main

import (
	"github.com/tidwall/gjson"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) error {
	if !gjson.ValidBytes(m.Body) {
		return sdk.Reject("the order is not valid JSON")
	}
	fields := gjson.GetManyBytes(m.Body, "id", "total")
	if fields[0].String() == "" {
		return sdk.Reject("the order has no id")
	}
	if fields[1].Type != gjson.Number {
		return sdk.Reject("the order's total is not a number")
	}
	m.SetProperty("total", fields[1].Raw)
	return nil
}
