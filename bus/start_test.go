package bus_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waypost-bus/waypost/bus"
	"github.com/waypost-bus/waypost/bus/config"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

func refusedStart(t *testing.T, err error, want ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("the bus started")
	}
	Contains(t, err.Error(), want...)
}

func TestSecondBusIsRefused(t *testing.T) {
	b := Start(t, plain)
	for definition, want := range map[string]string{
		`listen = "127.0.0.1:0"`: filepath.Join(b.Dir, "data") + " is in use by another bus",
		"data = \"other\"\nlisten = \"" + b.Conn.ConnectedAddr() + `"`:                            "cannot listen on " + b.Conn.ConnectedAddr(),
		"data = \"other\"\nlisten = \"127.0.0.1:0\"\nconsole = \"" + b.Conn.ConnectedAddr() + `"`: "the console cannot listen on",
	} {
		_, err := bus.Start(t.Context(), config.File{Name: "waypost.toml", Dir: b.Dir, Text: "[bus]\n" + definition}, bus.Options{Log: slog.Default()})
		refusedStart(t, err, want)
	}
	b.Send("q", "still running")
}

func TestStoreProblemsAreReported(t *testing.T) {
	b := Start(t, plain)
	b.Send("q", "x")
	b.Stop()
	format := filepath.Join(b.Dir, "data", "format")
	b.Must(os.WriteFile(format, []byte("2\n"), 0o600))
	refusedStart(t, b.TryRestart(plain), "format version 2", "newer waypost")
	b.Must(os.Remove(format))
	refusedStart(t, b.TryRestart(plain), "format is missing")
	b.Must(os.WriteFile(format, []byte("1\n"), 0o600))
	b.Must(os.RemoveAll(filepath.Join(b.Dir, "data", "jetstream", "$G", "streams", "Q_q")))
	refusedStart(t, b.TryRestart(plain), "stream Q_q is missing")
}

func TestRemovingWhatHoldsMessages(t *testing.T) {
	full := mediated + "max_messages = 1\n"
	b := Start(t, full)
	b.SendAll(3, Numbered("in", "Do", "route audit"))
	b.Send("in", "waiting", "Do", "retry 1000000")
	b.WaitDepth("in", "journal", 2)

	withoutAudit, _, _ := strings.Cut(mediated, "[[queue]]\nname = \"audit\"")
	refusedStart(t, b.TryRestart(withoutAudit), `1 message waits at the queue point of "audit"`, `2 messages wait in the journal of "in"`, "--discard")
	refusedStart(t, b.TryRestart(strings.Replace(full, "mediation = \"probe\"", "", 1)), `1 message waits at the mediation point of "in"`)
	b.Restart(full)
	b.Expect("audit", "0")

	b.Discard = true
	b.Restart(withoutAudit)
	b.Discard = false
	b.Restart(full)
	b.Send("audit", "new")
	b.Expect("audit", "new")
	b.WaitDepth("in", "journal", 0)
	b.WaitDepth("audit", "queue", 0)
}

// A new point's positions start again, and must not be taken for old ones.
func TestMediationRemovedAndAddedAgain(t *testing.T) {
	b := Start(t, mediated)
	for _, definition := range []string{strings.Replace(mediated, "mediation = \"probe\"", "", 1), mediated, mediated} {
		b.SendAll(50, Numbered("in"))
		b.Expect("in", Numbers(0, 50)...)
		b.WaitEmpty()
		b.Restart(definition)
	}
}

func TestBacklogBeyondMemorySurvivesRestart(t *testing.T) {
	const n = 30_000
	blocked := Probe + "[[queue]]\nname = \"in\"\nmediation = \"probe\"\n"
	b := Start(t, blocked+"properties = { do = \"retry 1000000\" }\n")
	b.SendAll(n, Numbered("in", "Pad", strings.Repeat("x", 600)))
	b.Restart(blocked)
	b.Expect("in", Numbers(0, n)...)
	b.WaitEmpty()
}
