package abi

import "encoding/binary"

// Fields is a run of byte strings, each after its length as four bytes, low
// byte first. A request to the bus and its answer are both Fields.
type Fields []byte

// The first field of a request.
const (
	OpGet    = "kv.get"    // bucket, key → value
	OpPut    = "kv.put"    // bucket, key, value
	OpDelete = "kv.delete" // bucket, key
	OpAdd    = "kv.add"    // bucket, key, a whole number as text
	OpFetch  = "fetch"     // method, URL, header, body → status as text, header, body
	OpQuery  = "query"     // name, values… → count of columns as text, their names…, each row's values…
	OpLog    = "log"       // text
	OpSend   = "send"      // address, header, body; what the import send is to a hook
)

// The first field of an answer.
const (
	OK      = "ok"
	Missing = "missing" // there is no such key
	Refused = "error"   // the next field says why
	Outage  = "retry"   // likewise; a fetch that got a response then adds that
)

// A query's value is one of these bytes, and then the value as text.
const (
	Null    = 'n'
	Bool    = 'b' // true or false
	Int     = 'i'
	Float   = 'f'
	Text    = 't'
	Bytes   = 'x' // as they are
	Decimal = 'd' // exact
	JSON    = 'j'
)

// Pack makes Fields of texts.
func Pack(texts ...string) Fields {
	size := 0
	for _, text := range texts {
		size += 4 + len(text)
	}
	f := make(Fields, 0, size)
	for _, text := range texts {
		f = AppendField(f, text)
	}
	return f
}

// AppendField adds one field, as the built-in append would.
func AppendField[T ~string | ~[]byte](f Fields, field T) Fields {
	return append(binary.LittleEndian.AppendUint32(f, uint32(len(field))), field...)
}

// Next splits off the first field, which points into f.
func (f Fields) Next() (field []byte, rest Fields, ok bool) {
	if len(f) < 4 || uint64(binary.LittleEndian.Uint32(f)) > uint64(len(f)-4) {
		return nil, nil, false
	}
	end := 4 + int(binary.LittleEndian.Uint32(f))
	return f[4:end:end], f[end:], true
}

// Scan fills in the first fields, and returns the rest. It reports false if there are too few.
func (f Fields) Scan(into ...*[]byte) (rest Fields, ok bool) {
	for _, field := range into {
		if *field, f, ok = f.Next(); !ok {
			return nil, false
		}
	}
	return f, true
}
