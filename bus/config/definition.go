package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// Definition is all that a file says but [bus], as written: ${VAR} is not
// expanded, and defaults are left out. It is what a revision stores. It is
// sorted, and never changed in place.
type Definition []Table

// Table is one [[kind]] table.
type Table struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Keys Keys   `json:"keys,omitempty"` // but name and module
	// Module is apart from Keys, since a deploy changes it alone.
	Module Module `json:"module,omitzero"`

	where string
}

// Keys holds each key's value as TOML, in one form however it was typed.
type Keys map[string]string

// Module is a handler's Wasm.
type Module struct {
	Path   string `json:"path"`   // as written, or as deployed
	Digest string `json:"digest"` // SHA-256, in hex
}

func (t Table) String() string { return fmt.Sprintf("%s %q", t.Kind, t.Name) }

func compareTables(a, b Table) int {
	return cmp.Or(slices.Index(tableKinds, a.Kind)-slices.Index(tableKinds, b.Kind), strings.Compare(a.Name, b.Name))
}

// define collects the tables that were read.
func (l *loader) define() (def Definition) {
	for item, t := range l.origin {
		if t.kind == "" { // part of another table
			continue
		}
		table := Table{Kind: t.kind, Keys: t.written()}
		table.Name, _ = t.values["name"].(string)
		if h, ok := item.(*Handler); ok {
			table.Module.Path, _ = t.values["module"].(string)
			table.where = h.Where
		}
		delete(table.Keys, "name")
		delete(table.Keys, "module")
		def = append(def, table)
	}
	slices.SortFunc(def, compareTables)
	return def
}

func (t *table) written() Keys {
	keys := Keys{}
	for key, value := range t.values {
		keys[key] = inline(value)
	}
	return keys
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// inline writes a value on one line, which the TOML library does not do for tables.
func inline(value any) string {
	var parts []string
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			name := key
			if !bareKey.MatchString(key) {
				name = inline(key)
			}
			parts = append(parts, name+" = "+inline(v[key]))
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	case []map[string]any:
		for _, item := range v {
			parts = append(parts, inline(item))
		}
	case []any:
		for _, item := range v {
			parts = append(parts, inline(item))
		}
	default:
		text, _ := toml.Marshal(value) // it came from TOML
		return strings.TrimSpace(string(text))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

func (k Keys) write(b *strings.Builder) {
	for _, key := range slices.Sorted(maps.Keys(k)) {
		fmt.Fprintf(b, "%s = %s\n", key, k[key])
	}
}

// TOML returns the definition as a file, after this [bus] table.
func (def Definition) TOML(bus Keys) string {
	b := &strings.Builder{}
	if len(bus) > 0 {
		b.WriteString("[bus]\n")
		bus.write(b)
	}
	for _, t := range def {
		fmt.Fprintf(b, "\n[[%s]]\nname = %s\n", t.Kind, inline(t.Name))
		if t.Module.Path != "" {
			fmt.Fprintf(b, "module = %s\n", t.Module)
		}
		t.Keys.write(b)
	}
	return strings.TrimPrefix(b.String(), "\n")
}

func (m Module) String() string { return fmt.Sprintf("%s # sha256 %.12s", inline(m.Path), m.Digest) }

// Config validates the definition, with the environment as it is now. title stands for it in errors.
func (def Definition) Config(title string, bus Bus, dir string) (*Config, error) {
	return def.config(title, bus, dir, false)
}

// Canonical returns a definition from outside as the bus would have written it. What
// its keys seem to say is then what they mean: no ${VAR} hides behind an escape.
func (def Definition) Canonical(title string, bus Bus, dir string) (Definition, error) {
	c, err := def.parsed(title, bus, dir, false)
	if err != nil {
		return nil, err
	}
	return c.Definition.WithModules(func(t Table) Module { given, _ := def.Find(t.Kind, t.Name); return given.Module }), nil
}

// Literal is Config with properties and granted URLs as they were written.
func (def Definition) Literal(title string, bus Bus, dir string) (*Config, error) {
	return def.config(title, bus, dir, true)
}

func (def Definition) parsed(title string, bus Bus, dir string, literal bool) (*Config, error) {
	// Modules are found by digest, so a path need no longer mean anything.
	pathless := def.WithModules(func(Table) Module { return Module{Path: "stored"} })
	d, err := File{Name: title, Dir: dir, Text: pathless.TOML(nil)}.parse()
	if err != nil {
		return nil, err
	}
	d.lines, d.literal, d.detached = nil, literal, true // lines of a text that nobody has seen
	return d.config(bus)
}

func (def Definition) config(title string, bus Bus, dir string, literal bool) (*Config, error) {
	c, err := def.parsed(title, bus, dir, literal)
	if err != nil {
		return nil, err
	}
	c.Definition = def
	for _, t := range def {
		if t.Module.Path != "" && !IsDigest(t.Module.Digest) {
			return nil, fmt.Errorf("%s: %s has no module", title, t)
		} else if t.Kind == "handler" {
			h := c.Handlers[t.Name]
			h.Module, h.Digest, h.Where = t.Module.Path, t.Module.Digest, cmp.Or(t.where, t.String())
		}
	}
	return c, nil
}

// WithModules returns a copy in which each handler that has a module has the one that f gives.
func (def Definition) WithModules(f func(Table) Module) Definition {
	def = slices.Clone(def)
	for i, t := range def {
		if t.Module.Path != "" {
			def[i].Module = f(t)
		}
	}
	return def
}

// Digests returns those of its modules.
func (def Definition) Digests() (digests []string) {
	for _, t := range def {
		if t.Module.Digest != "" {
			digests = append(digests, t.Module.Digest)
		}
	}
	return digests
}

// Find returns a copy of a table. If there is none, it is an empty one.
func (def Definition) Find(kind, name string) (t Table, found bool) {
	t = Table{Kind: kind, Name: name}
	i, found := slices.BinarySearchFunc(def, t, compareTables)
	if found {
		t = def[i]
	}
	t.Keys = maps.Collect(maps.All(t.Keys))
	return t, found
}

// With returns a copy that has t, in place of any table of its kind and name.
func (def Definition) With(t Table) Definition {
	i, found := slices.BinarySearchFunc(def, t, compareTables)
	if found {
		return slices.Replace(slices.Clone(def), i, i+1, t)
	}
	return slices.Insert(slices.Clone(def), i, t)
}

// Set gives a key a text value. An empty one removes the key.
func (k Keys) Set(key, text string) {
	if delete(k, key); text != "" {
		k[key] = inline(text)
	}
}

// Text returns a key's value if that is text.
func (k Keys) Text(key string) string {
	var table struct{ Value string }
	_, _ = toml.Decode("Value = "+k[key], &table) // anything else gives ""
	return table.Value
}

// Deployed returns the handler with another module.
func (t Table) Deployed(m Module) Table {
	t.Module, t.where = m, ""
	delete(t.Keys, "stock")
	delete(t.Keys, "hook")
	return t
}

var digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// IsDigest reports whether text has the form of Module.Digest.
func IsDigest(text string) bool { return digestForm.MatchString(text) }
