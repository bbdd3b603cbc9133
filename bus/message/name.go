package message

import (
	"errors"
	"fmt"
	"strings"
)

// MaxName is the longest name of a destination, handler, list or mediation.
const MaxName = 128

// CheckName reports why name cannot name something on a bus.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a name cannot be empty")
	case len(name) > MaxName:
		return fmt.Errorf("a name of %d characters is over the limit of %d", len(name), MaxName)
	case name[0] == '.' || name[len(name)-1] == '.' || strings.Contains(name, ".."):
		return fmt.Errorf("%q is not a valid name: a dot must have a character on each side", name)
	}
	for _, c := range name {
		if !isNameChar(c) {
			return fmt.Errorf("%q is not a valid name: it holds %q; use A-Z a-z 0-9 _ - and inner dots", name, c)
		}
	}
	return nil
}

func isNameChar(c rune) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-' || c == '.'
}
