package bus_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/revision"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

// underLoad sends to one queue and takes from another while during runs. It
// checks that every message comes once and in order, and gives each to check.
func underLoad(b *Bus, to, from string, check func(jetstream.Msg), during func()) {
	b.T.Helper()
	var sent, got atomic.Int64
	consuming, err := Connect(b.T, b.Conn.ConnectedUrl()).Consumer(from).Consume(func(m jetstream.Msg) {
		if want := strconv.FormatInt(got.Load(), 10); m.Headers().Get("N") != want {
			b.T.Errorf("message %s came in place of %s", m.Headers().Get("N"), want)
		}
		check(m)
		_ = m.Ack()
		got.Add(1)
	})
	b.Must(err)
	defer consuming.Stop()
	ctx, stop := context.WithCancel(context.Background())
	done, producer := make(chan struct{}), Connect(b.T, b.Conn.ConnectedUrl())
	go func() {
		defer close(done)
		for round := 0; ctx.Err() == nil && !b.T.Failed(); round++ {
			n := []int{1, 1, 1, 300}[round%4] // lone sends take the shortcut
			producer.SendAll(n, func(int) *nats.Msg { return Msg(to, "", "N", strconv.FormatInt(sent.Add(1)-1, 10)) })
			for sent.Load()-got.Load() > 3000 && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}
	}()
	func() {
		defer func() { stop(); <-done }()
		during()
	}()
	Eventually(b.T, "every message", func() bool { return got.Load() >= sent.Load() })
	b.WaitEmpty()
}

func twoSteps(version string) string {
	return fmt.Sprintf(`
[[handler]]
name = "first"
module = "probe.wasm"
properties = { do = "append %[1]s" }
[[handler]]
name = "second"
module = "probe.wasm"
properties = { do = "append -%[1]s" }
[[list]]
name = "both"
handlers = { 1 = "first", 2 = "second" }
[[queue]]
name = "in"
mediation = "both"
`, version)
}

func TestChangesUnderLoadLoseAndMixNothing(t *testing.T) {
	b := Start(t, twoSteps("a"))
	var last atomic.Value
	var versions []string
	await := func(version string) {
		Eventually(t, "version "+version, func() bool { return last.Load() == version })
	}
	underLoad(b, "in", "in", func(m jetstream.Msg) {
		if last.Swap(string(m.Data())) != string(m.Data()) {
			versions = append(versions, string(m.Data()))
		}
	}, func() {
		await("a-a")
		b.Apply(twoSteps("b"))
		await("b-b")
		Do(b.Client, admin.Deploy, b.Deploying("second", testguest.Tiny(2)))
		await("\x00\x00")
		Do(b.Client, admin.Rollback, admin.RollbackRequest{})
		await("b-b")
		Do(b.Client, admin.Rollback, admin.RollbackRequest{})
		await("a-a")
		Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Release: true})
		await("")
		Eventually(t, "the mediation point to go", func() bool { return len(b.Status("in").Destinations[0].Points) == 1 })
		Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Mediation: "first"})
		await("a")
		b.Apply(twoSteps("c") + "[[queue]]\nname = \"new\"\n")
		await("c-c")
	})
	if want := []string{"a-a", "b-b", "\x00\x00", "b-b", "a-a", "", "a", "c-c"}; !slices.Equal(versions, want) {
		t.Errorf("the versions came as %q, want %q", versions, want)
	}
}

// The second queue gets its messages from the first one's journal, not from the door.
func TestMediatingDownstreamUnderLoadKeepsOrder(t *testing.T) {
	b := Start(t, Probe+"[[queue]]\nname = \"in\"\nmediation = \"probe\"\nforward_path = [\"out\"]\n[[queue]]\nname = \"out\"\n")
	underLoad(b, "in", "out", func(jetstream.Msg) {}, func() {
		for i := range 8 {
			Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "out", Mediation: "probe"})
			Do(b.Client, admin.Pause, admin.PauseRequest{Name: "out", Paused: true})
			Do(b.Client, admin.Pause, admin.PauseRequest{Name: "out"})
			Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "out", Release: i%2 == 0})
		}
	})
}

