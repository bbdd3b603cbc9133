package bus_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/runtime/kv"
)

const keeping = Probe + `allow = { kv = ["b"] }
[[mediation]]
name = "probe"
concurrency = 8
retry_wait = "1ms"
[[queue]]
name = "in"
mediation = "probe"
[[queue]]
name = "other"
mediation = "probe"
`

func putKey(b *Bus, key, value string) {
	w := kv.Write{Key: kv.Key{Name: key}, Value: kv.Value{Text: value, Found: true}}
	Do(b.Client, admin.WriteKeys, admin.WriteRequest{Bucket: "b", Writes: w.AppendTo(nil)})
}

func hasKey(b *Bus, key, want string) {
	b.T.Helper()
	req := admin.KeyRequest{Bucket: "b", Key: []byte(key)}
	if want == "" {
		Fails(b.Client, admin.GetKey, req, "no key")
	} else if got := Do(b.Client, admin.GetKey, req); string(got) != want {
		b.T.Errorf("%s is %.80q, want %.80q", key, got, want)
	}
}

func TestKVWritesFollowTheOutcome(t *testing.T) {
	b := Start(t, keeping)
	putKey(b, "rate", "7")
	b.Send("in", "x", "Do", "kv get b rate; kv put b rate 8; kv get b rate; kv delete b rate; kv get b rate; kv add b n 2; kv get b n")
	HasHeaders(t, b.Take("in", 1)[0], "Got", "true:7|true:8|false:|true:2")
	for _, end := range []string{"drop", "reject no", "panic no", "error no", "retry 2", "set Bus-Nonsense 1"} {
		b.Send("in", "x", "Do", "kv add b "+strings.Fields(end)[0]+" 1; "+end)
	}
	b.Take("_exceptions", 4)
	b.Take("in", 1)
	for range 2 {
		for key, want := range map[string]string{"rate": "", "n": "2", "drop": "1", "reject": "1", "panic": "", "error": "", "retry": "1", "set": ""} {
			hasKey(b, key, want)
		}
		b.Restart(keeping)
	}
}

func TestKVRefusalsNameTheCause(t *testing.T) {
	b := Start(t, keeping)
	putKey(b, "word", "seven")
	putKey(b, "top", "9223372036854775807")
	for do, want := range map[string]string{
		"kv get secret k":     `add "secret" to its allow.kv`,
		"kv add b word 1":     "word",
		"kv add b top 1":      "top",
		"kv fill b k 1048577": "over the limit of 1048576",
		"kv put b " + strings.Repeat("k", 1025) + " v": "over the limit of 1024",
		strings.Repeat("kv fill b k 1000000;", 5):      "one message may make",
	} {
		b.Send("in", "x", "Do", do)
		Contains(t, b.Take("_exceptions", 1)[0].Headers().Get("Bus-Exception-Detail"), want)
	}
	hasKey(b, "k", "")
}

func TestKVIsAsIfOneAtATime(t *testing.T) {
	const n = 1500
	b := Start(t, keeping)
	queues := []string{"in", "other"}
	b.SendAll(2*n, func(i int) *nats.Msg {
		own := queues[i%2]
		return Msg(own, strconv.Itoa(i/2), "Do", "kv get b "+own+"; kv add b "+own+" 1; kv add b all 1; kv next b ticket; retry "+strconv.Itoa(i%211/210))
	})
	var all []int
	for _, queue := range queues {
		var tickets []int
		for i, m := range b.Expect(queue, Numbers(0, n)...) {
			if got := m.Headers().Get("Got"); i > 0 && got != fmt.Sprint("true:", i) {
				t.Fatalf("message %d of %s saw %s", i, queue, got)
			}
			ticket, _ := strconv.Atoi(m.Headers().Get("Ticket"))
			tickets = append(tickets, ticket)
		}
		if all = append(all, tickets...); !slices.IsSorted(tickets) {
			t.Errorf("the tickets of %s are out of order", queue)
		}
	}
	if slices.Sort(all); len(slices.Compact(all)) != 2*n || all[2*n-1] != 2*n-1 {
		t.Errorf("a ticket was given twice or skipped")
	}
	hasKey(b, "all", strconv.Itoa(2*n))
}

// Lone sends take the shortcut.
func TestKVCountsLoneSendsOnce(t *testing.T) {
	b := Start(t, keeping)
	for i := range 100 {
		for range 2 {
			b.Send("in", "x", "Do", "kv next b ticket", "Nats-Msg-Id", strconv.Itoa(i))
		}
		HasHeaders(t, b.Take("in", 1)[0], "Ticket", strconv.Itoa(i))
		b.Send("in", "x", "Do", "kv get b ticket")
		HasHeaders(t, b.Take("in", 1)[0], "Got", fmt.Sprint("true:", i+1))
	}
	if p := b.Point("in", "journal"); p.Entered > 200 {
		t.Errorf("the journal counts %d messages", p.Entered)
	}
}

func TestKVLogDoesNotGrowWithWrites(t *testing.T) {
	b := Start(t, keeping)
	putKey(b, "old", "kept")
	big := strings.Repeat("x", kv.MaxValue-2)
	for i := range 60 {
		putKey(b, "big", big+strconv.Itoa(i))
	}
	b.Restart(keeping)
	Eventually(t, "the log to shrink", func() bool { return b.Stream(string(message.KV)).Bytes < 25<<20 })
	b.Restart(keeping)
	hasKey(b, "old", "kept")
	hasKey(b, "big", big+"59")
}

func TestBackupHoldsKeys(t *testing.T) {
	b := Start(t, keeping)
	putKey(b, "\xff", "\x00")
	b.Send("in", "x", "Do", "kv add b n 5")
	b.Take("in", 1)
	file := takeBackup(b)

	other := Start(t, keeping)
	putKey(other, "mine", "1")
	Fails(other.Client, admin.Restore, restoring(other, file, false), `bucket "b" has keys`, "--discard")
	Do(other.Client, admin.Restore, restoring(other, file, true))
	other.Restart(keeping)
	hasKey(other, "mine", "")
	hasKey(other, "\xff", "\x00")
	hasKey(other, "n", "5")
}

func TestTryReadsKeysAndWritesNone(t *testing.T) {
	b := Start(t, keeping)
	putKey(b, "n", "4")
	out := Do(b.Client, admin.Try, admin.TryRequest{Destination: "in", Message: message.JSON{Headers: map[string]message.Values{"Do": {"kv add b n 1"}}}})
	if len(out.Outcome.KV) != 1 || *out.Outcome.KV[0].Value != "5" {
		t.Errorf("it would write %+v", out.Outcome)
	}
	hasKey(b, "n", "4")
}

func TestKeysAreListedInPages(t *testing.T) {
	b := Start(t, keeping)
	want := Numbers(10, 22)
	for _, key := range append(want, "9") {
		putKey(b, key, strings.Repeat("x", kv.MaxValue))
	}
	for prefix, want := range map[string][]string{"": append(want, "9"), "1": want[:10]} {
		var got []string
		for req, before := (admin.KeyRequest{Bucket: "b", Prefix: prefix}), -1; before < len(got); {
			before = len(got)
			b.Must(kv.Unpack(Do(b.Client, admin.ListKeys, req), func(w kv.Write) { got, req.Key = append(got, w.Name), []byte(w.Name) }))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q lists %v", prefix, got)
		}
	}
}
