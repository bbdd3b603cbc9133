package config_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/internal/authority"
)

const (
	hash    = "$2a$10$pOBpToU0D920cOhYz6qE9.gm3GzFOEgv4lKyaFXzd7aCtaMHUORoS"
	shop    = "[[queue]]\nname = \"orders\"\n[[user]]\nname = \"shop\"\n"
	anyUser = shop + "password = \"x\"\n"
	someTLS = "tls = { cert = \"bus.pem\", key = \"bus.key\" }\n"
)

func refused(t *testing.T, text string, want ...string) string {
	t.Helper()
	_, err := parse("waypost.toml", "/etc/bus", text)
	for _, w := range want {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Errorf("%q gave %v, want %q", text, err, w)
		}
	}
	return fmt.Sprint(err)
}

func TestUsers(t *testing.T) {
	t.Setenv("PLAIN", "a b")
	t.Setenv("HASH", hash)
	for written, want := range map[string]string{"pässword": "pässword", hash: hash, "${PLAIN}": "a b", "${HASH}": hash, "$${PLAIN}": "${PLAIN}"} {
		c, err := parse("waypost.toml", "/etc/bus", shop+fmt.Sprintf("password = %q\nsend = [\"orders@BUS\"]", written))
		if err != nil {
			t.Fatal(err)
		}
		if u := c.Users["shop"]; u.Password != want || !u.Send.Match("orders") || u.Receive.Match("orders") || u.Mediate.Match("orders") || u.Admin {
			t.Errorf("with %s, the user is %+v", written, u)
		}
	}
}

func TestProblemsWithUsersRepeatNoPassword(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	t.Setenv("EMPTY", "")
	t.Setenv("PADDED", "hunter2\n")
	for keys, want := range map[string]string{
		``:                       "password is missing",
		`pasword = "hunter2"`:    `did you mean "password"`,
		`password = hunter2`:     "waypost.toml:5: the line is not valid TOML",
		`password = "hunter2\q"`: "not valid TOML",
		`password = ["hunter2"]`: "must be text",
		`password = ""`:          "is empty",
		`password = "${EMPTY}"`:  "is empty",
		`password = "${PADDED}"`: "line break",
		`password = "${UNSET}"`:  "not set",
		`password = "(hidden)"`:  "as export leaves it",

		`password = "` + strings.Repeat("hunter2", 11) + `"`:          "limit of 72 bytes",
		`password = "$2a$10$hunter2"`:                                 "not a whole one",
		`password = "` + strings.Replace(hash, "10", "15", 1) + `"`:   "cost 15; the limit is 14",
		"password = \"hunter2\"\nsend = [\"ordres\"]":                 `did you mean "orders"`,
		"password = \"hunter2\"\nsend = \"orders\"":                   "must be a list",
		"password = \"hunter2\"\nreceive = [\"prices/eu\"]":           "a whole topic space",
		"password = \"hunter2\"\nreceive = [\"a.>.b\"]":               "not a name or a pattern",
		"password = \"hunter2\"\nreceive = [\"eu>\"]":                 "not a name or a pattern",
		"password = \"hunter2\"\nreceive = [\"eu-[ab]*\"]":            "not a name or a pattern",
		"password = \"hunter2\"\nmediate = [\"price\"]":               "not a hook or a queue",
		"password = \"hunter2\"\nadmin = \"true\"":                    "true or false",
		"password = \"x\"\n[[user]]\nname = \"Shop\"\npassword = 'x'": "differs only by case",

		"password = \"${SECRET}\"\n[[handler]]\nname = \"h\"\nhook = true\nproperties = { a = \"${SECRET}\" }": `the password of user "shop"`,
	} {
		if text := refused(t, shop+keys, want); strings.Contains(text, "hunter2") {
			t.Errorf("%q repeats the password", text)
		}
	}
}

