package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/plan"
)

// View is the cluster at one moment. It is never changed.
type View struct {
	Own State

	up     map[string]*member
	listed func() []string
}

type member struct {
	State
	life context.Context
}

// noteMissed reports whether a link has failed. mu is held.
func (c *Cluster) noteMissed(hears []string, now time.Time) (aside bool) {
	missed := map[string]time.Time{}
	for _, other := range hears {
		for _, name := range c.peers[other].Hears {
			if name != c.Self && !slices.Contains(hears, name) {
				missed[name] = cmp.Or(c.missed[name], now)
				aside = aside || now.Sub(missed[name]) >= hearsay
			}
		}
	}
	c.missed = missed
	return aside
}

// newView needs mu held.
func (c *Cluster) newView(now time.Time) *View {
	v := &View{Own: c.own, up: map[string]*member{c.Self: {c.own, context.Background()}}}
	for name, p := range c.peers {
		heard := slices.Contains(c.own.Hears, name) || now.Sub(c.missed[name]) < hearsay
		if heard && !p.Gone && p.life.Err() == nil {
			v.up[name] = &member{p.State, p.life}
		}
	}
	v.listed = sync.OnceValue(v.findListed)
	return v
}

// Up returns the members that are, by name.
func (v *View) Up() (states []State) {
	for _, name := range slices.Sorted(maps.Keys(v.up)) {
		states = append(states, v.up[name].State)
	}
	return states
}

// Ready names the members that run the current definition, in order.
func (v *View) Ready() (names []string) {
	for _, s := range v.Up() {
		if s.Ready {
			names = append(names, s.Name)
		}
	}
	return names
}

// First reports whether this member does the chores that only one should.
func (v *View) First() bool {
	ready := v.Ready()
	return len(ready) > 0 && ready[0] == v.Own.Name
}

// Member returns one that is up.
func (v *View) Member(name string) (State, bool) {
	if m := v.up[name]; m != nil {
		return m.State, true
	}
	return State{}, false
}

// Listed names the members that most files have, up or not. The files differ while one is added or retired.
func (v *View) Listed() []string { return v.listed() }

func (v *View) findListed() (names []string) {
	votes := map[string]int{}
	for _, m := range v.up {
		for _, name := range m.Lists {
			if votes[name]++; votes[name] == len(v.up)/2+1 {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// Holder returns the member that has a claim on a site, or "". Of two, one that serves it comes first.
func (v *View) Holder(site string) (name string, claim Claim) {
	for _, m := range v.up {
		if c, ok := m.Claims[site]; ok && (name == "" || c.Serving && !claim.Serving || c.Serving == claim.Serving && m.Name == v.Own.Name) {
			name, claim = m.Name, c
		}
	}
	return name, claim
}

// Server returns the member that serves a site, or "".
func (v *View) Server(site string) string {
	if name, claim := v.Holder(site); claim.Serving {
		return name
	}
	return ""
}

// Home is where a site runs while all is well.
func (v *View) Home(site, preferred string) string {
	if preferred != "" {
		return preferred
	}
	return among(site, v.Listed())
}

// Chosen returns the member that should hold a site, or "" if none can. A site with one replica runs only at its home.
func (v *View) Chosen(d *plan.Destination) string {
	home := v.Home(d.Site, d.Preferred())
	if _, up := v.Member(home); !up && d.Copies == 1 {
		return ""
	}
	var able, aside []string
	for _, s := range v.Up() {
		if s.Gathering {
			return s.Name
		} else if s.Ready && !s.Leaving && (s.Name == home || slices.Contains(v.Listed(), s.Name)) {
			if able = append(able, s.Name); s.Aside && d.Copies > 1 {
				aside = append(aside, s.Name)
			}
		}
	}
	if len(aside) < len(able) {
		able = slices.DeleteFunc(able, func(name string) bool { return slices.Contains(aside, name) })
	}
	if slices.Contains(able, home) {
		return home
	} else if d.Copies == 1 {
		return ""
	}
	return among(d.Site, able)
}

func among(site string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return names[plan.Rendezvous(site, len(names), func(i int) string { return names[i] })]
}
