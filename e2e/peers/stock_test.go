//go:build peers

package peers

import (
	"testing"

	"github.com/waypost-bus/waypost/handlers/stocktest"
	"github.com/waypost-bus/waypost/internal/testguest"
)

func TestStockHandlersLinked(t *testing.T) { stocktest.Run(t, nil) }

func TestStockHandlersAsWasm(t *testing.T) { stocktest.Run(t, testguest.Wasm(t, "handlers/wasm")) }
