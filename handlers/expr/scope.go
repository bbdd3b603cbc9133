package expr

import (
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/waypost-bus/waypost/internal/jsontree"
	"github.com/waypost-bus/waypost/sdk"
)

// BadBody is the error of a body that cannot be read as an expression needs.
type BadBody struct{ Reason string }

func (b *BadBody) Error() string { return b.Reason }

// Scope is one message, as expressions see it. Each part is read when it is first needed.
type Scope struct {
	m       *sdk.Message
	text    string
	body    *jsontree.Value
	bad     error
	headers ref.Val
	now     ref.Val
	extra   ref.Val
	// spellings keeps 34.50 from coming out as 34.5.
	spellings map[float64]string
	rounds    bool // the latest expression does
	// What its evaluations have taken so far.
	cost    uint64
	looping time.Duration
}

// NewScope needs the message's body never to be changed in place.
func NewScope(m *sdk.Message) *Scope {
	return &Scope{m: m, text: unsafe.String(unsafe.SliceData(m.Body), len(m.Body))}
}

// Body is the message's body as JSON. Its error is a *BadBody.
func (s *Scope) Body() (*jsontree.Value, error) {
	if s.body == nil && s.bad == nil {
		var err error
		if s.body, err = jsontree.Parse(s.text); err != nil {
			s.bad = &BadBody{"the body is " + strings.Replace(err.Error(), ": ", "\n", 1)} // so that all have one reason
		}
	}
	return s.body, s.bad
}

// Bind gives a value to the variable that was named to Compile.
func (s *Scope) Bind(r Result) { s.extra = r.v }

// Of makes a Result of JSON.
func (s *Scope) Of(v *jsontree.Value) Result { return Result{s.value(v), s} }

// Parent implements cel.Activation.
func (s *Scope) Parent() cel.Activation { return nil }

// ResolveName implements cel.Activation.
func (s *Scope) ResolveName(name string) (any, bool) {
	switch name {
	case "body":
		if _, err := s.Body(); err != nil {
			return types.WrapErr(err), true
		}
		return s.value(s.body), true
	case "text":
		if !utf8.ValidString(s.text) {
			return types.WrapErr(&BadBody{"the body is not UTF-8 text"}), true
		}
		return types.String(s.text), true
	case "headers":
		if s.headers == nil {
			first := map[string]string{}
			for name, value := range s.m.Header.All() {
				if _, ok := first[name]; !ok {
					first[name] = value
				}
			}
			s.headers = types.NewStringStringMap(types.DefaultTypeAdapter, first)
		}
		return s.headers, true
	case "properties":
		return properties{m: s.m}, true
	case "now":
		if s.now == nil {
			s.now = types.Timestamp{Time: time.Now().UTC()}
		}
		return s.now, true
	}
	return s.extra, s.extra != nil
}

// properties can be looked up, but not listed.
type properties struct {
	opaque
	m *sdk.Message
}

func (properties) Type() ref.Type { return types.MapType }

func (p properties) Get(key ref.Val) ref.Val {
	name, _ := key.(types.String)
	return types.String(p.m.Property(string(name)))
}

func (p properties) IsSet(key ref.Val) ref.Val { return types.Bool(p.Get(key) != types.String("")) }
