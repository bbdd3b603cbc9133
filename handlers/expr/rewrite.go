package expr

import (
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// JSON has one kind of number, so 2 and 2.5 must mix, and 7 / 2 cannot depend on
// how 7 was written. CEL's operators and map literals become these functions.
const (
	add, subtract, multiply, divide = "@add", "@subtract", "@multiply", "@divide"
	makeObject, makeString          = "@object", "@string"
)

var replacements = map[string]string{
	operators.Add: add, operators.Subtract: subtract, operators.Multiply: multiply, operators.Divide: divide,
	overloads.TypeConvertString: makeString,
}

// plain tidies CEL's messages.
var plain = strings.NewReplacer(add, "+", subtract, "-", multiply, "*", divide, "/", makeString, "string", " (in container '')", "",
	"operation interrupted: context deadline exceeded", "its loops are over the time limit of "+MaxTime.String()+" for one message")

// rewrite reports whether the expression has a loop, and whether it rounds.
func rewrite(tree *ast.AST) (loops, rounds bool) {
	factory, tables, nextID := ast.NewExprFactory(), map[int64]bool{}, ast.MaxID(tree)
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ComprehensionKind:
			loops = true
		case ast.CallKind:
			call := e.AsCall()
			rounds = rounds || call.FunctionName() == "round"
			switch name, args := call.FunctionName(), call.Args(); {
			case name == operators.Index || name == operators.OptIndex: // order is nothing to a lookup table, and CEL makes it only once
				tables[args[0].ID()] = true
			case name == operators.Conditional: // so that one side may be null, as in JSON
				for i := 1; i <= 2; i++ {
					if args[i].Kind() == ast.LiteralKind && args[i].AsLiteral() == types.NullValue {
						nextID += 2
						args[i].SetKindCase(factory.NewCall(nextID, overloads.TypeConvertDyn, factory.NewLiteral(nextID+1, types.NullValue)))
					}
				}
			case replacements[name] != "" && !call.IsMemberFunction() && len(args) > 0 && !strings.HasPrefix(args[0].AsIdent(), "@"): // not a loop's own result
				e.SetKindCase(factory.NewCall(e.ID(), replacements[name], args...))
			}
		case ast.MapKind:
			if entries := e.AsMap().Entries(); len(entries) > 1 && !tables[e.ID()] {
				var parts []ast.Expr
				for _, entry := range entries {
					nextID += 2
					pair := entry.AsMapEntry()
					parts = append(parts, pair.Key(), pair.Value(), factory.NewLiteral(nextID, types.Bool(pair.IsOptional())))
				}
				e.SetKindCase(factory.NewCall(e.ID(), makeObject, factory.NewList(entries[0].ID(), parts, nil)))
			}
		default:
		}
	}))
	return loops, rounds
}

func asFloat(v ref.Val) (types.Double, bool) {
	switch v.(type) {
	case types.Int, types.Uint, types.Double:
		f, ok := v.ConvertToType(types.DoubleType).(types.Double)
		return f, ok
	}
	return 0, false
}

// arithmetic does op on two numbers of any kinds, or on whatever else CEL allows.
func arithmetic(op string, a, b ref.Val) (result ref.Val) {
	x, aIsNumber := asFloat(a)
	y, bIsNumber := asFloat(b)
	if aIsNumber && bIsNumber {
		_, aIsFloat := a.(types.Double)
		_, bIsFloat := b.(types.Double)
		if op == divide && y == 0 {
			return types.NewErr("division by zero")
		} else if aIsFloat || bIsFloat {
			a, b = x, y
		} else if a.Type() != b.Type() { // exactly, or not at all
			a, b = a.ConvertToType(types.UintType), b.ConvertToType(types.UintType)
		}
		if whole, ok := a.(traits.Modder); ok && op == divide && whole.Modulo(b).Equal(types.IntZero) != types.True {
			a, b = x, y
		}
	}
	if first, ok := a.(traits.Adder); ok && op == add {
		result = first.Add(b)
	} else if first, ok := a.(traits.Subtractor); ok && op == subtract {
		result = first.Subtract(b)
	} else if first, ok := a.(traits.Multiplier); ok && op == multiply {
		result = first.Multiply(b)
	} else if first, ok := a.(traits.Divider); ok && op == divide {
		result = first.Divide(b)
	}
	if failure, failed := result.(*types.Err); result == nil || failed && strings.Contains(failure.Error(), "no such overload") {
		return types.NewErr("%s %s %s cannot be done: convert one with string(), int() or double()", a.Type().TypeName(), op, b.Type().TypeName())
	}
	return result
}
