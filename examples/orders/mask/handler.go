// Hides an order's card number and e-mail address. gjson and sjson edit the JSON
// in place, which is several times faster in Wasm than encoding/json.
package main

import (
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) (err error) {
	if card := gjson.GetBytes(m.Body, "card"); card.Exists() {
		number := card.String()
		if m.Body, err = sjson.SetBytes(m.Body, "card", "****"+number[max(0, len(number)-4):]); err != nil {
			return err
		}
	}
	if email := gjson.GetBytes(m.Body, "email"); email.Exists() {
		_, domain, _ := strings.Cut(email.String(), "@")
		m.Body, err = sjson.SetBytes(m.Body, "email", "***@"+domain)
	}
	return err
}
