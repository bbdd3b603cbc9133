package testbus

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Eventually waits for done to report true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for started := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(started) > Patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Contains checks that text holds each of want.
func Contains(t testing.TB, text string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(text, w) {
			t.Errorf("%.2000q lacks %q", text, w)
		}
	}
}

// HasHeaders checks a message's headers, given as names and values in turn. "" means absent.
func HasHeaders(t testing.TB, m jetstream.Msg, want ...string) {
	t.Helper()
	for i := 0; i < len(want); i += 2 {
		if got := strings.Join(m.Headers().Values(want[i]), "|"); got != want[i+1] {
			t.Errorf("header %s is %q, want %q", want[i], got, want[i+1])
		}
	}
}

// Lacks checks that text holds none of unwanted.
func Lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, u := range unwanted {
		if at := strings.Index(text, u); at >= 0 {
			t.Errorf("%q is in %.400q", u, text[max(0, at-200):])
		}
	}
}
