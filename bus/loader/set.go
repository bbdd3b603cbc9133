package loader

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/runtime"
)

// Set is a definition's handlers, compiled and started. It is never changed.
type Set struct {
	ByName map[string]*runtime.Handler
	Stats  map[string]*runtime.Stats

	versions map[string]version
	modules  map[string]*runtime.Module // by digest
}

// version is all that a handler is started from.
type version struct {
	digest string
	limits runtime.Limits
}

// Load starts every handler, and reports each that fails. It shares with old
// what has not changed, except the handlers in fresh.
func (l Loader) Load(ctx context.Context, cfg *config.Config, source Source, old *Set, fresh map[string]bool) (*Set, error) {
	s := &Set{
		ByName: map[string]*runtime.Handler{}, Stats: map[string]*runtime.Stats{},
		versions: map[string]version{}, modules: map[string]*runtime.Module{},
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(cfg.Handlers)) {
		def := cfg.Handlers[name]
		if def.Digest == "" || ctx.Err() != nil {
			continue
		}
		v := version{def.Digest, runtime.Limits{Timeout: def.Timeout, Memory: def.Memory, MaxMessage: cfg.Bus.MaxMessage}}
		s.versions[name], s.Stats[name] = v, cmp.Or(old.Stats[name], &runtime.Stats{})
		handler := old.ByName[name]
		module, err := l.module(ctx, def, source, cmp.Or(s.modules[v.digest], old.modules[v.digest]))
		if err == nil {
			if s.modules[v.digest] = module; old.versions[name] != v || fresh[name] {
				handler, err = runtime.NewHandler(ctx, name, module, v.limits, s.Stats[name], l.Log)
			}
		}
		if err != nil {
			errs = append(errs, placed(def, err))
		} else {
			s.ByName[name] = handler
		}
	}
	if err := errors.Join(append(errs, ctx.Err())...); err != nil {
		s.CloseExcept(old)
		return nil, err
	}
	return s, nil
}

func (l Loader) module(ctx context.Context, def *config.Handler, source Source, loaded *runtime.Module) (*runtime.Module, error) {
	if loaded != nil {
		return loaded, nil
	}
	wasm, err := source(ctx, def.Digest)
	if err != nil {
		return nil, err
	}
	return runtime.Load(ctx, shortPath(def.Module), wasm, l.Compiled())
}

// CloseExcept frees what keep does not share. None of it may be running.
func (s *Set) CloseExcept(keep *Set) {
	for name, handler := range s.ByName {
		if keep.ByName[name] != handler {
			handler.Close()
		}
	}
	for digest, module := range s.modules {
		if keep.modules[digest] != module {
			module.Close()
		}
	}
}

// Close frees the handlers. None may be running.
func (s *Set) Close() { s.CloseExcept(&Set{}) }
