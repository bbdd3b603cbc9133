package expr

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/waypost-bus/waypost/internal/jsontree"
)

// value makes a CEL value of JSON, once. s may be nil.
func (s *Scope) value(v *jsontree.Value) ref.Val {
	if made, ok := v.Cache.(ref.Val); ok {
		return made
	}
	var made ref.Val
	switch v.Kind() {
	case jsontree.Null:
		made = types.NullValue
	case jsontree.True, jsontree.False:
		made = types.Bool(v.Kind() == jsontree.True)
	case jsontree.String:
		made = types.String(v.Text())
	case jsontree.Number:
		made = s.number(v.JSON())
	case jsontree.Object:
		made = &object{json: v, scope: s}
	default:
		items := v.Items()
		elements := make([]ref.Val, len(items))
		for i := range items {
			elements[i] = s.value(&items[i])
		}
		made = list{types.NewRefValList(types.DefaultTypeAdapter, elements), v}
	}
	v.Cache = made
	return made
}

func (s *Scope) number(text string) ref.Val {
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return types.Int(n)
		} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return types.Uint(n)
		}
		return huge{text: text}
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return huge{text: text}
	}
	var shortest [32]byte
	if s != nil && string(appendFloat(shortest[:0], f)) != text {
		if other, twice := s.spellings[f]; twice && other != text {
			if max(len(other), len(text)) > sureDigits && strings.TrimRight(other, "0") != strings.TrimRight(text, "0") {
				return huge{text: text} // a float64 cannot tell them apart
			}
			text = min(text, other)
		} else if s.spellings == nil {
			s.spellings = map[float64]string{}
		}
		s.spellings[f] = text
	}
	return types.Double(f)
}

// spelling is how the message wrote f, or "". 19.989999999999998 is the same float64 as 19.99, and must not undo a round.
func (s *Scope) spelling(f float64) string {
	if s == nil {
		return ""
	}
	text := s.spellings[f]
	if s.rounds && len(text) > sureDigits && len(appendFloat(nil, f)) <= sureDigits {
		return ""
	}
	return text
}

// sureDigits is how many a float64 always keeps.
const sureDigits = 15

// list is a JSON list, which is copied as it was written.
type list struct {
	traits.Lister
	json *jsontree.Value
}

// opaque is a value that CEL can do nothing with.
type opaque struct{}

func (opaque) ConvertToNative(reflect.Type) (any, error) { return nil, errors.ErrUnsupported }
func (opaque) Equal(ref.Val) ref.Val                     { return types.False }
func (opaque) Value() any                                { return nil }

func (opaque) ConvertToType(to ref.Type) ref.Val {
	return types.NewErr("the value cannot be converted to %s", to.TypeName())
}

// huge is a number beyond 64 bits. It can be copied and tested for equality, and is never rounded.
type huge struct {
	opaque
	text string
}

var hugeType = types.NewOpaqueType("number beyond 64 bits")

func (huge) Type() ref.Type                { return hugeType }
func (h huge) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(h)) }

// object is a JSON object, whose members are read only as they are needed.
type object struct {
	opaque
	json  *jsontree.Value
	scope *Scope
	whole traits.Mapper
}

func (o *object) Type() ref.Type { return types.MapType }

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if member := o.json.Find(string(name)); ok && member != nil {
		return o.scope.value(member), true
	}
	return nil, false
}

func (o *object) all() traits.Mapper {
	if o.whole == nil {
		items := o.json.Items()
		pairs := make([]ref.Val, 0, 2*len(items))
		for i := range items {
			pairs = append(pairs, types.String(items[i].Key), o.scope.value(&items[i]))
		}
		o.whole = newOrdered(pairs)
	}
	return o.whole
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *object) Get(key ref.Val) ref.Val           { return o.all().Get(key) }
func (o *object) Size() ref.Val                     { return o.all().Size() }
func (o *object) Iterator() traits.Iterator         { return o.all().Iterator() }
func (o *object) Equal(other ref.Val) ref.Val       { return o.all().Equal(other) }
func (o *object) ConvertToType(to ref.Type) ref.Val { return o.all().ConvertToType(to) }

