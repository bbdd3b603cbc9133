package login

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/waypost-bus/waypost/bus/config"
)

// renewEvery is how often a handshake reads the certificate again.
const renewEvery = time.Second

// ServerTLS returns what the bus listens with, or nil if TLS is off. A renewed
// certificate is taken up without a restart.
func ServerTLS(files config.TLS, log *slog.Logger) (*tls.Config, error) {
	if files.Cert == "" {
		return nil, nil
	}
	pair, err := files.Pair()
	c := &certificate{files: files, log: log, pair: pair, read: time.Now()}
	settings := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get}
	if err == nil && files.CA != "" {
		settings.ClientAuth, settings.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
		err = config.Trust(settings.ClientCAs, files.CA)
	}
	if err != nil {
		return nil, fmt.Errorf("tls in [bus]: %w", err)
	}
	return settings, nil
}

// MemberTLS returns what members connect to each other with, given ServerTLS. They trust the
// system's authorities, ca, and their own certificate, and then log in with their secret.
func MemberTLS(server *tls.Config, files config.TLS) (*tls.Config, error) {
	if server == nil {
		return nil, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	return &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: server.GetCertificate, RootCAs: roots},
		cmp.Or(config.Trust(roots, files.Cert), config.Trust(roots, cmp.Or(files.CA, files.Cert)))
}

type certificate struct {
	files config.TLS
	log   *slog.Logger

	mu      sync.Mutex
	pair    *tls.Certificate
	read    time.Time
	trouble string
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) < renewEvery {
		return c.pair, nil
	}
	c.read = time.Now()
	if pair, err := c.files.Pair(); err == nil {
		c.pair, c.trouble = pair, ""
	} else if err.Error() != c.trouble { // perhaps only one of the two is written yet
		c.trouble = err.Error()
		c.log.Warn("keeps the certificate that it has", "error", err)
	}
	return c.pair, nil
}
