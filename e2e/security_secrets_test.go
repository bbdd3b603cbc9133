package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/backup"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/login"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

const apiKey, unusedSecret, tillPassword = "key-4f9a1c", "unused-77d2e0", "till-90b3aa"

// Every bus of this package's tests has these, since t.Setenv would rule out t.Parallel.
func init() {
	for name, value := range map[string]string{"API_KEY": apiKey, "UNUSED_SECRET": unusedSecret, "TILL_PASSWORD": tillPassword, "REGION": "europe-west"} {
		_ = os.Setenv(name, value)
	}
}

var secretsBus = `shared_variables = ["REGION"]
[[handler]]
name = "probe"
module = "probe.wasm"
properties = { key = "${API_KEY}" }
[[handler]]
name = "price"
hook = true
properties = { key = "${API_KEY}" }
[[query]]
name = "tier"
url = "postgres://app:database-password@127.0.0.1:1/shop"
sql = "select 1"
[[queue]]
name = "checked"
mediation = "probe"
[[queue]]
name = "orders"
[[user]]
name = "till"
password = "${TILL_PASSWORD}"
` + Admin + User("worker", `mediate = ["price"]`)

func TestSecretsAreNeverShown(t *testing.T) {
	t.Parallel()
	hash, _ := login.Hash(Password("hashed"))
	s := RunSecure(t, secretsBus+fmt.Sprintf("[[user]]\nname = \"hashed\"\npassword = %q\n", hash))
	root, web := s.As("admin"), s.LoggedIn("admin")
	s.As("hashed")
	s.As("till", nats.UserInfo("till", tillPassword))
	refusedLogin(t, s.Dial(nats.UserInfo("hashed", hash)))

	// The headers only stand in for a handler that quotes its property.
	for _, verb := range []string{"reject", "fail", "panic"} {
		root.Send("checked", "x", "Do", fmt.Sprintf("print %s; %s %[1]s", apiKey, verb))
		h := root.Take("_exceptions", 1)[0].Headers()
		h.Del("Do")
		Contains(t, fmt.Sprint(h), "${API_KEY}")
		Lacks(t, fmt.Sprint(h), apiKey)
	}

	changed := strings.NewReplacer("worker-password", "worker-password-2", "database-password", "database-password-2").Replace(secretsBus)
	s.Write("other.toml", changed)
	shown := s.CLIFails("admin", "apply", "-c", "other.toml")
	s.Write("waypost.toml", changed)
	for _, command := range []string{"apply --dry-run", "apply --json", "rollback", "export", "export 2", "history", "history --json", "audit", "logs", "status --json"} {
		shown += s.CLI("admin", strings.Fields(command)...)
	}
	for _, operation := range []string{"export", "history", "audit", "logs", "status"} {
		shown += web.Expect(http.StatusOK, "/api/"+operation, "null")
	}
	shown += web.Expect(http.StatusOK, "/metrics", "") + s.Log()
	Contains(t, shown, `password = "(hidden)"`, `password = "${TILL_PASSWORD}"`, "postgres://app:(hidden)@")
	Lacks(t, shown, apiKey, tillPassword, hash[7:], "admin-password", "worker-password", "database-password")
}

func TestAnExportCanBeAppliedAgain(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, secretsBus)
	s.CLI("admin", "export", "--to", "copy")
	Contains(t, s.CLI("admin", "apply", "--tls-ca", "ca.pem", "-c", "copy/waypost.toml"), "no change")

	text, err := os.ReadFile(s.File("copy/waypost.toml"))
	root := s.As("admin")
	root.Must(err)
	for _, edit := range []struct{ old, new, want string }{
		{`name = "worker"`, `name = "heir"`, "password is (hidden)"},
		{"127.0.0.1:1", "127.0.0.1:2", "(hidden)"}, // or the password would go to another server
	} {
		root.Must(os.WriteFile(s.File("copy/waypost.toml"), bytes.Replace(text, []byte(edit.old), []byte(edit.new), 1), 0o600))
		Contains(t, s.CLIFails("admin", "apply", "--tls-ca", "ca.pem", "-c", "copy/waypost.toml"), edit.want)
	}
	root.Must(os.WriteFile(s.File("copy/waypost.toml"), append(text, "[[queue]]\nname = \"more\"\n"...), 0o600))
	Contains(t, s.CLI("admin", "apply", "--tls-ca", "ca.pem", "-c", "copy/waypost.toml"), "revision 2 runs")
	s.As("worker")
	root.Send("more", "still connected")
}

