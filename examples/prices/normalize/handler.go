// Puts a price's topic in lower case, and copies its change into a header,
// where selectors can see it.
package main

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) error {
	change := gjson.GetBytes(m.Body, "change")
	if change.Type != gjson.Number {
		return sdk.Reject("the price has no change")
	}
	m.Header.Set("change", change.Raw)
	m.Header.Set("Bus-Topic", strings.ToLower(m.Header.Get("Bus-Topic")))
	return nil
}
