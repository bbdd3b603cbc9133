package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/sdk/abi"
)

var routesBus = Probe + `
[[handler]]
name = "price"
hook = true
[[queue]]
name = "orders"
[[queue]]
name = "vault"
[[queue]]
name = "replies"
[[queue]]
name = "onward"
forward_path = ["vault"]
[[queue]]
name = "checked"
mediation = "probe"
[[queue]]
name = "hooked"
mediation = "price"
[[queue]]
name = "invoices"
external_mediation = true
[[topic_space]]
name = "prices"
[[topic_space]]
name = "news"
[[alias]]
name = "TEA"
target = "prices/tea"
` + Admin + User("shop", `send = ["orders", "replies", "onward", "checked", "hooked", "invoices", "TEA"]`, `receive = ["TEA"]`) +
	User("other", `send = ["orders"]`, `receive = ["orders", "news"]`) + User("worker", `mediate = ["price", "invoices"]`)

func subscribe(c *Client, subject string) *nats.Subscription {
	c.T.Helper()
	sub, err := c.Conn.SubscribeSync(subject)
	c.Must(err)
	c.Must(c.Conn.Flush())
	return sub
}

func nextOf(c *Client, sub *nats.Subscription) *nats.Msg {
	c.T.Helper()
	m, err := sub.NextMsg(Patience)
	c.Must(err)
	return m
}

// heard returns the subjects that a subscription has had, up to one that the client sends to itself.
func heard(c *Client, sub *nats.Subscription) string {
	c.T.Helper()
	c.Must(c.Conn.Publish("the.end", nil))
	var subjects []string
	for m := nextOf(c, sub); m.Subject != "the.end"; m = nextOf(c, sub) {
		subjects = append(subjects, m.Subject)
	}
	return strings.Join(subjects, " ")
}

var quiet = nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})

func TestNoWayRoundASendRight(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, routesBus)
	shop, root := s.As("shop", quiet), s.As("admin")
	for _, header := range []string{"Bus-Forward-Path", "Bus-Reply-To"} {
		for _, address := range []string{"vault", "vault@BUS", "replies, vault", "_temporary/x,vault", "prices/tea"} {
			shop.Refused(Msg("orders", "x", header, address), "403", "which is in "+header)
		}
		shop.Refused(Msg("orders", "x", header, "replies", header, "vault"), "403")
		shop.Refused(Msg("orders", "x", strings.ToLower(header), "vault"), "case-sensitive")
	}
	shop.Refused(Msg("TEA/coffee", "x"), "TEA")

	// The bus answers on a reply subject, which must not make it the sender.
	live := subscribe(root, "bus.topic.>")
	for _, reply := range []string{"bus.send.vault", "bus.send.replies", "bus.topic.news.x", "bus.publish.news.x", "$JS.API.STREAM.PURGE.Q_orders", "_WP.temporary.admin.x"} {
		shop.Must(shop.Conn.PublishRequest("bus.send.orders", reply, []byte("x")))
		shop.Must(shop.Conn.PublishRequest("bus.admin.status", reply, nil))
	}
	shop.Must(shop.Conn.Publish("bus.send.vault", []byte("unacked")))
	shop.Send("orders", "last")
	root.Expect("orders", "x", "x", "x", "x", "x", "last") // NATS itself refuses the reply subject of JetStream's
	shop.Send("TEA", "first", "Bus-Topic", "coffee")
	if m := nextOf(root, live); m.Subject != "bus.topic.prices.tea" || m.Header.Get("Bus-Topic") != "tea" {
		t.Errorf("the first live message is on %s, with %v", m.Subject, m.Header)
	}

	// Paths in the definition and a handler's need no right.
	shop.Send("onward", "by the definition")
	shop.Send("checked", "by a handler", "Do", "route vault")
	shop.Send("orders", "by right", "Bus-Forward-Path", "replies")
	root.Expect("vault", "by the definition", "by a handler")
	root.Expect("replies", "by right")
	root.WaitEmpty()
	Contains(t, s.Log(), "refused a send that asked for no ack")
}

