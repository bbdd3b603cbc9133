package handlers

import (
	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/sdk"
)

var filter = &Stock{
	Name:  "filter",
	About: "Lets only some messages go on.",
	Properties: []Property{
		{Name: "keep", Kind: Condition, Required: true, About: "a condition that is true of the messages to keep"},
		{Name: "otherwise", Kind: Choice, Choices: []string{"drop", "reject"}, Default: "drop", About: "what becomes of the rest"},
		{Name: "reason", Kind: Text, Default: "filtered out", About: "the reason for a rejection"},
	},
	Example: `keep = 'body.total > 0 && !has(headers.Test)'`,
	build: func(s settings) (handler, error) {
		keep, otherwise := get[expression](s, "keep"), sdk.Drop
		if s["otherwise"] == "reject" {
			otherwise = sdk.Reject(get[string](s, "reason"))
		}
		return func(_ *sdk.Message, scope *expr.Scope) error {
			if ok, err := keep.Bool(scope); ok || err != nil {
				return keep.blame(err)
			}
			return otherwise
		}, nil
	},
}
