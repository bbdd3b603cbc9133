//go:build peers

package peers

import (
	"testing"

	"github.com/chromedp/chromedp"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestConsoleShowsMembersAndPoints(t *testing.T) {
	bus := StartCluster(t, `
[[queue]]
name = "clicks"
partitions = ["a", "b", "c"]
[[queue]]
name = "printer"
replicas = 1
execution_point = "c"
`)
	c, b := bus.At("b"), openBrowser(t, true)
	c.Send("clicks", "a click")
	bus.Stop("c")
	c.WaitDown("c")
	c.Send("printer", "a page")

	b.do(chromedp.Navigate(bus.Members["a"].Console))
	b.sees("member a, up for", "b up", "c down", "printer: queue point is unavailable; its one replica is at member c")
	b.picture("members")
	b.press("clicks")
	b.sees("Served by", "queue point at b b 1", "a click")
	b.picture("partitions")
	b.do(chromedp.Navigate(bus.Members["a"].Console + "/#/destination?name=printer"))
	b.sees("remote point at b b 1", "a page")
	b.press("Discard all")
	b.confirm()
	b.sees("Discarded 1 message")
}
