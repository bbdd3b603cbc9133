package bus_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/message"
	. "github.com/waypost-bus/waypost/internal/testbus"
)

// fetch asks the console. headers are names and values in turn.
func fetch(b *Bus, method, path, body string, headers ...string) (status int, text string) {
	req, err := http.NewRequest(method, b.Console()+path, strings.NewReader(body))
	b.Must(err)
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	res, err := http.DefaultClient.Do(req)
	b.Must(err)
	defer res.Body.Close()
	all, err := io.ReadAll(res.Body)
	b.Must(err)
	return res.StatusCode, string(all)
}

func TestMetrics(t *testing.T) {
	b := Start(t, prices+mediated[len(Probe):]+"[[alias]]\nname = \"other\"\ntarget = \"in\"\n")
	b.SendAll(3, Numbered("in"))
	b.Send("in", "", "Do", "drop")
	b.Send("in", "", "Do", "reject no")
	b.Send("prices/eu.tea", "")
	b.Take("in", 1)
	b.Pull("in", 1)
	b.WaitDepth("_exceptions", "queue", 1)
	b.WaitDepth("prices", "publication", 1)
	b.WaitDepth("in", "queue", 2)
	_, text := fetch(b, "GET", "/metrics", "")
	const queue = `destination="in",partition="",point="queue",subscription=""`
	Contains(t, text,
		"waypost_point_depth{"+queue+"} 2\n", "waypost_point_locked{"+queue+"} 1\n", "waypost_point_entered_total{"+queue+"} 3\n",
		"waypost_point_oldest_age_seconds{"+queue+"} 0.", "waypost_point_wait_seconds_count{"+queue+"} 1\n",
		`waypost_point_wait_seconds_count{destination="in",partition="",point="mediation",subscription=""} 5`,
		`waypost_point_depth{destination="prices",partition="",point="publication",subscription="eu.desk"} 1`,
		`waypost_mediation_messages_total{destination="in",outcome="dropped"} 1`,
		`waypost_mediation_outputs_total{destination="in",point="queue",to="_exceptions"} 1`,
		`waypost_handler_calls_total{handler="probe",outcome="reject"} 1`, `waypost_handler_duration_seconds_count{handler="probe"} 6`,
		`waypost_handler_memory_bytes{handler="probe"} `, "process_resident_memory_bytes")
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the metrics break Prometheus's conventions: %v %v", problems, err)
	}
	same(t, fmt.Sprint(fetch(b, "GET", "/healthz", "")), "200ok\n")
	Eventually(t, "a rate", func() bool { return b.Point("in", "queue").In > 0 })
}

func TestAWebPageCannotDriveTheBus(t *testing.T) {
	b := Start(t, mediated)
	const pause = `{"name":"in","paused":true}`
	for _, headers := range [][]string{
		{"Origin", "http://evil.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "same-site"},
		{"Host", "evil.example"}, {"Host", "localhost.evil.example:8222", "Origin", "http://localhost.evil.example:8222"},
	} {
		for method, path := range map[string]string{"POST": "/api/pause", "GET": "/metrics"} {
			if status, _ := fetch(b, method, path, pause, append(headers, "Content-Type", "application/json")...); status != http.StatusForbidden {
				t.Errorf("%s with %v got %d", path, headers, status)
			}
		}
	}
	if status, _ := fetch(b, "POST", "/api/pause", pause, "Content-Type", "text/plain"); status != http.StatusUnsupportedMediaType {
		t.Errorf("a form got %d", status)
	}
	same(t, b.Point("in", "mediation").State, admin.StateOK)
	fetch(b, "POST", "/api/pause", pause, "Content-Type", "application/json", "Origin", b.Console(), "Sec-Fetch-Site", "same-origin")
	same(t, b.Point("in", "mediation").State, admin.StatePaused)
}

func TestTraceContextSurvivesEveryHop(t *testing.T) {
	const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	b := Start(t, routes)
	for _, name := range []string{"traceparent", "Traceparent"} {
		b.Send("in", "x", name, parent, "tracestate", "a=1", "Do", "send audit; del "+name, "Bus-Forward-Path", "shout,in")
		for _, m := range b.Take("audit", 3) {
			HasHeaders(t, m, name, parent, "tracestate", "a=1")
		}
		b.Must(b.Pull("in", 1)[0].Term())
		b.WaitDepth("_exceptions", "queue", 1)
		b.Repair(repair(admin.Replay, at("_exceptions", "", ""), ""), 1)
		HasHeaders(t, b.Take("in", 1)[0], name, parent, "tracestate", "a=1")
	}
	b.Send("in", "x", "traceparent", parent, "Do", "set traceparent own")
	HasHeaders(t, b.Take("in", 1)[0], "traceparent", "own")
}

func TestLogsAndTry(t *testing.T) {
	b := Start(t, twoSteps("a"))
	sent := b.Send("in", "", "Do", "print hello")
	b.Take("in", 1)
	lines := Do(b.Client, admin.GetLogs, admin.LogsRequest{Handler: "second"})
	if len(lines) != 1 || lines[0].Text != "hello" || lines[0].Fields["id"] != sent.ID {
		t.Errorf("the lines are %+v", lines)
	}
	Fails(b.Client, admin.GetLogs, admin.LogsRequest{Handler: "frist"}, `did you mean "first"`)

	m := message.JSON{Body: new("x"), Headers: map[string]message.Values{"Do": {"print tried; send in"}}}
	tried := Do(b.Client, admin.Try, admin.TryRequest{Destination: "in", Message: m})
	same(t, fmt.Sprint(*tried.Outcome.Steps[0].Body, " ", *tried.Outcome.Body, len(tried.Outcome.Sends), len(tried.Logs)), "xa xa-a2 2")
	same(t, fmt.Sprint(b.Status("").Handlers[0].Outcomes["pass"], b.Empty()), "1 true")
}
