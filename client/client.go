// Package client sends to a bus and receives from it. The command line is built
// on it; applications need only a stock NATS client.
package client

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waypost-bus/waypost/bus/config"
	"github.com/waypost-bus/waypost/bus/message"
)

const (
	// answerTimeout is how long the bus may stay silent before a call fails.
	answerTimeout = 30 * time.Second
	// loginTimeout allows for a bus that is checking many passwords.
	loginTimeout = 10 * time.Second
)

// Server says where a bus is, and who connects to it.
type Server struct {
	// URL may hold credentials, which User and Password replace. Other members' addresses may follow it, after commas.
	URL            string
	User, Password string
	// TLS has the client's own certificate, and what to trust in place of the system's authorities.
	TLS config.TLS
	// Own is the bus's own certificate, if the URL is from the bus's file. Just that one is then trusted.
	Own string
}

// split returns the first URL, and the addresses that follow it.
func (s Server) split() (first string, others []string) {
	at := strings.LastIndex(s.URL, "@") + 1 // a password may have a comma
	parts := strings.Split(s.URL[at:], ",")
	return s.URL[:at] + parts[0], parts[1:]
}

func (s Server) parse() (*url.URL, error) {
	if s.URL, _ = s.split(); !strings.Contains(s.URL, "://") {
		s.URL = "nats://" + s.URL
	}
	u, err := url.Parse(s.URL)
	if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		// The parser's own error would repeat the password.
		return nil, errors.New("the bus's URL is not like nats://HOST:PORT or nats://USER:PASSWORD@HOST:PORT, with any of / ? # % in the password escaped")
	}
	return u, nil
}

// Login returns the user and password that Connect would give.
func (s Server) Login() (user, password string) {
	if u, err := s.parse(); err == nil && (s.User == "" || s.User == u.User.Username()) {
		password, _ = u.User.Password()
		return u.User.Username(), cmp.Or(password, s.Password)
	}
	return s.User, s.Password
}

// Connect reaches the bus. Beyond loopback, it insists on TLS.
func (s Server) Connect(opts ...nats.Option) (*nats.Conn, error) {
	first, others := s.split()
	var urls []string
	secure := s.TLS != (config.TLS{}) || s.Own != ""
	for _, text := range append([]string{first}, others...) {
		u, err := Server{URL: strings.TrimSpace(text)}.parse()
		if err != nil {
			return nil, err
		}
		if ip := net.ParseIP(u.Hostname()); u.Hostname() == "" || ip.IsUnspecified() { // as listen may be
			u.Host = net.JoinHostPort("localhost", u.Port())
		}
		u.User = nil
		urls, secure = append(urls, u.String()), secure || !config.IsLoopback(u.Host)
	}
	s.User, s.Password = s.Login()
	settings, err := s.tls()
	if err != nil {
		return nil, err
	}
	opts = append([]nats.Option{nats.Name("waypost"), nats.NoReconnect(), nats.DontRandomize(), nats.Timeout(loginTimeout), nats.UserInfo(s.User, s.Password)}, opts...)
	if len(urls) > 1 {
		opts = append(opts, nats.SetCustomDialer(impatient{}))
	}
	if secure {
		opts = append(opts, nats.Secure(settings))
	}
	nc, err := nats.Connect(strings.Join(urls, ","), opts...)
	if errors.Is(err, io.EOF) || len(urls) > 1 && err != nil && !errors.Is(err, nats.ErrAuthorization) { // a member that is cut off can still say so
		nc, err = nats.Connect(strings.Join(urls, ","), append(opts, nats.Name(message.Insisting))...)
	}
	if err != nil {
		return nil, s.explain(strings.Join(urls, " or "), err)
	}
	return nc, nil
}

func (s Server) tls() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if (s.TLS.Cert == "") != (s.TLS.Key == "") {
		return nil, errors.New("a client certificate needs both --tls-cert and --tls-key")
	} else if s.TLS.Cert != "" {
		pair, err := s.TLS.Pair()
		if err != nil {
			return nil, err
		}
		// Always, or one from another authority would be left out in silence.
		settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
	}
	if s.TLS.CA != "" {
		settings.RootCAs = x509.NewCertPool()
		return settings, config.Trust(settings.RootCAs, s.TLS.CA)
	}
	if firstCertificate(s.Own) != nil { // without it, the system's authorities decide
		// A listening address need not be among a certificate's names.
		settings.InsecureSkipVerify, settings.VerifyConnection = true, func(c tls.ConnectionState) error {
			if !bytes.Equal(c.PeerCertificates[0].Raw, firstCertificate(s.Own)) { // read again, since it may be renewed
				return fmt.Errorf("its certificate is not the one in %s: %w", s.Own, x509.UnknownAuthorityError{})
			}
			return nil
		}
	}
	return settings, nil
}

// firstCertificate passes over a key in the same file.
func firstCertificate(path string) []byte {
	text, _ := config.ReadPEM(path)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			return block.Bytes
		}
	}
	return nil
}

func (s Server) explain(u string, err error) error {
	advice := "start one with `waypost run`, or name it with --server"
	switch text := err.Error(); {
	case errors.Is(err, nats.ErrAuthorization) && s.Password != "":
		return fmt.Errorf("the bus at %s refused the login: the user or password is wrong, or too many wrong ones were tried", u)
	case errors.Is(err, nats.ErrAuthorization) && s.TLS.Cert != "":
		return fmt.Errorf("the bus at %s refused the login: it needs ca in tls, and a user whose name is the certificate's common name", u)
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("the bus at %s needs a login: give --user, or set WAYPOST_USER and WAYPOST_PASSWORD", u)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		advice = "give the authority that signed its certificate with --tls-ca or WAYPOST_TLS_CA"
	case errors.As(err, new(x509.HostnameError)):
		advice = "use one of its certificate's names in --server"
	case errors.Is(err, nats.ErrSecureConnWanted):
		advice = "it does not offer TLS, so nothing was sent to it"
	case s.TLS.Cert != "" && slices.ContainsFunc([]string{"tls", "broken pipe", "reset by peer", "EOF"}, func(sign string) bool { return strings.Contains(text, sign) }):
		advice = "the client certificate must be signed by the ca in the bus's tls"
	}
	return fmt.Errorf("cannot reach a bus at %s (%w): %s", u, err, advice)
}
