package handlers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/internal/jsontree"
	"github.com/waypost-bus/waypost/sdk"
)

var enrich = &Stock{
	Name: "enrich",
	About: "Looks something up in one of `bucket`, `url` and `query`, and adds it to the message. " +
		"What it finds is `found`: a bucket's value or a response's body, as JSON if it is an object or list and otherwise as text; or a row, as an object. " +
		"An outage is a retry.",
	Properties: []Property{
		{Name: "bucket", Kind: Text, Grant: "kv", About: "a KV bucket"},
		{Name: "key", Kind: Expression, About: "the key in that bucket; null finds nothing"},
		{Name: "url", Kind: Template, Grant: "http", About: "a URL to GET. An expression in braces is escaped. 404 and 410 mean that nothing is found"},
		{Name: "request_headers", Kind: Rules, About: "that request's headers"},
		{Name: "query", Kind: Text, Grant: "queries", About: "a `[[query]]`. More than one row is an error, unless `rows` is `all`"},
		{Name: "args", Kind: Expression, Default: "[]", About: "the list of its arguments"},
		{Name: "rows", Kind: Choice, Choices: []string{"one", "all"}, Default: "one", About: "with `all`, `found` is the list of rows, even if that is empty"},
		{Name: "into", Kind: Path, About: "where in the JSON body to put `value`"},
		{Name: "value", Kind: Expression, Default: "found", Variable: "found", About: "what to put there"},
		{Name: "headers", Kind: Rules, Variable: "found", About: "headers to set"},
		{Name: "missing", Kind: Choice, Choices: []string{"reject", "keep", "drop", "retry"}, Default: "reject", About: "what becomes of the message if nothing is found"},
	},
	Example: `query = "customer"
args = "[body.customer_id]"
into = "customer"`,
	build: buildEnrich,
}

// lookup gives nil if it finds nothing.
type lookup func(*sdk.Message, *expr.Scope) (*jsontree.Value, error)

func buildEnrich(s settings) (handler, error) {
	if s.given("bucket", "url", "query") != 1 {
		return nil, errors.New("give exactly one of the properties bucket, url and query")
	} else if s.given("bucket", "key") == 1 {
		return nil, errors.New("the properties bucket and key go together")
	}
	find, source := fromURL(get[template](s, "url"), get[[]rule](s, "request_headers")), "at the URL"
	if bucket := get[string](s, "bucket"); bucket != "" {
		find, source = fromBucket(bucket, get[expression](s, "key")), "in bucket "+bucket
	} else if query := get[string](s, "query"); query != "" {
		find, source = fromQuery(query, get[expression](s, "args"), s["rows"] == "all"), "by query "+query
	}
	nothing := "nothing was found " + source
	missing := map[any]error{"reject": sdk.Reject(nothing), "drop": sdk.Drop, "retry": sdk.Retry(errors.New(nothing))}[s["missing"]]
	headers, body := get[[]rule](s, "headers"), edits{}
	if into, ok := s["into"].(jsontree.Path); ok {
		body = edits{rules: []rule{{expression: get[expression](s, "value")}}, paths: []jsontree.Path{into}}
	}
	return func(m *sdk.Message, scope *expr.Scope) error {
		found, err := find(m, scope)
		if err != nil || found == nil {
			return cmp.Or(err, missing)
		}
		scope.Bind(scope.Of(found))
		if err := setHeaders(&m.Header, headers, scope); err != nil || body.rules == nil {
			return err
		}
		return body.handle(m, scope)
	}, cmp.Or(s.needAny("into", "headers"), checkHeaders("headers", headers), checkHeaders("request_headers", get[[]rule](s, "request_headers")))
}

// foundIn takes only an object or list for JSON, or the text 123 would be a number and 0123 would not.
func foundIn(data []byte, isJSON bool) (*jsontree.Value, error) {
	v, err := jsontree.Parse(string(data))
	switch {
	case err == nil && (isJSON || v.Kind() == jsontree.Object || v.Kind() == jsontree.Array):
		return v, nil
	case isJSON:
		return nil, fmt.Errorf("what was found is %w", err)
	case !utf8.Valid(data):
		return nil, errors.New("what was found is not UTF-8 text")
	}
	return jsontree.Raw(jsontree.Quote(string(data))), nil
}

func fromBucket(bucket string, key expression) lookup {
	return func(m *sdk.Message, scope *expr.Scope) (*jsontree.Value, error) {
		name, null, err := key.Text(scope)
		if err != nil || null {
			return nil, key.blame(err)
		}
		value, found, err := m.KV(bucket).Get(name)
		if !found {
			return nil, err
		}
		return foundIn(value, false)
	}
}

func fromURL(url template, headers []rule) lookup {
	return func(m *sdk.Message, scope *expr.Scope) (_ *jsontree.Value, err error) {
		var req sdk.Request
		if req.URL, err = url.fill(scope); err == nil {
			err = setHeaders(&req.Header, headers, scope)
		}
		if err != nil {
			return nil, err
		}
		switch res, err := m.Fetch(req); {
		case err != nil || res.Status == 404 || res.Status == 410 || res.Status == 204:
			return nil, err
		case res.Status/100 != 2:
			return nil, fmt.Errorf("the URL answered %d", res.Status)
		default:
			kind, _, _ := strings.Cut(res.Header.Get("Content-Type"), ";")
			return foundIn(res.Body, strings.HasSuffix(strings.TrimSpace(kind), "json"))
		}
	}
}

func fromQuery(query string, args expression, all bool) lookup {
	return func(m *sdk.Message, scope *expr.Scope) (*jsontree.Value, error) {
		r, err := args.Eval(scope)
		if err != nil {
			return nil, args.blame(err)
		}
		list, isList := r.List()
		if !isList {
			list = []expr.Result{r}
		}
		values, err := each(list, expr.Result.Argument)
		if err != nil {
			return nil, args.blame(err)
		}
		rows, err := m.Query(query, values...)
		if err != nil || !all && len(rows) == 0 {
			return nil, err
		} else if !all && len(rows) > 1 {
			return nil, fmt.Errorf(`query %q gave %d rows: limit it to one, or set rows = "all"`, query, len(rows))
		}
		objects, err := each(rows, rowJSON)
		if err != nil {
			return nil, err
		} else if all {
			objects = []string{"[" + strings.Join(objects, ",") + "]"}
		}
		return foundIn([]byte(objects[0]), true)
	}
}

func rowJSON(row sdk.Row) (string, error) {
	b := []byte{'{'}
	for column, value := range row.All() {
		if len(b) > 1 {
			b = append(b, ',')
		}
		b = append(jsontree.AppendString(b, column), ':')
		switch v := value.(type) {
		case string:
			b = jsontree.AppendString(b, v)
		case sdk.RawJSON:
			b = append(b, v...)
		case sdk.Number:
			b = append(b, v...)
		default:
			text, err := json.Marshal(v)
			if b = append(b, text...); err != nil {
				return "", fmt.Errorf("column %s: %w", column, err)
			}
		}
	}
	return string(append(b, '}')), nil
}
