package sdk

import (
	"iter"
	"slices"
	"strconv"

	"github.com/waypost-bus/waypost/sdk/abi"
)

type (
	// Number is an exact decimal, such as SQL's NUMERIC.
	Number = abi.Number
	// RawJSON is the text of a json or jsonb value.
	RawJSON = abi.RawJSON
)

// Row is one row of a query's result.
type Row struct {
	columns []string
	fields  [][]byte
}

// Query runs a [[query]] that the handler's allow names. Its arguments are nil,
// booleans, numbers, strings, bytes or times, and never become part of the SQL.
// If the database cannot be reached in time, the error is a [Retry].
func Query(name string, args ...any) ([]Row, error) { return inHand.Query(name, args...) }

// Query is the function Query; see [Message.KV].
func (m *Message) Query(name string, args ...any) (rows []Row, err error) {
	request := abi.Pack(abi.OpQuery, name)
	for _, arg := range args {
		if request, err = abi.AppendValue(request, arg); err != nil {
			return nil, err
		}
	}
	answer, _, err := m.ask(request)
	count, answer, _ := answer.Next()
	width, _ := strconv.Atoi(string(count))
	var fields [][]byte
	for field, rest, ok := answer.Next(); ok; field, rest, ok = rest.Next() {
		fields = append(fields, field)
	}
	if err != nil || width == 0 {
		return nil, err
	}
	columns := make([]string, width)
	for i := range columns {
		columns[i] = string(fields[i])
	}
	for values := range slices.Chunk(fields[width:], width) {
		rows = append(rows, Row{columns, values})
	}
	return rows, nil
}

// Get returns a column's value: nil, bool, int64, float64, string, []byte,
// [Number] or [RawJSON]. A time is a string as in RFC 3339.
func (r Row) Get(column string) (value any) {
	if i := slices.Index(r.columns, column); i >= 0 {
		value, _ = abi.Value(r.fields[i])
	}
	return value
}

// Text returns any column's value as text. It is "" for NULL, or no such column.
func (r Row) Text(column string) string {
	if i := slices.Index(r.columns, column); i >= 0 {
		return string(r.fields[i][1:])
	}
	return ""
}

// All yields each column and its value, in order.
func (r Row) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for i, column := range r.columns {
			if value, _ := abi.Value(r.fields[i]); !yield(column, value) {
				return
			}
		}
	}
}
