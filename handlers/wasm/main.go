// The stock handlers as a Wasm module. The property "stock" says which.
package main

import (
	_ "time/tzdata" // a module has no files to read time zones from

	"github.com/waypost-bus/waypost/handlers"
	"github.com/waypost-bus/waypost/sdk"
)

func init() {
	sdk.Handle(func(m *sdk.Message) error {
		stock, err := handlers.Find(m.Property("stock"))
		if err != nil {
			return err
		}
		return stock.Handle(m)
	})
}

func main() {}
