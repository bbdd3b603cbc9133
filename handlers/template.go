package handlers

import (
	"errors"
	"net/url"
	"strings"

	"github.com/waypost-bus/waypost/handlers/expr"
)

// template is a URL with expressions in braces. It has one more text than values.
type template struct {
	texts  []string
	values []expression
}

func parseTemplate(text, where string) (t template, err error) {
	for {
		before, rest, found := strings.Cut(text, "{")
		if t.texts = append(t.texts, before); !found {
			return t, nil
		}
		end := indexOutside(rest, "}")
		if end < 0 {
			return t, errors.New("a { has no }")
		}
		e, err := expr.Compile(rest[:end], "")
		if err != nil {
			return t, err
		}
		t.values, text = append(t.values, expression{e, where}), rest[end+1:]
	}
}

// fill escapes each value, so that a message's text stays within its own part of the URL.
func (t template) fill(scope *expr.Scope) (string, error) {
	filled := t.texts[0]
	for i, e := range t.values {
		value, null, err := e.Text(scope)
		if inPath := !strings.Contains(filled, "?"); err == nil && (null || inPath && strings.Trim(value, ".") == "") {
			err = errors.New("a value is null, or in the path is empty or only dots")
		}
		if err != nil {
			return "", e.blame(err)
		}
		filled += strings.ReplaceAll(url.QueryEscape(value), "+", "%20") + t.texts[i+1]
	}
	return filled, nil
}