// ordered is a map that keeps its keys in order, which CEL's own does not.
type ordered struct {
	traits.Mapper
	keys []ref.Val
}

// newOrdered takes keys and values in turn.
func newOrdered(pairs []ref.Val) ordered {
	values, keys := make(map[ref.Val]ref.Val, len(pairs)/2), make([]ref.Val, 0, len(pairs)/2)
	for pair := range slices.Chunk(pairs, 2) {
		if values[pair[0]] == nil {
			keys = append(keys, pair[0])
		}
		values[pair[0]] = pair[1]
	}
	return ordered{types.NewRefValMap(types.DefaultTypeAdapter, values), keys}
}

// literal takes each entry's key, value, and whether it is left out if it has no value.
func literal(entries []ref.Val) ordered {
	pairs := make([]ref.Val, 0, len(entries))
	for entry := range slices.Chunk(entries, 3) {
		if o, ok := entry[1].(*types.Optional); !ok || entry[2] == types.False {
			pairs = append(pairs, entry[0], entry[1])
		} else if o.HasValue() {
			pairs = append(pairs, entry[0], o.GetValue())
		}
	}
	return newOrdered(pairs)
}

func (o ordered) Iterator() traits.Iterator {
	return types.NewRefValList(types.DefaultTypeAdapter, o.keys).Iterator()
}

var errTooLarge = fmt.Errorf("the result is over %d MiB, or nested over %d deep", MaxResult>>20, jsontree.MaxDepth)

func appendFloat(b []byte, f float64) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(b, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(b, f, 'f', -1, 64)
}

func (s *Scope) appendJSON(b []byte, v ref.Val, depth int) (_ []byte, err error) {
	if len(b) > MaxResult || depth > jsontree.MaxDepth {
		return nil, errTooLarge
	}
	switch v := (Result{v: v}).present().v.(type) {
	case types.Null:
		return append(b, "null"...), nil
	case types.Bool, types.Int, types.Uint:
		return fmt.Append(b, v.Value()), nil
	case huge:
		return append(b, v.text...), nil
	case types.Double:
		if f := float64(v); math.IsNaN(f) || math.IsInf(f, 0) {
			return nil, fmt.Errorf("JSON has no number %v", f)
		} else if text := s.spelling(f); text != "" {
			return append(b, text...), nil
		}
		return appendFloat(b, float64(v)), nil
	case types.String:
		return jsontree.AppendString(b, string(v)), nil
	case types.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), v), '"'), nil
	case types.Timestamp, types.Duration:
		return s.appendJSON(b, v.ConvertToType(types.StringType), depth)
	case *object:
		return append(b, v.json.JSON()...), nil
	case list:
		return append(b, v.json.JSON()...), nil
	case traits.Lister:
		return appendAll(b, "[]", elements(v), func(b []byte, item ref.Val) ([]byte, error) { return s.appendJSON(b, item, depth+1) })
	case traits.Mapper:
		keys := elements(v)
		if _, inOrder := v.(ordered); !inOrder {
			slices.SortFunc(keys, func(a, b ref.Val) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		}
		return appendAll(b, "{}", keys, func(b []byte, key ref.Val) ([]byte, error) {
			return s.appendJSON(append(jsontree.AppendString(b, fmt.Sprint(key.Value())), ':'), v.Get(key), depth+1)
		})
	default:
		return nil, fmt.Errorf("a value of type %s cannot be JSON", v.Type().TypeName())
	}
}

// elements stops at what would be too many for any result.
func elements(v traits.Iterable) (all []ref.Val) {
	for next := v.Iterator(); next.HasNext() == types.True && len(all) <= MaxResult/2; {
		all = append(all, next.Next())
	}
	return all
}

func appendAll(b []byte, brackets string, items []ref.Val, add func([]byte, ref.Val) ([]byte, error)) (_ []byte, err error) {
	b = append(b, brackets[0])
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		if b, err = add(b, item); err != nil {
			return nil, err
		}
	}
	return append(b, brackets[1]), nil
}
