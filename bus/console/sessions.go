package console

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/login"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/server"
)

const (
	sessionLife = 12 * time.Hour
	// maxSessions is for each user. One more ends its oldest.
	maxSessions  = 50
	smallRequest = 4 << 10
)

// sessions holds who has logged in, until the bus stops.
type sessions struct {
	logins *login.Checker
	cookie string // has the port, since browsers share cookies among a host's ports

	mu   sync.Mutex
	open map[tokenHash]*session
}

// tokenHash is a map key whose lookup time tells nothing of the token.
type tokenHash = [sha256.Size]byte

type session struct {
	login.Session
	ends time.Time
}

func (s *sessions) tokenOf(r *http.Request) (hash tokenHash) {
	if c, err := r.Cookie(s.cookie); err == nil {
		hash = sha256.Sum256([]byte(c.Value))
	}
	return hash
}

// user goes by Basic authentication, else the cookie, else a client certificate. If it returns nil, it has answered.
func (s *sessions) user(w http.ResponseWriter, r *http.Request) (u *plan.User) {
	name, password, basic := r.BasicAuth()
	s.mu.Lock()
	known := s.open[s.tokenOf(r)]
	s.mu.Unlock()
	if known != nil && !basic && time.Now().Before(known.ends) {
		u = s.logins.User(known.Session)
	}
	if u == nil {
		if session, err := s.logins.Check(server.Credentials{User: name, Password: password, From: r.RemoteAddr, TLS: r.TLS}); err == nil {
			u = s.logins.User(session)
		}
	}
	if u != nil {
		return u
	}
	if r.Header.Get("Sec-Fetch-Mode") == "" { // a browser would put its own dialog over the console's
		w.Header().Set("WWW-Authenticate", `Basic realm="waypost", charset="UTF-8"`)
	}
	http.Error(w, "log in with a user and password", http.StatusUnauthorized)
	return nil
}

// fromAfar asks other machines for a login, as any user.
func (s *sessions) fromAfar(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isNear(r) || s.user(w, r) != nil {
			next.ServeHTTP(w, r)
		}
	})
}

func (s *sessions) login(w http.ResponseWriter, r *http.Request) {
	var given struct{ User, Password string }
	body, ok := readJSON(w, r, smallRequest)
	if !ok {
		return
	} else if json.Unmarshal(body, &given) != nil || given.Password == "" {
		http.Error(w, `send {"user":"…","password":"…"}`, http.StatusBadRequest)
		return
	}
	granted, err := s.logins.Check(server.Credentials{User: given.User, Password: given.Password, From: r.RemoteAddr})
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	token := rand.Text()
	s.add(sha256.Sum256([]byte(token)), granted)
	s.setCookie(w, r, token, int(sessionLife.Seconds()))
}

func (s *sessions) add(token tokenHash, granted login.Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.open, func(_ tokenHash, old *session) bool { return now.After(old.ends) })
	var oldest tokenHash
	count := 0
	for hash, old := range s.open {
		if old.Session != granted {
			continue
		} else if count++; count == 1 || old.ends.Before(s.open[oldest].ends) {
			oldest = hash
		}
	}
	if count >= maxSessions {
		delete(s.open, oldest)
	}
	s.open[token] = &session{granted, now.Add(sessionLife)}
}

// Review follows each change of the definition, so that a login that has ended
// does not come back with its user or password.
func (c *Console) Review() {
	s := &c.sessions
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.open, func(_ tokenHash, old *session) bool { return s.logins.User(old.Session) == nil })
}

func (s *sessions) logout(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	delete(s.open, s.tokenOf(r))
	s.mu.Unlock()
	s.setCookie(w, r, "", -1)
}

func (s *sessions) setCookie(w http.ResponseWriter, r *http.Request, token string, seconds int) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // it is Secure wherever there is TLS
		Name: s.cookie, Value: token, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
	})
	w.WriteHeader(http.StatusNoContent)
}
