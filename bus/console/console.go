// Package console serves the web console, /metrics and /healthz.
package console

import (
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	stdlog "log"
	"log/slog"
	"mime"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/waypost-bus/waypost/bus/admin"
	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/login"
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
	sessions sessions
}

// Listen takes the address. Requests wait until Serve.
func Listen(address string, secure *tls.Config, log *slog.Logger) (*Console, error) {
	listener, err := net.Listen("tcp", address)
	if op := (&net.OpError{}); errors.As(err, &op) {
		return nil, fmt.Errorf(`the console cannot listen on %s (%w): stop what uses that port, or set console in [bus] to another, or "off"`, address, op.Err)
	} else if err != nil {
		return nil, err
	}
	scheme := "http://"
	if secure != nil {
		scheme = "https://"
	}
	return &Console{URL: scheme + listener.Addr().String(), listener: listener, sessions: sessions{open: map[tokenHash]*session{}}, server: &http.Server{
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, TLSConfig: secure.Clone(), ErrorLog: stdlog.New(sparing{log, rate.NewLimiter(1, 20)}, "", 0),
	}}, nil
}

// sparing limits the HTTP server's log, since anyone who can connect can cause an error.
type sparing struct {
	log   *slog.Logger
	limit *rate.Limiter
}

func (s sparing) Write(line []byte) (int, error) {
	if s.limit.Allow() {
		s.log.Warn(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// Serve answers requests until Close.
func (c *Console) Serve(service *admin.Service, logins *login.Checker) {
	_, port, _ := net.SplitHostPort(c.listener.Addr().String())
	s := &c.sessions
	s.logins, s.cookie = logins, "waypost-"+port
	web, _ := fs.Sub(files, "web")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(web))
	mux.Handle("GET /metrics", s.fromAfar(metrics.Handler(service)))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := service.Health(); err == nil {
			fmt.Fprintln(w, "ok")
		} else if isNear(r) {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			http.Error(w, "not ok", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST /login", s.login)
	mux.HandleFunc("POST /logout", s.logout)
	mux.HandleFunc("POST /api/{operation}", func(w http.ResponseWriter, r *http.Request) {
		u := s.user(w, r)
		if u == nil {
			return
		}
		limit := int64(smallRequest)
		if u.Admin {
			limit = server.MaxPayload
		}
		if body, ok := readJSON(w, r, limit); ok {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(service.Do(u, r.PathValue("operation"), body, func(admin.Progress) {}))
		}
	})
	c.server.Handler = guard(mux, logins)
	go func() { // it ends with Close
		if c.server.TLSConfig != nil {
			_ = c.server.ServeTLS(c.listener, "", "")
		} else {
			_ = c.server.Serve(c.listener)
		}
	}()
}

func readJSON(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, ok bool) {
	// A form cannot send this type, and a script elsewhere cannot without asking first.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		http.Error(w, "Content-Type must be application/json", http.StatusUnsupportedMediaType)
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	}
	return body, err == nil
}

// guard keeps web pages from driving the bus: by a request across origins, or by
// pointing a name of their own at this machine.
func guard(next http.Handler, logins *login.Checker) http.Handler {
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
		case !config.IsLoopback(r.Host) && logins.Open(): // any port, so that a tunnel works
			http.Error(w, "with no users, the console answers only to localhost and loopback addresses", http.StatusForbidden)
		case origin != "" && origin != "https://"+r.Host && (origin != "http://"+r.Host || r.TLS != nil), site != "" && site != "same-origin" && site != "none" && !followsLink:
			http.Error(w, "the console refuses requests from other origins", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isNear reports whether a request is from this machine, and not passed on by a proxy there.
func isNear(r *http.Request) bool {
	return config.IsLoopback(r.RemoteAddr) && config.IsLoopback(r.Host) && r.Header.Get("X-Forwarded-For")+r.Header.Get("Forwarded") == ""
}

// Close drops every connection.
func (c *Console) Close() {
	_ = c.server.Close()
	_ = c.listener.Close()
}
