// Package console serves the web console, /metrics and /healthz.
package console

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"mime"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/metrics"
	"github.com/waypost-bus/waypost/bus/server"
)

//go:embed web
var files embed.FS

// policy allows only the console's own files, and makes the browser refuse text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Console is an HTTP server.
type Console struct {
	URL      string
	listener net.Listener
	server   *http.Server
}

// Listen takes the address. Requests wait until Serve.
func Listen(address string, log *slog.Logger) (*Console, error) {
	listener, err := net.Listen("tcp", address)
	if op := (&net.OpError{}); errors.As(err, &op) {
		return nil, fmt.Errorf(`the console cannot listen on %s (%w): stop what uses that port, or set console in [bus] to another, or "off"`, address, op.Err)
	} else if err != nil {
		return nil, err
	}
	return &Console{URL: "http://" + listener.Addr().String(), listener: listener, server: &http.Server{
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}}, nil
}

// Serve answers requests until Close.
func (c *Console) Serve(service *admin.Service) {
	web, _ := fs.Sub(files, "web")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(web))
	mux.Handle("GET /metrics", metrics.Handler(service))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := service.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	mux.HandleFunc("POST /api/{operation}", func(w http.ResponseWriter, r *http.Request) {
		// A form cannot send this type, and a script elsewhere cannot without asking first.
		if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
			http.Error(w, "Content-Type must be application/json", http.StatusUnsupportedMediaType)
			return
		}
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, server.MaxPayload))
		if err != nil {
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(service.Do(r.PathValue("operation"), body, func(admin.Progress) {}))
	})
	c.server.Handler = guard(mux)
	go func() { _ = c.server.Serve(c.listener) }() // it ends with Close
}

// guard keeps web pages from driving the bus: by a request across origins, or by
// pointing a name of their own at this machine.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
		followsLink := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
		switch {
		case !isLocal(r.Host):
			http.Error(w, "the console answers only to localhost and loopback addresses", http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host, site != "" && site != "same-origin" && site != "none" && !followsLink:
			http.Error(w, "the console refuses requests from other origins", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isLocal takes any port, so that a tunnel works.
func isLocal(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(strings.Trim(host, "[]")).IsLoopback()
}

// Close drops every connection.
func (c *Console) Close() {
	_ = c.server.Close()
	_ = c.listener.Close()
}
