package handlers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/internal/jsontree"
	"github.com/waypost-bus/waypost/sdk"
)

var validate = &Stock{
	Name: "validate",
	About: "Rejects a body that does not match a JSON Schema. The reason names the first rule that it breaks, " +
		"and where, with no value from the message; the detail lists more.",
	Properties: []Property{
		{Name: "schema", Kind: Schema, Required: true, About: "the schema's text. It is draft 2020-12 unless its `$schema` says otherwise, can refer only to its own parts, and has `format` checked"},
	},
	Example: `schema = '''
{"type": "object", "required": ["id", "total"], "properties": {"total": {"type": "number", "minimum": 0}}}
'''`,
	build: func(s settings) (handler, error) { return get[*schema](s, "schema").handle, nil },
}

const (
	// A schema that refers to itself can take time that doubles with each level of a body.
	leastSteps, stepsPerByte, mostSteps = 100_000, 2, 4_000_000
	// The library works with exact fractions, which 1e999999 makes huge.
	maxDigits, maxExponentDigits = 400, 3
	maxProblems                  = 5
)

// schema keeps idle copies of the compiled schema, since each counts its own steps.
type schema struct {
	document any
	idle     chan *checker
}

type checker struct {
	*jsonschema.Schema
	steps int
}

type outOfSteps struct{}

// count makes each visit to a subschema a step. Its format is what is checked before it descends.
func (c *checker) count(s *jsonschema.Schema) {
	own := cmp.Or(s.Format, &jsonschema.Format{Validate: func(any) error { return nil }})
	s.Format = &jsonschema.Format{Name: own.Name, Validate: func(v any) error {
		if c.steps--; c.steps < 0 {
			panic(outOfSteps{})
		}
		return own.Validate(v)
	}}
}

func compileSchema(text string) (*schema, error) {
	if _, err := jsontree.Parse(text); err != nil {
		return nil, fmt.Errorf("it is %w", err)
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.TrimPrefix(text, "\ufeff")))
	if err != nil {
		return nil, err
	}
	s := &schema{document: document, idle: make(chan *checker, 256)}
	c, err := s.compile()
	if err != nil {
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	s.idle <- c
	return s, nil
}

func (s *schema) compile() (c *checker, err error) {
	const url = "urn:schema"
	c = &checker{}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // which reaches no file or server
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.AssertFormat()
	compiler.AssertVocabs()
	var parts []*jsonschema.Schema
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{URL: "urn:steps", Compile: func(ctx *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
		parts = append(parts, ctx.Enqueue(nil))
		return nil, nil
	}})
	if err = compiler.AddResource(url, s.document); err == nil {
		c.Schema, err = compiler.Compile(url)
	}
	for _, part := range parts {
		c.count(part)
	}
	return c, err
}

func (s *schema) handle(m *sdk.Message, scope *expr.Scope) (err error) {
	body, err := scope.Body()
	if err != nil {
		return err
	}
	value, err := decode(body)
	if err != nil {
		return sdk.Reject(err.Error())
	}
	var c *checker
	select {
	case c = <-s.idle:
	default:
		if c, err = s.compile(); err != nil {
			return err
		}
	}
	defer func() {
		if p := recover(); p == (outOfSteps{}) {
			err = sdk.Reject("the body takes too many steps to validate")
		} else if p != nil {
			panic(p)
		}
		select {
		case s.idle <- c:
		default:
		}
	}()
	c.steps = min(leastSteps+stepsPerByte*len(m.Body), mostSteps)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](c.Validate(value)); ok {
		return explain(invalid)
	}
	return nil
}

// decode refuses a repeated key, which a consumer might read the other way.
func decode(v *jsontree.Value) (_ any, err error) {
	switch items := v.Items(); v.Kind() {
	case jsontree.Object:
		members := make(map[string]any, len(items))
		for i := 0; i < len(items) && err == nil; i++ {
			if members[items[i].Key], err = decode(&items[i]); len(members) != i+1 {
				err = errors.New("the body has an object with the same key twice")
			}
		}
		return members, err
	case jsontree.Array:
		elements := make([]any, len(items))
		for i := 0; i < len(items) && err == nil; i++ {
			elements[i], err = decode(&items[i])
		}
		return elements, err
	case jsontree.Number:
		text := v.JSON()
		if at := strings.IndexAny(text, "eE"); len(text) > maxDigits || at >= 0 && len(strings.TrimLeft(text[at+1:], "+-0")) > maxExponentDigits {
			return nil, errors.New("the body has a number that is too long to validate")
		}
		return json.Number(text), nil
	case jsontree.String:
		return v.Text(), nil
	case jsontree.Null:
		return nil, nil
	}
	return v.Kind() == jsontree.True, nil
}

var english = message.NewPrinter(language.English)

// explain sorts the problems, so that messages that fail alike get one reason.
func explain(e *jsonschema.ValidationError) error {
	var problems [][2]string
	var gather func(*jsonschema.ValidationError)
	gather = func(e *jsonschema.ValidationError) {
		keywords := e.ErrorKind.KeywordPath()
		if len(e.Causes) > 0 && (len(keywords) == 0 || keywords[0] == "$ref" || keywords[0] == "allOf") {
			for _, cause := range e.Causes[:min(len(e.Causes), 1000)] {
				gather(cause)
			}
			return
		}
		_, rule, _ := strings.Cut(e.SchemaURL, "#")
		rule = strings.Join(append([]string{rule}, keywords...), "/")
		if missing, ok := e.ErrorKind.(*kind.Required); ok {
			rule += " (" + strings.Join(missing.Missing, ", ") + ")"
		}
		problems = append(problems, [2]string{rule, fmt.Sprintf("at /%s: %.200s", strings.Join(e.InstanceLocation, "/"), e.ErrorKind.LocalizedString(english))})
	}
	gather(e)
	slices.SortFunc(problems, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	text := "the body breaks the schema at " + problems[0][0]
	for _, p := range problems[:min(len(problems), maxProblems)] {
		text += "\n" + p[1]
	}
	return sdk.Reject(text)
}
