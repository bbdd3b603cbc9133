package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/waypost-bus/waypost/bus/internal/suggest"
	"github.com/waypost-bus/waypost/bus/message"
)

// imply adds what needs no table: a handler is also a list, a list is also a
// mediation, and every bus has an exception destination.
func (l *loader) imply() {
	for name := range l.Handlers {
		if l.Lists[name] == nil {
			l.Lists[name] = &List{Name: name, Handlers: []string{name}}
		}
	}
	for name := range l.Lists {
		if l.Mediations[name] == nil {
			l.Mediations[name] = defaultMediation(name)
		}
	}
	if l.Destinations[Exceptions] == nil {
		l.Destinations[Exceptions] = defaultDestination(Exceptions)
	}
}

// need reports a reference to a name that is not in defined.
func need[T any](t *table, key, what, name string, defined map[string]*T) *T {
	found := defined[name]
	if found == nil {
		t.problem(key, "%s %q is not defined%s", what, name, suggest.Hint(name, maps.Keys(defined)))
	}
	return found
}

// written calls f for each part that has a table of its own, in a stable order.
func written[T any](l *loader, parts map[string]*T, f func(t *table, part *T)) {
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if t := l.origin[parts[name]]; t != nil {
			f(t, parts[name])
		}
	}
}

func (l *loader) checkReferences() {
	written(l, l.Lists, func(t *table, list *List) {
		for _, name := range list.Handlers {
			need(t, "handlers", "handler", name, l.Handlers)
		}
	})
	written(l, l.Mediations, func(t *table, m *Mediation) { need(t, "list", "list", m.List, l.Lists) })
	written(l, l.Destinations, func(t *table, d *Destination) {
		if d.Mediation != "" {
			need(t, "mediation", "mediation", d.Mediation, l.Mediations)
		}
		if d.Exception != "" && need(t, "exception", "exception queue", d.Exception, l.Destinations) != nil {
			l.checkExceptionCycle(t, d)
		}
		for _, address := range d.ForwardPath {
			l.checkAddress(t, "forward_path", address)
		}
		l.checkPathLoop(t, d)
		if len(d.ForwardPath) > message.MaxHops {
			t.problem("forward_path", "forward_path has %d addresses; a message may make %d hops", len(d.ForwardPath), message.MaxHops)
		}
	})
}

func (l *loader) checkAddress(t *table, key, text string) {
	address, err := message.ParseAddress(text)
	switch {
	case err != nil:
		t.problem(key, "%s: %v", key, err)
	case address.Bus != "" && address.Bus != l.Bus.Name:
		t.problem(key, "%s: bus %q is not defined; this one is %q", key, address.Bus, l.Bus.Name)
	default:
		need(t, key, "destination", address.Name, l.Destinations)
	}
}

// checkExceptionCycle refuses queues that would pass a failing message round for ever.
func (l *loader) checkExceptionCycle(t *table, d *Destination) {
	chain := []string{d.Name}
	for next := l.Destinations[d.Exception]; next != nil; next = l.Destinations[next.Exception] {
		seen := slices.Contains(chain, next.Name)
		if chain = append(chain, next.Name); next == d {
			t.problem("exception", `exception destinations form a cycle (%s): end it at %q or "none"`, strings.Join(chain, " → "), Exceptions)
		}
		if seen {
			return
		}
	}
}

// checkPathLoop refuses default forward paths that can never end. A path is
// replaced only where it runs out, and only a mediation can change that.
func (l *loader) checkPathLoop(t *table, d *Destination) {
	chain, seen := []string{d.Name}, map[*Destination]bool{}
	for at := d; at != nil && at.Mediation == "" && len(at.ForwardPath) > 0 && !seen[at]; {
		seen[at] = true
		for _, text := range at.ForwardPath {
			address, _ := message.ParseAddress(text)
			chain = append(chain, address.Name)
			if at = l.Destinations[address.Name]; at == nil || at.Mediation != "" {
				return
			}
		}
		if at == d {
			t.problem("forward_path", "forward paths form a loop (%s)", strings.Join(chain, " → "))
		}
	}
}
