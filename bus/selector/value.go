package selector

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

type kind uint8

const (
	null kind = iota
	boolean
	integer
	float
	str
	text // a header with no declared type, which converts as needed
)

type value struct {
	kind kind
	i    int64 // an integer, or 1 for true
	f    float64
	s    string
}

// The three truth values.
var (
	unknown = value{}
	no      = value{kind: boolean}
	yes     = value{kind: boolean, i: 1}
)

func truthOf(b bool) value {
	if b {
		return yes
	}
	return no
}

func (v value) truth() value {
	switch {
	case v.kind == boolean:
		return v
	case v.kind == text && strings.EqualFold(v.s, "true"):
		return yes
	case v.kind == text && strings.EqualFold(v.s, "false"):
		return no
	}
	return unknown
}

func (v value) isNumber() bool { return v.kind == integer || v.kind == float }
func (v value) isString() bool { return v.kind == str || v.kind == text }

// number returns v as a number, or null.
func (v value) number() value {
	switch {
	case v.isNumber():
		return v
	case v.kind == text:
		return parseNumber(v.s)
	}
	return value{}
}

func (v value) float() float64 {
	if v.kind == integer {
		return float64(v.i)
	}
	return v.f
}

// parseNumber reads a decimal number, or gives null. It checks the form itself,
// because strconv allocates its errors and also takes words such as "inf".
func parseNumber(s string) value {
	digits := strings.TrimPrefix(s, "-")
	if len(digits) == len(s) {
		digits = strings.TrimPrefix(s, "+")
	}
	n, whole := decimalLength(digits)
	if n == 0 || n != len(digits) {
		return value{}
	}
	largest := "9223372036854775807"
	if s[0] == '-' {
		largest = "9223372036854775808"
	}
	if digits = strings.TrimLeft(digits, "0"); whole && (len(digits) < len(largest) || len(digits) == len(largest) && digits <= largest) {
		i, _ := strconv.ParseInt(s, 10, 64)
		return value{kind: integer, i: i}
	}
	f, _ := strconv.ParseFloat(s, 64) // out of range gives infinity
	return value{kind: float, f: f}
}

// decimalLength measures the unsigned number at the start of s.
func decimalLength(s string) (n int, whole bool) {
	digitsFrom := func(at int) int {
		for at < len(s) && s[at] >= '0' && s[at] <= '9' {
			at++
		}
		return at
	}
	n, whole = digitsFrom(0), true
	if n < len(s) && s[n] == '.' {
		if n, whole = digitsFrom(n+1), false; n == 1 {
			return 0, false
		}
	}
	if n > 0 && n < len(s) && s[n]|0x20 == 'e' {
		at := n + 1
		if at < len(s) && (s[at] == '+' || s[at] == '-') {
			at++
		}
		if end := digitsFrom(at); end > at {
			return end, false
		}
	}
	return n, whole
}

type operator uint8

const (
	equal operator = iota
	notEqual
	less
	lessOrEqual
	greater
	greaterOrEqual
)

// compare follows JMS: null makes it unknown, and unlike types make it false.
func compare(op operator, a, b value) value {
	if a.kind == null || b.kind == null {
		return unknown
	}
	var order int
	switch equality := op <= notEqual; {
	case equality && a.isString() && b.isString():
		order = strings.Compare(a.s, b.s)
	case equality && (a.kind == boolean || b.kind == boolean):
		if a, b = a.truth(), b.truth(); a.kind == null || b.kind == null {
			return no
		}
		order = cmp.Compare(a.i, b.i)
	default:
		switch a, b = a.number(), b.number(); {
		case a.kind == null || b.kind == null:
			return no
		case a.kind == integer && b.kind == integer:
			order = cmp.Compare(a.i, b.i)
		case math.IsNaN(a.float()) || math.IsNaN(b.float()):
			return truthOf(op == notEqual)
		default:
			order = cmp.Compare(a.float(), b.float())
		}
	}
	return truthOf([...]bool{order == 0, order != 0, order < 0, order <= 0, order > 0, order >= 0}[op])
}

// calculate follows Java, except that a whole number divided by zero is unknown.
func calculate(op byte, a, b value) value {
	switch a, b = a.number(), b.number(); {
	case a.kind == null || b.kind == null:
		return unknown
	case a.kind == float || b.kind == float:
		return value{kind: float, f: arithmetic(op, a.float(), b.float())}
	case op == '/' && b.i == 0:
		return unknown
	}
	return value{kind: integer, i: arithmetic(op, a.i, b.i)}
}

func arithmetic[T int64 | float64](op byte, a, b T) T {
	switch op {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	}
	return a / b
}
