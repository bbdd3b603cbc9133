package expr

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/waypost-bus/waypost/internal/jsontree"
)

// own starts the id of each of these functions. CEL's string library is left
// out: it is charged only after a call, and one replace can take all memory.
const own = "waypost."

func function(name string, method bool, result *cel.Type, params []*cel.Type, call func(args ...ref.Val) ref.Val) cel.EnvOption {
	overload := cel.Overload
	if method {
		overload = cel.MemberOverload
	}
	return cel.Function(name, overload(own+name+strconv.Itoa(len(params)), params, result, cel.FunctionBinding(call)))
}

func of(params ...*cel.Type) []*cel.Type { return params }

func text(v ref.Val) string {
	s, _ := v.(types.String)
	return string(s)
}

func whole(v ref.Val) int {
	n, _ := v.(types.Int)
	return int(n)
}

func functions() (all []cel.EnvOption) {
	str, dyn, list, number := cel.StringType, cel.DynType, cel.ListType(cel.DynType), cel.IntType
	for name, f := range map[string]func(string) string{
		"upper": strings.ToUpper, "lower": strings.ToLower, "trim": strings.TrimSpace,
		"sha256": func(s string) string { sum := sha256.Sum256([]byte(s)); return hex.EncodeToString(sum[:]) },
		"base64": func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
	} {
		all = append(all, function(name, true, str, of(str), func(a ...ref.Val) ref.Val { return types.String(f(text(a[0]))) }))
	}
	for _, op := range []string{add, subtract, multiply, divide} {
		all = append(all, function(op, false, dyn, of(dyn, dyn), func(a ...ref.Val) ref.Val { return arithmetic(op, a[0], a[1]) }))
	}
	return append(all,
		function(makeObject, false, cel.MapType(dyn, dyn), of(list), func(a ...ref.Val) ref.Val { return literal(items(a[0])) }),
		function(makeString, false, str, of(dyn), toString),
		function("replace", true, str, of(str, str, str), replace),
		function("split", true, cel.ListType(str), of(str, str), func(a ...ref.Val) ref.Val {
			return stringList(strings.SplitN(text(a[0]), text(a[1]), jsontree.MaxValues+1))
		}),
		function("lines", true, cel.ListType(str), of(str), func(a ...ref.Val) ref.Val {
			return stringList(strings.FieldsFunc(strings.TrimPrefix(text(a[0]), "\ufeff"), func(r rune) bool { return r == '\n' || r == '\r' }))
		}),
		function("substring", true, str, of(str, number), substring),
		function("substring", true, str, of(str, number, number), substring),
		function("json", true, dyn, of(str), func(a ...ref.Val) ref.Val {
			v, err := jsontree.Parse(text(a[0]))
			if err != nil {
				return types.NewErr("the text is %v", err)
			}
			return (*Scope)(nil).value(v)
		}),
		function("join", true, str, of(list, str), join),
		function("sum", true, dyn, of(list), func(a ...ref.Val) ref.Val {
			sum := ref.Val(types.IntZero)
			for _, item := range items(a[0]) {
				if sum = arithmetic(add, sum, item); types.IsError(sum) {
					break
				}
			}
			return sum
		}),
		function("round", false, dyn, of(dyn, number), round))
}

func items(v ref.Val) []ref.Val {
	list, _ := v.(traits.Iterable)
	return elements(list)
}

func stringList(all []string) ref.Val {
	if len(all) > jsontree.MaxValues {
		return types.NewErr("the list would have over %d values", jsontree.MaxValues)
	}
	return types.NewStringList(types.DefaultTypeAdapter, all)
}

// toString writes numbers in full, and lists and maps as JSON.
func toString(a ...ref.Val) ref.Val {
	if _, isBytes := a[0].(types.Bytes); isBytes {
		return a[0].ConvertToType(types.StringType)
	} else if a[0] == types.NullValue {
		return types.NewErr("null has no text")
	}
	s, err := Result{v: a[0]}.Text()
	if err != nil {
		return types.WrapErr(err)
	}
	return types.String(s)
}

func replace(a ...ref.Val) ref.Val {
	s, old, with := text(a[0]), text(a[1]), text(a[2])
	if int64(strings.Count(s, old))*int64(len(with)-len(old)) > MaxResult {
		return types.WrapErr(errTooLarge)
	}
	return types.String(strings.ReplaceAll(s, old, with))
}

// substring counts characters, from the end if negative, and stops at either end.
func substring(a ...ref.Val) ref.Val {
	runes := []rune(text(a[0]))
	bounds := [2]int{0, len(runes)}
	for i, bound := range a[1:] {
		if bounds[i] = min(whole(bound), len(runes)); bounds[i] < 0 {
			bounds[i] = max(0, bounds[i]+len(runes))
		}
	}
	return types.String(runes[bounds[0]:max(bounds[0], bounds[1])])
}

func join(a ...ref.Val) ref.Val {
	var b strings.Builder
	for i, item := range items(a[0]) {
		if item = toString(item); types.IsError(item) {
			return item
		} else if i > 0 {
			b.WriteString(text(a[1]))
		}
		if b.WriteString(text(item)); b.Len() > MaxResult {
			return types.WrapErr(errTooLarge)
		}
	}
	return types.String(b.String())
}

// round goes by the decimal digits, as a person would: 1.005 becomes 1.01.
func round(a ...ref.Val) ref.Val {
	f, isNumber := asFloat(a[0])
	if places := whole(a[1]); !isNumber || places < 0 || places > sureDigits || math.IsInf(float64(f), 0) || math.IsNaN(float64(f)) {
		return types.NewErr("round takes a number, and from 0 to %d places", sureDigits)
	} else if _, isFloat := a[0].(types.Double); !isFloat || math.Abs(float64(f)) >= 1e15 {
		return a[0]
	}
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(float64(f), 'g', sureDigits, 64))
	rounded, _ := strconv.ParseFloat(exact.FloatString(whole(a[1])), 64)
	if rounded == 0 { // and not -0
		return types.IntZero
	}
	return types.Double(rounded)
}

// costs charges these functions by the size of what they read and make.
type costs struct{}

func (costs) CallCost(_, overload string, args []ref.Val, result ref.Val) *uint64 {
	if !strings.HasPrefix(overload, own) {
		return nil
	}
	cost := 1 + size(result)
	for _, arg := range args {
		cost += size(arg)
	}
	return &cost
}

func size(v ref.Val) uint64 {
	switch v := v.(type) {
	case types.String:
		return uint64(len(v) / 10)
	case types.Bytes:
		return uint64(len(v) / 10)
	case traits.Lister:
		return uint64(whole(v.Size()))
	}
	return 0
}
