package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

var roles = []string{"nobody", "sender", "receiver", "mediator", "admin"}

var rolesBus = Probe + `
[[queue]]
name = "orders"
[[queue]]
name = "checked"
mediation = "probe"
[[queue]]
name = "invoices"
external_mediation = true
[[topic_space]]
name = "prices"
subscriptions = [{ name = "all" }]
` + Admin + User("nobody") + User("sender", `send = ["*"]`) + User("receiver", `receive = ["*"]`) + User("mediator", `mediate = ["*"]`)

func publish(c *Client, subject string) error {
	_, err := c.JS.Publish(context.Background(), subject, []byte("x"))
	return err
}

func lookUp(c *Client, stream, consumer string) error {
	_, err := c.JS.Consumer(context.Background(), stream, consumer)
	return err
}

// pull skips the lookup, as a client does that has lost its right since. It acks what it gets.
func pull(c *Client, stream, consumer string) error {
	m, err := c.Conn.Request("$JS.API.CONSUMER.MSG.NEXT."+stream+"."+consumer, []byte(`{"batch":1,"no_wait":true}`), Patience)
	switch {
	case err != nil:
		return err
	case m.Reply != "":
		return m.AckSync()
	case m.Header.Get("Status") == "404":
		return nil
	}
	return errors.New(m.Header.Get("Status") + " " + m.Header.Get("Description"))
}

// allowedOnly checks that err is nil for these users, and a denial for any other.
func allowedOnly(t *testing.T, allowed, user, what string, err error, denial ...string) {
	t.Helper()
	if may := slices.Contains(strings.Fields(allowed), user); may != (err == nil) {
		t.Errorf("%s as %s: allowed is %t, and the error is %v", what, user, may, err)
	} else if !may {
		Contains(t, err.Error(), denial...)
	}
}

func TestRolesOfStockClients(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, rolesBus)
	for _, user := range roles {
		c := s.As(user)
		for _, row := range []struct{ subject, allowed, denial string }{
			{"bus.send.orders", "sender admin", `may not send to "orders"`},
			{"bus.send.orders@BUS", "sender admin", `may not send to "orders"`},
			{"bus.send.invoices", "sender admin", `may not send to "invoices"`},
			{"bus.publish.prices.eu", "sender admin", `may not send to "prices"`},
			{"bus.mediated.invoices", "mediator", `may not mediate "invoices"`},
		} {
			allowedOnly(t, row.allowed, user, row.subject, publish(c, row.subject), "403", user, row.denial)
		}
		for _, row := range []struct{ stream, consumer, allowed, denial string }{
			{"Q_orders", "receive", "receiver admin", `may not receive from "orders"`},
			{"Q_invoices", "receive", "receiver admin", `may not receive from "invoices"`},
			{"T_prices", "all", "receiver admin", `may not receive from "prices"`},
			{"Q__exceptions", "receive", "admin", `may not receive from "_exceptions"`},
			{"M_invoices", "receive", "mediator", `may not mediate "invoices"`},
			{"M_checked", "receive", "", ""},
			{string(message.Journal.Of("checked")), "receive", "", "clients cannot read"},
			{"WAYPOST_AUDIT", "receive", "", "clients cannot read"},
		} {
			allowedOnly(t, row.allowed, user, "a lookup of "+row.stream, lookUp(c, row.stream, row.consumer), "403", row.denial)
			allowedOnly(t, row.allowed, user, "a pull from "+row.stream, pull(c, row.stream, row.consumer), "403", row.denial)
		}
	}
}

func TestEachRoleSeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, rolesBus)
	for user, want := range map[string][2]string{
		"nobody":   {"", ""},
		"sender":   {"_exceptions checked invoices orders prices", ""},
		"receiver": {"checked invoices orders prices", "Q_checked Q_invoices Q_orders T_prices"},
		"mediator": {"invoices", "M_invoices"},
	} {
		c := s.As(user)
		var destinations, streams []string
		for _, d := range c.Status("").Destinations {
			destinations = append(destinations, d.Name)
		}
		for name := range c.JS.StreamNames(t.Context()).Name() {
			streams = append(streams, name)
		}
		if got := [2]string{strings.Join(destinations, " "), strings.Join(streams, " ")}; got != want {
			t.Errorf("%s sees %q, want %q", user, got, want)
		}
	}
}

func TestNoRoleCanChangeAStream(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, rolesBus)
	s.As("sender").Send("orders", "kept")
	for _, user := range roles {
		c := s.As(user)
		for _, request := range []string{
			"STREAM.PURGE.Q_orders", "STREAM.DELETE.Q_orders", "STREAM.UPDATE.Q_orders", "STREAM.CREATE.mine", "STREAM.MSG.GET.Q_orders",
			"STREAM.MSG.DELETE.Q_orders", "STREAM.SNAPSHOT.Q_orders", "DIRECT.GET.Q_orders", "CONSUMER.CREATE.Q_orders.mine",
			"CONSUMER.DELETE.Q_orders.receive", "CONSUMER.PAUSE.Q_orders.receive",
		} {
			m, err := c.Conn.Request("$JS.API."+request, []byte(`{"seq":1}`), Patience)
			c.Must(err)
			var answer struct{ Error jetstream.APIError }
			if c.Must(json.Unmarshal(m.Data, &answer)); answer.Error.Code != http.StatusForbidden {
				t.Errorf("%s as %s: %s", request, user, m.Data)
			}
		}
	}
	s.As("receiver").Expect("orders", "kept")
}

