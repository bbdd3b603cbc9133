package selector

import (
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/waypost-bus/waypost/bus/message"
)

type node interface{ eval(message.Header) value }

func (v value) eval(message.Header) value { return v }

// lookup views a header as a string. Headers are never changed in place.
func lookup(h message.Header, name string) (string, bool) {
	b, ok := h.Lookup(name)
	return unsafe.String(unsafe.SliceData(b), len(b)), ok
}

// header is a name in a selector.
type header string

// jmsFields are the JMS names for headers of the bus.
var jmsFields = map[header]string{
	"JMSMessageID": message.HeaderID, "JMSCorrelationID": message.HeaderCorrelation, "JMSTimestamp": message.HeaderTime,
}

func (name header) eval(h message.Header) value {
	s, ok := lookup(h, string(name))
	if !ok {
		return value{}
	}
	v := value{kind: text, s: s}
	types, _ := lookup(h, message.HeaderTypes)
	// A value that is not of its declared type counts as absent.
	switch message.TypeOf(types, string(name)) {
	case "string":
		v.kind = str
	case "boolean":
		v = v.truth()
	case "byte", "short", "int", "long":
		if v = v.number(); v.kind != integer {
			return value{}
		}
	case "float":
		if v = v.number(); v.kind != null {
			v = value{kind: float, f: float64(float32(v.float()))}
		}
	case "double":
		if v = v.number(); v.kind != null {
			v = value{kind: float, f: v.float()}
		}
	}
	return v
}

// field is a JMS name. Without the bus's header, one of that very name stands in.
type field struct {
	name header
	ours string
}

func (f *field) eval(h message.Header) value {
	s, ok := lookup(h, f.ours)
	if !ok {
		return f.name.eval(h)
	}
	if f.ours != message.HeaderTime {
		return value{kind: str, s: s}
	}
	t, err := time.Parse(time.RFC3339, s)
	if err != nil {
		return value{}
	}
	return value{kind: integer, i: t.UnixMilli()}
}

// chain is AND if decisive is no, and OR if it is yes.
type chain struct {
	decisive value
	terms    []node
}

func (c *chain) eval(h message.Header) value {
	result := truthOf(c.decisive == no)
	for _, term := range c.terms {
		if v := term.eval(h).truth(); v.kind == null {
			result = unknown
		} else if v.i == c.decisive.i {
			return v
		}
	}
	return result
}

type not struct{ node }

func (n not) eval(h message.Header) value {
	v := n.node.eval(h).truth()
	if v.kind != null {
		v.i ^= 1
	}
	return v
}

type comparison struct {
	op   operator
	a, b node
}

func (c *comparison) eval(h message.Header) value { return compare(c.op, c.a.eval(h), c.b.eval(h)) }

// between evaluates its subject once, or nested ones would take exponential time.
type between struct {
	subject, low, high node
	negated            bool
}

func (b *between) eval(h message.Header) value {
	v, ops, decisive := b.subject.eval(h), [2]operator{greaterOrEqual, lessOrEqual}, no
	if b.negated {
		ops, decisive = [2]operator{less, greater}, yes
	}
	low, high := compare(ops[0], v, b.low.eval(h)), compare(ops[1], v, b.high.eval(h))
	if low == decisive || low == unknown && high != decisive {
		return low
	}
	return high
}

type calculation struct {
	op   byte
	a, b node
}

func (c *calculation) eval(h message.Header) value { return calculate(c.op, c.a.eval(h), c.b.eval(h)) }

type isNull struct{ node }

func (n isNull) eval(h message.Header) value { return truthOf(n.node.eval(h).kind == null) }

// stringTest is IN or LIKE.
type stringTest struct {
	subject node
	test    func(string) bool
	negated bool
}

func (t *stringTest) eval(h message.Header) value {
	v := t.subject.eval(h)
	if v.kind == null {
		return unknown
	}
	return truthOf(v.isString() && t.test(v.s) != t.negated)
}

// pattern is what follows LIKE: characters, anyOne and anyRun.
type pattern []rune

const anyOne, anyRun rune = -1, -2

// matches goes back only to the last %, so it takes at most len(p) × len(s) steps.
func (p pattern) matches(s string) bool {
	at, resumeAt, resume := 0, -1, ""
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case at < len(p) && p[at] == anyRun:
			at++
			resumeAt, resume = at, s
		case at < len(p) && (p[at] == anyOne || p[at] == r):
			at, s = at+1, s[size:]
		case resumeAt < 0:
			return false
		default:
			_, size = utf8.DecodeRuneInString(resume)
			resume = resume[size:]
			at, s = resumeAt, resume
		}
	}
	for at < len(p) && p[at] == anyRun {
		at++
	}
	return at == len(p)
}
