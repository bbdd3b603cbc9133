package handlers

import (
	"fmt"
	"strings"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/internal/jsontree"
	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/abi"
)

var mask = &Stock{
	Name: "mask",
	About: "Hides values in a JSON body, and headers. Names match in any case, and every repeat of a key is masked. " +
		"With `fields`, a body that is not a JSON object or list is rejected, never passed on; so is one that has a field in JSON inside a string.",
	Properties: []Property{
		{Name: "fields", Kind: Paths, About: "the values to hide. A list or object is hidden whole, and null stays null"},
		{Name: "headers", Kind: Names, About: "the headers to hide"},
		{Name: "with", Kind: Text, Default: "***", About: "what takes their place"},
		{Name: "keep_last", Kind: Number, Default: "0", About: "how many characters of the end to show, if at least as many stay hidden"},
		{Name: "required", Kind: Flag, Default: "false", About: "reject a message that lacks one of `fields`, since it may have moved"},
	},
	Example: `fields = "payment.card, **.iban"
keep_last = 4`,
	build: func(s settings) (handler, error) {
		for _, name := range get[[]string](s, "headers") {
			if abi.CheckField(name, "") != nil || strings.ContainsAny(name, `*;"'`) { // which would quietly hide nothing
				return nil, fmt.Errorf("property headers: %.80q is not a header's name: give whole names, with commas between them", name)
			}
		}
		return masker{
			get[[]jsontree.Path](s, "fields"), get[[]string](s, "headers"), get[string](s, "with"), get[int](s, "keep_last"), get[bool](s, "required"),
		}.handle, s.needAny("fields", "headers")
	},
}

type masker struct {
	fields   []jsontree.Path
	headers  []string
	with     string
	keep     int
	required bool
}

func (k masker) hide(text string) string {
	if k.keep > 0 {
		if runes := []rune(text); len(runes) >= 2*k.keep {
			return k.with + string(runes[len(runes)-k.keep:])
		}
	}
	return k.with
}

func (k masker) handle(m *sdk.Message, scope *expr.Scope) error {
	if len(k.headers) > 0 {
		var masked sdk.Header
		for name, value := range m.Header.All() {
			for _, secret := range k.headers {
				if strings.EqualFold(name, secret) {
					value = k.hide(value)
					break
				}
			}
			masked.Add(name, value)
		}
		m.Header = masked
	}
	if len(k.fields) == 0 {
		return nil
	}
	body, err := scope.Body()
	if err != nil {
		return err
	} else if body.Kind() != jsontree.Object && body.Kind() != jsontree.Array {
		return sdk.Reject("the body is not a JSON object or list")
	}
	for _, path := range k.fields {
		found, inString := body.Hide(path, func(v *jsontree.Value) {
			switch v.Kind() {
			case jsontree.Null:
			case jsontree.String, jsontree.Number:
				v.Replace(jsontree.Quote(k.hide(v.Text())))
			default:
				v.Replace(jsontree.Quote(k.with))
			}
		})
		if inString {
			return sdk.Reject("the body has JSON inside a string, where " + path.String() + " cannot be masked")
		} else if found == 0 && k.required {
			return sdk.Reject("the body has no " + path.String() + " to mask")
		}
	}
	m.Body = body.Bytes()
	return nil
}
