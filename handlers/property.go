package handlers

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/internal/jsontree"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Kind says how a property's text is read.
type Kind string

// The kinds of property.
const (
	Text       Kind = "text"
	Number     Kind = "number"
	Flag       Kind = "true or false"
	Choice     Kind = "choice"
	Names      Kind = "names"
	Path       Kind = "path"
	Paths      Kind = "paths"
	Expression Kind = "expression"
	Condition  Kind = "condition"
	Rules      Kind = "rules"
	Template   Kind = "template"
	Schema     Kind = "JSON Schema"
)

// Property is one that a stock handler reads.
type Property struct {
	Name      string   `json:"name"`
	Kind      Kind     `json:"kind"`
	About     string   `json:"about"`
	Default   string   `json:"default,omitempty"`
	Required  bool     `json:"required,omitempty"`
	Choices   []string `json:"choices,omitempty"`
	Variable  string   `json:"-"` // one more that its expressions see
	Addresses bool     `json:"-"` // its value, or its rules' names, are addresses
	Grant     string   `json:"-"` // the key of allow that must have its value
}

// parse gives nil for a property that is not set.
func (p Property) parse(text string) (any, error) {
	if p.Kind != Text {
		text = strings.TrimSpace(text)
	}
	var parts []string
	if p.Kind == Names || p.Kind == Paths {
		parts = splitOutside(text, ",\n", "# ") // #text is a key
	} else if p.Kind == Rules {
		parts = splitOutside(text, "\n", "#")
	} else if text != "" {
		parts = []string{text}
	}
	if len(parts) == 0 {
		return nil, nil
	}
	switch p.Kind {
	case Number:
		n, err := strconv.ParseUint(text, 10, 20)
		return int(n), must(err == nil, "a whole number, from 0 to a million")
	case Flag:
		return text == "true", must(text == "true" || text == "false", string(Flag))
	case Choice:
		return text, must(slices.Contains(p.Choices, text), "one of "+strings.Join(p.Choices, ", "))
	case Names:
		return parts, nil
	case Path:
		return parseSingle(text)
	case Paths:
		return each(parts, jsontree.ParsePath)
	case Expression, Condition:
		e, err := expr.Compile(text, p.Variable)
		if err == nil && p.Kind == Condition {
			err = must(e.MayBeBool(), "true or false for each message")
		}
		return expression{e, p.Name}, err
	case Rules:
		return each(parts, p.parseRule)
	case Template:
		return parseTemplate(text, p.Name)
	case Schema:
		return compileSchema(text)
	default:
		return text, nil
	}
}

func (p Property) addresses(text string) (all []string) {
	if !p.Addresses || text == "" {
		return nil
	}
	value, _ := p.parse(text) // whose errors are reported elsewhere
	rules, ok := value.([]rule)
	if !ok && p.Kind != Rules {
		return []string{text}
	}
	for _, r := range rules {
		all = append(all, abi.SplitPath(r.name)...)
	}
	return all
}

func must(ok bool, want string) error {
	if ok {
		return nil
	}
	return errors.New("it must be " + want)
}

func each[From, To any](from []From, f func(From) (To, error)) (to []To, err error) {
	to = make([]To, len(from))
	for i := 0; i < len(from) && err == nil; i++ {
		to[i], err = f(from[i])
	}
	return to, err
}

func parseSingle(text string) (jsontree.Path, error) {
	path, err := jsontree.ParsePath(text)
	if err == nil && !path.Single() {
		err = fmt.Errorf("%s has a wildcard, and must lead to one place", path)
	}
	return path, err
}

// indexOutside finds the first of chars that is in neither quotes nor brackets, or -1.
func indexOutside(text, chars string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0 && (c == quote || c == '\n'):
			quote = 0
		case quote != 0:
		case depth == 0 && strings.IndexByte(chars, c) >= 0:
			return i
		case c == '"' || c == '\'':
			quote = c
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth = max(0, depth-1)
		}
	}
	return -1
}

// splitOutside leaves out blank parts, and the rest of a line from a part that starts with comment.
func splitOutside(text, separators, comment string) (parts []string) {
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		if strings.HasPrefix(text, comment) {
			_, text, _ = strings.Cut(text, "\n")
			continue
		}
		end := indexOutside(text, separators)
		if end < 0 {
			return append(parts, text)
		} else if end > 0 {
			parts = append(parts, strings.TrimSpace(text[:end]))
		}
		text = text[end+1:]
	}
	return parts
}

// rule is one line: NAME = EXPRESSION.
type rule struct {
	name string
	expression
}

func (p Property) parseRule(line string) (rule, error) {
	at := indexOutside(line, "=")
	if at <= 0 || strings.HasPrefix(line[at:], "==") || strings.ContainsAny(line[at-1:at], "<>!") {
		return rule{}, fmt.Errorf("the rule that starts %.12q is not NAME = EXPRESSION; one goes on to the next line only inside brackets", line)
	}
	name := strings.TrimSpace(line[:at])
	if strings.Trim(name, ", ") == "" {
		return rule{}, errors.New("a rule has no name")
	}
	e, err := expr.Compile(strings.TrimSpace(line[at+1:]), p.Variable)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return rule{name, expression{e, p.Name + ": " + name}}, err
}

// expression knows where it was written, for errors. Expr is nil if it is not set.
type expression struct {
	*expr.Expr
	where string
}

func (e expression) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", e.where, err)
}

// settings are parsed properties, by name.
type settings map[string]any

// get gives the zero value for a property that is not set.
func get[T any](s settings, name string) T {
	value, _ := s[name].(T)
	return value
}

// given counts how many of some properties are set.
func (s settings) given(names ...string) (n int) {
	for _, name := range names {
		if s[name] != nil {
			n++
		}
	}
	return n
}

func (s settings) needAny(names ...string) error {
	if s.given(names...) > 0 {
		return nil
	}
	return fmt.Errorf("it would do nothing: give the property %s", strings.Join(names, " or "))
}
