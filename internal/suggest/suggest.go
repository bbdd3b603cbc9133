// Package suggest finds the name that a person probably meant.
package suggest

import (
	"fmt"
	"iter"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate closest to word, and how many edits apart they
// are, ignoring case. With no candidates it returns "".
func Nearest(word string, candidates iter.Seq[string]) (nearest string, edits int) {
	const longest = 200
	word = strings.ToLower(word[:min(len(word), longest)])
	for c := range candidates {
		d := levenshtein.ComputeDistance(word, strings.ToLower(c))
		if nearest == "" || d < edits || d == edits && c < nearest {
			nearest, edits = c, d
		}
	}
	return nearest, edits
}

// Hint returns ` (did you mean "x"?)`, or "" if no candidate is close.
func Hint(word string, candidates iter.Seq[string]) string {
	nearest, edits := Nearest(word, candidates)
	if nearest == "" || edits > max(2, len(word)/3) {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", nearest)
}
