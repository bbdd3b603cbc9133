package handlers

import (
	"errors"
	"fmt"
	"strings"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

var route = &Stock{
	Name:  "route",
	About: "Gives a message a new forward path. If neither property gives one, it goes where it would have.",
	Properties: []Property{
		{Name: "rules", Kind: Rules, Addresses: true, About: "an address, or several with commas, and the condition for going there. The first that is true decides"},
		{Name: "to", Kind: Expression, About: "an address, a list of them to visit in turn, or null; for when no rule is true"},
		{Name: "copy", Kind: Flag, Default: "false", About: "send a copy for every rule that is true, and let the message itself go on"},
	},
	Example: `rules = '''
orders.large = body.total > 1000
orders.eu = headers.Region == "eu"
'''`,
	build: func(s settings) (handler, error) {
		rules, to, copies := get[[]rule](s, "rules"), get[expression](s, "to"), get[bool](s, "copy")
		for _, r := range rules {
			if !r.MayBeBool() {
				return nil, fmt.Errorf("property %w", r.blame(must(false, "true or false for each message")))
			}
		}
		return func(m *sdk.Message, scope *expr.Scope) error {
			var paths [][]string // all first, since a rejection would still send the copies before it
			for i := 0; i < len(rules) && (copies || paths == nil); i++ {
				if ok, err := rules[i].Bool(scope); err != nil {
					return rules[i].blame(err)
				} else if ok {
					paths = append(paths, abi.SplitPath(rules[i].name))
				}
			}
			if paths == nil && to.Expr != nil {
				path, err := pathOf(to, scope)
				if err != nil || len(path) == 0 {
					return to.blame(err)
				}
				paths = append(paths, path)
			}
			for _, path := range paths {
				if copies {
					sendLike(m, path[0], m.Body).SetForwardPath(path[1:]...)
				} else {
					m.SetForwardPath(path...)
				}
			}
			return nil
		}, s.needAny("rules", "to")
	},
}

// pathOf refuses a comma, so that a message's own text cannot add a hop.
func pathOf(to expression, scope *expr.Scope) ([]string, error) {
	r, err := to.Eval(scope)
	if err != nil || r.Null() {
		return nil, err
	}
	hops, isList := r.List()
	if !isList {
		hops = []expr.Result{r}
	}
	return each(hops, func(hop expr.Result) (string, error) {
		address, err := hop.Text()
		if err == nil && (address == "" || strings.Contains(address, ",")) {
			err = errors.New("an address cannot be empty, or hold a comma")
		}
		return address, err
	})
}

// sendLike adds an extra send with the message's headers. The bus gives it an id of its own.
func sendLike(m *sdk.Message, address string, body []byte) *sdk.Message {
	extra := m.Send(address, body)
	extra.Header = m.Header
	return extra
}
