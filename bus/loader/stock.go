package loader

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/handlers"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

func stockFunc(name string) runtime.Func {
	stock, _ := handlers.Find(name) // config has checked it
	handle := stock.Handle
	return func(host *runtime.Host, header abi.Header, body []byte) abi.Result {
		return sdk.Invoke(handle, host, header, body)
	}
}

// checkStock checks each stock handler with the properties that it has at each destination.
func checkStock(cfg *config.Config) (errs []error) {
	used, checked := map[string]bool{}, map[string]bool{}
	check := func(step plan.Step, at string, partial bool) {
		def, key := cfg.Handlers[step.Handler], fmt.Sprintf("%q", step)
		if def == nil || def.Stock == "" || checked[key] {
			return
		}
		used[def.Name], checked[key] = true, true
		where := *def
		if !maps.Equal(step.Properties, def.Properties) {
			where.Where += at
		}
		stock, _ := handlers.Find(def.Stock)
		err := stock.Check(handlers.Use{
			Properties: step.Properties, Own: step.Own, Partial: partial,
			Resolve: func(address string) error { _, err := cfg.Resolve(address); return err },
			Granted: func(key, name string) bool {
				granted := map[string][]string{"kv": def.Allow.KV, "http": def.Allow.HTTP, "queries": def.Allow.Queries}[key]
				return slices.Contains(granted, name) || name == "" && len(granted) > 0
			},
		})
		// The cause may quote any piece of a value.
		if name, secret := secretIn(step, cfg.Mask, err); secret {
			err = fmt.Errorf("property %s is not valid, and holds a secret, so the cause is not shown: try it with the value written out", name)
		}
		errs = append(errs, placed(&where, err))
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Destinations)) {
		if d := cfg.Destinations[name]; cfg.Mediations[d.Mediation] != nil && cfg.Lists[cfg.Mediations[d.Mediation].List] != nil {
			for _, step := range plan.NewMediation(cfg, d.Mediation, d.Properties).Steps {
				check(step, fmt.Sprintf(", at %s %q", d.Kind, name), false)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Handlers)) {
		if def := cfg.Handlers[name]; !used[name] {
			check(plan.Step{Handler: name, Properties: def.Properties, Own: slices.Sorted(maps.Keys(def.Properties))}, "", true)
		}
	}
	return errs
}

// secretIn returns a property that err is about, and that has a secret variable.
func secretIn(step plan.Step, mask *config.Mask, err error) (name string, found bool) {
	for name, value := range step.Properties {
		if err != nil && mask.Apply(value) != value && strings.Contains(err.Error(), "property "+name) {
			return name, true
		}
	}
	return "", false
}
