package sdk

import (
	"errors"
	"strconv"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// inHand is the message that the package-level functions work for.
var inHand *Message

// ask makes one request. What it returns follows the status, and for an error its text.
func (m *Message) ask(request abi.Fields) (rest abi.Fields, found bool, err error) {
	if m == nil {
		return nil, false, errors.New("data can be reached only while a message is in hand, not from init")
	}
	status, rest, _ := m.host.Call(request).Next()
	if string(status) == abi.OK || string(status) == abi.Missing {
		return rest, string(status) == abi.OK, nil
	}
	text, rest, _ := rest.Next()
	if err = errors.New(string(text)); string(status) == abi.Outage {
		err = Retry(err)
	}
	return rest, false, err
}

// Log adds a line to the handler's log, as printing does in Wasm.
func (m *Message) Log(text string) { _, _, _ = m.ask(abi.Pack(abi.OpLog, text)) }

// Bucket is a table of keys and values that the bus keeps in memory and on disk.
// A message sees its own writes and those of earlier messages. Its writes are
// stored with its outcome, exactly once, or not at all.
type Bucket struct {
	name string
	m    *Message
}

// KV returns a bucket, which the handler's allow must name. It may be kept in a package variable.
func KV(bucket string) Bucket { return Bucket{name: bucket} }

// KV is the function KV for a handler that is linked into a program, and gets several messages at once.
func (m *Message) KV(bucket string) Bucket { return Bucket{bucket, m} }

func (b Bucket) ask(request abi.Fields) (abi.Fields, bool, error) {
	if b.m == nil {
		return inHand.ask(request)
	}
	return b.m.ask(request)
}

// Get returns a key's value, if it has one.
func (b Bucket) Get(key string) (value []byte, found bool, err error) {
	answer, found, err := b.ask(abi.Pack(abi.OpGet, b.name, key))
	if found {
		value, _, _ = answer.Next()
	}
	return value, found, err
}

// Put gives a key a value.
func (b Bucket) Put(key string, value []byte) error {
	_, _, err := b.ask(abi.AppendField(abi.Pack(abi.OpPut, b.name, key), value))
	return err
}

// Delete removes a key, if it is there.
func (b Bucket) Delete(key string) error {
	_, _, err := b.ask(abi.Pack(abi.OpDelete, b.name, key))
	return err
}

// Add adds to a counter, which is a whole number as text and starts at 0. It
// does not read the counter, so any number of messages can add at once.
func (b Bucket) Add(key string, n int64) error {
	_, _, err := b.ask(abi.Pack(abi.OpAdd, b.name, key, strconv.FormatInt(n, 10)))
	return err
}
