package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/flow"
	"github.com/waypost-bus/waypost/bus/wire"
	"github.com/waypost-bus/waypost/sdk/abi"
)

// ErrUnsure means that no answer came, so a call may or may not have been carried out.
var ErrUnsure = errors.New("did not answer")

// kinds are the errors that keep their identity across a call.
var kinds = []error{flow.ErrFull, flow.ErrAway, ErrStale}

// ErrStale means that the caller went by a definition that no longer runs.
var ErrStale = errors.New("the definition has changed")

// Method is one thing that members ask of each other. Its request and response
// travel as JSON, and bulk beside the request as it is.
type Method[Request, Response any] string

type handler func(request, bulk []byte) (any, error)

// Serve has do answer the method, each call on a goroutine of its own.
func (m Method[Request, Response]) Serve(c *Cluster, do func(req Request, bulk []byte) (Response, error)) {
	c.methods.Store(string(m), handler(func(text, bulk []byte) (any, error) {
		var req Request
		if err := json.Unmarshal(text, &req); err != nil {
			return nil, err
		}
		return do(req, bulk)
	}))
}

type answer[Response any] struct {
	Result Response `json:"result"`
	Error  string   `json:"error,omitempty"`
	Kind   int      `json:"kind,omitempty"` // counts kinds from 1
}

type remoteError struct {
	text string
	kind error
}

func (e remoteError) Error() string { return e.text }
func (e remoteError) Unwrap() error { return e.kind }

// A subject names a process, so a call never reaches a later one of the same member.
func subject(life uint64, verb string) string {
	return fmt.Sprintf("%smember.%d.%s", wire.Private, life, verb)
}

func (c *Cluster) listen() error {
	ping.Serve(c, func(none struct{}, _ []byte) (struct{}, error) { return none, nil })
	prefix := subject(c.own.Life, "call.")
	sub, err := c.nc.Subscribe(prefix+">", func(m *nats.Msg) {
		go func() { _ = m.Respond(c.answer(strings.TrimPrefix(m.Subject, prefix), m.Data)) }() // else the caller times out
	})
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(-1, -1) // each caller waits for its answer, which bounds them
}

func (c *Cluster) answer(method string, data []byte) []byte {
	var out answer[any]
	err := fmt.Errorf("member %s is starting, and %w", c.Self, flow.ErrAway)
	found, _ := c.methods.Load(method)
	if do, ok := found.(handler); ok {
		request, bulk, _ := abi.Fields(data).Next()
		out.Result, err = do(request, bulk)
	}
	if err != nil {
		out.Error = err.Error()
	}
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			out.Kind = i + 1
		}
	}
	text, _ := json.Marshal(out)
	return text
}

// Call asks a member, which may be this one. After flow.ErrAway nothing was done.
// It ends with ErrUnsure when ctx does, or when the member is taken for down.
func (m Method[Request, Response]) Call(ctx context.Context, c *Cluster, name string, req Request, bulk []byte) (Response, error) {
	var out answer[Response]
	to := c.View().up[name]
	if to == nil {
		return out.Result, fmt.Errorf("member %s %w", name, flow.ErrAway)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(to.life, cancel)()
	text, err := json.Marshal(req)
	if err != nil {
		return out.Result, err
	}
	reply, err := c.nc.RequestWithContext(ctx, subject(to.Life, "call."+string(m)), append(abi.AppendField(make(abi.Fields, 0, 4+len(text)+len(bulk)), text), bulk...))
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return out.Result, fmt.Errorf("member %s %w", name, flow.ErrAway)
	case errors.Is(err, nats.ErrMaxPayload):
		return out.Result, err
	case err != nil, json.Unmarshal(reply.Data, &out) != nil:
		return out.Result, fmt.Errorf("member %s %w", name, ErrUnsure)
	case out.Kind > 0 && out.Kind <= len(kinds):
		return out.Result, remoteError{out.Error, kinds[out.Kind-1]}
	case out.Error != "":
		return out.Result, errors.New(out.Error)
	}
	return out.Result, nil
}

// Each calls several members at once. The results and errors are in the order of names.
func (m Method[Request, Response]) Each(ctx context.Context, c *Cluster, names []string, req Request) ([]Response, []error) {
	results, errs := make([]Response, len(names)), make([]error, len(names))
	var calls sync.WaitGroup
	for i, name := range names {
		calls.Go(func() { results[i], errs[i] = m.Call(ctx, c, name, req, nil) })
	}
	calls.Wait()
	return results, errs
}

const ping Method[struct{}, struct{}] = "ping"

// Flush returns once the members other than one have heard of this one's subscriptions, or seem to be frozen.
func (c *Cluster) Flush(except string) {
	ctx, cancel := context.WithTimeout(context.Background(), beatEvery)
	defer cancel()
	ping.Each(ctx, c, slices.DeleteFunc(c.View().Ready(), func(name string) bool { return name == except || name == c.Self }), struct{}{})
}

// OnCast gives take what others Cast to this member, in order.
func (c *Cluster) OnCast(take func([]byte)) error {
	sub, err := c.nc.Subscribe(subject(c.View().Own.Life, "cast"), func(m *nats.Msg) { take(m.Data) })
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(-1, 256<<20)
}

// Cast sends a member something that may be lost.
func (c *Cluster) Cast(name string, data []byte) {
	if to := c.View().up[name]; to != nil {
		_ = c.nc.Publish(subject(to.Life, "cast"), data)
	}
}