func TestTheBusOwnsItsSubjects(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, routesBus)
	for _, user := range []string{"shop", "admin"} {
		violations := make(chan error, 10)
		c := s.As(user, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { violations <- err }))
		c.Must(c.Conn.Publish("bus.topic.prices.tea", nil))
		subjects := []string{"bus.send.orders", "bus.publish.prices.tea", "bus.mediated.invoices", "bus.admin.status", "$JS.API.INFO", "_WP.temporary.shop.x"}
		for _, subject := range subjects {
			subscribe(c, subject)
		}
		Eventually(t, "each violation", func() bool { return len(violations) == 1+len(subjects) })
		for _, subject := range append([]string{"bus.topic.prices.tea"}, subjects...) {
			Contains(t, (<-violations).Error(), "Permissions Violation", subject)
		}
	}
}

func TestTheBusSaysWhoSent(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, routesBus)
	shop, other, root := s.As("shop"), s.As("other"), s.As("admin")
	forged := other.Send("orders", "first", "Nats-Msg-Id", "1")
	ack := shop.Send("orders", "second", "Nats-Msg-Id", "1", "Bus-Id", forged.ID, "Bus-User", "admin", "Bus-Exception-Reason", "x", "Bus-Exception-Destination", "vault")
	if again := shop.Send("orders", "third", "Nats-Msg-Id", "1"); ack.Duplicate || ack.ID == forged.ID || !again.Duplicate {
		t.Errorf("the acks are %+v, %+v and %+v", forged, ack, again)
	}
	msgs := root.Expect("orders", "first", "second")
	HasHeaders(t, msgs[0], "Bus-User", "other")
	HasHeaders(t, msgs[1], "Bus-User", "shop", "Bus-Id", ack.ID, "Bus-Exception-Reason", "", "Bus-Exception-Destination", "")
	shop.Refused(Msg("orders", "x", "bus-user", "admin"), "Bus-User")

	shop.Send("checked", "x", "Do", "set Bus-User admin; send replies; route vault")
	HasHeaders(t, root.Take("vault", 1)[0], "Bus-User", "shop")
	HasHeaders(t, root.Take("replies", 1)[0], "Bus-User", "shop")
}

func TestUsersHearOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, routesBus)
	shop, root := s.As("shop"), s.As("admin")
	listeners, subs := map[string]*Client{}, map[string]*nats.Subscription{}
	for _, user := range []string{"other", "worker"} {
		listeners[user] = s.As(user, quiet)
		subs[user] = subscribe(listeners[user], ">")
	}
	everything, tea, mine := subscribe(root, "bus.topic.>"), subscribe(shop, "bus.topic.prices.>"), subscribe(shop, "bus.topic._temporary.mine")

	shop.Must(shop.Conn.Publish("plain", nil))
	shop.Send("orders", "question", "Bus-Reply-To", "_temporary/mine")
	root.Send(root.Take("orders", 1)[0].Headers().Get("Bus-Reply-To"), "answer")
	if m := nextOf(shop, mine); string(m.Data) != "answer" {
		t.Errorf("the reply is %q", m.Data)
	}
	shop.Refused(Msg("orders", "x", "Bus-Forward-Path", "_temporary/mine"), `may not receive from "orders", as a forward path to a temporary queue would`)
	// Or a user with no right at all could fill the exception destination.
	shop.Refused(Msg("_temporary/mine", "x", "Bus-Forward-Path", "_temporary/mine"), "can only come last")
	for _, address := range []string{"prices/coffee", "prices/tea", "news/today"} {
		root.Send(address, "x")
		if m := nextOf(root, everything); m.Subject != "bus.topic."+strings.Replace(address, "/", ".", 1) {
			t.Errorf("an admin heard %s", m.Subject)
		}
	}
	if m := nextOf(shop, tea); m.Subject != "bus.topic.prices.tea" {
		t.Errorf("an alias for one topic let in %s", m.Subject)
	}
	if first := nextOf(listeners["other"], subs["other"]); first.Subject != "bus.topic.news.today" {
		t.Errorf("another user heard %s", first.Subject)
	}
	for user, c := range listeners {
		if subjects := heard(c, subs[user]); subjects != "" {
			t.Errorf("%s heard %s", user, subjects)
		}
	}
}

func TestAnAckNeedsTheRight(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, routesBus)
	shop, other := s.As("shop"), s.As("other")
	shop.Send("orders", "kept")
	m := other.Pull("orders", 1)[0]
	for _, answer := range []string{"+ACK", "+TERM"} {
		shop.Must(shop.Conn.Publish(m.Reply(), []byte(answer)))
	}
	shop.Status("") // its answer follows those
	other.Must(m.Nak())
	other.Expect("orders", "kept")
}

