package e2e

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestKillKeepsCountersExact(t *testing.T) {
	definition := Probe + "allow = { kv = [\"b\"] }\nproperties = { do = \"kv add b n 1; kv next b ticket\" }\n[[mediation]]\nname = \"probe\"\nconcurrency = 2\n"
	for _, name := range entrances {
		definition += "[[queue]]\nname = \"" + name + "\"\nmediation = \"probe\"\n"
	}
	dir, random := Folder(t, definition), rand.New(rand.NewPCG(*seed, 0))
	tr := &trial{acked: map[string]int{}, sent: map[string]int{}}
	var c *Client
	for life, last := 0, *kills/2; life <= last; life++ {
		p := Run(t, Binary(t), dir)
		c = Connect(t, p.URL(t))
		ctx, cancel := context.WithCancel(t.Context())
		var producers sync.WaitGroup
		for _, entrance := range entrances {
			producers.Go(func() { tr.produce(ctx, c.JS, entrance, []int{1, 20, 200}[life%3], life == last) })
		}
		if life < last {
			time.Sleep(time.Duration(50+random.IntN(200)) * time.Millisecond)
			p.Kill()
			cancel()
		}
		producers.Wait()
		cancel()
	}
	tickets := map[string]bool{}
	for _, entrance := range entrances {
		for _, m := range c.Expect(entrance, Numbers(0, tr.sent[entrance])...) {
			tickets[m.Headers().Get("Ticket")] = true
		}
	}
	want := tr.sent[entrances[0]] + tr.sent[entrances[1]]
	for _, key := range []string{"n", "ticket"} {
		if got := Do(c, admin.GetKey, admin.KeyRequest{Bucket: "b", Key: []byte(key)}); string(got) != strconv.Itoa(want) || len(tickets) != want {
			t.Errorf("after %d messages, %s is %s and there are %d tickets", want, key, got, len(tickets))
		}
	}
	t.Logf("%d messages", want)
}
