package bus_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/client"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

// counted makes sends whose body and header n count from 0, with the header odd.
func counted(address string, headers ...string) func(int) *nats.Msg {
	return func(i int) *nats.Msg {
		return Msg(address, strconv.Itoa(i), append([]string{"n", strconv.Itoa(i), "odd", strconv.Itoa(i % 2)}, headers...)...)
	}
}

func at(destination, point, selector string) admin.Selection {
	return admin.Selection{Destination: destination, Point: point, Selector: selector}
}

func repair(action string, sel admin.Selection, to string) admin.RepairRequest {
	return admin.RepairRequest{Action: action, Selection: sel, All: true, To: to}
}

func states(messages []admin.Message) string {
	var all []string
	for _, m := range messages {
		all = append(all, string(m.Body)+" "+m.State+strings.Join(m.Subscriptions, "+")+m.BoundFor)
	}
	return strings.Join(all, ", ")
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %.500s, want %.500s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestBrowseShowsStatesAndConsumesNothing(t *testing.T) {
	b := Start(t, mediated+"max_messages = 1\n")
	b.SendAll(4, counted("in"))
	held := b.Pull("in", 2)
	b.Must(held[0].DoubleAck(t.Context()))
	b.SendAll(2, counted("in", "Do", "route audit"))
	stuck := b.Send("in", "stuck", "Do", "retry 1000000")
	b.Send("in", "behind")
	Eventually(t, "the retry", func() bool { return states(b.Browse(at("in", "mediation", ""))) == "stuck retrying, behind waiting" })
	b.WaitDepth("in", "journal", 1)

	same(t, states(b.Browse(at("in", "", ""))), "1 locked, 2 waiting, 3 waiting")
	same(t, states(b.Browse(at("in", "queue", "odd = 1"))), "1 locked, 3 waiting")
	same(t, states(b.Browse(at("in", "journal", ""))), "1 mediatedaudit")
	for id, want := range map[string]string{
		stuck.ID: "[{in mediation retrying}]", held[1].Headers().Get("Bus-Id"): "[{in queue locked}]", held[0].Headers().Get("Bus-Id"): "[]",
	} {
		var got []struct{ a, b, c string }
		for _, m := range Do(b.Client, admin.Locate, id) {
			got = append(got, struct{ a, b, c string }{m.Destination, m.Point, m.State})
		}
		same(t, got, want)
	}
	if meta, _ := b.Expect("in", "2", "3")[0].Metadata(); meta.NumDelivered != 1 {
		t.Errorf("it was delivered %d times", meta.NumDelivered)
	}
	Fails(b.Client, admin.Browse, admin.BrowseRequest{Selection: at("audit", "mediation", "")}, `"audit" has no mediation point`)
	Fails(b.Client, admin.Browse, admin.BrowseRequest{Selection: at("in", "", "n =")}, "selector: column")
	Fails(b.Client, admin.Locate, "123", "not a Bus-Id")
	Fails(b.Client, admin.Repair, admin.RepairRequest{Action: admin.Discard, Selection: at("in", "", " ")}, "say which messages")
}

func TestEveryPointCanBePagedLocatedAndRepaired(t *testing.T) {
	const n = 9000
	definition := mediated + "max_messages = 1\n" + plain
	for _, point := range []string{"queue", "mediation", "journal"} {
		t.Run(point, func(t *testing.T) {
			b := Start(t, definition)
			var headers []string
			if point == "mediation" {
				Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in", Paused: true})
			}
			if point == "journal" {
				b.Send("audit", "fills it")
				headers = []string{"Do", "route audit"}
			}
			b.SendAll(n, counted("in", headers...))
			b.WaitDepth("in", point, n)
			b.Restart(definition)
			all := b.Browse(at("in", point, ""))
			same(t, Bodies(all), Numbers(0, n))
			for _, i := range []int{0, 4095, 4096, 6000, n - 1} {
				found := Do(b.Client, admin.Locate, HeaderOf(all[i], "Bus-Id"))
				if len(found) != 1 || HeaderOf(found[0], "n") != strconv.Itoa(i) || found[0].Point != point {
					t.Errorf("message %d is at %v", i, found)
				}
			}

			b.Repair(repair(admin.Move, at("in", point, "n < 5000"), "q"), 5000)
			b.Repair(repair(admin.Discard, at("in", point, "n >= 5004 AND n < 5300 OR n > 5301"), ""), n-5006)
			b.Repair(admin.RepairRequest{Action: admin.Move, To: "q", Selection: admin.Selection{Destination: "in", Point: point, ID: HeaderOf(all[5002], "Bus-Id")}}, 1)
			b.Restart(definition)
			same(t, b.Point("in", point).Depth, 5)
			same(t, b.Expect("q", append(Numbers(0, 5000), "5002")...)[7].Headers().Get("Bus-Id"), HeaderOf(all[7], "Bus-Id"))

			Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in"})
			out := "in"
			if point == "journal" {
				b.Expect("audit", "fills it")
				out = "audit"
			}
			b.Send("in", "last", headers...)
			b.Expect(out, "5000", "5001", "5003", "5300", "5301", "last")
			b.WaitEmpty()
		})
	}
}

func TestMoveBesideAConsumerNeitherLosesNorDoubles(t *testing.T) {
	const n = 12_000
	b := Start(t, mediated+plain)
	b.SendAll(n, counted("q"))
	var mu sync.Mutex
	var got []string
	consuming, err := Connect(t, b.Conn.ConnectedUrl()).Consumer("q").Consume(func(m jetstream.Msg) {
		time.Sleep(100 * time.Microsecond)
		mu.Lock()
		got = append(got, string(m.Data()))
		mu.Unlock()
		_ = m.Ack()
	}, jetstream.PullMaxMessages(50))
	b.Must(err)
	defer consuming.Stop()
	moved := 0
	for _, selector := range []string{"odd = 1 AND n < 3000", ""} {
		total, err := client.Repair(t.Context(), b.Conn, repair(admin.Move, at("q", "", selector), "audit"), func(admin.Repaired) {})
		b.Must(err)
		moved += total.Count
	}
	b.WaitDepth("q", "queue", 0)
	b.Send("q", "end") // so that anything that was not taken out would come first
	b.WaitDepth("q", "queue", 0)
	mu.Lock()
	defer mu.Unlock()
	all := slices.Concat(got, Bodies(b.Browse(at("audit", "", ""))))
	if same(t, slices.Sorted(slices.Values(all)), slices.Sorted(slices.Values(append(Numbers(0, n), "end")))); moved == 0 || moved != n+1-len(got) {
		t.Errorf("%d were moved and %d consumed", moved, len(got))
	}
}

func TestLockedMessages(t *testing.T) {
	b := Start(t, mediated+plain)
	b.SendAll(4, counted("q"))
	b.Pull("q", 3)
	Contains(t, fmt.Sprint(b.Repair(repair(admin.Move, at("q", "", "n IN ('0', '3')"), "audit"), 1)), "unlock them first")
	b.Repair(repair(admin.Unlock, at("q", "", "n < 2"), ""), 2)
	same(t, states(b.Browse(at("q", "", ""))), "0 waiting, 1 waiting, 2 locked")
	same(t, b.Point("q", "queue").Locked, 1)
	b.Repair(repair(admin.Move, at("q", "", "n = 0"), "audit"), 1)
	b.Expect("q", "1") // long before ack_wait
	locked := repair(admin.Move, at("q", "", ""), "audit")
	locked.Locked = true
	b.Repair(locked, 1)
	b.Expect("audit", "3", "0", "2")
	b.Send("q", "next")
	b.Expect("q", "next")
	b.WaitEmpty()
}

func TestDiscardFreesAnOrderedQueueAndItsMediation(t *testing.T) {
	b := Start(t, Probe+"[[queue]]\nname = \"in\"\nmediation = \"probe\"\nordered = true\n")
	b.SendAll(2, counted("in"))
	poison := b.Send("in", "poison", "Do", "reject never")
	b.Send("in", "2")
	b.Must(b.Pull("in", 1)[0].Term())
	b.Repair(repair(admin.Discard, at("in", "", "n = 0"), ""), 1)
	b.Expect("in", "1")
	b.Repair(admin.RepairRequest{Action: admin.Discard, Selection: admin.Selection{Destination: "in", Point: "mediation", ID: poison.ID}}, 1)
	b.Expect("in", "2")
	b.WaitEmpty()
}

func TestMoveStopsAtAFullTarget(t *testing.T) {
	b := Start(t, mediated+"max_messages = 3\n"+plain)
	b.SendAll(5, counted("q"))
	total, err := client.Repair(t.Context(), b.Conn, repair(admin.Move, at("q", "", ""), "audit"), func(admin.Repaired) {})
	same(t, fmt.Sprint(total.Count, " ", err), `3 the queue point of "audit" is full: max_messages is 3`)
	b.Expect("audit", "0", "1", "2")
	b.Restart(mediated + plain)
	b.Repair(repair(admin.Move, at("q", "", "n = 4"), "in"), 1)
	b.Expect("in", "4")
	b.Expect("q", "3")
	b.WaitEmpty()
}

func TestReplayReturnsEachToWhereItFailed(t *testing.T) {
	broken := Probe + "[[queue]]\nname = \"in\"\nmediation = \"probe\"\nproperties = { do = \"%s\" }\n" + plain
	b := Start(t, fmt.Sprintf(broken, "append !"))
	b.Send("in", "consumer")
	b.Must(b.Pull("in", 1)[0].Term())
	b.WaitDepth("_exceptions", "queue", 1)
	b.Send("in", "lost", "Bus-Forward-Path", "later")
	b.WaitDepth("_exceptions", "queue", 2)
	b.Apply(fmt.Sprintf(broken, "reject it's-bad"))
	sent := b.Send("in", "handler", "Bus-Forward-Path", "q", "Bus-TTL", "1s")
	b.WaitDepth("_exceptions", "queue", 3)
	b.Send("_exceptions", "stray")
	reasons := Do(b.Client, admin.GetReasons, at("_exceptions", "", ""))
	if len(reasons.Reasons) != 3 || reasons.Others != 1 {
		t.Fatalf("the reasons are %+v", reasons)
	}
	same(t, Bodies(b.Browse(at("_exceptions", "", reasons.Reasons[0].Selector))), "[handler]")

	// One that fails again comes back once, and is not replayed for ever.
	time.Sleep(time.Second)
	left := b.Repair(repair(admin.Replay, at("_exceptions", "", ""), ""), 2)
	Contains(t, fmt.Sprint(left), "not exceptions", `"later" is not defined`)
	HasHeaders(t, b.Expect("in", "consumer!")[0], "Bus-Exception-Reason", "")
	b.WaitDepth("_exceptions", "queue", 3)

	b.Apply(fmt.Sprintf(broken, "append ?") + "[[queue]]\nname = \"later\"\n")
	b.Repair(repair(admin.Replay, at("_exceptions", "", ""), ""), 2)
	b.Expect("later", "lost!")
	m := b.Expect("q", "handler?")[0]
	HasHeaders(t, m, "Bus-Id", sent.ID, "Bus-Exception-Forward-Path", "")
	first, _ := time.Parse(time.RFC3339, m.Headers().Get("Bus-Time"))
	replayed, _ := time.Parse(time.RFC3339, m.Headers().Get("Bus-Replayed"))
	HasHeaders(t, m, "Bus-TTL", (replayed.Sub(first) + time.Second).String())
}

func TestAParkedMessageDoesNotSkipItsMediation(t *testing.T) {
	b := Start(t, mediated+plain)
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in", Paused: true})
	b.Send("in", "secret", "Do", "upper", "Bus-Forward-Path", "audit")
	b.Repair(repair(admin.Move, at("in", "mediation", ""), "q"), 1)
	same(t, HeaderOf(b.Browse(at("q", "", ""))[0], "Bus-Exception-Reason"), "moved")
	Do(b.Client, admin.Pause, admin.PauseRequest{Name: "in"})
	b.Repair(repair(admin.Replay, at("q", "", ""), ""), 1)
	b.Expect("audit", "SECRET")
}

func TestRepairingOneSubscriptionLeavesTheOthers(t *testing.T) {
	b := Start(t, prices+plain)
	b.SendAll(5, counted("prices/eu.coffee"))
	b.Must(b.Pull("prices:all", 1)[0].Term())
	b.WaitDepth("_exceptions", "queue", 1)
	live, err := b.Conn.SubscribeSync("bus.topic.prices.>")
	b.Must(err)
	b.Repair(repair(admin.Replay, at("_exceptions", "", ""), ""), 1)
	same(t, states(b.Browse(at("prices", "", "n < 2"))), "0 waitingeu.desk, 1 waitingall+eu.desk, 0 waitingall")
	if n, _, _ := live.Pending(); n > 0 {
		t.Error("live subscribers got the replay")
	}

	desk := func(selector string) admin.Selection {
		return admin.Selection{Destination: "prices", Subscription: "eu.desk", Selector: selector}
	}
	Fails(b.Client, admin.Repair, repair(admin.Move, at("prices", "", ""), "q"), "--subscription")
	Contains(t, fmt.Sprint(b.Repair(repair(admin.Move, desk("n <> 2"), "q"), 2)), "another subscription needs")
	b.Repair(repair(admin.Discard, at("prices", "", "n = 3"), ""), 1)
	b.Expect("q", "0", "1")
	b.Expect("prices:eu.desk", "2", "4")
	b.Expect("prices:all", "1", "2", "4", "0")
	b.WaitEmpty()
}

func TestTailSeesWhatConsumersTake(t *testing.T) {
	b := Start(t, mediated)
	for range 20 { // so that the shortcut is open
		b.Send("in", "before")
		b.Expect("in", "before")
	}
	for point, want := range map[string]string{"queue": "[A C]", "mediation": "[a c]"} {
		req := admin.BrowseRequest{Selection: at("in", point, "hide IS NULL")}
		req.After = Do(b.Client, admin.Tail, req).Next
		b.Send("in", "a", "Do", "upper")
		b.Send("in", "b", "hide", "1")
		b.Send("in", "c", "Do", "upper")
		b.Expect("in", "A", "b", "C")
		page := Do(b.Client, admin.Tail, req)
		same(t, fmt.Sprint(Bodies(page.Messages), page.Seen), want+" 0")
	}
}

func TestMoveKeepsAnOrderedQueueInOrder(t *testing.T) {
	b := Start(t, mediated+plain+"ordered = true\n")
	b.SendAll(2500, Numbered("q"))
	b.Pull("q", 1)
	all := repair(admin.Move, at("q", "", ""), "audit")
	Contains(t, fmt.Sprint(b.Repair(all, 0)), "must not overtake")
	b.Repair(repair(admin.Unlock, at("q", "", ""), ""), 1)
	b.Repair(all, 2500)
	b.Expect("audit", Numbers(0, 2500)...)
}
