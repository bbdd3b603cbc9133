package e2e

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

func lines(text string) []string { return strings.Fields(text) }

func sameSet(t *testing.T, got []string, want ...string) {
	t.Helper()
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got %.500s, want %.500s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func depths(c *Client, name, kind string) (text string) {
	for _, p := range c.Status(name).Destinations[0].Points {
		if p.Kind == kind {
			text += fmt.Sprint(p.Member, p.Depth)
		}
	}
	return text
}

func waitDepths(c *Client, name, kind, want string) {
	c.T.Helper()
	Eventually(c.T, name+" to hold "+want, func() bool { return depths(c, name, kind) == want })
}

const spread = Probe + `allow = { kv = ["b"] }
[[handler]]
name = "outside"
hook = true

[[queue]]
name = "wide"
partitions = ["a", "b", "c"]
mediation = "probe"
[[queue]]
name = "small"
partitions = ["a", "b"]
max_messages = 2
[[alias]]
name = "west"
target = "wide"
partitions = ["b"]
[[queue]]
name = "one"
execution_point = "c"
[[queue]]
name = "hooked"
mediation = "outside"
execution_point = "a"
[[queue]]
name = "ask"
mediation = "probe"
execution_point = "c"
properties = { do = "upper; reply; drop" }
[[topic_space]]
name = "news"
subscriptions = [{ name = "all" }, { name = "x", topic = "x" }]
`

// Each case leaves the bus empty, since starting one takes longer than any of them.
func TestClusterServesFromEveryMember(t *testing.T) {
	t.Parallel()
	shared := StartCluster(t, spread)
	run := func(name string, test func(t *testing.T, bus *Cluster, a, b, c *Client)) {
		t.Run(name, func(t *testing.T) {
			bus := *shared
			bus.T = t
			a := bus.At("a")
			test(t, &bus, a, bus.At("b"), bus.At("c"))
			a.WaitEmpty()
		})
	}
	run("a send without a key stays local, and receive gathers", func(t *testing.T, bus *Cluster, a, b, c *Client) {
		a.Send("wide", "1")
		c.Send("wide", "2")
		c.Send("wide", "3", "Nats-Msg-Id", "once")
		if !b.Send("wide", "3", "Nats-Msg-Id", "once").Duplicate {
			t.Error("a repeat through another member was stored")
		}
		waitDepths(b, "wide", "queue", "a1b0c2")
		sameSet(t, Bodies(b.Browse(admin.Selection{Destination: "wide"})), "1", "2", "3")
		sameSet(t, Bodies(b.Browse(admin.Selection{Destination: "wide", Member: "c"})), "2", "3")
		sameSet(t, lines(bus.CLI("b", "receive", "-n", "3", "wide")), "1", "2", "3")
	})
	run("a key has one partition, and keeps its order", func(t *testing.T, _ *Cluster, a, b, c *Client) {
		for i := range 90 {
			[]*Client{a, b, c}[i/30].Send("wide", strconv.Itoa(i), "Bus-Key", strconv.Itoa(i%30))
		}
		Eventually(t, "mediation", func() bool { return len(a.Browse(admin.Selection{Destination: "wide"})) == 90 })
		for _, member := range []string{"a", "b", "c"} {
			found := a.Browse(admin.Selection{Destination: "wide", Member: member})
			seen := map[string]int{}
			for _, m := range b.Take("wide+"+member, len(found)) {
				key, _ := strconv.Atoi(m.Headers().Get("Bus-Key"))
				if want := strconv.Itoa(key + 30*seen[strconv.Itoa(key)]); string(m.Data()) != want {
					t.Errorf("partition %s has %s where %s should be", member, m.Data(), want)
				}
				seen[strconv.Itoa(key)]++
			}
			if len(seen) == 0 || len(found) != 3*len(seen) {
				t.Errorf("partition %s has %d messages of %d keys", member, len(found), len(seen))
			}
		}
	})
	run("a full partition passes sends on", func(t *testing.T, bus *Cluster, a, _, _ *Client) {
		a.SendAll(4, Numbered("small"))
		a.Refused(Msg("small", "4"), "full")
		waitDepths(a, "small", "queue", "a2b2")
		sameSet(t, lines(bus.CLI("c", "receive", "-n", "4", "small")), Numbers(0, 4)...)
	})
	run("an alias keeps to its partitions", func(t *testing.T, bus *Cluster, a, _, _ *Client) {
		a.Send("wide", "local")
		a.Send("west", "1")
		a.Send("west", "2", "Bus-Key", "k")
		waitDepths(a, "wide", "queue", "a1b2c0")
		sameSet(t, lines(bus.CLI("a", "receive", "--wait", "200ms", "west")), "1", "2")
		a.Expect("wide+a", "local")
	})
	run("each subscription sees each publication once", func(t *testing.T, _ *Cluster, a, b, c *Client) {
		var live []*nats.Subscription
		for _, at := range []*Client{a, b, c} {
			sub, err := at.Conn.SubscribeSync("bus.topic.news.>")
			at.Must(err)
			at.Must(at.Conn.Flush())
			live = append(live, sub)
		}
		a.Send("news/x", "0")
		b.Send("news/y", "1")
		c.Send("news/x", "2")
		for _, sub := range live {
			for _, want := range Numbers(0, 3) {
				if m, err := sub.NextMsg(Patience); err != nil || string(m.Data) != want {
					t.Fatalf("a live subscriber got %v (%v), want %s", m, err, want)
				}
			}
		}
		b.Expect("news:all", "0", "1", "2")
		c.Expect("news:x", "0", "2")
	})
	run("a reply finds its temporary queue", func(t *testing.T, bus *Cluster, _, _, _ *Client) {
		sameSet(t, lines(bus.CLI("a", "request", "ask", "hello")), "HELLO")
	})
	run("a hook works from another member", func(t *testing.T, bus *Cluster, _, _, c *Client) {
		startHook(t, bus.Member("b").Listen, "outside", probeSource)
		c.Send("hooked", "x", "Do", "upper; print a-call")
		c.Expect("hooked", "X")
	})
	run("partitions share a counter", func(t *testing.T, bus *Cluster, a, b, c *Client) {
		for i := range 60 {
			[]*Client{a, b, c}[i%3].Send("wide", "", "Do", "kv next b ticket")
		}
		var tickets []string
		for _, member := range []string{"a", "b", "c"} {
			for _, m := range a.Take("wide+"+member, 20) {
				tickets = append(tickets, m.Headers().Get("Ticket"))
			}
		}
		sameSet(t, tickets, Numbers(0, 60)...)
		bus.CLI("a", "kv", "put", "b", "k", "v")
		sameSet(t, lines(bus.CLI("b", "kv", "get", "b", "k")+"\n"+bus.CLI("c", "kv", "get", "b", "ticket")), "v", "60")
	})
	run("messages are found, unlocked and moved from anywhere", func(t *testing.T, bus *Cluster, a, b, _ *Client) {
		id := a.Send("one", "0").ID
		a.Send("one", "1")
		b.Pull("one", 1)
		Contains(t, bus.CLI("b", "locate", id), "queue at c", "locked")
		Contains(t, bus.CLI("a", "unlock", "--all", "one"), "unlocked 1 message")
		Contains(t, bus.CLI("a", "move", "--all", "--to", "west", "one"), "moved 2 messages")
		waitDepths(a, "wide", "queue", "a0b2c0")
		a.Send("wide", "2")
		waitDepths(a, "wide", "queue", "a1b2c0")
		Contains(t, bus.CLI("c", "discard", "--all", "wide"), "discarded 3 messages")
	})
	run("tail watches every partition", func(t *testing.T, bus *Cluster, a, _, c *Client) {
		tail, seen := bus.Command("b", "tail", "-n", "2", "wide"), &strings.Builder{}
		tail.Stdout = seen
		says, err := tail.StderrPipe()
		a.Must(err)
		a.Must(tail.Start())
		_, _ = bufio.NewReader(says).ReadString('\n')
		a.Send("wide", "1")
		c.Send("wide", "2")
		a.Must(tail.Wait())
		sameSet(t, lines(seen.String()), "1", "2")
		bus.CLI("a", "receive", "-n", "2", "wide")
	})
	run("a pause holds at every member", func(t *testing.T, bus *Cluster, a, b, _ *Client) {
		bus.CLI("c", "pause", "wide")
		a.Send("wide", "1", "Do", "print seen-at-a")
		b.Send("wide", "2")
		waitDepths(a, "wide", "mediation", "a1b1c0")
		bus.CLI("a", "resume", "wide")
		sameSet(t, lines(bus.CLI("b", "receive", "-n", "2", "--wait", "10s", "wide")), "1", "2")
		Contains(t, bus.CLI("c", "logs"), "seen-at-a")
	})
	run("a partition that holds messages stays", func(t *testing.T, bus *Cluster, a, _, c *Client) {
		c.Send("wide", "kept")
		waitDepths(a, "wide", "queue", "a0b0c1")
		narrower := strings.Replace(spread, `["a", "b", "c"]`, `["a", "b"]`, 1)
		Contains(t, bus.CLIFails("a", bus.Applying(narrower)...), "--discard")
		a.Expect("wide+c", "kept")
		a.WaitEmpty()
		receive, got := bus.Command("c", "receive", "-n", "2", "--follow", "wide"), &strings.Builder{}
		receive.Stdout, receive.Stderr = got, got
		a.Must(receive.Start())
		a.Send("wide", "before")
		a.WaitEmpty()
		bus.Apply("b", narrower)
		c.Send("wide", "after")
		_ = receive.Wait()
		sameSet(t, lines(got.String()), "before", "after")
		waitDepths(c, "wide", "queue", "a0b0")
	})
}

const lonely = Probe + `
[[queue]]
name = "printer"
replicas = 1
execution_point = "c"
[[queue]]
name = "in"
mediation = "probe"
execution_point = "a"
properties = { do = "route printer" }
[[queue]]
name = "wide"
partitions = ["b", "c"]
replicas = 1
[[queue]]
name = "aside"
`

func TestRemotePointsHoldMessagesForAMemberThatIsDown(t *testing.T) {
	t.Parallel()
	bus := StartCluster(t, lonely)
	a, b := bus.At("a"), bus.At("b")
	b.Send("printer", "0")
	bus.Members["c"].Kill()
	a.WaitDown("c")

	b.SendAll(100, func(i int) *nats.Msg { return Msg("printer", strconv.Itoa(i+1), "Nats-Msg-Id", strconv.Itoa(i)) })
	if !b.Send("printer", "again", "Nats-Msg-Id", "0").Duplicate {
		t.Error("a remote point stored a repeat")
	}
	moved, discarded := b.Send("printer", "moved").ID, b.Send("printer", "discarded").ID
	mediated := a.Send("in", "mediated").ID
	a.Send("wide", "spare")
	waitDepths(a, "printer", "remote", "a1b102")
	Contains(t, bus.CLI("a", "status"), "remote at b", "its one replica is at member c", "down")
	Contains(t, bus.CLI("a", "locate", moved), "remote at b")
	Contains(t, bus.CLI("b", "locate", mediated), " at a")
	sameSet(t, Bodies(b.Browse(admin.Selection{Destination: "printer", Point: "remote", Member: "a"})), "mediated")
	Contains(t, bus.CLI("a", "move", "--point", "remote", "--id", moved, "--to", "aside", "printer"), "moved 1 message")
	Contains(t, bus.CLI("a", "discard", "--point", "remote", "--id", discarded, "printer"), "discarded 1 message")
	Contains(t, bus.CLI("a", "unlock", "--point", "remote", "--all", "printer"), "0 messages")
	Contains(t, bus.CLIFails("a", "receive", "wide"), "spare", "cannot be reached")
	Contains(t, bus.CLIFails("a", "backup", "whole.backup"), "would not be whole")
	Contains(t, bus.CLIFails("a", bus.Applying(Probe)...), "cannot be reached")

	// What they hold outlasts their own member.
	bus.Members["b"].Kill()
	bus.Start("b", "c")
	a = bus.At("a")
	a.WaitWhole()
	got := Bodies(a.Browse(admin.Selection{Destination: "printer"}))
	if direct := slices.DeleteFunc(slices.Clone(got), func(body string) bool { return body == "mediated" }); len(got) != 102 || !slices.Equal(direct, Numbers(0, 101)) {
		t.Errorf("the queue holds %q", got)
	}
	a.Expect("aside", "moved")
}
