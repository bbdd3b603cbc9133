package main

import (
	"testing"

	"github.com/waypost-bus/waypost/sdk/sdktest"
)

func TestMask(t *testing.T) {
	res := sdktest.Run(handle, sdktest.Input{Body: `{"card":"4111 1111 1111 1234","total":1.50,"email":"a@example.com"}`})
	if want := `{"card":"****1234","total":1.50,"email":"***@example.com"}`; res.Body != want {
		t.Errorf("got %s, want %s", res.Body, want)
	}
}
