// Package loader reads, compiles and starts a definition's handlers.
package loader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/hook"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/scaffold"
)

// Loader makes Sets.
type Loader struct {
	Cache string // for what is worth keeping; "" is none
	Log   *slog.Logger
	Hooks *hook.Caller // nil where there is no bus
}

// Compiled is where machine code is kept.
func (l Loader) Compiled() runtime.Cache { return runtime.Cache(l.folder("compiled")) }

func (l Loader) folder(name string) string {
	if l.Cache == "" {
		return ""
	}
	return filepath.Join(l.Cache, name)
}

// Modules holds Wasm by digest.
type Modules map[string][]byte

// Source returns the Wasm that has a digest.
type Source func(ctx context.Context, digest string) ([]byte, error)

// Or returns a source that asks next for what m lacks.
func (m Modules) Or(next Source) Source {
	return func(ctx context.Context, digest string) ([]byte, error) {
		if wasm := m[digest]; wasm != nil || next == nil {
			return wasm, nil
		}
		return next(ctx, digest)
	}
}

// ReadModule returns the Wasm in a file, or builds a source folder.
func (l Loader) ReadModule(ctx context.Context, path string) ([]byte, error) {
	return scaffold.ReadModule(ctx, shortPath(path), l.folder("built"))
}

// Read reads or builds the modules that a file names, gives cfg their digests,
// and reports each that fails.
func (l Loader) Read(ctx context.Context, cfg *config.Config) (Modules, error) {
	modules, digests := Modules{}, map[string]string{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(cfg.Handlers)) {
		h := cfg.Handlers[name]
		if h.Module != "" && digests[h.Module] == "" && ctx.Err() == nil {
			wasm, err := l.ReadModule(ctx, h.Module)
			if err != nil {
				errs = append(errs, placed(h, err))
				continue
			}
			digests[h.Module] = runtime.Digest(wasm)
			modules[digests[h.Module]] = wasm
		}
		h.Digest = digests[h.Module]
	}
	cfg.Definition = cfg.Definition.WithModules(func(t config.Table) config.Module {
		if h := cfg.Handlers[t.Name]; h != nil {
			t.Module.Digest = h.Digest
		}
		return t.Module
	})
	return modules, errors.Join(append(errs, ctx.Err())...)
}

// Open is Read and then Load, and reports the problems of both.
func (l Loader) Open(ctx context.Context, cfg *config.Config) (*Set, error) {
	modules, readErr := l.Read(ctx, cfg)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	set, err := l.Load(ctx, cfg, modules.Or(nil), &Set{}, nil)
	if err == nil && readErr != nil {
		set.Close()
	}
	return set, errors.Join(readErr, err)
}

func placed(h *config.Handler, err error) error {
	if err == nil || h.Where == "" {
		return err
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok && h.Stock != "" {
		errs := slices.Clone(joined.Unwrap())
		for i := range errs {
			errs[i] = placed(h, errs[i])
		}
		return errors.Join(errs...)
	}
	return fmt.Errorf("%s: %w", h.Where, err)
}

// shortPath makes errors easier to read.
func shortPath(path string) string {
	dir, _ := os.Getwd()
	if short, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(short) {
		return short
	}
	return path
}
