package trial

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/waypost-bus/waypost/bus/mediate"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// Outcome is a result as JSON: a message, with what else happened to it. It is
// also the form of an expectation.
type Outcome struct {
	message.JSON
	Outcome string             `json:"outcome,omitempty"`
	Handler string             `json:"handler,omitempty"`
	Reason  string             `json:"reason,omitempty"`
	Detail  string             `json:"detail,omitempty"`
	Address string             `json:"address,omitempty"` // of an extra send
	Sends   []Outcome          `json:"sends,omitempty"`
	KV      []message.KeyValue `json:"kv,omitempty"`
	Steps   []Outcome          `json:"steps,omitempty"`
}

// Outcome returns the report in that form.
func (r Report) Outcome() Outcome {
	o := outcomeOf(r.Result)
	for _, w := range r.Writes {
		o.KV = append(o.KV, message.KeyValueOf(w.Bucket, w.Name, w.Text, w.Found))
	}
	for _, s := range r.Steps {
		if s.Result.Handler = s.Handler; s.Outcome != abi.Pass {
			s.Header, s.Body = s.Before.Header, s.Before.Body
		}
		o.Steps = append(o.Steps, outcomeOf(s.Result))
	}
	return o
}

func outcomeOf(res runtime.Result) Outcome {
	o := Outcome{JSON: message.Message{Header: res.Header, Body: res.Body}.JSON(), Outcome: res.Outcome.String(), Handler: res.Handler}
	switch res.Outcome {
	case abi.Reject, abi.Fail:
		o.Reason, o.Detail = mediate.Explain(res).Reason, res.Detail
	case abi.Retry:
		o.Detail = res.Detail
	default:
	}
	for _, s := range res.Sends {
		o.Sends = append(o.Sends, Outcome{JSON: message.Message{Header: s.Header, Body: s.Body}.JSON(), Address: s.Address})
	}
	return o
}

// Differences lists where o falls short of want. want is checked only for what
// it names, except that with no outcome it means "pass". Ids and times differ
// from run to run, and are never compared.
func (o Outcome) Differences(want Outcome) (diffs []string) {
	differ := func(what string, got, want any) {
		diffs = append(diffs, fmt.Sprintf("%s is %.300q, expected %.300q", what, got, want))
	}
	if want.Outcome == "" && o.Outcome != "" {
		want.Outcome = abi.Pass.String()
	}
	for _, field := range [][3]string{{"outcome", o.Outcome, want.Outcome}, {"reason", o.Reason, want.Reason}, {"address", o.Address, want.Address}} {
		if field[2] != "" && field[1] != field[2] {
			differ(field[0], field[1], field[2])
		}
	}
	got, _ := o.Message()
	if expected, _ := want.Message(); (want.Body != nil || want.BodyBase64 != nil) && !bytes.Equal(got.Body, expected.Body) {
		differ("body", got.Body, expected.Body)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Headers)) {
		if !message.IsBusOwned([]byte(name)) && !slices.Equal(o.Headers[name], want.Headers[name]) {
			differ("header "+name, o.Headers[name], want.Headers[name])
		}
	}
	if want.KV != nil && len(want.KV)+len(o.KV) > 0 && !reflect.DeepEqual(o.KV, want.KV) {
		got, _ := json.Marshal(o.KV)
		expected, _ := json.Marshal(want.KV)
		diffs = append(diffs, fmt.Sprintf("kv is %.300s, expected %.300s", got, expected))
	}
	if want.Sends != nil && len(o.Sends) != len(want.Sends) {
		return append(diffs, fmt.Sprintf("there are %d extra sends, expected %d", len(o.Sends), len(want.Sends)))
	}
	for i, send := range want.Sends {
		for _, diff := range o.Sends[i].Differences(send) {
			diffs = append(diffs, fmt.Sprintf("extra send %d: %s", i+1, diff))
		}
	}
	return diffs
}

// Fate says in words what a bus would do with the message.
func (r Report) Fate() string {
	switch res := r.Result; res.Outcome {
	case abi.Pass:
		if path := res.Header.Path(); len(path) > 0 {
			return "forwarded to " + strings.Join(path, ", ")
		}
		return "passed to consumers"
	case abi.Drop:
		return "dropped"
	case abi.Retry:
		return "mediated again after a wait"
	default:
		o := r.Outcome()
		if len(r.Steps) > 0 && r.Steps[len(r.Steps)-1].Outcome != abi.Fail && res.Outcome == abi.Fail {
			o.Reason += ": " + o.Detail // no step showed it
		}
		return "the original goes to the exception destination (" + o.Reason + ")"
	}
}
