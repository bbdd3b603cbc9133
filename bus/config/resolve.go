package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/internal/suggest"
)

// Target is where an address leads, with the settings of any aliases on the way.
type Target struct {
	Destination    *Destination
	Topic          string
	SendAllowed    bool
	ReceiveAllowed bool
	ForwardPath    []string // for messages that bring none
	Partitions     []string // those of the destination that an alias allows; nil is all
}

// Resolve follows an address to its destination. Of a chain of aliases, the
// first that sets something decides it.
func (c *Config) Resolve(address string) (Target, error) {
	if d := c.Destinations[address]; d != nil {
		return d.target(), nil
	}
	return c.resolve(address, nil)
}

func (d *Destination) target() Target {
	return Target{Destination: d, SendAllowed: d.SendAllowed, ReceiveAllowed: d.ReceiveAllowed, ForwardPath: d.ForwardPath}
}

func (c *Config) resolve(address string, chain []string) (t Target, err error) {
	a, err := message.ParseAddress(address)
	if err != nil {
		return t, err
	}
	if a.Bus == c.Bus.Name {
		a.Bus = ""
	}
	name := message.Address{Name: a.Name, Bus: a.Bus}.String()
	switch d, alias := c.Destinations[name], c.Aliases[name]; {
	case d != nil:
		t = d.target()
	case slices.Contains(chain, name):
		return t, fmt.Errorf("aliases form a loop (%s → %s)", strings.Join(chain, " → "), name)
	case len(chain) >= MaxAliasChain:
		return t, fmt.Errorf("more than %d aliases follow each other", MaxAliasChain)
	case alias != nil:
		if t, err = c.resolve(alias.Target, append(chain, name)); err != nil {
			return t, err
		}
		t.SendAllowed = *cmp.Or(alias.SendAllowed, &t.SendAllowed)
		t.ReceiveAllowed = *cmp.Or(alias.ReceiveAllowed, &t.ReceiveAllowed)
		t.ForwardPath = *cmp.Or(alias.ForwardPath, &t.ForwardPath)
		if t.Partitions, err = t.restrict(alias.Partitions); err != nil {
			return t, err
		}
	case a.Bus != "":
		return t, fmt.Errorf("bus %q is not defined; this one is %q", a.Bus, c.Bus.Name)
	default:
		return t, fmt.Errorf("destination %q is not defined%s", name, c.hint(name))
	}
	if a.Topic != "" && t.Destination.Kind != TopicSpace {
		return t, fmt.Errorf("%q is a %s, so it has no topics", name, t.Destination.Kind)
	}
	if a.Topic != "" && t.Topic != "" {
		return t, fmt.Errorf("alias %q stands for the one topic %q, so it takes no other", name, t.Topic)
	}
	t.Topic = cmp.Or(a.Topic, t.Topic)
	return t, nil
}

func (t Target) restrict(to []string) ([]string, error) {
	have := t.Partitions
	if len(to) == 0 {
		return have, nil
	} else if have == nil {
		have = t.Destination.Partitions
	}
	for _, member := range to {
		if !slices.Contains(have, member) {
			return nil, fmt.Errorf("partitions has %q, which is not among those of its target: %q", member, have)
		}
	}
	return to, nil
}

func (c *Config) hint(name string) string {
	const searchable = 200 // beyond that, a flood of wrong names would cost too much
	if len(c.Destinations)+len(c.Aliases) > searchable {
		return ""
	}
	return suggest.Hint(name, slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(c.Destinations)), maps.Keys(c.Aliases))))
}
