package handlers

import (
	"errors"
	"fmt"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/internal/jsontree"
	"github.com/waypost-bus/waypost/sdk"
)

var transform = &Stock{
	Name:  "transform",
	About: "Edits a JSON body, or makes a new one. Every expression sees the message as it came.",
	Properties: []Property{
		{Name: "set", Kind: Rules, About: "a path and its value. A key that is there keeps its place, and a new one comes last"},
		{Name: "delete", Kind: Paths, About: "what to remove, after that"},
		{Name: "body", Kind: Expression, About: "the whole new body, in place of those two. A string is taken as it is, and anything else becomes JSON"},
	},
	Example: `set = '''
total = round(body.items.map(i, i.count * i.price).sum(), 2)
customer.email = body.customer.email.lower()
'''
delete = "internal, items.cost"`,
	build: func(s settings) (handler, error) {
		if whole := get[expression](s, "body"); whole.Expr != nil && s.given("set", "delete") > 0 {
			return nil, errors.New("property body replaces everything, so it cannot go with set or delete")
		} else if whole.Expr != nil {
			return func(m *sdk.Message, scope *expr.Scope) error {
				text, null, err := whole.Text(scope)
				if m.Body = []byte(text); null {
					err = errors.New("it gave null")
				}
				return whole.blame(err)
			}, nil
		}
		rules := get[[]rule](s, "set")
		paths, err := each(rules, func(r rule) (jsontree.Path, error) { return parseSingle(r.name) })
		if err != nil {
			return nil, fmt.Errorf("property set: %w", err)
		}
		return edits{rules, paths, get[[]jsontree.Path](s, "delete")}.handle, s.needAny("set", "delete", "body")
	},
}

type edits struct {
	rules          []rule
	paths, deletes []jsontree.Path
}

func (e edits) handle(m *sdk.Message, scope *expr.Scope) error {
	body, err := scope.Body()
	if err != nil {
		return err
	}
	texts, err := each(e.rules, func(r rule) (string, error) {
		text, err := r.JSON(scope)
		return text, r.blame(err)
	})
	for i := 0; i < len(texts) && err == nil; i++ {
		err = body.Set(e.paths[i], texts[i])
	}
	for _, path := range e.deletes {
		body.Edit(path, false, func(*jsontree.Value) bool { return false })
	}
	m.Body = body.Bytes()
	return err
}
