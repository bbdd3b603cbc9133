// The handler that `waypost bench` measures.
package main

import (
	"bytes"

	"github.com/waypost-bus/waypost/sdk"
)

func init() { sdk.Handle(handle) }
func main() {}

func handle(m *sdk.Message) error {
	m.Body = bytes.ToUpper(m.Body)
	return nil
}