func TestPatterns(t *testing.T) {
	names := strings.Fields("eu eu-a eu-a.b eu.a eu.a.b EU.a us.a")
	for pattern, want := range map[string]string{
		"*": strings.Join(names, " "), ">": strings.Join(names, " "),
		"eu": "eu", "eu*": "eu eu-a", "eu-*": "eu-a", "eu.*": "eu.a", "eu.>": "eu.a eu.a.b", "*.a": "eu.a EU.a us.a", "eu*.>": "eu-a.b eu.a eu.a.b",
	} {
		c, err := parse("waypost.toml", "/etc/bus", anyUser+fmt.Sprintf("send = [%q]\n[[queue]]\nname = \"eu\"", pattern))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, name := range names {
			if c.Users["shop"].Send.Match(name) {
				got = append(got, name)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %v, want %s", pattern, got, want)
		}
	}
}

func TestBeyondLoopbackNeedsUsersAndTLS(t *testing.T) {
	for _, key := range []string{"listen", "console"} {
		for _, address := range []string{"0.0.0.0:1", ":1", "[::]:1", "192.0.2.1:1", "bus.example.com:1", "localhost.example.com:1"} {
			bus := fmt.Sprintf("[bus]\n%s = %q\n", key, address)
			refused(t, bus, "waypost.toml:2:", "needs tls and users", someTLS, "[[user]]")
			refused(t, bus+someTLS, "needs users.")
			refused(t, bus+anyUser, "needs tls.")
			c, err := parse("waypost.toml", "/etc/bus", bus+someTLS+anyUser)
			if err != nil {
				t.Fatal(err)
			}
			// Nor can a later revision take the users away.
			if _, err := (config.Definition{}).Config("revision 1", c.Bus, "/etc/bus"); err == nil || !strings.Contains(err.Error(), "needs users") {
				t.Errorf("%s with no users gave %v", bus, err)
			}
		}
		for _, address := range []string{"127.0.0.1:1", "127.0.0.2:1", "[::1]:1", "localhost:1"} {
			if _, err := parse("waypost.toml", "/etc/bus", fmt.Sprintf("[bus]\n%s = %q", key, address)); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestTLS(t *testing.T) {
	for keys, want := range map[string]config.TLS{
		`{ cert = "", key = "", ca = "" }`:                      {},
		`{ cert = "a.pem", key = "/a.key", ca = "tls/ca.pem" }`: {Cert: "/etc/bus/a.pem", Key: "/a.key", CA: "/etc/bus/tls/ca.pem"},
	} {
		if c, err := parse("waypost.toml", "/etc/bus", "[bus]\ntls = "+keys); err != nil || c.Bus.TLS != want {
			t.Errorf("%s gave %+v, %v", keys, c, err)
		}
	}
	for keys, want := range map[string]string{
		`{ cert = "a" }`: "both cert and key", `{ ca = "a" }`: "both cert and key", `true`: "must be a table", `{ cert = "a", key = "b", cA = "c" }`: `did you mean "ca"`,
	} {
		refused(t, "[bus]\ntls = "+keys, "waypost.toml:2:", want)
	}
}

func TestPEMFilesAsPeopleSaveThem(t *testing.T) {
	dir := t.TempDir()
	if err := authority.Write(dir, "bus"); err != nil {
		t.Fatal(err)
	}
	cert, _ := os.ReadFile(filepath.Join(dir, "bus.pem"))
	key, _ := os.ReadFile(filepath.Join(dir, "bus.key"))
	both, path := string(cert)+string(key), filepath.Join(dir, "both.pem")
	utf16 := "\xff\xfe" + string(bytes.Join(bytes.Split([]byte(both), nil), []byte{0})) + "\x00"
	for _, text := range []string{both, string(key) + string(cert), "\ufeff" + both, utf16, strings.ReplaceAll(both, "\n", "\r\n"), "subject=CN = bus\n" + both} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		pair, err := config.TLS{Cert: path, Key: path}.Pair()
		if err != nil || pair.Leaf.Subject.CommonName != "bus" || config.Trust(x509.NewCertPool(), path) != nil {
			t.Errorf("%.40q: %v", text, err)
		}
	}
	if _, err := (config.TLS{Cert: path, Key: filepath.Join(dir, "ca.key")}).Pair(); err == nil || !strings.Contains(err.Error(), "does not match") {
		t.Errorf("another certificate's key gave %v", err)
	}
}

func TestShownHidesPasswordsInURLs(t *testing.T) {
	t.Setenv("SECRET", "x")
	for url, want := range map[string]string{
		"postgres://app:hunter2@db/shop":             "postgres://app:(hidden)@db/shop",
		"postgres://app:hun@ter2@db/shop":            "postgres://app:(hidden)@db/shop",
		"postgres://app:a${SECRET}@db/shop":          "postgres://app:(hidden)@db/shop",
		"postgres://db/shop?password=hunter2&user=a": "postgres://db/shop?password=(hidden)&user=a",
		"postgres://app:${SECRET}@db:5432/shop":      "postgres://app:${SECRET}@db:5432/shop",
		"postgres://app@db:5432/shop":                "postgres://app@db:5432/shop",
	} {
		c, err := parse("waypost.toml", "/etc/bus", fmt.Sprintf("[[query]]\nname = \"q\"\nsql = \"select 1\"\nurl = %q", url))
		if err != nil {
			t.Fatal(err)
		}
		shown := c.Definition.Shown()
		if got := shown[0].Keys.Text("url"); got != want {
			t.Errorf("%s is shown as %s", url, got)
		}
		again, err := config.File{Name: "export.toml", Text: shown.TOML(nil)}.ConfigOver(c.Definition)
		if err != nil || again.Queries["q"].URL != c.Queries["q"].URL {
			t.Errorf("%s did not come back: %v", url, err)
		}
	}
}

func TestAPasswordAmongAURLsParametersIsHidden(t *testing.T) {
	c, err := parse("f", "/", "[[query]]\nname = \"q\"\nsql = \"select 1\"\nurl = \"postgres://127.0.0.1:1/db?password=hun@ter2\"")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := c.Definition.Shown()[0].Keys["url"], `"postgres://127.0.0.1:1/db?password=(hidden)"`; got != want {
		t.Errorf("it is shown as %s, want %s", got, want)
	}
}

// A backup's keys are text from outside, in which an escape could hide a variable from the checks.
func TestCanonicalShowsEveryVariable(t *testing.T) {
	t.Setenv("UNUSED", "x")
	given := config.Definition{{Kind: "queue", Name: "q", Keys: config.Keys{"properties": `{ a = "\u0024{UNUSED}" }`}}}
	def, err := given.Canonical("f", config.Bus{}, "/")
	if err != nil || len(config.Variables(def[0].Keys["properties"])) != 1 {
		t.Errorf("it became %v (%v)", def, err)
	}
}
