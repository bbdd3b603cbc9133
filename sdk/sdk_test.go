//go:build !wasip1

package sdk_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/waypost-bus/waypost/sdk"
	"github.com/waypost-bus/waypost/sdk/sdktest"
)

func ExampleMessage_Send() {
	handle := func(m *sdk.Message) error {
		for line := range strings.Lines(string(m.Body)) {
			m.Send(m.Property("to"), []byte(strings.TrimSpace(line))).Header.Set("Batch", m.Header.Get("Name"))
		}
		return sdk.Drop
	}
	res := sdktest.Run(handle, sdktest.Input{
		Body: "a\nb\n", Header: map[string]string{"Name": "monday"}, Properties: map[string]string{"to": "lines"},
	})
	for _, s := range res.Sends {
		fmt.Println(res.Outcome, s.Address, s.Body, s.Header.Get("Batch"))
	}
	// Output:
	// drop lines a monday
	// drop lines b monday
}

func TestOutcomes(t *testing.T) {
	for _, c := range []struct {
		end  func(*sdk.Message) error
		want string // outcome, body, sends, and the start of the detail
	}{
		{func(*sdk.Message) error { return nil }, "pass Xody 1 "},
		{func(*sdk.Message) error { return fmt.Errorf("old: %w", sdk.Drop) }, "drop body 1 old"},
		{func(*sdk.Message) error { return sdk.Reject("why") }, "reject body 1 why"},
		{func(*sdk.Message) error { return sdk.Retry(io.EOF) }, "retry body 0 EOF"},
		{func(*sdk.Message) error { return sdk.Retry(nil) }, "retry body 0 the handler asked"},
		{func(*sdk.Message) error { return io.EOF }, "fail body 0 EOF"},
		{func(*sdk.Message) error { panic("boom") }, "fail body 0 panic: boom"},
		{func(m *sdk.Message) error { m.Header.Set("a b", ""); return nil }, `fail body 0 header name "a b"`},
		{func(m *sdk.Message) error { m.Send("q", nil).Header.Add("a", "1\nb: 2"); return nil }, "fail body 0 the value"},
		{func(m *sdk.Message) error { m.SetForwardPath("a,b"); return nil }, "fail body 0 forward path"},
	} {
		res := sdktest.Run(func(m *sdk.Message) error {
			m.Send("audit", m.Body)
			m.Body[0] = 'X'
			return c.end(m)
		}, sdktest.Input{Body: "body"})
		if got := fmt.Sprint(res.Outcome, " ", res.Body, " ", len(res.Sends), " ", res.Detail); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if len(res.Sends) > 0 && res.Sends[0].Body != "body" {
			t.Errorf("the extra send changed to %q", res.Sends[0].Body)
		}
	}
	if !errors.Is(sdk.Retry(io.EOF), io.EOF) {
		t.Error("Retry hides its cause")
	}
}

func TestHeader(t *testing.T) {
	res := sdktest.Run(func(m *sdk.Message) error {
		m.Header.Add("x-id", "2")
		m.Header.Set("X-Id", "upper")
		m.Header.Del("x")
		copied := m.Send("q", nil)
		copied.Header = m.Header
		copied.Header.Add("Only", "copy")
		m.Header.Add("Only", "original")
		if !slices.Equal(m.Header.Values("x-id"), []string{"1", "2"}) || m.Header.Get("x-i") != "" {
			t.Errorf("x-id is %q", m.Header.Values("x-id"))
		}
		m.SetForwardPath(append(m.ForwardPath(), "c")...)
		return nil
	}, sdktest.Input{Header: map[string]string{"x-id": "1", "x": "gone"}, ForwardPath: []string{"a", "b"}})
	if want := "x-id: 1\r\nx-id: 2\r\nX-Id: upper\r\nOnly: original\r\nBus-Forward-Path: a,b,c\r\n"; string(res.Header) != want {
		t.Errorf("got %q, want %q", res.Header, want)
	}
	if got := res.Sends[0].Header.Get("Only"); got != "copy" {
		t.Errorf("the copy has %q", got)
	}
}