func TestBadChangeLeavesTheBusAsItWas(t *testing.T) {
	b := Start(t, twoSteps("a"))
	b.Send("in", "kept")
	Fails(b.Client, admin.Deploy, b.Deploying("first", []byte("not wasm")), `handler "first"`, "new.wasm is not")
	Fails(b.Client, admin.Apply, b.Applying(b.Dir, strings.Replace(twoSteps("b"), "\n[[list", "\nmemory = \"64KiB\"\n[[list", 1)), "other.toml:", "raise the handler's memory")
	Fails(b.Client, admin.Apply, b.Applying(b.Dir, twoSteps("b")+"mediaton = 1"), `other.toml:18: queue "in": unknown key "mediaton"`)
	Fails(b.Client, admin.Apply, b.Applying(b.Dir, plain), `1 message waits at the queue point of "in"`, "--discard")
	Fails(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Mediation: "bath"}, `did you mean "both"`)
	Fails(b.Client, admin.Rollback, admin.RollbackRequest{}, "none to go back to")
	Fails(b.Client, admin.Rollback, admin.RollbackRequest{Revision: 7}, "no revision 7")

	dry := b.Applying(b.Dir, plain)
	dry.DryRun = true
	Contains(t, fmt.Sprint(Do(b.Client, admin.Apply, dry)), `queue "q" added`, `queue "in" removed`, "would be refused without --discard, for 1 message at")
	b.Refused(Msg("q", ""), "not defined")
	b.Send("in", "new")
	b.Expect("in", "kepta-a", "newa-a")
	if n, modules := b.Status("").Revision, Do(b.Client, admin.ListModules, admin.None{}); n != 1 || len(modules) != 1 {
		t.Errorf("revision %d, with modules %v", n, modules)
	}
}

func TestRunAppliesOnlyWhatChangedInTheFile(t *testing.T) {
	b := Start(t, twoSteps("a")+plain)
	Do(b.Client, admin.Deploy, b.Deploying("first", testguest.Tiny(1)))
	Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "q", Mediation: "second"})
	expect := func(in, q string, revision int) {
		t.Helper()
		b.Send("in", "")
		b.Send("q", "")
		b.Expect("in", in)
		if b.Expect("q", q); b.Status("").Revision != revision {
			t.Errorf("revision %d runs, want %d", b.Status("").Revision, revision)
		}
	}
	b.Restart(twoSteps("a") + plain)
	expect("\x00-a", "-a", 3)
	Contains(t, b.Log(), "differs from its file", `the handler \"first\" and the queue \"q\"`)

	b.Restart(twoSteps("b") + plain + "ack_wait = \"9s\"") // other keys of the same tables
	expect("\x00-b", "-b", 4)

	withoutSecond := strings.ReplaceAll(twoSteps("b"), "second", "third") + plain
	refusedStart(t, b.TryRestart(withoutSecond), `queue "q": mediation "second" is not defined`, "run --apply")

	b.Restart(twoSteps("b") + plain)
	own := b.Applying(b.Dir, twoSteps("c")+plain)
	own.File = b.File(twoSteps("c") + plain)
	Do(b.Client, admin.Apply, own)
	expect("c-c", "", 6)
	Do(b.Client, admin.Rollback, admin.RollbackRequest{})
	b.Restart(twoSteps("c") + plain)
	expect("\x00-b", "-b", 7)

	b.Stop()
	b.Must(os.WriteFile(filepath.Join(b.Dir, "probe.wasm"), testguest.Tiny(3), 0o600))
	b.Restart(twoSteps("c") + plain)
	expect("\x00\x00\x00", "\x00\x00\x00", 8)
}

func TestVariablesAreNeverStored(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	b := Start(t, twoSteps("${SECRET}"))
	b.Send("in", "")
	b.Expect("in", "hunter2-hunter2")
	shown := fmt.Sprint(Do(b.Client, admin.Export, 0), Do(b.Client, admin.GetHistory, admin.None{}), b.Status(""), b.Log())
	if Contains(t, shown, "${SECRET}"); strings.Contains(shown, "hunter2") {
		t.Errorf("the secret is in %s", shown)
	}
	t.Setenv("SECRET", "new")
	b.Restart(twoSteps("${SECRET}"))
	b.Send("in", "")
	b.Expect("in", "new-new")
}