func TestRolesOnTheCommandLine(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, rolesBus)
	const needsAdmin = "needs admin = true"
	id := s.As("sender").Send("checked", "x", "Do", "reject no").ID
	for _, row := range []struct{ command, allowed, denial string }{
		{"status", strings.Join(roles, " "), ""},
		{"status orders", "sender receiver admin", "may not"},
		{"send orders x", "sender admin", "may not send"},
		{"receive --wait 1ms orders", "receiver admin", "may not"},
		{"receive --wait 1ms prices/eu", "receiver admin", "may not"},
		{"receive --wait 1ms --subscription all prices", "receiver admin", "may not"},
		{"browse orders", "admin", needsAdmin},
		{"locate " + id, "admin", needsAdmin},
		{"logs", "admin", needsAdmin},
		{"replay --all _exceptions", "admin", needsAdmin},
		{"move --all --to invoices orders", "admin", needsAdmin},
		{"unlock --all orders", "admin", needsAdmin},
		{"discard --all orders", "admin", needsAdmin},
		{"pause checked", "admin", needsAdmin},
		{"resume checked", "admin", needsAdmin},
		{"mediate orders probe", "admin", needsAdmin},
		{"unmediate orders", "admin", needsAdmin},
		{"rollback", "admin", needsAdmin},
		{"apply", "admin", needsAdmin},
		{"deploy probe probe.wasm", "admin", needsAdmin},
		{"export", "admin", needsAdmin},
		{"history", "admin", needsAdmin},
		{"audit", "admin", needsAdmin},
		{"kv put b k v", "admin", needsAdmin},
		{"kv get b k", "admin", needsAdmin},
		{"kv list b", "admin", needsAdmin},
		{"kv delete b k", "admin", needsAdmin},
		{"backup copy", "admin", needsAdmin},
		{"restore --discard copy", "admin", needsAdmin},
	} {
		for _, user := range roles {
			out, err := s.Command(user, strings.Fields(row.command)...).CombinedOutput()
			if err != nil {
				err = errors.New(string(out))
			}
			allowedOnly(t, row.allowed, user, row.command, err, user, row.denial)
		}
	}
	Contains(t, s.CLIFails("receiver", "tail", "orders"), needsAdmin)
	Contains(t, s.CLIFails("admin", "hook", "price", "."), `user "admin" may not mediate "price"`)
	Contains(t, s.CLIFails("", "status"), "needs a login")
}

// operations come from the source, so that a new one cannot be left out.
func operations(t *testing.T) (names []string) {
	declaration := regexp.MustCompile(`Operation\[.*\] = "([^"]+)"`)
	err := filepath.WalkDir(filepath.Join(testguest.Root(), "bus"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(path)
		for _, match := range declaration.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
		return err
	})
	if err != nil || !slices.Contains(names, string(admin.Restore)) {
		t.Fatalf("the operations are %v: %v", names, err)
	}
	return names
}

func TestEveryOperationButStatusNeedsAnAdmin(t *testing.T) {
	t.Parallel()
	s, all := RunSecure(t, rolesBus), operations(t)
	for _, user := range roles {
		c, web := s.As(user), s.LoggedIn(user)
		for _, name := range all {
			m, err := c.Conn.Request(message.AdminPrefix+name, []byte("null"), Patience)
			c.Must(err)
			for _, answer := range []string{string(m.Data), web.Expect(http.StatusOK, "/api/"+name, "null")} {
				if strings.Contains(answer, "needs admin = true") == (user == "admin" || name == string(admin.GetStatus)) {
					t.Errorf("%s as %s: %.200s", name, user, answer)
				}
				Lacks(t, answer, "has no operation")
			}
		}
	}
	for _, name := range all {
		s.Web().Expect(http.StatusUnauthorized, "/api/"+name, "null")
	}
	if revision := s.As("admin").Status("").Revision; revision != 1 {
		t.Errorf("an empty request made revision %d", revision)
	}
}

func TestAliasesPatternsAndExceptionQueues(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, `
[[queue]]
name = "orders"
exception = "eu-failed"
[[queue]]
name = "eu-failed"
forward_path = ["eu-archive"]
[[queue]]
name = "eu-archive"
[[queue]]
name = "eu-orders"
[[queue]]
name = "eu-orders.big"
[[alias]]
name = "IN"
target = "orders"
[[alias]]
name = "eu-errors"
target = "_exceptions"
`+User("byAlias", `send = ["IN"]`, `receive = ["IN"]`)+User("byTarget", `send = ["orders"]`, `receive = ["orders"]`)+
		User("star", `send = ["eu-*"]`, `receive = ["eu-*"]`)+User("deep", `send = ["eu-orders.>"]`, `receive = ["eu-orders.>"]`)+
		User("named", `receive = ["eu-archive", "eu-errors"]`))
	for _, user := range []string{"byAlias", "byTarget", "star", "deep", "named"} {
		c := s.As(user)
		for name, allowed := range map[string]string{"IN": "byAlias", "orders": "byTarget", "eu-orders": "star", "eu-orders.big": "deep"} {
			allowedOnly(t, allowed, user, "a send to "+name, publish(c, "bus.send."+name), "may not send")
		}
		for stream, allowed := range map[string]string{
			"Q_orders": "byAlias byTarget", "Q_eu-orders": "star", "Q_eu-orders~big": "deep", "Q_eu-failed": "", "Q_eu-archive": "named", "Q__exceptions": "named",
		} {
			allowedOnly(t, allowed, user, "a pull from "+stream, pull(c, stream, "receive"), "may not receive")
		}
	}
	Contains(t, s.CLIFails("byAlias", "receive", "orders"), "may not")
	Contains(t, s.CLIFails("byTarget", "receive", "IN"), "may not")
	// A hint would name a destination that the user has no role at.
	Lacks(t, s.CLIFails("star", "send", "eu-orders-big", "x"), "eu-orders.big")
}
