package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/internal/authority"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

const atC = Probe + "[[queue]]\nname = \"in\"\nmediation = \"probe\"\nexecution_point = \"c\"\n"

func TestRevisionsReachAMemberThatWasDown(t *testing.T) {
	t.Parallel()
	bus := StartCluster(t, atC)
	a := bus.At("a")
	bus.Stop("c")
	a.WaitDown("c")
	// Only the bus has this module.
	wasm, err := os.ReadFile(filepath.Join(bus.Dir, "probe.wasm"))
	a.Must(err)
	other := filepath.Join(bus.Dir, "other.wasm")
	a.Must(os.WriteFile(other, append(wasm, 0, 2, 1, 'x'), 0o600))
	bus.Apply("b", strings.Replace(atC, "probe.wasm", "other.wasm", 1)+"properties = { do = \"upper; route new\" }\n[[queue]]\nname = \"new\"\n")
	a.Must(os.Remove(other))
	a.Send("in", "first")
	a.Expect("new", "FIRST")

	bus.Start("c")
	c := bus.At("c")
	c.WaitWhole()
	c.Send("in", "second")
	c.Expect("new", "SECOND")
	if status := c.Status(""); status.Revision != 2 || c.Point("in", "mediation").Member != "c" {
		t.Errorf("member c came back as %+v", status)
	}

	// And a stop of all at once loses nothing.
	c.SendAll(50, Numbered("in", "Do", "route _exceptions"))
	for _, name := range bus.Names {
		bus.Members[name].Kill()
	}
	bus.Start(bus.Names...)
	bus.At("b").Expect("_exceptions", Numbers(0, 50)...)
}

func TestMembersAreAddedAndRetired(t *testing.T) {
	t.Parallel()
	const kept = "[[queue]]\nname = \"all\"\n[[queue]]\nname = \"single\"\nreplicas = 1\nexecution_point = \"a\"\n"
	bus := StartCluster(t, kept)
	bus.At("a").SendAll(100, Numbered("all"))
	bus.At("a").SendAll(100, Numbered("single"))
	restart := func(names ...string) {
		for _, name := range names {
			bus.Stop(name)
			bus.Start(name)
			bus.At(name).WaitWhole()
		}
	}

	bus.Names = append(bus.Names, "d")
	bus.Start("d")
	bus.At("d").Expect("all", Numbers(0, 10)...)
	for _, name := range []string{"a", "b", "c"} {
		bus.Stop(name)
		bus.Start(name)
	}
	bus.At("d").WaitWhole()

	bus.Definition = strings.Replace(kept, `"a"`, `"d"`, 1)
	bus.Apply("b", bus.Definition)
	bus.Names = bus.Names[1:]
	for _, name := range bus.Names {
		bus.Stop(name)
		bus.Start(name)
	}
	Eventually(t, "member a to be free", func() bool { return strings.Contains(bus.CLI("d", "status"), "unlisted, and alone stores 0 points") })
	bus.Stop("a")
	Eventually(t, "member a to be retired", func() bool {
		return slices.ContainsFunc(bus.Names, func(name string) bool { return strings.Contains(bus.Members[name].Log(), "retired a member") })
	})
	// Three are left, so one more may go.
	bus.At("d").WaitWhole()
	restart("b")
	bus.Stop("c")
	d := bus.At("d")
	d.WaitDown("c")
	d.Expect("all", Numbers(10, 100)...)
	d.Expect("single", Numbers(0, 100)...)
}

func TestAStandAloneBusBecomesAClusterByBackup(t *testing.T) {
	t.Parallel()
	const definition = Probe + "allow = { kv = [\"b\"] }\n[[queue]]\nname = \"in\"\nmediation = \"probe\"\n[[topic_space]]\nname = \"news\"\nsubscriptions = [{ name = \"all\" }]\n"
	bus := NewCluster(t, definition)
	bus.Names = []string{"a"}
	bus.Start("a")
	alone := bus.At("a")
	alone.SendAll(20, Numbered("in", "Do", "kv add b n 1"))
	alone.Send("news/x", "kept", "Nats-Msg-Id", "once")
	alone.WaitDepth("in", "queue", 20)
	bus.CLI("a", "backup", "bus.backup")
	bus.Stop("a")

	bus.Names = []string{"a", "b", "c"}
	refused := bus.Launch("a")
	if refused.Wait() == nil {
		t.Error("a stand-alone folder was taken for a member's")
	}
	Contains(t, refused.Log(), "stand-alone", "waypost backup", "waypost restore")
	alone.Must(os.Rename(filepath.Join(bus.Dir, "data"), filepath.Join(bus.Dir, "data.old")))
	bus.Start(bus.Names...)
	bus.CLI("b", "restore", "bus.backup")
	bus.CLI("c", "backup", "again.backup")
	bus.CLI("a", "restore", "--discard", "again.backup")
	c := bus.At("c")
	c.Expect("in", Numbers(0, 20)...)
	if !c.Send("news/x", "kept", "Nats-Msg-Id", "once").Duplicate {
		t.Error("the restore forgot an id")
	}
	c.Expect("news:all", "kept")
	sameSet(t, lines(bus.CLI("b", "kv", "get", "b", "n")), "20")
}

