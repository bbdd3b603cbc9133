package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

const twoPlaces = "[[queue]]\nname = \"orders\"\n[[topic_space]]\nname = \"prices\"\n"

// applyOwn saves the bus's file and applies it.
func applyOwn(s *Secure, definition string) {
	s.T.Helper()
	s.Write("waypost.toml", definition)
	s.CLI("admin", "apply")
}

func disconnected(c *Client) {
	c.T.Helper()
	Eventually(c.T, "the connection to close", c.Conn.IsClosed)
}

func refusedLogin(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("the login gave %v", err)
	}
}

func TestRightsChangeOnOpenConnections(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces+Admin+User("shop", `send = ["orders"]`))
	shop, early, root, web := s.As("shop"), s.As("shop"), s.As("admin"), s.LoggedIn("shop")
	subscribe(early, "bus.topic.prices.>")
	shop.Send("orders", "first")

	applyOwn(s, twoPlaces+Admin+User("shop", `receive = ["orders", "prices"]`))
	shop.Refused(Msg("orders", "x"), "may not send")
	shop.Expect("orders", "first")
	disconnected(early)
	live := subscribe(shop, "bus.topic.prices.>")
	root.Send("prices/tea", "x")
	nextOf(shop, live)

	applyOwn(s, twoPlaces+Admin+User("shop", "admin = true"))
	Lacks(t, web.Expect(http.StatusOK, "/api/history", "null"), "needs admin")
	shop = s.As("shop")
	applyOwn(s, twoPlaces+Admin+User("shop"))
	Contains(t, web.Expect(http.StatusOK, "/api/history", "null"), "needs admin")
	disconnected(shop)
	s.As("shop").Refused(Msg("orders", "x"), "may not send")
	root.Send("orders", "others stay connected")
}

func TestAWaitingPullEndsWithItsRight(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces+Admin+User("shop", `receive = ["orders"]`))
	shop, root := s.As("shop"), s.As("admin")
	inbox := subscribe(shop, shop.Conn.NewInbox())
	shop.Must(shop.Conn.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.Q_orders.receive", inbox.Subject, []byte(`{"batch":100}`)))
	root.Send("orders", "before")
	shop.Must(nextOf(shop, inbox).AckSync())

	applyOwn(s, twoPlaces+Admin+User("shop"))
	root.Send("orders", "after")
	if m, _ := inbox.NextMsg(Patience); m != nil && m.Reply != "" {
		t.Fatalf("the pull went on to get %q", m.Data)
	}
	root.Expect("orders", "after")
	shop = s.As("shop")
	Contains(t, fmt.Sprint(pull(shop, "Q_orders", "receive")), `403 user "shop" may not receive`)

	// Neither of these takes a right away.
	applyOwn(s, strings.Replace(twoPlaces, "\n[[topic", "\nreceive_allowed = false\n[[topic", 1)+Admin)
	applyOwn(s, Admin)
	root.Status("")
}

func TestARemovedUserIsDisconnectedAndLoggedOut(t *testing.T) {
	t.Parallel()
	for name, after := range map[string]string{"removed": "", "another password": "[[user]]\nname = \"shop\"\npassword = \"new\"\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := RunSecure(t, twoPlaces+Admin+User("shop", `receive = ["*"]`))
			shop, web, idle := s.As("shop"), s.LoggedIn("shop"), s.LoggedIn("shop")
			s.As("admin").Send("orders", "x")
			follower := s.Command("shop", "receive", "--follow", "orders")
			out, err := follower.StdoutPipe()
			shop.Must(err)
			follower.Stderr = follower.Stdout
			shop.Must(follower.Start())
			lines := bufio.NewReader(out)
			_, err = lines.ReadString('\n')
			shop.Must(err)

			applyOwn(s, twoPlaces+Admin+after)
			disconnected(shop)
			if said, _ := io.ReadAll(lines); follower.Wait() == nil || !strings.Contains(string(said), "closed the connection") {
				t.Errorf("receive --follow ended with %v: %s", follower.ProcessState, said)
			}
			web.Expect(http.StatusUnauthorized, "/api/status", "null")
			refusedLogin(t, s.Dial(nats.UserInfo("shop", Password("shop"))))

			s.CLI("admin", "rollback")
			s.As("shop").Status("")
			idle.Expect(http.StatusUnauthorized, "/api/status", "null")
		})
	}
}

func TestAnAdminCanRemoveItselfAndTheFileLetsItBack(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces+Admin)
	s.Write("other.toml", twoPlaces+User("shop"))
	Contains(t, s.CLI("admin", "apply", "--dry-run", "-c", "other.toml"), "no user is an admin")
	Contains(t, s.CLI("admin", "apply", "-c", "other.toml"), `- user "admin"`, "revision 2 runs")
	Contains(t, s.CLIFails("admin", "status"), "refused the login")
	s.Restart("--apply")
	Contains(t, s.CLI("admin", "audit"), `user "admin" removed`, `user "admin" added`)
}

func TestTheFirstUsersCloseAnOpenBus(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces)
	anyone, web := s.As(""), s.Web()
	anyone.Send("orders", "x", "Bus-User", "admin")
	web.Expect(http.StatusOK, "/api/history", "null")
	s.Write("waypost.toml", twoPlaces+Admin)
	Contains(t, s.CLI("", "apply"), "revision 2 runs")
	disconnected(anyone)
	refusedLogin(t, s.Dial())
	web.Expect(http.StatusUnauthorized, "/api/history", "null")
	HasHeaders(t, s.As("admin").Expect("orders", "x")[0], "Bus-User", "")
	Contains(t, s.CLI("admin", "audit"), "(anonymous)")

	Contains(t, s.CLI("admin", "rollback"), "has no users")
	s.As("").Send("orders", "x")
}
