package access

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/waypost-bus/waypost/sdk/abi"
)

// Nothing is sent: only the comparison runs.
func TestGrantsCompareParsedURLs(t *testing.T) {
	g, err := Open("h", Allow{URLs: []string{"https://api.example.test/v1/", "http://plain.example.test:8080"}})
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		"https://api.example.test/v1":                 true,
		"https://API.example.test:443/v1/a?next=/../": true,
		"https://api.example.test/v2/../v1/a":         true,
		"https://api.example.test/v%31/a%2Fb":         true,
		"http://plain.example.test:8080/any":          true,
		"https://api.example.test/v10":                false,
		"https://api.example.test/v1/../admin":        false,
		"https://api.example.test/v1/%2e%2e/admin":    false,
		"https://api.example.test/v1/..%2fadmin":      false,
		"https://api.example.test/v1/%252e%252e/x":    false,
		"https://api.example.test/v1/..;/admin":       false,
		"https://api.example.test/v1%2Fa":             false,
		"https://api.example.test.other.test/v1/":     false,
		"https://api.example.test@other.test/v1/":     false,
		"https://api.example.test:444/v1/":            false,
		"http://api.example.test/v1/":                 false,
		"http://plain.example.test/":                  false,
		"file:///v1/":                                 false,
	} {
		if _, err := g.request(t.Context(), abi.Pack("GET", address, "", "")); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestFetch(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch n, _ := strconv.Atoi(r.FormValue("n")); r.URL.Path {
		case "/v1/status":
			w.WriteHeader(n)
		case "/v1/size":
			_, _ = w.Write(make([]byte, n))
		case "/v1/go":
			http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
		case "/v1/loop":
			http.Redirect(w, r, "/v1/loop", http.StatusFound)
		case "/v1/cut":
			w.Header().Set("Content-Length", "10")
		default:
			t.Errorf("%s was reached", r.URL)
		}
	}))
	defer server.Close()
	g, err := Open("h", Allow{URLs: []string{server.URL + "/v1/"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ path, status, text string }{
		{"status?n=404", abi.OK, "404"},
		{"status?n=501", abi.OK, "501"},
		{"status?n=429", abi.Outage, "429"},
		{"status?n=502", abi.Outage, "502"},
		{"cut", abi.Outage, "EOF"},
		{fmt.Sprint("size?n=", MaxAnswer), abi.OK, "200"},
		{fmt.Sprint("size?n=", MaxAnswer+1), abi.Refused, "over the limit of 8 MiB"},
		{"go?to=" + url.QueryEscape("/v1/status?n=201"), abi.OK, "201"},
		{"go?to=/private/x", abi.Refused, `/private/" to its allow.http`},
		{"go?to=" + url.QueryEscape(server.URL+"/v1/../private"), abi.Refused, "not granted"},
		{"loop", abi.Refused, "more than 5"},
	} {
		var status, text []byte
		deadline := func() (context.Context, context.CancelFunc) { return context.WithCancel(t.Context()) }
		g.Call(deadline, nil, abi.OpFetch, abi.Pack("", server.URL+"/v1/"+c.path, "", "")).Scan(&status, &text)
		if string(status) != c.status || !strings.Contains(string(text), c.text) {
			t.Errorf("%s gave %s %s, want %s %s", c.path, status, text, c.status, c.text)
		}
	}
}