func TestRoutesNeedTheSecretAndUsersHoldAtEveryMember(t *testing.T) {
	t.Parallel()
	const secure = "tls = { cert = \"bus.pem\", key = \"bus.key\", ca = \"ca.pem\" }\n[[queue]]\nname = \"q\"\nexecution_point = \"a\"\n"
	bus := NewCluster(t, secure+Admin+User("ann", `send = ["q"]`))
	if err := authority.Write(bus.Dir, "bus"); err != nil {
		t.Fatal(err)
	}
	bus.Start("a", "b", "c")
	as := func(user, member string) *Client {
		return Connect(t, bus.Member(member).Listen, nats.RootCAs(filepath.Join(bus.Dir, "ca.pem")), nats.Timeout(Patience), nats.UserInfo(user, Password(user)))
	}
	ann, root := as("ann", "b"), as("admin", "c")
	ann.Send("q", "hello")
	ann.Refused(Msg("_exceptions", ""), "may not")
	HasHeaders(t, root.Expect("q", "hello")[0], "Bus-User", "ann")
	Do(root, admin.Apply, root.Applying(bus.Dir, secure+Admin))
	Eventually(t, "the removed user to be disconnected", ann.Conn.IsClosed)

	bus.Stop("c")
	path := filepath.Join(bus.Dir, bus.File("c"))
	text, err := os.ReadFile(path)
	root.Must(err)
	root.Must(os.WriteFile(path, []byte(strings.Replace(string(text), "only for the tests", "not the right secret", 1)), 0o600))
	stranger := Run(t, Binary(t), bus.Dir, "-c", path, "--member", "c")
	Eventually(t, "the refusal", func() bool { return strings.Contains(stranger.Log(), "cluster_secret") })
	as("admin", "a").WaitDown("c")
	Lacks(t, stranger.Log()+bus.Members["a"].Log(), "only for the tests", "not the right secret")
	Lacks(t, stranger.Log(), "member is up")
}

// With two replicas of three members, some points are served by a member that does not store them.
func TestPointsWithTwoReplicas(t *testing.T) {
	t.Parallel()
	var definition string
	var queues []string
	for i := range 6 {
		queues = append(queues, fmt.Sprint("q", i))
		definition += fmt.Sprintf("[[queue]]\nname = \"q%d\"\nreplicas = 2\nexecution_point = \"b\"\n", i)
	}
	bus := StartCluster(t, definition)
	a := bus.At("a")
	for _, at := range []*Client{a, bus.At("c")} {
		for _, queue := range queues {
			at.SendAll(20, Numbered(queue))
			for i := range 20 {
				at.Expect(queue, strconv.Itoa(i)) // each pull has a new inbox
			}
		}
	}
	a.WaitEmpty()
	bus.Stop("c")
	for _, queue := range queues {
		a.SendAll(20, Numbered(queue))
	}
	bus.Start("c")
	a.WaitWhole()
	for _, queue := range queues {
		a.Expect(queue, Numbers(0, 20)...)
	}
}

func TestALostDiskIsReplaced(t *testing.T) {
	t.Parallel()
	const all, single = "[[queue]]\nname = \"all\"\nexecution_point = \"c\"\n", "[[queue]]\nname = \"single\"\nreplicas = 1\nexecution_point = \"c\"\n"
	bus := StartCluster(t, all+single)
	a := bus.At("a")
	a.SendAll(20, Numbered("all"))
	a.Send("single", "lost")
	bus.Stop("c")
	a.Must(os.RemoveAll(filepath.Join(bus.Dir, "data", "c")))
	bus.Start("c")
	Contains(t, bus.CLI("a", "status", "single"), "unavailable", "damaged", "apply --discard")
	bus.Apply("a", all, "--discard")
	bus.Apply("a", all+single)
	a.Send("single", "new")
	a.Expect("single", "new")
	bus.At("c").Expect("all", Numbers(0, 20)...)
}
