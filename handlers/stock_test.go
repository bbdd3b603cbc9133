package handlers_test

import (
	"testing"

	"github.com/waypost-bus/waypost/handlers/stocktest"
)

func TestLinked(t *testing.T) { stocktest.Run(t, nil) }
