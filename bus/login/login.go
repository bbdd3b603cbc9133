// Package login decides who a client is, by its password or its certificate.
package login

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/time/rate"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/plan"
	"github.com/waypost-bus/waypost/bus/server"
)

const (
	// Guesses is how many different wrong passwords one address may try for one user.
	Guesses = 10
	// GuessEvery is how soon it gets another.
	GuessEvery = 5 * time.Second
	// refusalTime is how long every refusal takes, so that none tells which users exist.
	refusalTime = 300 * time.Millisecond
	maxWatched  = 1 << 16
)

// ErrRefused is all that a client is told.
var ErrRefused = errors.New("the user or password is wrong, or too many wrong ones were tried")

// Checker is safe for concurrent use.
type Checker struct {
	plan     func() *plan.Plan
	log      *slog.Logger
	warnings rate.Sometimes
	key      []byte
	hashing  chan struct{} // bcrypt gets half of the cores at most

	mu      sync.Mutex
	watched map[origin]*attempts
}

// origin is one user's logins from one network address.
type origin struct {
	user    string
	network netip.Prefix
}

// digest stands for a pair of a given password and a user's own.
type digest [sha256.Size]byte

// attempts spares bcrypt for a repeat, and keeps an old client's stale password from counting as guesses.
type attempts struct {
	sync.Mutex
	guesses *rate.Limiter
	right   digest
	wrong   []digest
}

// New returns a checker that goes by the users of the plan that runs.
func New(current func() *plan.Plan, log *slog.Logger) *Checker {
	return &Checker{
		plan: current, log: log, warnings: rate.Sometimes{First: 10, Interval: time.Second}, key: []byte(rand.Text()),
		hashing: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)), watched: map[origin]*attempts{},
	}
}

// Session is a login. It lasts while its user has the same password.
type Session struct{ name, password string }

// User returns the session's user as that is now, or nil if the session has ended.
func (c *Checker) User(s Session) *plan.User {
	if u := c.plan().User(s.name); u != nil && u.Password == s.password {
		return u
	}
	return nil
}

// Open reports whether the bus has no users, so that anyone may do anything.
func (c *Checker) Open() bool { return c.plan().Open() }

// Check goes by the password if there is one, and else by the certificate. The only error is ErrRefused.
func (c *Checker) Check(given server.Credentials) (Session, error) {
	p, started := c.plan(), time.Now()
	if p.Open() {
		return Session{}, nil
	}
	u, why := p.User(given.User), "no such user"
	switch {
	case given.Password == "":
		u, why = byCertificate(p, given)
	case u != nil:
		why = c.checkPassword(u, given)
	}
	if why == "" {
		return Session{u.Name, u.Password}, nil
	}
	if given.User == "" && given.Password == "" && why == noCredentials { // as a browser does, to find out
		return Session{}, ErrRefused
	}
	c.warnings.Do(func() {
		name := "" // since a name that is none may be a password in the wrong place
		if u != nil {
			name = u.Name
		}
		c.log.Warn("refused a login", "user", name, "from", given.From, "why", why)
	})
	time.Sleep(refusalTime - time.Since(started))
	return Session{}, ErrRefused
}

const noCredentials = "no password or certificate"

func byCertificate(p *plan.Plan, given server.Credentials) (_ *plan.User, why string) {
	if given.TLS == nil || len(given.TLS.VerifiedChains) == 0 {
		return nil, noCredentials
	}
	if u := p.User(given.TLS.VerifiedChains[0][0].Subject.CommonName); u != nil && (given.User == "" || given.User == u.Name) {
		return u, ""
	}
	return nil, "the certificate's common name is not that of the user"
}

// checkPassword returns why it is refused, or "".
func (c *Checker) checkPassword(u *plan.User, given server.Credentials) (why string) {
	const wrong = "wrong password"
	if u.Password == "" || len(given.Password) > config.MaxPassword {
		return wrong
	}
	a, d := c.attempts(u.Name, given.From), c.digest(u.Password, given.Password)
	a.Lock()
	defer a.Unlock()
	switch {
	case slices.Contains(a.wrong, d):
		return wrong
	case a.guesses.Tokens() < 1:
		return "too many wrong passwords from this address"
	case d == a.right, c.matches(u.Password, given.Password):
		a.right = d
		return ""
	}
	a.guesses.Allow()
	a.wrong = append(a.wrong[max(0, len(a.wrong)+1-Guesses):], d)
	return wrong
}

func (c *Checker) digest(own, given string) digest {
	mac := hmac.New(sha256.New, c.key)
	mac.Write([]byte(own + "\x00" + given))
	return digest(mac.Sum(nil))
}

func (c *Checker) matches(own, given string) bool {
	if !config.IsHash(own) {
		return c.digest(own, own) == c.digest(own, given) // keyed, so its time tells nothing
	}
	c.hashing <- struct{}{}
	defer func() { <-c.hashing }()
	return IsHashOf(own, given)
}

func (c *Checker) attempts(user, from string) *attempts {
	address, _ := netip.ParseAddrPort(from)
	host := address.Addr().Unmap()
	network, _ := host.Prefix(min(host.BitLen(), 64)) // one IPv6 machine has a whole /64
	c.mu.Lock()
	defer c.mu.Unlock()
	o := origin{user, network}
	if c.watched[o] == nil {
		for old := range c.watched { // any one
			if len(c.watched) < maxWatched {
				break
			}
			delete(c.watched, old)
		}
		c.watched[o] = &attempts{guesses: rate.NewLimiter(rate.Every(GuessEvery), Guesses)}
	}
	return c.watched[o]
}

// Hash returns a password as a [[user]] table may hold it.
func Hash(password string) (string, error) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

// IsHashOf reports whether a hash was made from a password.
func IsHashOf(hash, password string) bool {
	return bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil
}