func TestAHookWorkerHasOnlyItsOwnRights(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, routesBus)
	shop, root, worker := s.As("shop"), s.As("admin"), s.As("worker")
	for _, c := range []*Client{shop, root} {
		subscribe(c, "bus.hook.price")
	}
	shop.Send("hooked", "x", "Bus-Forward-Path", "replies")
	Eventually(t, "the lack of a worker", func() bool { return strings.Contains(root.Point("hooked", "mediation").Blocker, "has no worker") })

	requests := subscribe(worker, "bus.hook.price")
	m := nextOf(worker, requests)
	shop.Must(shop.Conn.Publish(m.Reply, []byte("not a worker's")))
	shop.Status("")
	for address, want := range map[string]string{"vault": "may not send", "replies": abi.OK} {
		call := abi.Pack(abi.OpSend, address, "Bus-User: admin\r\n", "extra")
		answer, err := worker.Conn.RequestMsg(&nats.Msg{Subject: m.Reply, Header: nats.Header{"Bus-Call": {"1"}}, Data: call}, Patience)
		worker.Must(err)
		Contains(t, string(answer.Data), want)
	}
	m.Header.Set("Bus-User", "admin")
	worker.Must(m.RespondMsg(&nats.Msg{Header: m.Header, Data: []byte("priced")}))
	for _, got := range root.Take("replies", 2) {
		HasHeaders(t, got, "Bus-User", "shop")
		Contains(t, "priced extra", string(got.Data()))
	}

	for _, header := range []string{"Bus-Forward-Path", "Bus-Reply-To"} {
		shop.Send("hooked", "original")
		worker.Must(nextOf(worker, requests).RespondMsg(&nats.Msg{Header: nats.Header{header: {"vault"}}}))
		Contains(t, root.Expect("_exceptions", "original")[0].Headers().Get("Bus-Exception-Detail"), `user "worker" may not send to "vault"`)
	}
	root.WaitEmpty()
}

func TestAnExternalResultKeepsOnlyWhatIsSealed(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, routesBus)
	shop, root, worker := s.As("shop"), s.As("admin"), s.As("worker")
	ack := shop.Send("invoices", "x", "Bus-Forward-Path", "replies")
	consumer, err := worker.JS.Consumer(t.Context(), "M_invoices", "receive")
	worker.Must(err)
	taken, err := consumer.Next()
	worker.Must(err)
	result := func(edits ...string) *nats.Msg {
		m := &nats.Msg{Subject: "bus.mediated.invoices", Header: nats.Header(http.Header(taken.Headers()).Clone())}
		for i := 0; i < len(edits); i += 2 {
			if m.Header.Set(edits[i], edits[i+1]); edits[i+1] == "" {
				m.Header.Del(edits[i])
			}
		}
		return m
	}
	worker.Refused(result("Bus-Forward-Path", "vault"), "403", "vault")
	worker.Refused(result("Bus-Reply-To", "vault"), "403", "vault")
	worker.Refused(result("Bus-Seal", ""), "403", "replies")

	_, err = worker.JS.PublishMsg(t.Context(), result("Bus-Exception-Reason", "forged"))
	worker.Must(err)
	HasHeaders(t, root.Take("replies", 1)[0], "Bus-Id", ack.ID, "Bus-User", "shop", "Bus-Exception-Reason", "", "Bus-Seal", "")

	otherID := shop.Send("orders", "x").ID
	for _, edit := range [][2]string{{"Bus-User", "admin"}, {"Bus-Id", otherID}, {"Bus-Seal", ""}, {"Bus-Seal", "...."}} {
		_, err = worker.JS.PublishMsg(t.Context(), result("Bus-Forward-Path", "", edit[0], edit[1]))
		worker.Must(err)
		got := root.Take("invoices", 1)[0]
		HasHeaders(t, got, "Bus-User", "worker")
		Lacks(t, got.Headers().Get("Bus-Id"), ack.ID, otherID)
	}

	// A result may follow a restart of the bus.
	s.Restart()
	_, err = s.As("worker").JS.PublishMsg(t.Context(), result())
	worker.Must(err)
	found := s.As("admin").Browse(admin.Selection{Destination: "replies"})
	if last := found[len(found)-1]; HeaderOf(last, "Bus-User") != "shop" || HeaderOf(last, "Bus-Id") != ack.ID {
		t.Errorf("after a restart, the result has %s", last.Header)
	}
}
