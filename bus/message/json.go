package message

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// JSON is a message as one of the JSON Lines that the command line reads and writes.
type JSON struct {
	Headers    map[string]Values `json:"headers"`
	Body       *string           `json:"body,omitempty"`
	BodyBase64 []byte            `json:"body_base64,omitempty"`
}

// Values are one header's values. In JSON, a single one may stand alone.
type Values []string

// UnmarshalJSON implements json.Unmarshaler.
func (v *Values) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*v = make(Values, 1)
		return json.Unmarshal(data, &(*v)[0])
	}
	if data[0] != '[' || json.Unmarshal(data, (*[]string)(v)) != nil {
		return fmt.Errorf("a header's value must be text in quotes, or a list of such, and %.40s is not", data)
	}
	return nil
}

// JSON returns the message in that form.
func (m Message) JSON() JSON {
	j := JSON{Headers: map[string]Values{}}
	for name, value := range m.Header.All() {
		j.Headers[string(name)] = append(j.Headers[string(name)], string(value))
	}
	j.Body, j.BodyBase64 = textOrBytes(m.Body)
	return j
}

// Message returns the message that j describes.
func (j JSON) Message() (Message, error) {
	m := Message{Body: j.BodyBase64}
	if j.Body != nil {
		if j.BodyBase64 != nil {
			return m, errors.New("it has both body and body_base64")
		}
		m.Body = []byte(*j.Body)
	}
	var err error
	m.Header, err = HeaderOf(j.Headers)
	return m, err
}

// HeaderOf returns these headers, by name.
func HeaderOf[V ~[]string](values map[string]V) (h Header, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		for _, value := range values[name] {
			if err := abi.CheckField(name, value); err != nil {
				return nil, err
			}
			h = abi.Append(h, name, value)
		}
	}
	return h, nil
}

// KeyValue is a key of a bucket in JSON. With no value, it is one that is deleted.
type KeyValue struct {
	Bucket      string  `json:"bucket,omitempty"`
	Key         *string `json:"key,omitempty"`
	KeyBase64   []byte  `json:"key_base64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

// KeyValueOf returns a key in that form.
func KeyValueOf(bucket, key, value string, found bool) KeyValue {
	j := KeyValue{Bucket: bucket}
	if j.Key, j.KeyBase64 = textOrBytes([]byte(key)); found {
		j.Value, j.ValueBase64 = textOrBytes([]byte(value))
	}
	return j
}

func textOrBytes(data []byte) (*string, []byte) {
	if utf8.Valid(data) {
		return new(string(data)), nil
	}
	return nil, data
}
