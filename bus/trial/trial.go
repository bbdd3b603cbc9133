// Package trial runs messages through a mediation with no bus.
package trial

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/door"
	"github.com/waypost-bus/waypost/bus/loader"
	"github.com/waypost-bus/waypost/bus/mediate"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/selector"
	"github.com/waypost-bus/waypost/internal/suggest"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/runtime/kv"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Options say what to try.
type Options struct {
	Config  string // the file that defines mediations
	Target  string // a mediation, or else a module or a handler's source folder
	Loader  loader.Loader
	Buckets []string // granted to a target that is a module
}

// Trial is a loaded handler list.
type Trial struct {
	// KV starts empty. Each message sees what those before it wrote, unless ReadOnly is set.
	KV       *kv.Buckets
	ReadOnly bool

	handlers   *loader.Set
	list       runtime.List
	filter     selector.Filter
	maxMessage int
	mask       *config.Mask
}

// Open loads the handlers that the target needs, and no others.
func Open(ctx context.Context, o Options) (*Trial, error) {
	cfg, name, err := define(o)
	if err != nil {
		return nil, err
	}
	return New(cfg, plan.NewMediation(cfg, name, nil), func(needed *config.Config) (*loader.Set, error) { return o.Loader.Open(ctx, needed) })
}

// New is Open for a definition that is at hand. load gets one with only the handlers needed.
func New(cfg *config.Config, mediation *plan.Mediation, load func(*config.Config) (*loader.Set, error)) (*Trial, error) {
	needed := *cfg
	needed.Handlers = map[string]*config.Handler{}
	for _, step := range mediation.Steps {
		needed.Handlers[step.Handler] = cfg.Handlers[step.Handler]
	}
	handlers, err := load(&needed)
	if err != nil {
		return nil, err
	}
	return &Trial{KV: &kv.Buckets{}, handlers: handlers, list: mediate.NewList(mediation, handlers.ByName), filter: mediation.Filter, maxMessage: cfg.Bus.MaxMessage, mask: cfg.Mask}, nil
}

// define prefers a mediation to a folder of the same name, since it brings its properties.
func define(o Options) (cfg *config.Config, mediation string, err error) {
	_, notOnDisk := os.Stat(o.Target)
	if message.CheckName(o.Target) == nil && !strings.HasSuffix(o.Target, ".wasm") {
		_, noConfig := os.Stat(o.Config)
		cfg, err := config.Load(o.Config)
		switch {
		case err == nil && cfg.Mediations[o.Target] != nil:
			return cfg, o.Target, nil
		case err == nil && notOnDisk != nil:
			return nil, "", fmt.Errorf("%q is neither a mediation in %s nor a module%s", o.Target, o.Config, suggest.Hint(o.Target, maps.Keys(cfg.Mediations)))
		case err != nil && noConfig == nil:
			return nil, "", err
		case err != nil && notOnDisk != nil:
			return nil, "", fmt.Errorf("%q is not a module, and there is no file to define it as a mediation: %w", o.Target, err)
		}
	}
	path, err := filepath.Abs(o.Target)
	if err != nil {
		return nil, "", err
	}
	mediation = strings.TrimSuffix(filepath.Base(path), ".wasm")
	cfg = config.ForModule(mediation, path)
	cfg.Handlers[mediation].Allow.KV = o.Buckets
	return cfg, mediation, nil
}

// Close frees the handlers.
func (t *Trial) Close() { t.handlers.Close() }

// Report is what became of one message.
type Report struct {
	Input  message.Message
	Steps  []Step         // none if the mediation's selector or topic does not match
	Result runtime.Result // Header and Body are the original's unless the outcome is Pass
	Writes []kv.Write
}

// Step is one handler's part in a Report.
type Step struct {
	Handler string
	Before  message.Message
	runtime.Result
}

// Run gives one message to the list, as if it had just been sent. A message
// that has been on a bus keeps its Bus-Id, Bus-Time and Bus-User, and an exception gets
// its forward path back.
func (t *Trial) Run(ctx context.Context, m message.Message) (Report, error) {
	if path := m.Header.Get(message.HeaderExceptionPath); path != "" {
		m.Header = m.Header.With(message.HeaderForwardPath, path)
	}
	input, _, err := door.Accept("", "", m, t.maxMessage)
	if err != nil {
		return Report{}, err
	}
	for _, name := range []string{message.HeaderID, message.HeaderTime, message.HeaderUser} {
		if value := m.Header.Get(name); value != "" {
			input.Header = input.Header.With(name, value)
		}
	}
	r, before := Report{Input: input}, input
	list := t.list
	if !t.filter.Matches(input.Header) {
		list = nil
	}
	txn := kv.NewSession(t.KV).Begin()
	r.Result = mediate.Apply(ctx, list, input, txn, func(handler string, res runtime.Result) {
		res.Detail = t.mask.Apply(res.Detail)
		r.Steps = append(r.Steps, Step{Handler: handler, Before: before, Result: res})
		before = message.Message{Header: res.Header, Body: res.Body}
	})
	if r.Result.Detail = t.mask.Apply(r.Result.Detail); r.Result.Outcome != abi.Pass {
		r.Result.Header, r.Result.Body = input.Header, input.Body
	}
	if r.Writes = txn.Writes(); !t.ReadOnly {
		t.KV.Put(r.Writes)
	}
	return r, ctx.Err()
}
