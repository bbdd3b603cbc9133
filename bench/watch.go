package bench

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/bus/flow"
)

var consoleURL = regexp.MustCompile(`http://[^, ]+`)

// watch asks what the console's busiest page does, and scrapes the metrics, once a second.
func watch(ctx context.Context, console string) {
	for flow.Sleep(ctx, time.Second) == nil {
		for _, r := range [][3]string{{"POST", "/api/status", `""`}, {"POST", "/api/trends", `"orders"`}, {"GET", "/metrics", ""}} {
			req, err := http.NewRequestWithContext(ctx, r[0], console+r[1], strings.NewReader(r[2]))
			if err != nil {
				return
			}
			req.Header.Set("Content-Type", "application/json")
			if res, err := http.DefaultClient.Do(req); err == nil {
				_, _ = io.Copy(io.Discard, res.Body)
				_ = res.Body.Close()
			}
		}
	}
}