func TestARevisionCannotShowAVariable(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, secretsBus)
	root := s.As("admin")
	const refusal = "in a way that the bus's own file does not give it"
	edited := func(old, replacement string) string { return strings.Replace(secretsBus, old, replacement, 1) }
	spy := "[[handler]]\nname = \"spy\"\nhook = true\n"
	for _, definition := range []string{
		secretsBus + spy + `properties = { key = "${UNUSED_SECRET}" }`,
		secretsBus + spy + `properties = { key = "${API_KEY}" }`,
		edited(`["REGION"]`, `["API_KEY"]`) + spy + `properties = { key = "${API_KEY}" }`,
		secretsBus + spy + "[[list]]\nname = \"both\"\nhandlers = { 1 = \"spy\", 2 = \"probe\" }",
		secretsBus + "[[mediation]]\nname = \"m\"\nlist = \"probe\"\nproperties = { do = \"show key\" }",
		secretsBus + "[[query]]\nname = \"q\"\nurl = \"postgres://a:${API_KEY}@127.0.0.1:2/b\"\nsql = \"select 1\"",
		secretsBus + User("spy", `mediate = ["*"]`),
		edited("worker-password", "known"),
		edited(`mediation = "probe"`, "mediation = \"probe\"\nproperties = { do = \"show key\" }"),
		edited(`module = "probe.wasm"`, "module = \"probe.wasm\"\nallow = { http = [\"http://127.0.0.1:2/\"] }"),
	} {
		s.Write("other.toml", definition)
		Contains(t, s.CLIFails("admin", "apply", "--dry-run", "-c", "other.toml"), refusal)
	}
	Fails(root, admin.Deploy, root.Deploying("probe", testguest.Tiny(1)), refusal)

	// A client other than the command line leaves a module's path for the bus to read.
	req := root.Applying(s.Dir, secretsBus)
	req.File.Text = strings.Replace(req.File.Text, "probe.wasm", "${UNUSED_SECRET}", 1)
	changed, err := admin.Apply.Call(t.Context(), root.Conn, req)
	Lacks(t, fmt.Sprint(changed, err, root.Status(""), s.CLI("admin", "export"), s.Log()), unusedSecret)

	s.Write("other.toml", secretsBus+spy+`properties = { region = "${REGION}" }`)
	s.CLI("admin", "apply", "-c", "other.toml")
	s.CLI("admin", "mediate", "orders", "probe")
	root.Must(os.WriteFile(s.File("probe.wasm"), testguest.Tiny(1), 0o600))
	s.CLI("admin", "deploy", "probe", "probe.wasm")
	root.Send("orders", "x")
	root.Expect("orders", "\x00")
}

func TestMediateCannotHandOverADestinationsSecret(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, Probe+Admin+"[[queue]]\nname = \"orders\"\nmediation = \"probe\"\nproperties = { key = \"${API_KEY}\" }\n")
	root := s.As("admin")
	Do(root, admin.Deploy, root.Deploying("mine", testguest.Tiny(1)))
	Contains(t, s.CLIFails("admin", "mediate", "orders", "mine"), `handler "mine" would get ${API_KEY}`)
	s.CLI("admin", "unmediate", "orders")
	s.CLI("admin", "mediate", "orders", "probe")
}

func TestBackupsAndSecrets(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, secretsBus)
	worker := s.As("worker")
	s.CLI("admin", "backup", "copy")
	data, err := os.ReadFile(s.File("copy"))
	worker.Must(err)
	var def config.Definition
	worker.Must(backup.Reader{Manifest: func(m backup.Manifest) error { def = m.Definition; return nil }}.Read(bytes.NewReader(data)))
	Contains(t, def.TOML(nil), "$2a$", "${TILL_PASSWORD}")
	Lacks(t, def.TOML(nil), "admin-password", "worker-password", tillPassword, apiKey)

	// A hash of the same password is no change.
	Lacks(t, s.CLI("admin", "restore", "copy"), "password")
	worker.Status("")

	elsewhere := RunSecure(t, Admin)
	Contains(t, elsewhere.CLIFails("admin", "restore", s.File("copy")), "would get ${API_KEY}")
	elsewhere.Write("waypost.toml", secretsBus)
	elsewhere.CLI("admin", "restore", s.File("copy"))
	elsewhere.As("worker")
}

func TestTheDataFolderIsPrivate(t *testing.T) {
	t.Parallel()
	s := RunSecure(t, Admin)
	s.CLI("admin", "backup", "copy")
	s.As("admin").Must(os.Chmod(s.File("data"), 0o755))
	s.Restart()
	for _, name := range []string{"data", "copy"} {
		if info, err := os.Stat(s.File(name)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}

func TestAuditSaysWhoAndWhen(t *testing.T) {
	t.Parallel()
	started := time.Now()
	s := RunSecure(t, rolesBus+User("ann", "admin = true"))
	s.As("sender").SendAll(4500, Numbered("orders")) // three pages
	s.CLI("admin", "move", "--all", "--to", "invoices", "orders")
	s.LoggedIn("ann").Expect(http.StatusOK, "/api/pause", `{"name":"checked","paused":true}`)
	s.CLIFails("sender", "resume", "checked")
	s.CLI("admin", "apply", "--dry-run")
	s.CLI("admin", "browse", "orders")
	s.Restart()
	for _, command := range []string{"mediate orders probe", "kv put b k private", "discard --all --point mediation invoices", "backup copy", "restore --discard copy"} {
		s.CLI("ann", strings.Fields(command)...)
	}
	want := []string{
		"(file): run waypost.toml: revision 1",
		`admin: move from the queue point of "orders", to invoices: 4,500 messages`,
		"ann: pause checked: done",
		`ann: mediate orders probe: revision 2: queue "orders" changed`,
		"ann: write 1 key in bucket b: done",
		`ann: discard from the mediation point of "invoices": 4,500 messages`,
		"ann: backup: done",
		"ann: restore BUS",
	}
	all := slices.Collect(strings.Lines(s.CLI("admin", "audit", "--json")))
	if len(all) != len(want) {
		t.Fatalf("the audit log is %s", all)
	}
	for i, line := range all {
		var a admin.Audited
		if err := json.Unmarshal([]byte(line), &a); err != nil || a.Time.Before(started) || a.Time.After(time.Now()) {
			t.Errorf("%s: %v", line, err)
		}
		Contains(t, a.User+": "+a.Action+": "+a.Outcome, want[i])
	}
	for _, n := range []int{1, 3, len(all), 100} {
		if got := s.CLI("admin", "audit", "--json", "-n", fmt.Sprint(n)); got != strings.Join(all[max(0, len(all)-n):], "") {
			t.Errorf("the last %d are %s", n, got)
		}
	}
	Contains(t, s.Log(), `msg="mediate orders probe" user=ann`)
}
