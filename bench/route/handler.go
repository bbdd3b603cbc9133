// The upper handler, with a forward path: what `waypost bench` measures routing with.
package main

import (
	"bytes"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) error {
	m.Body = bytes.ToUpper(m.Body)
	m.SetForwardPath("elsewhere")
	return nil
}
