package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

// TestScripts runs testdata/script. Each script has probe.wasm in its folder,
// no network for Go, and the command `bus`, which runs ./waypost.toml until the script ends.
func TestScripts(t *testing.T) {
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			testguest.WriteProbe(t, env.WorkDir)
			env.Setenv("PATH", filepath.Dir(Binary(t))+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("WAYPOST_CACHE", testguest.Cache())
			env.Setenv("GOCACHE", strings.TrimSpace(string(goCache)))
			env.Setenv("GOPATH", filepath.Join(env.WorkDir, ".go"))
			env.Setenv("GOPROXY", "off")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"bus": func(ts *testscript.TestScript, _ bool, flags []string) {
				file := ts.MkAbs("waypost.toml")
				ts.Check(os.WriteFile(file, []byte(strings.Replace(ts.ReadFile(file), ":4222", ":0", 1)), 0o600))
				p := Run(t, Binary(t), filepath.Dir(file), flags...)
				ts.Defer(p.Kill)
				ts.Setenv("WAYPOST_URL", p.URL(t))
			},
			// await PATTERN COMMAND...: repeats the command until its output matches.
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				for started := time.Now(); ts.Exec(args[1], args[2:]...) != nil || !regexp.MustCompile("(?m)"+args[0]).MatchString(ts.ReadFile("stdout")); {
					if time.Sleep(50 * time.Millisecond); time.Since(started) > 2*Patience {
						ts.Fatalf("gave up waiting for %s", args[0])
					}
				}
			},
			// id: sets $ID to the first word of the last output.
			"id": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Setenv("ID", strings.Fields(ts.ReadFile("stdout"))[0])
			},
			// write FILE TEXT: TEXT is unquoted as in Go, for bytes that a script cannot hold.
			"write": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
			},
		},
	})
}

func demo(t *testing.T, example string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(testguest.Root(), "examples", example, "demo.sh"), Binary(t))
	cmd.Env = append(os.Environ(), "WAYPOST_CACHE="+testguest.Cache())
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func TestClusterExample(t *testing.T) {
	t.Parallel()
	_, out, _ := strings.Cut(demo(t, "cluster"), "$ kill -9")
	Contains(t, out, "****1111\"}\n{\"id\":2,", "a click by ann\n", "a click by dev\n", "remote at b", "\nheld at a remote point\n")
}

func TestOrdersExample(t *testing.T) {
	_, out, _ := strings.Cut(demo(t, "orders"), "$ waypost receive")
	parts := strings.Split(out, "$ waypost")
	Contains(t, parts[0], `{"id":"A-1001","email":"***@example.com","card":"****1111"`, "A-1002", "A-1005")
	Contains(t, parts[1], `{"id":"A-1003","email":"***@example.net","card":"****0005"`, "A-1006")
	Contains(t, parts[2], "A-1004", `"Bus-Exception-Reason":["the order is not valid JSON"]`)
	Contains(t, parts[3], "To keep one running")
}

func TestPricesExample(t *testing.T) {
	parts := strings.Split(demo(t, "prices"), "$ waypost receive")
	for i, want := range []string{"coffee cocoa tea", "coffee tea", "cocoa"} {
		var got []string
		for _, match := range regexp.MustCompile(`"product":"(\w+)"`).FindAllStringSubmatch(parts[i+1], -1) {
			got = append(got, match[1])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("subscription %d got %v, want %s", i+1, got, want)
		}
	}
}

func TestQuotesExample(t *testing.T) {
	Contains(t, demo(t, "quotes"), "kettle\n34.5\n", `"Bus-Correlation-Id"`, `"body":"19"`, "unicorn\nnot for sale\n")
}
