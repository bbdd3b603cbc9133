package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/login"
	"github.com/waypost-bus/waypost/client"
	"github.com/waypost-bus/waypost/internal/authority"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces+Admin+"[[user]]\nname = \"till\"\nsend = [\"orders\"]\n", "till", "stranger")
	root, elsewhere := s.As("admin"), t.TempDir()
	root.Must(authority.Write(elsewhere, "till"))
	showing := func(path string) nats.Option { return nats.ClientCert(path+".pem", path+".key") }

	s.As("", nats.UserInfo("", ""), showing(s.File("till"))).Send("orders", "stock")
	s.CLI("", "send", "--tls-cert", "till.pem", "--tls-key", "till.key", "orders", "cli")
	s.As("admin", showing(s.File("till"))).Send("orders", "a password comes first")
	for i, m := range root.Take("orders", 3) {
		HasHeaders(t, m, "Bus-User", []string{"till", "till", "admin"}[i])
	}
	pair, err := tls.LoadX509KeyPair(s.File("till.pem"), s.File("till.key"))
	root.Must(err)
	Contains(t, s.Web(pair).Expect(http.StatusOK, "/api/status", "null"), `"user":"till"`)

	refusedLogin(t, s.Dial(showing(s.File("stranger"))))
	refusedLogin(t, s.Dial(showing(s.File("till")), nats.UserInfo("admin", "")))
	refusedLogin(t, s.Dial(nats.UserInfo("till", "")))
	refusedLogin(t, s.Dial(nats.UserInfo("till", "any")))
	foreign := filepath.Join(elsewhere, "till")
	Contains(t, s.CLIFails("", "status", "--tls-cert", foreign+".pem", "--tls-key", foreign+".key"), "must be signed by the ca")

	applyOwn(s, twoPlaces+Admin)
	refusedLogin(t, s.Dial(showing(s.File("till"))))
}

func TestTheCommandLineFindsTheBusCertificateAfterItsKey(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, Admin)
	cert, noCert := os.ReadFile(s.File("bus.pem"))
	key, noKey := os.ReadFile(s.File("bus.key"))
	s.As("admin").Must(errors.Join(noCert, noKey, os.WriteFile(s.File("bus.pem"), append(key, cert...), 0o600)))
	Contains(t, s.CLI("admin", "status"), "runs revision 1")
}

func TestARenewedCertificateNeedsNoRestart(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces+Admin)
	root, renewed := s.As("admin"), t.TempDir()
	root.Must(authority.Write(renewed, "bus"))
	// As `waypost hook` connects beside the bus's file.
	lasting, err := client.Server{URL: s.Address, User: "admin", Password: Password("admin"), Own: s.File("bus.pem")}.Connect(
		func(o *nats.Options) error { o.AllowReconnect, o.ReconnectWait = true, 10*time.Millisecond; return nil })
	root.Must(err)
	defer lasting.Close()
	asAdmin := nats.UserInfo("admin", Password("admin"))

	root.Must(os.Rename(filepath.Join(renewed, "bus.pem"), s.File("bus.pem")))
	Eventually(t, "the bus to see half a renewal", func() bool {
		root.Must(s.Dial(asAdmin))
		return strings.Contains(s.Log(), "keeps the certificate that it has")
	})
	for _, name := range []string{"bus.key", "ca.pem"} {
		root.Must(os.Rename(filepath.Join(renewed, name), s.File(name)))
	}
	Eventually(t, "the new certificate", func() bool { return s.Dial(asAdmin) == nil })
	s.Web().Expect(http.StatusOK, "/healthz", "")
	root.Send("orders", "an open connection stays")
	root.Must(lasting.ForceReconnect())
	Eventually(t, "a reconnection", func() bool { return lasting.Stats().Reconnects > 0 && lasting.IsConnected() })
}

func TestNothingIsServedWithoutTLS(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces+Admin)
	root, address := s.As("admin"), strings.TrimPrefix(s.Address, "tls://")
	conn, err := net.DialTimeout("tcp", address, Patience)
	root.Must(err)
	defer conn.Close()
	root.Must(conn.SetDeadline(time.Now().Add(Patience)))
	fmt.Fprintf(conn, "CONNECT {\"user\":\"admin\",\"pass\":%q}\r\nPING\r\n", Password("admin"))
	said, _ := io.ReadAll(conn)
	Contains(t, string(said), `"tls_required":true`)
	Lacks(t, string(said)+s.Log(), "PONG", Password("admin"))

	_, err = tls.Dial("tcp", strings.TrimPrefix(s.Console, "https://"), &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11})
	Contains(t, fmt.Sprint(err), "protocol version not supported")
}

func TestGuessesAreLimited(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, twoPlaces+Admin+User("shop"))
	open := s.As("shop")
	guess := func(password func(i int) string) {
		var all sync.WaitGroup
		for i := range login.Guesses {
			all.Go(func() { refusedLogin(t, s.Dial(nats.UserInfo("shop", password(i)))) })
		}
		all.Wait()
	}
	guess(func(int) string { return "stale" })
	s.As("shop")
	guess(func(i int) string { return fmt.Sprint("guess-", i) })
	refusedLogin(t, s.Dial(nats.UserInfo("shop", Password("shop"))))
	Contains(t, s.Web().Expect(http.StatusForbidden, "/login", `{"user":"shop","password":"shop-password"}`), "too many")
	open.Status("")
	s.As("admin")
	Contains(t, s.Log(), `msg="refused a login" user=shop`)
	Lacks(t, s.Log(), "stale", "guess-")
}

func TestConsoleLogins(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, rolesBus)
	s.As("sender").Send("checked", "card-4111", "Note", "card-4111", "Do", "reject card-4111")
	s.As("admin").WaitDepth("_exceptions", "queue", 1)

	stranger := s.Web()
	for _, path := range []string{"/", "/js/app.js", "/healthz"} {
		stranger.Expect(http.StatusOK, path, "")
	}
	metrics := stranger.Expect(http.StatusOK, "/metrics", "")
	Contains(t, metrics, `destination="_exceptions"`)
	Lacks(t, metrics, "card-4111")
	stranger.Header.Set("X-Forwarded-For", "192.0.2.1")
	stranger.Expect(http.StatusUnauthorized, "/metrics", "")
	stranger.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("nobody:"+Password("nobody"))))
	stranger.Expect(http.StatusOK, "/metrics", "")
	Contains(t, stranger.Expect(http.StatusOK, "/api/status", "null"), `"user":"nobody"`)

	wrong := s.Web().Expect(http.StatusForbidden, "/login", `{"user":"admin","password":"x"}`)
	if unknown := s.Web().Expect(http.StatusForbidden, "/login", `{"user":"typed-password","password":"x"}`); unknown != wrong {
		t.Errorf("%q and %q tell which users exist", unknown, wrong)
	}
	Lacks(t, s.Log(), "typed-password")

	web := s.LoggedIn("admin")
	web.Header.Set("Origin", "https://elsewhere.example")
	web.Expect(http.StatusForbidden, "/api/history", "null")
	web.Header.Del("Origin")
	web.Expect(http.StatusOK, "/api/history", "null")
	web.Expect(http.StatusNoContent, "/logout", "null")
	web.Expect(http.StatusUnauthorized, "/api/history", "null")
}
