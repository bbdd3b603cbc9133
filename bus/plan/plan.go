// Package plan turns a definition into points, and decides which point a
// message goes to. It does no I/O.
package plan

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/message"
)

// Plan is immutable and safe for concurrent use.
type Plan struct {
	Bus          config.Bus
	destinations map[string]*Destination
}

// Destination is a destination with its names resolved.
type Destination struct {
	*config.Destination
	Mediation *Mediation // nil if it has none

	mediationPoint, endPoint message.Point
}

// Mediation is a mediation as it runs at one destination.
type Mediation struct {
	*config.Mediation
	Steps []Step
}

// Step is a handler with the properties that it sees.
type Step struct {
	Handler    string
	Properties config.Properties
}

// Point is what the store needs to know of a point.
type Point struct {
	Name        message.Point
	MaxMessages int
	Consumers   []Consumer
}

// Consumer is something that clients pull from.
type Consumer struct {
	Name          string
	AckWait       time.Duration
	MaxDeliveries int // 0: a message never leaves as an exception
}

// New makes the plan for a valid definition.
func New(c *config.Config) *Plan {
	p := &Plan{Bus: c.Bus, destinations: make(map[string]*Destination, len(c.Destinations))}
	for name, def := range c.Destinations {
		d := &Destination{Destination: def, endPoint: message.QueuePoint.Of(name)}
		if def.Mediation != "" {
			d.Mediation, d.mediationPoint = NewMediation(c, def.Mediation, def.Properties), message.MediationPoint.Of(name)
		}
		p.destinations[name] = d
	}
	return p
}

// NewMediation resolves a mediation for a destination that has these properties.
func NewMediation(c *config.Config, name string, destination config.Properties) *Mediation {
	m := &Mediation{Mediation: c.Mediations[name]}
	for _, handler := range c.Lists[m.List].Handlers {
		props := config.Properties{}
		maps.Copy(props, c.Handlers[handler].Properties)
		overlay(props, m.Properties, handler, c)
		overlay(props, destination, handler, c)
		m.Steps = append(m.Steps, Step{Handler: handler, Properties: props})
	}
	return m
}

// overlay adds one level of properties. Within it, "handler.name" beats "name".
func overlay(props, level config.Properties, handler string, c *config.Config) {
	own := config.Properties{}
	for name, value := range level {
		switch owner, rest := scope(name, c); owner {
		case "":
			props[name] = value
		case handler:
			own[rest] = value
		}
	}
	maps.Copy(props, own)
}

// scope splits off the longest prefix that names a handler.
func scope(name string, c *config.Config) (handler, rest string) {
	for end := len(name); ; {
		if end = strings.LastIndexByte(name[:end], '.'); end < 0 {
			return "", name
		}
		if c.Handlers[name[:end]] != nil {
			return name[:end], name[end+1:]
		}
	}
}

// Destinations returns them all, by name.
func (p *Plan) Destinations() []*Destination {
	return slices.SortedFunc(maps.Values(p.destinations), func(a, b *Destination) int { return strings.Compare(a.Name, b.Name) })
}

// Points returns the points that d needs, in the order that a message passes them.
func (d *Destination) Points() []Point {
	var points []Point
	if d.Mediation != nil {
		points = append(points,
			Point{Name: d.mediationPoint, MaxMessages: d.MaxMessages},
			Point{Name: message.Journal.Of(d.Name), MaxMessages: d.MaxMessages})
	}
	receiver := Consumer{Name: message.Receiver, AckWait: d.AckWait}
	if d.Exception != "" {
		receiver.MaxDeliveries = d.MaxDeliveries
	}
	return append(points, Point{Name: d.endPoint, MaxMessages: d.MaxMessages, Consumers: []Consumer{receiver}})
}
