package message

import (
	"fmt"
	"strings"
)

// Point names a place that holds messages. It is also the name of its stream.
type Point string

// PointKind is the first letter of a Point.
type PointKind byte

// A destination has at most one point of each kind.
const (
	MediationPoint   PointKind = 'M'
	Journal          PointKind = 'J' // holds what is mediated until its targets have it
	QueuePoint       PointKind = 'Q'
	PublicationPoint PointKind = 'T'
)

// KV is the one point, of no destination, that holds every bucket.
const KV Point = "KV"

// Receiver is the consumer that clients pull from at a queue point.
const Receiver = "receive"

var pointKinds = map[PointKind]string{MediationPoint: "mediation", Journal: "journal", QueuePoint: "queue", PublicationPoint: "publication"}

func (k PointKind) String() string { return pointKinds[k] }

// ParsePointKind undoes String.
func ParsePointKind(text string) (PointKind, bool) {
	for kind, name := range pointKinds {
		if name == text {
			return kind, true
		}
	}
	return 0, false
}

// Of returns the point of this kind for a destination.
func (k PointKind) Of(destination string) Point {
	return Point(string(rune(k)) + "_" + StreamName(destination))
}

// StreamName is a name as JetStream allows it for a stream or consumer.
func StreamName(name string) string { return strings.ReplaceAll(name, ".", "~") }

// PlainName undoes StreamName.
func PlainName(name string) string { return strings.ReplaceAll(name, "~", ".") }

// Valid reports whether p has the form that Of gives.
func (p Point) Valid() bool { return len(p) > 2 && p[1] == '_' && p.Kind().String() != "" }

// Kind says what p is for.
func (p Point) Kind() PointKind { return PointKind(p[0]) }

// Destination is the name of the destination that p belongs to.
func (p Point) Destination() string { return PlainName(string(p[2:])) }

// Describe names p for a person.
func (p Point) Describe() string {
	if p == KV {
		return "the KV buckets"
	}
	if p.Kind() == Journal {
		return fmt.Sprintf("the journal of %q", p.Destination())
	}
	return fmt.Sprintf("the %s point of %q", p.Kind(), p.Destination())
}
