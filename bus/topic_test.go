package bus_test

import (
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

const prices = Probe + `
[[topic_space]]
name = "prices"
mediation = "probe"
max_deliveries = 2
subscriptions = [
  { name = "all" },
  { name = "eu.desk", topic = "eu.>" },
  { name = "big", topic = "*.tea", selector = "amount > 100" },
]
`

func TestPublicationIsMediatedOnceThenFansOut(t *testing.T) {
	b := Start(t, prices)
	live, err := b.Conn.SubscribeSync("bus.topic.prices.eu.*")
	b.Must(err)
	_, err = b.JS.PublishMsg(t.Context(), &nats.Msg{Subject: "bus.publish.prices.eu.tea", Data: []byte("a"), Header: nats.Header{"amount": {"500"}, "Do": {"count"}}})
	b.Must(err)
	b.Send("prices/us.tea", "b", "amount", "5")
	b.Send("prices/us.tea", "c", "amount", "101", "Do", "set Bus-Topic eu.coffee")
	b.Send("prices", "d", "Bus-Topic", "us.tea", "amount", "1e3")

	b.Expect("prices:all", "a", "b", "c", "d")
	HasHeaders(t, b.Expect("prices:eu.desk", "a", "c")[0], "Calls", "1", "Bus-Topic", "eu.tea")
	HasHeaders(t, b.Expect("prices:big", "a", "d")[0], "Calls", "1")
	for _, want := range []string{"bus.topic.prices.eu.tea a", "bus.topic.prices.eu.coffee c"} {
		m, err := live.NextMsg(Patience)
		if b.Must(err); m.Subject+" "+string(m.Data) != want {
			t.Errorf("heard %s %s, want %s", m.Subject, m.Data, want)
		}
	}
	b.WaitEmpty()

	b.Refused(Msg("prices", "x"), "send to prices/TOPIC")
	b.Refused(&nats.Msg{Subject: "bus.publish._exceptions.a"}, "has no topics")
	b.Refused(&nats.Msg{Subject: "bus.publish.prices.a,b"}, "a comma")
	b.Send("prices/a", "lost topic", "Do", "del Bus-Topic")
	b.Send("prices/a", "path", "Do", "route _exceptions")
	for _, m := range b.Expect("_exceptions", "lost topic", "path") {
		HasHeaders(t, m, "Bus-Exception-Reason", "bad-path", "Bus-Exception-Destination", "prices")
	}
}

func TestSubscriptionsFailOnTheirOwn(t *testing.T) {
	b := Start(t, prices)
	b.Send("prices/eu.tea", "x", "amount", "500")
	b.Must(b.Pull("prices:all", 1)[0].Nak())
	b.Must(b.Pull("prices:eu.desk", 1)[0].Nak())
	b.Must(b.Pull("prices:eu.desk", 1)[0].Nak())
	HasHeaders(t, b.Expect("_exceptions", "x")[0], "Bus-Exception-Subscription", "eu.desk", "Bus-Exception-Attempts", "2", "Bus-Topic", "eu.tea")
	b.Must(b.Pull("prices:big", 1)[0].Term())
	HasHeaders(t, b.Expect("_exceptions", "x")[0], "Bus-Exception-Subscription", "big", "Bus-Exception-Point", "publication")
	b.Expect("prices:all", "x")
	b.WaitEmpty()
}

func TestSubscriptionThatIsBehind(t *testing.T) {
	const space = "[[topic_space]]\nname = \"s\"\nmax_messages = 100\nsubscriptions = [{ name = \"fast\" }, { name = \"slow\", topic = \"a\" }]\n"
	b := Start(t, space)
	for start := 0; start < 100; start += 20 {
		b.Send("s/b", "for fast alone")
		b.Expect("s:fast", "for fast alone")
		b.SendAll(20, func(i int) *nats.Msg { return Msg("s/a", strconv.Itoa(start+i)) })
		b.Expect("s:fast", Numbers(start, start+20)...)
	}
	b.Refused(Msg("s/a", "x"), `the publication point of "s" is full`)
	b.Restart(space)
	b.Expect("s:slow", Numbers(0, 100)...)
	b.WaitEmpty()
	Eventually(t, "the stream to be purged", func() bool { return storedIn(b, "T_s") == 1 })
}

func TestChangingSubscriptions(t *testing.T) {
	space := func(subscriptions string) string {
		return "[[topic_space]]\nname = \"s\"\nsubscriptions = [" + subscriptions + "]\n"
	}
	b := Start(t, space(""))
	b.Send("s/a", "for nobody")
	b.Restart(space(`{ name = "old" }`))
	b.Send("s/a", "1")
	b.Restart(space(`{ name = "old" }, { name = "new" }`))
	b.Send("s/a", "2")
	b.Expect("s:new", "2")
	for _, changed := range []string{`{ name = "new" }`, `{ name = "old", topic = "b" }`} {
		refusedStart(t, b.TryRestart(space(changed)), `2 messages wait for subscription "old"`)
	}
	b.Restart(space(`{ name = "old" }, { name = "new", selector = "k = 1" }`))
	b.Send("s/a", "3")
	b.Send("s/a", "4", "k", "1")
	b.Expect("s:new", "4")
	b.Expect("s:old", "1", "2", "3")
	b.Discard = true
	b.Restart(space(`{ name = "old", topic = "b" }`))
	b.Send("s/b", "5")
	b.Expect("s:old", "5")
	b.WaitEmpty()
}

func TestSubscriptionIsNotRemovedAheadOfItsMessages(t *testing.T) {
	space := Probe + "[[topic_space]]\nname = \"s\"\nmediation = \"probe\"\nmax_messages = 1\nsubscriptions = [{ name = \"a\", topic = \"a\" }"
	b := Start(t, space+`, { name = "b", topic = "b" }]`)
	sendWhenThereIsRoom(b, 2, func(i int) *nats.Msg { return Msg([]string{"s/a", "s/b"}[i], "x") })
	refusedStart(t, b.TryRestart(space+"]"), `1 message waits upstream, perhaps for subscription "b"`)
}

func TestMediationSelectorAndTopic(t *testing.T) {
	b := Start(t, prices+"[[mediation]]\nname = \"probe\"\ntopic = \"eu.>\"\nselector = \"amount > 1\"\nproperties = { do = \"upper\" }\n")
	sends := [][3]string{{"eu.a", "2", "A"}, {"eu.a", "1", "a"}, {"us.a", "2", "a"}, {"eu.b", "9", "A"}}
	b.SendAll(len(sends), func(i int) *nats.Msg { return Msg("prices/"+sends[i][0], "a", "amount", sends[i][1]) })
	b.Expect("prices:all", "A", "a", "a", "A")
	Eventually(t, "the counts", func() bool { c := b.Status("prices").Destinations[0].Counts; return c.Passed == 2 && c.Skipped == 2 })
}
