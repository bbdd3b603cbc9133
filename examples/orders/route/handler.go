// Forwards an order to the queue in the property "to" if its total, which the
// validate handler left, is above the property "over".
package main

import (
	"fmt"
	"strconv"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) error {
	over, err := strconv.ParseFloat(m.Property("over"), 64)
	if err != nil {
		return fmt.Errorf("property over: %w", err)
	}
	total, err := strconv.ParseFloat(m.Property("total"), 64)
	if err != nil {
		return fmt.Errorf("property total: %w", err)
	}
	if total > over {
		m.SetForwardPath(m.Property("to"))
	}
	return nil
}
