// Package expr evaluates the stock handlers' expressions, which are CEL.
package expr

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"

	"github.com/waypost-bus/waypost/internal/jsontree"
)

// Limits on what one handler evaluates for one message.
const (
	// MaxCost is in CEL's units: about one for each step, or for ten bytes of text.
	MaxCost = 10_000_000
	// MaxTime ends a loop over values that are too deep for the cost to count.
	MaxTime = 5 * time.Second
	// MaxResult is in bytes.
	MaxResult = 16 << 20
)

var base = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(functions(),
		cel.Variable("body", cel.DynType), cel.Variable("text", cel.StringType), cel.Variable("now", cel.TimestampType),
		cel.Variable("headers", cel.MapType(cel.StringType, cel.StringType)), cel.Variable("properties", cel.MapType(cel.StringType, cel.StringType)),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.RegexProgramSizeLimit(5000), ext.Bindings(), ext.Math())...)
})

// Expr is safe for concurrent use.
type Expr struct {
	program cel.Program
	loops   bool
	rounds  bool
	result  *cel.Type
}

// Compile takes the name of one more variable, or "".
func Compile(source, extra string) (*Expr, error) {
	env, err := base()
	if err == nil && extra != "" {
		env, err = env.Extend(cel.Variable(extra, cel.DynType))
	}
	if err != nil {
		return nil, err
	}
	e := &Expr{}
	tree, issues := env.Parse(source)
	if issues.Err() == nil {
		e.loops, e.rounds = rewrite(tree.NativeRep())
		tree, issues = env.Check(tree)
	}
	if issues.Err() != nil { // without its copy of the source, which may hold a ${VAR}
		first := issues.Errors()[0]
		return nil, fmt.Errorf("column %d: %s", first.Location.Column()+1, plain.Replace(first.Message))
	}
	e.result = tree.OutputType()
	e.program, err = env.Program(tree, cel.EvalOptions(cel.OptOptimize), cel.CostLimit(MaxCost), cel.CostTracking(costs{}), cel.InterruptCheckFrequency(16))
	return e, err
}

// MayBeBool reports false if the result never is true or false.
func (e *Expr) MayBeBool() bool { return e.result.IsAssignableType(cel.BoolType) }

// Eval gives a result that is valid until the scope's body is edited.
func (e *Expr) Eval(s *Scope) (Result, error) {
	var v ref.Val
	var details *cel.EvalDetails
	var err error
	if s.rounds = e.rounds; e.loops {
		started := time.Now()
		ctx, cancel := context.WithTimeout(context.Background(), MaxTime-s.looping)
		defer cancel()
		v, details, err = e.program.ContextEval(ctx, s)
		s.looping += time.Since(started)
	} else {
		v, details, err = e.program.Eval(s)
	}
	if cost := details.ActualCost(); cost != nil {
		if s.cost += *cost; s.cost > MaxCost {
			return Result{}, fmt.Errorf("it is over the cost limit of %d for one message", MaxCost)
		}
	}
	if bad := (*BadBody)(nil); errors.As(err, &bad) {
		return Result{}, bad
	} else if err != nil {
		return Result{}, fmt.Errorf("%.300s", plain.Replace(err.Error()))
	}
	return Result{v, s}.present(), nil
}

// Bool evaluates a condition.
func (e *Expr) Bool(s *Scope) (bool, error) {
	r, err := e.Eval(s)
	if b, ok := r.v.(types.Bool); ok || err != nil {
		return bool(b), err
	}
	return false, fmt.Errorf("it gave a value of type %s, not true or false", r.v.Type().TypeName())
}

// Text is Eval and then Result.Text.
func (e *Expr) Text(s *Scope) (text string, null bool, err error) {
	r, err := e.Eval(s)
	if err != nil || r.Null() {
		return "", err == nil, err
	}
	text, err = r.Text()
	return text, false, err
}

// JSON is Eval and then Result.JSON.
func (e *Expr) JSON(s *Scope) (string, error) {
	r, err := e.Eval(s)
	if err != nil {
		return "", err
	}
	return r.JSON()
}

// Result is an expression's value.
type Result struct {
	v     ref.Val
	scope *Scope
}

// present makes an optional its value, or null.
func (r Result) present() Result {
	if o, ok := r.v.(*types.Optional); ok && o.HasValue() {
		return Result{o.GetValue(), r.scope}.present()
	} else if ok {
		r.v = types.NullValue
	}
	return r
}

// Null reports whether there is no value.
func (r Result) Null() bool { return r.v == types.NullValue }

// Text is a string or bytes as they are, and anything else as JSON without quotes.
func (r Result) Text() (string, error) {
	switch v := r.v.(type) {
	case types.String:
		return string(v), nil
	case types.Bytes:
		return string(v), nil
	}
	text, err := r.JSON()
	if err != nil {
		return "", err
	}
	return jsontree.Raw(text).Text(), nil
}

// JSON is the value as JSON.
func (r Result) JSON() (string, error) {
	b, err := r.scope.appendJSON(nil, r.v, 0)
	return string(b), err
}

// List returns a list's elements, or reports false.
func (r Result) List() (items []Result, ok bool) {
	list, ok := r.v.(traits.Lister)
	if ok {
		for next := list.Iterator(); next.HasNext() == types.True && len(items) <= jsontree.MaxValues; {
			items = append(items, Result{next.Next(), r.scope}.present())
		}
	}
	return items, ok
}

// Argument is the value as sdk.Query takes it.
func (r Result) Argument() (any, error) {
	switch r.v.(type) {
	case types.Bool, types.Int, types.Uint, types.Double, types.Bytes:
		return r.v.Value(), nil
	case types.Null:
		return nil, nil
	}
	return r.Text()
}
