package message

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxTopic is the longest topic or topic filter, in bytes.
const MaxTopic = 512

// CheckTopic reports why text is not a topic: levels with dots between them.
func CheckTopic(text string) error { return checkLevels(text, false) }

// CheckTopicFilter is CheckTopic with the levels * and, last, >.
func CheckTopicFilter(text string) error { return checkLevels(text, true) }

func checkLevels(text string, wild bool) error {
	if text == "" {
		return errors.New("a topic cannot be empty")
	}
	if len(text) > MaxTopic {
		return fmt.Errorf("a topic of %d bytes is over the limit of %d", len(text), MaxTopic)
	}
	for rest, more := text, true; more; {
		var level string
		switch level, rest, more = strings.Cut(rest, "."); {
		case wild && (level == "*" || level == ">" && !more):
		case level == "":
			return fmt.Errorf("topic %q has an empty level", text)
		case wild && strings.ContainsAny(level, "*>"):
			return fmt.Errorf("topic filter %q: a wildcard is a whole level, and > is the last", text)
		case strings.ContainsFunc(level, notInTopic):
			return fmt.Errorf("topic %q may not hold white space, a comma, * or >", text)
		}
	}
	return nil
}

func notInTopic(r rune) bool {
	return r == ',' || r == '*' || r == '>' || r == utf8.RuneError || unicode.IsSpace(r) || unicode.IsControl(r)
}
