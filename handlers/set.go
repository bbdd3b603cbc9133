package handlers

import (
	"fmt"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

var set = &Stock{
	Name:  "set",
	About: "Sets headers, and leaves values for later handlers. Every rule sees the message as it came.",
	Properties: []Property{
		{Name: "headers", Kind: Rules, About: "a header's name and value; null removes it"},
		{Name: "values", Kind: Rules, About: "a property's name and value, for later handlers of this message"},
	},
	Example: `headers = '''
Region = body.address.country in ["DE", "FR"] ? "eu" : "other"
Bus-Key = body.customer
Debug = null
'''`,
	build: func(s settings) (handler, error) {
		headers, left := get[[]rule](s, "headers"), get[[]rule](s, "values")
		if err := checkHeaders("headers", headers); err != nil {
			return nil, err
		}
		return func(m *sdk.Message, scope *expr.Scope) error {
			texts, err := each(left, func(r rule) (string, error) {
				text, _, err := r.Text(scope)
				return text, r.blame(err)
			})
			if err == nil {
				err = setHeaders(&m.Header, headers, scope)
			}
			for i := 0; i < len(left) && err == nil; i++ {
				m.SetProperty(left[i].name, texts[i])
			}
			return err
		}, s.needAny("headers", "values")
	},
}

func checkHeaders(property string, rules []rule) error {
	for _, r := range rules {
		if err := abi.CheckField(r.name, ""); err != nil {
			return fmt.Errorf("property %s: %w", property, err)
		}
	}
	return nil
}

func setHeaders(h *sdk.Header, rules []rule, scope *expr.Scope) error {
	next := *h
	for _, r := range rules {
		text, null, err := r.Text(scope)
		if err != nil {
			return r.blame(err)
		}
		if next.Del(r.name); !null {
			next.Add(r.name, text)
		}
	}
	*h = next
	return nil
}
