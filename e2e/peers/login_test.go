//go:build peers

package peers

import (
	"testing"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

func (b *browser) logIn(user, password string) {
	b.t.Helper()
	b.focus(`document.querySelector("input[name=user]")`)
	b.retype(user + kb.Tab + password + kb.Enter)
}

func TestConsoleLogin(t *testing.T) {
	s := RunSecure(t, consoleBus+Admin+User("shop", `send = ["in"]`))
	s.As("shop").Send("in", "private body")
	b := openBrowser(t, true)
	text := func() string { return b.eval("document.body.innerText") }
	if _, err := chromedp.Call(b.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true}); err != nil {
		t.Fatal(err)
	}

	b.do(chromedp.Navigate(s.Console + "/#/audit"))
	b.sees("Log in", "Password")
	b.logIn("shop", "wrong")
	b.sees("the user or password is wrong")
	b.picture("login")

	b.logIn("shop", Password("shop"))
	b.sees("Log out shop", "in queue mediation point")
	b.picture("user")
	Lacks(t, text()+b.eval("document.cookie"), "Audit log", "History", "_exceptions", "waypost-")
	b.press("in")
	b.sees("you may send", "queue point 1")
	b.picture("user-destination")
	Lacks(t, text(), "private body", "Pause", "Discard", "needs admin")
	b.do(chromedp.Navigate(s.Console + "/#/destination?name=out"))
	b.sees("You have no role")
	b.picture("user-denied")

	b.press("Log out")
	b.sees("Password")
	Lacks(t, text(), "revision", "shop")
	b.logIn("admin", Password("admin"))
	b.sees("Log out admin")
	b.do(chromedp.Navigate(s.Console + "/#/destination?name=in"))
	b.sees("private body")
	b.press("Pause mediation")
	b.sees("Resume mediation")
	b.press("Audit log")
	b.sees("admin pause in done", "(file) run waypost.toml")
	b.picture("audit")
	b.press("History")
	b.sees(`password = "(hidden)"`)
	Lacks(t, text(), Password("admin"), Password("shop"))

	s.Write("waypost.toml", consoleBus+User("heir", "admin = true"))
	s.CLI("admin", "apply")
	b.sees("Log in", "Password")
	Lacks(t, text(), "Revision")
}
