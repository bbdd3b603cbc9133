package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/admin"
	. "github.com/waypost-bus/waypost/internal/testbus"
	"github.com/waypost-bus/waypost/internal/testguest"
)

// BenchmarkOperator times the command line on a million waiting messages, just after a restart.
func BenchmarkOperator(b *testing.B) {
	const n = 1_000_000
	for point, name := range map[string]string{"queue": "a", "mediation": "held"} {
		b.Run(point, func(b *testing.B) {
			dir := Folder(b, repairBus)
			p := Run(b, Binary(b), dir)
			c := Connect(b, p.URL(b))
			Do(c, admin.Pause, admin.PauseRequest{Name: "held", Paused: true})
			var ids []string
			for range 10 {
				c.SendAll(n/10-1, func(i int) *nats.Msg { return Msg(name, body220, "lot", strconv.Itoa(i%100)) })
				ids = append(ids, c.Send(name, body220).ID)
			}
			c.Must(p.Stop())
			p = Run(b, Binary(b), dir)
			b.Setenv("WAYPOST_URL", p.URL(b))
			var slowest time.Duration
			for _, id := range ids {
				slowest = max(slowest, cli(b, nil, "locate", id))
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-locate-ms")
			b.ReportMetric(cli(b, nil, "status").Seconds()*1000, "status-ms")
			file := filepath.Join(dir, "backup")
			for _, step := range []struct {
				metric string
				count  float64
				args   []string
			}{
				{"searched/s", n, []string{"browse", "--point", point, "--selector", "lot = 100", name}},
				{"browsed/s", n, []string{"browse", "--point", point, "--json", name}},
				{"backed-up/s", n, []string{"backup", file}},
				{"restored/s", n, []string{"restore", "--discard", file}},
				{"picked-out/s", n / 100, []string{"move", "--point", point, "--selector", "lot = 7", "--to", "b", name}},
				{"moved/s", n - n/100, []string{"move", "--point", point, "--all", "--to", "b", name}},
				{"discarded/s", n, []string{"discard", "--all", "b"}},
			} {
				b.ReportMetric(step.count/cli(b, nil, step.args...).Seconds(), step.metric)
			}
			b.ReportMetric(peakMiB(b, p), "peak-MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkDeploys deploys 200 different Go modules, and reports the bus's size after each hundred. It needs Linux.
func BenchmarkDeploys(b *testing.B) {
	dir := Folder(b, oneQueue)
	p := Run(b, Binary(b), dir)
	c, started := Connect(b, p.URL(b)), time.Now()
	for i := 1; i <= 200; i++ {
		// A custom section makes it another module.
		Do(c, admin.Deploy, c.Deploying("probe", fmt.Appendf(nil, "%s\x00\x05\x04%04d", testguest.Wasm(b, testguest.Probe), i)))
		c.Send("in", "x", "Do", "upper")
		if c.Expect("in", "X"); i%100 == 0 {
			statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.Process.Pid))
			c.Must(err)
			pages, _ := strconv.Atoi(strings.Fields(string(statm))[1])
			b.ReportMetric(float64(pages*os.Getpagesize()>>20), fmt.Sprintf("resident-MiB-at-%d", i))
			b.ReportMetric(folderMiB(dir), fmt.Sprintf("disk-MiB-at-%d", i))
		}
	}
	b.ReportMetric(time.Since(started).Seconds()/200, "s/deploy")
	b.ReportMetric(0, "ns/op")
}

func folderMiB(dir string) (size float64) {
	_ = filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			size += float64(info.Size()) / (1 << 20)
		}
		return nil
	})
	return size
}
