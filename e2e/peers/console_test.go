//go:build peers

package peers

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of each page")

const markup = `<img/src=x/onerror=alert(1)>`

const consoleBus = Probe + `
[[queue]]
name = "in"
mediation = "probe"
[[queue]]
name = "out"
`

// browser is headless Chromium. A script error or a broken content policy fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, strict bool) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("disable-component-update", true), chromedp.WindowSize(1360, 900))
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	err := chromedp.Listen(ctx, func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("script error: %+v", e.ExceptionDetails)
		case *log.EventEntryAdded:
			if e.Entry.Level == "error" && strict && e.Entry.Source != "network" {
				t.Errorf("the browser said: %s", e.Entry.Text)
			}
		}
	})
	if err = errors.Join(err, chromedp.Do(ctx, chromedp.Navigate("about:blank"))); err != nil {
		t.Fatalf("Chromium must be on the PATH: %v", err)
	}
	return &browser{t, ctx}
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, Patience)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.t.Fatalf("%v; the page says: %s", err, b.eval("document.body.innerText"))
	}
}

func (b *browser) eval(script string) (result string) {
	result, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	return result
}

// sees waits until the page says each of want, however it is spaced.
func (b *browser) sees(want ...string) {
	b.t.Helper()
	for _, text := range want {
		for started := time.Now(); !strings.Contains(strings.Join(strings.Fields(b.eval("document.body.innerText")), " "), text); time.Sleep(20 * time.Millisecond) {
			if time.Since(started) > Patience {
				b.t.Fatalf("the page lacks %q: %s", text, b.eval("document.body.innerText"))
			}
		}
	}
	if n := b.eval(`document.querySelectorAll("img, script").length`); n != "2" {
		b.t.Fatalf("the page has %s images and scripts, so text became markup", n)
	}
}

// press uses the keyboard on the last control that starts with this text.
func (b *browser) press(text string) {
	b.t.Helper()
	b.focus(fmt.Sprintf(`[...document.querySelectorAll("button, a")].findLast((c) => c.innerText.startsWith(%q))`, text))
	b.do(chromedp.KeyEvent(kb.Enter))
}

// focus waits until the element that a script gives can take the focus.
func (b *browser) focus(element string) {
	b.t.Helper()
	Eventually(b.t, element, func() bool {
		return b.eval(fmt.Sprintf("((el) => (el?.focus(), el === document.activeElement))(%s)", element)) == "true"
	})
}

// retype replaces the text that has the focus.
func (b *browser) retype(keys string) {
	b.t.Helper()
	b.eval("document.activeElement.select()")
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) confirm() {
	b.t.Helper()
	b.focus(`document.querySelector("dialog[open] .primary")`)
	b.do(chromedp.KeyEvent(kb.Enter))
}

func (b *browser) picture(name string) {
	if *screenshots != "" {
		png, _ := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		_ = os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600)
	}
}

func TestConsole(t *testing.T) {
	p := Run(t, Binary(t), Folder(t, consoleBus))
	c, b := Connect(t, p.URL(t)), openBrowser(t, true)
	b.do(chromedp.Navigate(p.Console))
	b.sees("No message has come", "in queue mediation point 0 0/s probe queue point")
	b.picture("empty")

	c.SendAll(30, Numbered("in", "Do", "route out"))
	failed := c.Send("in", markup, "Do", "print "+markup+"; upper; reject "+markup, "Note", markup)
	b.sees("Waiting 30", "Exceptions 1")
	if routes := b.eval(`document.querySelectorAll(".route").length`); routes != "2" {
		t.Errorf("the map has %s routes", routes)
	}
	light := b.eval("getComputedStyle(document.body).backgroundColor")
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}})
	c.Must(err)
	if b.picture("dark"); b.eval("getComputedStyle(document.body).backgroundColor") == light {
		t.Error("the page did not turn dark")
	}

	b.press("out")
	b.sees("Messages a second", "Page 1")
	b.press("Next")
	b.sees("Page 2", "29")
	b.picture("destination")
	b.press("Move all")
	b.retype("nowhere" + kb.Enter)
	b.sees(`destination "nowhere" is not defined`)
	b.press("Cancel")
	b.press("Discard all")
	b.sees("deleted for good")
	b.confirm()
	b.sees("Discarded 30 messages", "No message waits here")
	b.press("Attach")
	b.sees("Revision 2 runs")
	b.press("Pause mediation")
	b.sees("paused", "Resume mediation")

	b.do(chromedp.KeyEvent("/"))
	b.retype(failed.ID + kb.Enter) // chromedp types the slash even though the page takes it
	b.sees("queue point of _exceptions")
	b.press(failed.ID)
	b.sees("Note "+markup, "Bus-Exception-Reason "+markup)
	b.picture("message")
	b.press("Try it")
	b.sees("in, with its properties")
	b.press("Run")
	b.sees("probe reject "+markup, "The original goes to the exception destination", "Printed")
	b.focus(`document.querySelector("textarea")`)
	b.retype("Do: append !; set New 1")
	b.press("Run")
	b.sees("probe pass + New: 1", "Passed to consumers")
	if b.picture("try"); b.eval(`document.querySelector("ins").textContent`) != "!" {
		t.Error("the change to the body is not marked")
	}
	b.press("Logs")
	b.sees("info probe " + markup)

	b.press("Handlers")
	for i, module := range [][]byte{[]byte("not wasm"), testguest.Tiny(3)} {
		path := filepath.Join(t.TempDir(), "probe.wasm")
		c.Must(os.WriteFile(path, module, 0o600))
		b.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{path}))
		b.press("Deploy")
		b.sees([]string{"probe.wasm is not", "Revision 3 runs"}[i])
	}
	b.press("Exceptions")
	b.sees(markup + " rejected: " + markup + " in probe 1")
	b.picture("exceptions")
	b.press("Replay")
	b.confirm()
	b.sees("Replayed 1 message", "Nothing has failed")
	c.Expect("in", "\x00\x00\x00")

	b.press("History")
	b.sees("Revision 3 deploy probe", `+ mediation = "probe"`)
	b.press("Roll back to this")
	b.confirm()
	b.sees("Revision 4 rollback to revision 1")
	if b.picture("history"); c.Status("out").Destinations[0].Mediation != "" {
		t.Error("the rollback left the mediation")
	}
	p.Kill()
	b.sees("The bus does not answer")
}

func TestAnotherPageCannotDriveTheConsole(t *testing.T) {
	p := Run(t, Binary(t), Folder(t, consoleBus))
	c, b := Connect(t, p.URL(t)), openBrowser(t, false)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><script type="module">
			const tries = ["cors", "no-cors"].map((mode) => fetch(%s, {method: "POST", mode, headers: {"Content-Type": "application/json"}, body: '{"name":"in","paused":true}'}));
			document.title = (await Promise.allSettled(tries)).map((t) => t.status);
		</script>`, strconv.Quote(p.Console+"/api/pause"))
	}))
	defer other.Close()
	b.do(chromedp.Navigate(other.URL))
	Eventually(t, "the page's requests", func() bool { return b.eval("document.title") != "" })
	if state := c.Point("in", "mediation").State; state != admin.StateOK {
		t.Errorf("the mediation is %s", state)
	}
}
