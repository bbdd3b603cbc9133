package loader

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/runtime/access"
)

// Set is a definition's handlers, compiled and started. It is never changed.
type Set struct {
	ByName map[string]*runtime.Handler
	Stats  map[string]*runtime.Stats

	versions map[string]version
	modules  map[string]*runtime.Module // by digest
	grants   map[string]*access.Grants
}

// version is all that a handler is started from.
type version struct {
	digest, stock string
	limits        runtime.Limits
	allow         access.Allow
}

func versionOf(def *config.Handler, cfg *config.Config) version {
	v := version{
		digest: def.Digest, stock: def.Stock, limits: runtime.Limits{Timeout: def.Timeout, Memory: def.Memory, MaxMessage: cfg.Bus.MaxMessage},
		allow: access.Allow{Buckets: def.Allow.KV, URLs: def.Allow.HTTP, Queries: map[string]access.Query{}},
	}
	for _, name := range def.Allow.Queries {
		if q := cfg.Queries[name]; q != nil && q.URL != "" { // else the definition has reported it
			v.allow.Queries[name] = access.Query{URL: q.URL, SQL: q.SQL}
		}
	}
	return v
}

// Load starts every handler, and reports each that fails. It shares with old
// what has not changed, except the handlers in fresh.
func (l Loader) Load(ctx context.Context, cfg *config.Config, source Source, old *Set, fresh map[string]bool) (*Set, error) {
	s := &Set{
		ByName: map[string]*runtime.Handler{}, Stats: map[string]*runtime.Stats{},
		versions: map[string]version{}, modules: map[string]*runtime.Module{}, grants: map[string]*access.Grants{},
	}
	errs := checkStock(cfg)
	for _, name := range slices.Sorted(maps.Keys(cfg.Handlers)) {
		def := cfg.Handlers[name]
		if def.Digest == "" && def.Stock == "" && !def.Hook || ctx.Err() != nil {
			continue
		}
		s.versions[name], s.Stats[name] = versionOf(def, cfg), cmp.Or(old.Stats[name], &runtime.Stats{})
		if def.Digest != "" {
			module, err := l.module(ctx, def, source, cmp.Or(s.modules[def.Digest], old.modules[def.Digest]))
			if err != nil {
				errs = append(errs, placed(def, err))
				continue
			}
			s.modules[def.Digest] = module
		}
		if reflect.DeepEqual(old.versions[name], s.versions[name]) && !fresh[name] {
			s.ByName[name], s.grants[name] = old.ByName[name], old.grants[name]
		} else {
			errs = append(errs, placed(def, l.start(ctx, s, def)))
		}
	}
	if err := errors.Join(append(errs, ctx.Err())...); err != nil {
		s.CloseExcept(old)
		return nil, err
	}
	return s, nil
}

func (l Loader) start(ctx context.Context, s *Set, def *config.Handler) error {
	grants, err := access.Open(def.Name, s.versions[def.Name].allow)
	if err != nil {
		return err
	}
	s.grants[def.Name] = grants
	o := runtime.Options{Name: def.Name, Limits: s.versions[def.Name].limits, Access: grants.Call, Stats: s.Stats[def.Name], Log: l.Log}
	var handler *runtime.Handler
	if def.Hook {
		handler = runtime.NewFunc(l.Hooks.Func(def.Name), o)
	} else if def.Stock != "" {
		handler = runtime.NewFunc(stockFunc(def.Stock), o)
	} else if handler, err = runtime.NewHandler(ctx, s.modules[def.Digest], o); err != nil {
		return err
	}
	s.ByName[def.Name] = handler
	return nil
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
	for name, grants := range s.grants {
		if keep.grants[name] != grants {
			grants.Close()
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