func TestPauseAndRelease(t *testing.T) {
	definition := mediated + "max_messages = 2\n"
	b := Start(t, definition)
	for range 20 { // so that the shortcut is open
		b.Send("in", "warm")
		b.Expect("in", "warm")
	}
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in", Paused: true})
	Fails(b.Client, admin.Pause, admin.PauseRequest{Name: "audit", Paused: true}, "has no mediation")
	for i := range 5 {
		b.Send("in", strconv.Itoa(i), "Do", "append x", "Bus-Forward-Path", "audit")
	}
	b.Restart(definition)
	if p := b.Point("in", "mediation"); p.Depth != 5 || p.State != admin.StatePaused || p.Oldest <= 0 {
		t.Errorf("the point is %+v", p)
	}
	Fails(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in"}, "5 messages wait at the mediation point", "unmediate --release in")

	// The full target keeps them at the point, across a restart, and later sends stay behind them.
	Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Release: true})
	b.WaitDepth("in", "journal", 3)
	b.Restart(definition)
	b.Send("in", "5", "Bus-Forward-Path", "audit")
	b.Expect("audit", Numbers(0, 6)...)
	Eventually(t, "the mediation point to go", func() bool { return len(b.Status("in").Destinations[0].Points) == 1 })

	Do(b.Client, admin.Mediate, admin.MediateRequest{Destination: "in", Mediation: "probe"})
	b.Send("in", "not paused", "Do", "upper")
	b.Expect("in", "NOT PAUSED")
}

func TestConsumersKeepTheirMessagesThroughAnApply(t *testing.T) {
	space := "[[topic_space]]\nname = \"s\"\nsubscriptions = [{ name = \"a\" }%s]\n"
	b := Start(t, plain+fmt.Sprintf(space, ""))
	b.SendAll(2, Numbered("q"))
	b.Send("s/t", "old")
	held := b.Pull("q", 1)[0]
	b.Apply(plain + "ack_wait = \"1m\"\nmax_messages = 2\n" + fmt.Sprintf(space, `, { name = "b" }`))
	if p := b.Point("q", "queue"); p.Locked != 1 || b.Consumer("q").CachedInfo().Config.AckWait != time.Minute {
		t.Errorf("the point is %+v", p)
	}
	b.Refused(Msg("q", ""), "full")
	b.Must(held.Ack())
	b.Expect("q", "1")
	b.Send("s/t", "new")
	b.Expect("s:a", "old", "new")
	Fails(b.Client, admin.Rollback, admin.RollbackRequest{}, `1 message waits for subscription "b"`)
	Contains(t, fmt.Sprint(Do(b.Client, admin.Rollback, admin.RollbackRequest{Discard: true}).Notes), `discarded 1 message for subscription "b"`)

	b.Apply(plain + "storage = \"memory\"\n")
	b.Send("q", "in memory")
	b.Apply(plain + "storage = \"memory\"\nack_wait = \"5s\"\n")
	b.Expect("q", "in memory")
}

func TestDeploysLevelOff(t *testing.T) {
	b := Start(t, mediated)
	measure := func(from, to int) (goroutines int, heap uint64) {
		for n := from; n < to; n++ {
			Do(b.Client, admin.Deploy, b.Deploying("probe", testguest.Tiny(n)))
			b.Send("in", "")
			b.Expect("in", string(make([]byte, n)))
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return runtime.NumGoroutine(), m.HeapObjects
	}
	goroutines, objects := measure(0, 100)
	if g, o := measure(100, 200); g > goroutines+10 || o > objects+objects/10 {
		t.Errorf("goroutines went from %d to %d, and objects from %d to %d", goroutines, g, objects, o)
	}
	modules, history := Do(b.Client, admin.ListModules, admin.None{}), Do(b.Client, admin.GetHistory, admin.None{})
	if h := b.Status("").Handlers[0]; len(modules) != revision.Kept || len(history) != revision.Kept || h.Instances != 1 || h.Outcomes["pass"] != 200 {
		t.Errorf("%d modules, %d revisions, and the handler is %+v", len(modules), len(history), h)
	}
}

func TestMediatingAHopWaitsForThoseHeldUpBeyondIt(t *testing.T) {
	b := Start(t, Probe+`[[queue]]
name = "a"
mediation = "probe"
forward_path = ["s", "c"]
[[service]]
name = "s"
[[queue]]
name = "c"
max_messages = 1`)
	b.SendAll(3, Numbered("a"))
	b.WaitDepth("a", "journal", 2)
	hop := admin.MediateRequest{Destination: "s", Mediation: "probe"}
	Fails(b.Client, admin.Mediate, hop, `2 messages wait in the journal of "a"`, "overtaken")
	b.Expect("c", "0", "1", "2")
	Do(b.Client, admin.Mediate, hop)
}
