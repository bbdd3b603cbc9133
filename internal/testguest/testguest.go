// Package testguest builds the real Wasm handlers that tests run.
package testguest

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/waypost-bus/waypost/scaffold"
)

// Root is the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Cache is shared by all tests, so that each handler is compiled once.
func Cache() string { return filepath.Join(Root(), "bin", "test-cache") }

var built sync.Map

// Wasm returns the handler whose source is at dir, relative to Root.
func Wasm(t testing.TB, dir string) []byte {
	t.Helper()
	if wasm, ok := built.Load(dir); ok {
		return wasm.([]byte) //nolint:errcheck // only this function stores
	}
	wasm, err := scaffold.ReadModule(context.Background(), filepath.Join(Root(), dir), filepath.Join(Cache(), "built"))
	if err != nil {
		t.Fatal(err)
	}
	built.Store(dir, wasm)
	return wasm
}

// Probe is the source of the handler that does what each message's Do headers say.
const Probe = "internal/testguest/probe"

// WriteProbe puts the built probe handler into dir, as probe.wasm.
func WriteProbe(t testing.TB, dir string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, "probe.wasm"), Wasm(t, Probe), 0o600); err != nil {
		t.Fatal(err)
	}
}
