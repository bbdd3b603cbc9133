//go:build peers

package peers

import (
	"bytes"
	"cmp"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/waypost-bus/waypost/bus/loader"
	"github.com/waypost-bus/waypost/bus/message"
	"github.com/waypost-bus/waypost/bus/trial"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
	"github.com/waypost-bus/waypost/runtime"
	"github.com/waypost-bus/waypost/runtime/kv"
	"github.com/waypost-bus/waypost/sdk/abi"
)

const abiBus = `
[[handler]]
name = "guest"
module = "guest.wasm"
memory = "32MiB"
timeout = "30s"
properties = { short = "é", long = "LONG" }
allow = { kv = ["b"], http = ["URL/api/"], queries = ["from", "echo", "wrong", "gone"] }

[[handler]]
name = "brief"
module = "guest.wasm"
timeout = "50ms"

[[list]]
name = "twice"
handlers = { 1 = "guest", 2 = "guest" }

[[query]]
name = "from"
url = "sqlite:items.db"
sql = "select id, name from items where id >= $1 order by id"

[[query]]
name = "echo"
url = "sqlite:items.db"
sql = "select $1 as a, $2 as b, $3 as c, $4 as d, $5 as e"

[[query]]
name = "wrong"
url = "sqlite:items.db"
sql = "select * from nowhere"

[[query]]
name = "gone"
url = "sqlite:gone/items.db"
sql = "select 1"
`

// abiGuest is one language's module, loaded as `waypost try` loads it.
type abiGuest struct {
	language string
	names    *strings.Replacer
	trials   map[string]*trial.Trial
	log      bytes.Buffer
}

func startGuest(t *testing.T, language string) *abiGuest {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(http.HandlerFunc(echoWithStatus))
	t.Cleanup(server.Close)
	dir := t.TempDir()
	g := &abiGuest{
		language: language, trials: map[string]*trial.Trial{},
		names: strings.NewReplacer("URL", server.URL, "HOST", server.Listener.Addr().String(), "LONG", longText[:100]),
	}
	config, module := filepath.Join(dir, "waypost.toml"), filepath.Join(dir, "guest.wasm")
	must(os.WriteFile(config, []byte(g.names.Replace(abiBus)), 0o600))
	if language != "wat" {
		t.Setenv("CARGO_TARGET_DIR", filepath.Join(testguest.Cache(), "cargo"))
		must(os.WriteFile(module, testguest.Wasm(t, "e2e/peers/conformance/"+language), 0o600))
	} else if out, err := exec.CommandContext(t.Context(), "wat2wasm", "conformance/guest.wat", "-o", module).CombinedOutput(); err != nil {
		t.Fatalf("wat2wasm: %v\n%s", err, out)
	}

	db, err := sql.Open("sqlite", filepath.Join(dir, "items.db"))
	must(err)
	_, err = db.Exec("create table items (id integer, name text); insert into items values (1, 'a'), (2, 'b'), (3, null)")
	must(cmp.Or(err, db.Close()))

	l := loader.Loader{Cache: testguest.Cache(), Log: slog.New(slog.NewTextHandler(&g.log, nil))}
	for _, name := range []string{"guest", "brief", "twice"} {
		tr, err := trial.Open(t.Context(), trial.Options{Config: config, Target: name, Loader: l})
		must(err)
		t.Cleanup(tr.Close)
		tr.KV.Put([]kv.Write{{Key: kv.Key{Bucket: "b", Name: "old"}, Value: kv.Value{Text: "41", Found: true}}})
		tr.ReadOnly, g.trials[name] = true, tr
	}
	return g
}

// echoWithStatus answers with the status that ends the path, or hangs up if that is no number.
func echoWithStatus(w http.ResponseWriter, r *http.Request) {
	status, err := strconv.Atoi(path.Base(r.URL.Path))
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	body, _ := io.ReadAll(r.Body)
	w.Header()["Date"], w.Header()["Content-Type"], w.Header()["Seen"] = nil, nil, []string{"a", "b"}
	w.WriteHeader(status)
	fmt.Fprintf(w, "%s,%s,%s", r.Method, r.Header.Get("Token"), body)
}

var stampLines = regexp.MustCompile("Bus-(Id|Time): [^\r]*\r\n")

func unstamped(text []byte) string { return string(stampLines.ReplaceAll(text, nil)) }

func (g *abiGuest) check(t *testing.T, c abiCase) {
	g.log.Reset()
	input := message.Message{Header: abi.Header(c.header), Body: []byte(g.names.Replace(c.script))}
	report, err := g.trials[cmp.Or(c.mediation, "guest")].Run(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	res := report.Result
	same := func(what, got, want string) {
		t.Helper()
		if want = g.names.Replace(strings.TrimPrefix(want, blank)); got != want {
			t.Errorf("%s is %.300q, want %.300q (detail: %.300q)", what, got, want, res.Detail)
		}
	}
	same("the outcome", res.Outcome.String(), cmp.Or(c.outcome, "pass"))
	if c.reason != "" {
		same("the reason", report.Outcome().Reason, c.reason)
	}
	if Contains(t, res.Detail, g.names.Replace(c.detail)); len(res.Detail) > runtime.MaxDetail {
		t.Errorf("the detail has %d bytes", len(res.Detail))
	}
	if g.language == "wat" {
		c.body = cmp.Or(c.wire, c.body)
	}
	same("the body", unstamped(res.Body), cmp.Or(c.body, c.script))
	same("Bus-Id", res.Header.Get(abi.IDHeader), report.Input.Header.Get(abi.IDHeader))
	if c.path != "" {
		same("the forward path", strings.Join(res.Header.Path(), " "), c.path)
	} else {
		same("the header", unstamped(res.Header), cmp.Or(c.headerOut, c.header))
	}

	var sends, writes string
	for _, s := range res.Sends {
		sends += s.Address + "=" + string(s.Body) + ";"
		same("a send's header", unstamped(s.Header), "Extra: yes\r\n")
	}
	for _, w := range report.Writes {
		if w.Found {
			writes += w.Name + "=" + w.Text + ";"
		} else {
			writes += w.Name + " deleted;"
		}
	}
	same("what is sent", sends, c.sends)
	same("what is written", writes, c.kv)
	Contains(t, g.log.String(), c.log)
}
