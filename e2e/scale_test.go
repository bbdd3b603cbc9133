package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	. "github.com/waypost-bus/waypost/internal/testbus"
)

func TestTwoThousandSubscriptions(t *testing.T) {
	const n = 2000
	var space strings.Builder
	space.WriteString("[[topic_space]]\nname = \"s\"\n")
	for i := range n {
		filter := []string{`topic = "*.%d"`, `selector = "n = %d"`}[i%2]
		fmt.Fprintf(&space, "[[topic_space.subscriptions]]\nname = \"s%d\"\n"+filter+"\n", i, i)
	}
	dir := Folder(t, space.String())
	p := Run(t, Binary(t), dir)
	b := Connect(t, p.URL(t))
	b.SendAll(n, func(i int) *nats.Msg { return Msg("s/t."+strconv.Itoa(i), strconv.Itoa(i), "n", strconv.Itoa(i)) })
	for i := range n {
		if i == n/2 { // the acks so far must outlast a stop that does not wait for each consumer
			b.Must(p.Stop())
			b = Connect(t, Run(t, Binary(t), dir).URL(t))
		}
		b.Expect("s:s"+strconv.Itoa(i), strconv.Itoa(i))
	}
	b.Send("s/t.0", "new", "n", "1")
	b.Expect("s:s0", "new")
	b.Expect("s:s1", "new")
	b.WaitEmpty()
}
