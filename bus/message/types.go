package message

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

var typeNames = []string{"boolean", "byte", "short", "int", "long", "float", "double", "string"}

// TypeOf returns the type that a Bus-Types value gives a header, or "".
func TypeOf(types, header string) string {
	for types != "" {
		var entry string
		entry, types, _ = strings.Cut(types, ",")
		if name, kind, _ := strings.Cut(entry, "="); strings.TrimSpace(name) == header {
			return strings.TrimSpace(kind)
		}
	}
	return ""
}

// CheckTypes reports what is wrong with a Bus-Types value.
func CheckTypes(types string) error {
	for entry := range strings.SplitSeq(types, ",") {
		if _, kind, _ := strings.Cut(entry, "="); strings.TrimSpace(entry) != "" && !slices.Contains(typeNames, strings.TrimSpace(kind)) {
			return fmt.Errorf("%.80q is not NAME=TYPE with one of the types %s", entry, strings.Join(typeNames, ", "))
		}
	}
	return nil
}

func checkTTL(value string) error {
	if d, err := time.ParseDuration(value); err != nil || d <= 0 {
		return fmt.Errorf(`%.80q is not a duration above zero, like "30s"`, value)
	}
	return nil
}

// Expiry returns when the message expires, or the zero time for never. An
// exception never does, since nobody has looked at it yet.
func (m Message) Expiry() time.Time {
	text, ok := m.Header.Lookup(HeaderTTL)
	if !ok {
		return time.Time{}
	}
	ttl, err := time.ParseDuration(string(text))
	id, hasID := m.ID()
	if _, isException := m.Header.Lookup(HeaderExceptionReason); err != nil || !hasID || isException {
		return time.Time{}
	}
	return time.UnixMilli(id.UnixMilli()).Add(ttl)
}

// Expired reports whether the message's time to live has run out.
func (m Message) Expired() bool {
	at := m.Expiry()
	return !at.IsZero() && time.Now().After(at)
}
