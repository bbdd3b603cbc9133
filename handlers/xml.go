package handlers

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/ianaindex"

	"github.com/waypost-bus/waypost/handlers/expr"
	"github.com/waypost-bus/waypost/internal/jsontree"
	"github.com/waypost-bus/waypost/internal/table"
)

const (
	textKey, attributeMark = "#text", "@"
	xmlSpace               = " \t\r\n"
)

var xmlName = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*(:[\pL_][\pL\pN_.-]*)?$`)

type xmlOptions struct {
	root  string
	lists []string
}

func nameOf(n xml.Name) string { return strings.TrimPrefix(n.Space+":"+n.Local, ":") }

func (o xmlOptions) read(body []byte) (*jsontree.Value, error) {
	text := table.Decode(body)
	d := xml.NewDecoder(bytes.NewReader(text))
	d.CharsetReader = func(name string, in io.Reader) (io.Reader, error) {
		if len(text) != len(body) || strings.HasPrefix(strings.ToLower(name), "utf") { // the byte order mark has decided, or it could not have been read
			return in, nil
		}
		encoding, err := ianaindex.IANA.Encoding(name)
		if encoding == nil {
			return nil, cmp.Or(err, errors.ErrUnsupported)
		}
		return encoding.NewDecoder().Reader(in), nil
	}
	document, err := o.element(d, xml.StartElement{}, 0)
	if err != nil {
		return nil, err
	}
	v := jsontree.Raw(document)
	if roots := v.Items(); len(roots) != 1 || roots[0].Key == textKey || roots[0].Kind() == jsontree.Array {
		return nil, errors.New("it must have one root element, and no text outside it")
	} else if o.root != "" && roots[0].Key != o.root {
		return nil, fmt.Errorf("its root is <%s>, not <%s>", roots[0].Key, o.root)
	} else if o.root != "" {
		return &roots[0], nil
	}
	return v, nil
}

// members are an element's attributes and children, as JSON, by name in the order that they first come.
type members struct {
	names  []string
	values map[string][]string
}

func (m *members) add(name, value string) {
	if m.values == nil {
		m.values = map[string][]string{}
	}
	if m.values[name] == nil {
		m.names = append(m.names, name)
	}
	m.values[name] = append(m.values[name], value)
}

func (m *members) json(lists []string) string {
	var b []byte
	for i, name := range m.names {
		b = append(jsontree.AppendString(append(b, "{,"[min(i, 1)]), name), ':')
		if values := m.values[name]; len(values) > 1 || slices.Contains(lists, name) {
			b = append(append(append(b, '['), strings.Join(values, ",")...), ']')
		} else {
			b = append(b, values[0]...)
		}
	}
	return string(append(b, '}'))
}

// element reads to the end of start, or at depth 0 of the document. Prefixes stay as they are written.
func (o xmlOptions) element(d *xml.Decoder, start xml.StartElement, depth int) (string, error) {
	if depth > jsontree.MaxDepth/2 {
		return "", fmt.Errorf("it is nested over %d deep", jsontree.MaxDepth/2)
	}
	var all members
	for _, a := range start.Attr {
		all.add(attributeMark+nameOf(a.Name), jsontree.Quote(a.Value))
	}
	var text []byte
	hasChildren, textIsOver := false, false
	for {
		token, err := d.RawToken()
		if errors.Is(err, io.EOF) && depth == 0 {
			token, err = xml.EndElement{}, nil
		} else if errors.Is(err, io.EOF) {
			return "", fmt.Errorf("<%s> has no end", nameOf(start.Name))
		}
		switch t := token.(type) {
		case xml.CharData:
			if textIsOver && len(bytes.Trim(t, xmlSpace)) > 0 {
				return "", fmt.Errorf("<%s> has text on both sides of an element, whose order JSON cannot keep", nameOf(start.Name))
			}
			text = append(text, t...)
		case xml.StartElement:
			var child string
			if text = bytes.Trim(text, xmlSpace); len(text) > 0 {
				textIsOver = true
			}
			child, err = o.element(d, t, depth+1)
			all.add(nameOf(t.Name), child)
			hasChildren = true
		case xml.EndElement:
			if line, _ := d.InputPos(); t.Name != start.Name {
				return "", fmt.Errorf("line %d: </%s> ends nothing that is open", line, nameOf(t.Name))
			} else if len(all.names) == 0 {
				return jsontree.Quote(string(text)), nil
			} else if hasChildren {
				text = bytes.Trim(text, xmlSpace)
			}
			if len(text) > 0 {
				all.add(textKey, jsontree.Quote(string(text)))
			}
			return all.json(o.lists[:len(o.lists)*min(depth, 1)]), nil
		}
		if err != nil {
			return "", err
		}
	}
}

func (o xmlOptions) write(v *jsontree.Value) ([]byte, error) {
	out, name := bytes.NewBufferString(xml.Header), o.root
	if roots := v.Items(); name == "" {
		if v.Kind() != jsontree.Object || len(roots) != 1 || roots[0].Kind() == jsontree.Array {
			return nil, errors.New("without the property root, it must be an object with one key, whose value is not a list")
		}
		name, v = roots[0].Key, &roots[0]
	}
	err := writeElement(out, name, v)
	return out.Bytes(), err
}

func writeElement(out *bytes.Buffer, name string, v *jsontree.Value) (err error) {
	if !xmlName.MatchString(name) {
		return fmt.Errorf("XML does not allow the name %.80q", name)
	} else if out.Len() > expr.MaxResult {
		return errTooLarge
	}
	out.WriteString("<" + name)
	items := v.Items()
	for i := 0; i < len(items) && err == nil; i++ {
		if attribute, ok := strings.CutPrefix(items[i].Key, attributeMark); ok && (!xmlName.MatchString(attribute) || v.Find(items[i].Key) != &items[i]) {
			return fmt.Errorf("XML does not allow the attribute %.80q, or has it twice", attribute)
		} else if ok {
			out.WriteString(" " + attribute + `="`)
			err = writeText(out, &items[i])
			out.WriteByte('"')
		}
	}
	out.WriteByte('>')
	if v.Kind() != jsontree.Object && v.Kind() != jsontree.Array {
		err = writeText(out, v)
	}
	for i := 0; i < len(items) && err == nil; i++ {
		switch item := &items[i]; {
		case v.Kind() == jsontree.Array:
			err = writeElement(out, "item", item)
		case item.Key == textKey:
			err = writeText(out, item)
		case strings.HasPrefix(item.Key, attributeMark):
		case item.Kind() == jsontree.Array:
			for repeats, j := item.Items(), 0; j < len(repeats) && err == nil; j++ {
				err = writeElement(out, item.Key, &repeats[j])
			}
		default:
			err = writeElement(out, item.Key, item)
		}
	}
	out.WriteString("</" + name + ">")
	return err
}

func writeText(out *bytes.Buffer, v *jsontree.Value) error {
	text := v.Text()
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && !strings.ContainsRune(xmlSpace, r) || r == 0xfffe || r == 0xffff }) {
		return errors.New("it has a control character, which XML does not allow") // and EscapeText would replace
	}
	return xml.EscapeText(out, []byte(text))
}
