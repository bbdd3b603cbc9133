package handlers

import (
	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/sdk"
)

var logger = &Stock{
	Name:  "log",
	About: "Adds a line to `waypost logs`, with the message's id. It never holds a message up: an expression's error is logged instead.",
	Properties: []Property{
		{Name: "text", Kind: Expression, Default: `"passed"`, About: "the line; null logs nothing"},
	},
	Example: `text = 'body.total > 1000 ? "large order " + body.id : null'`,
	build: func(s settings) (handler, error) {
		line := get[expression](s, "text")
		return func(m *sdk.Message, scope *expr.Scope) error {
			if text, null, err := line.Text(scope); err != nil {
				m.Log(line.blame(err).Error())
			} else if !null {
				m.Log(text)
			}
			return nil
		}, nil
	},
}
