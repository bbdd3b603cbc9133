package bus

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/scaffold"
)

// Handlers are a definition's handlers, compiled and started.
type Handlers struct {
	ByName  map[string]*runtime.Handler
	modules map[[sha256.Size]byte]*runtime.Module
}

// LoadHandlers builds, compiles and starts every handler, and reports each that
// fails. What is worth keeping goes under cache, unless that is "".
func LoadHandlers(ctx context.Context, cfg *config.Config, cache string, log *slog.Logger) (*Handlers, error) {
	h := &Handlers{ByName: map[string]*runtime.Handler{}, modules: map[[sha256.Size]byte]*runtime.Module{}}
	type loaded struct {
		module *runtime.Module
		err    error
	}
	byPath := map[string]loaded{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(cfg.Handlers)) {
		def := cfg.Handlers[name]
		if def.Module == "" || ctx.Err() != nil {
			continue
		}
		l, ok := byPath[def.Module]
		if !ok {
			l.module, l.err = h.load(ctx, shortPath(def.Module), cache)
			byPath[def.Module] = l
		}
		var handler *runtime.Handler
		if l.err == nil {
			limits := runtime.Limits{Timeout: def.Timeout, Memory: def.Memory, MaxMessage: cfg.Bus.MaxMessage}
			handler, l.err = runtime.NewHandler(ctx, name, l.module, limits, log)
		}
		switch {
		case l.err == nil:
			h.ByName[name] = handler
		case def.Where != "":
			errs = append(errs, fmt.Errorf("%s: %w", def.Where, l.err))
		default:
			errs = append(errs, l.err)
		}
	}
	if err := errors.Join(append(errs, ctx.Err())...); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// shortPath makes errors easier to read.
func shortPath(path string) string {
	dir, _ := os.Getwd()
	if short, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(short) {
		return short
	}
	return path
}

func (h *Handlers) load(ctx context.Context, path, cache string) (*runtime.Module, error) {
	var built, compiled string
	if cache != "" {
		built, compiled = filepath.Join(cache, "built"), filepath.Join(cache, "compiled")
	}
	wasm, err := scaffold.ReadModule(ctx, path, built)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(wasm)
	if h.modules[digest] == nil {
		module, err := runtime.Load(ctx, path, wasm, runtime.Cache(compiled))
		if err != nil {
			return nil, err
		}
		h.modules[digest] = module
	}
	return h.modules[digest], nil
}

// Close frees the handlers. None may be running.
func (h *Handlers) Close() {
	for _, handler := range h.ByName {
		handler.Close()
	}
	for _, module := range h.modules {
		module.Close()
	}
}
