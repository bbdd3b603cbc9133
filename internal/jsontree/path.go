package jsontree

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Path leads to values inside a document.
type Path struct {
	text  string
	steps []step
	deep  bool // it starts at any depth
}

type step struct {
	key   string
	index int // or -1
	any   bool
}

var stepForm = regexp.MustCompile(`^(?:\.([^.\["'\]\s,;/*]+|\*)|\.("(?:[^"\\]|\\.)*")|\.?\[(\d+|\*)\])`)

// ParsePath reads keys with dots between them. A key may be in double quotes, an
// index may be in brackets, * is every member, and a first ** is any depth.
func ParsePath(text string) (p Path, err error) {
	p.text = text
	if strings.HasPrefix(text, "body.") || strings.HasPrefix(text, "body[") { // as an expression has it, which here would quietly match nothing
		return p, fmt.Errorf(`%.80q: a path starts inside the body, so leave out body., or write "body" in quotes if it is a key`, text)
	}
	text, p.deep = strings.CutPrefix(text, "**.")
	for rest := "." + text; rest != ""; {
		match := stepForm.FindStringSubmatch(rest)
		if match == nil || match[1] == "$" {
			return p, fmt.Errorf(`%.80q is not a path, like customer.email, items[0].sku, items.*.sku, **.card or "a key"`, p.text)
		}
		s := step{key: match[1] + match[3], index: -1}
		if s.any = s.key == "*"; match[2] != "" {
			quoted, err := Parse(match[2])
			if err != nil {
				return p, fmt.Errorf("%.80s is %w", match[2], err)
			}
			s.key = quoted.Text()
		} else if n, err := strconv.Atoi(s.key); err == nil && n >= 0 {
			s.index = n
		}
		p.steps, rest = append(p.steps, s), rest[len(match[0]):]
	}
	return p, nil
}

func (p Path) String() string { return p.text }

// Single reports whether p has no wildcard.
func (p Path) Single() bool {
	return !p.deep && !slices.ContainsFunc(p.steps, func(s step) bool { return s.any })
}

// Set puts the JSON raw at a single path, making objects on the way. A new key comes last.
func (v *Value) Set(p Path, raw string) error {
	for _, s := range p.steps {
		if v.Kind() == Null {
			v.Replace("{}")
		}
		items := v.Items()
		var next *Value
		switch {
		case v.Kind() == Object:
			next = v.member(s.key)
		case v.Kind() == Array && s.index >= 0 && s.index < len(items):
			next = &items[s.index]
		case v.Kind() == Array && s.index == len(items):
			v.parts.items = append(items, Value{raw: "null"})
			next = &v.parts.items[s.index]
		default:
			return fmt.Errorf("%s cannot be set: what would hold %q is not an object, or a list of that length", p, s.key)
		}
		v.parts.edited, v = true, next
	}
	v.Replace(raw)
	return nil
}

// member returns the only one with a key, since another would be read in its place by some.
func (v *Value) member(key string) *Value {
	if last := v.Find(key); last == nil {
		v.parts.items = append(v.parts.items, Value{Key: key, rawKey: Quote(key), raw: "null"})
	} else if first := slices.IndexFunc(v.parts.items, func(item Value) bool { return item.Key == key }); &v.parts.items[first] != last {
		kept := *last
		v.parts.items = slices.Insert(slices.DeleteFunc(v.parts.items, func(item Value) bool { return item.Key == key }), first, kept)
	}
	v.parts.edited = true
	return v.Find(key)
}

// Edit calls change on every value at a path, and removes those for which it
// reports false. A key applies to each element of a list on the way. It returns how many it found.
func (v *Value) Edit(p Path, anyCase bool, change func(*Value) (keep bool)) int {
	return editor{anyCase: anyCase, change: change}.edit(v, p.steps, p.deep)
}

// Hide is Edit, in any case and removing nothing. It also reports whether the
// path goes on into JSON that is inside a string, where it changes nothing.
func (v *Value) Hide(p Path, change func(*Value)) (found int, inString bool) {
	e := editor{anyCase: true, inString: &inString, change: func(v *Value) bool { change(v); return true }}
	found = e.edit(v, p.steps, p.deep)
	return found, inString
}

type editor struct {
	anyCase  bool
	change   func(*Value) bool
	inString *bool // nil leaves strings unread
	layers   int   // of strings that are already around the value
}

// reaches reports whether steps lead to anything in a string's JSON, or it has too many layers to tell.
func (e editor) reaches(v *Value, steps []step, deep bool) bool {
	const maxLayers = 4
	if !strings.ContainsRune("{[ \\", rune(v.raw[1])) {
		return false
	}
	text := strings.TrimSpace(v.Text())
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return false
	} else if e.layers++; e.layers > maxLayers || checkSize(text) != nil {
		return true
	}
	if !gjson.Valid(text) { // cut short, perhaps
		return strings.Contains(strings.ToLower(text), strings.ToLower(Quote(steps[len(steps)-1].key)))
	}
	e.change = func(*Value) bool { return true }
	return e.edit(Raw(text), steps, deep) > 0
}

func (e editor) edit(v *Value, steps []step, deep bool) (found int) {
	if e.inString != nil && v.Kind() == String && e.reaches(v, steps, deep) {
		*e.inString = true
	}
	s, items, kept := steps[0], v.Items(), 0
	for i := range items {
		item, keep := &items[i], true
		matches := s.any || v.Kind() == Array && s.index == i ||
			v.Kind() == Object && (item.Key == s.key || e.anyCase && strings.EqualFold(item.Key, s.key))
		if matches && len(steps) == 1 {
			found, keep = found+1, e.change(item)
		} else if matches {
			found += e.edit(item, steps[1:], false)
		}
		if keep && (deep || !matches && v.Kind() == Array && s.index < 0) {
			found += e.edit(item, steps, deep)
		}
		if keep {
			items[kept] = *item
			kept++
		}
	}
	if found > 0 {
		v.parts.items, v.parts.edited = items[:kept], true
	}
	return found
}
