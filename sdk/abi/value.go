package abi

import (
	"errors"
	"reflect"
	"strconv"
	"time"
)

// Number is an exact decimal, such as SQL's NUMERIC.
type Number string

// RawJSON is the text of a JSON value.
type RawJSON string

// AppendValue adds a query's argument or result as one field.
func AppendValue(f Fields, value any) (Fields, error) {
	var kind byte
	var text string
	switch v := value.(type) {
	case nil:
		kind = Null
	case Number:
		kind, text = Decimal, string(v)
	case RawJSON:
		kind, text = JSON, string(v)
	case []byte:
		kind, text = Bytes, string(v)
	case time.Time:
		kind, text = Text, v.Format(time.RFC3339Nano)
	default:
		switch v := reflect.ValueOf(value); {
		case v.Kind() == reflect.String:
			kind, text = Text, v.String()
		case v.Kind() == reflect.Bool:
			kind, text = Bool, strconv.FormatBool(v.Bool())
		case v.CanInt():
			kind, text = Int, strconv.FormatInt(v.Int(), 10)
		case v.CanUint():
			kind, text = Int, strconv.FormatUint(v.Uint(), 10)
		case v.CanFloat():
			kind, text = Float, strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits())
		default:
			return f, errors.New("a query takes nil, booleans, numbers, strings, bytes and times, and not a " + v.Type().String())
		}
	}
	return AppendField(f, string(rune(kind))+text), nil
}

// Value undoes AppendValue. It gives nil, bool, int64, float64, string, []byte, Number or RawJSON.
func Value(field []byte) (any, error) {
	if len(field) == 0 {
		return nil, errors.New("a value has no kind")
	}
	switch text := string(field[1:]); field[0] {
	case Null:
		return nil, nil
	case Bool:
		return strconv.ParseBool(text)
	case Int:
		if n, err := strconv.ParseInt(text, 10, 64); !errors.Is(err, strconv.ErrRange) {
			return n, err
		}
		return Number(text), nil
	case Float:
		return strconv.ParseFloat(text, 64)
	case Text:
		return text, nil
	case Bytes:
		return field[1:], nil
	case Decimal:
		return Number(text), nil
	case JSON:
		return RawJSON(text), nil
	}
	return nil, errors.New(quote(string(field[:1])) + " is not a kind of value")
}

// Values reads a query's arguments.
func Values(f Fields) (values []any, err error) {
	for len(f) > 0 && err == nil {
		var field []byte
		var value any
		field, f, _ = f.Next()
		value, err = Value(field)
		values = append(values, value)
	}
	return values, err
}

// Sum is what OpAdd makes of a key's value.
func Sum(value string, found bool, n int64) (string, error) {
	old, err := strconv.ParseInt(value, 10, 64)
	if found && err != nil {
		return "", errors.New("its value is not a whole number, so nothing can be added to it")
	}
	if (old+n > old) != (n > 0) {
		return "", errors.New("the sum does not fit 64 bits")
	}
	return strconv.FormatInt(old+n, 10), nil
}

// Fetched is the answer to an OpFetch that got a response.
func Fetched(host string, status int, header Header, body []byte) Fields {
	answer := Pack(OK)
	if status == 408 || status == 429 || status >= 500 && status != 501 && status != 505 {
		answer = Pack(Outage, host+" answered "+strconv.Itoa(status))
	}
	return AppendField(AppendField(AppendField(answer, strconv.Itoa(status)), header), body)
}
