package access

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// location is a URL as grants compare it.
type location struct {
	scheme, host, port string
	path               []string // unescaped
}

// CheckPrefix reports why text cannot be granted. It does not repeat text, which may hold a secret.
func CheckPrefix(text string) error {
	_, err := parsePrefix(text)
	return err
}

func parsePrefix(text string) (location, error) {
	u, err := url.Parse(text)
	if err != nil || u.RawQuery != "" || u.Fragment != "" || strings.Contains(text, "*") {
		return location{}, errors.New(`a prefix is a scheme, a host and any port and path, with no query or wildcard, like "https://api.example.com/v1/"`)
	}
	at, err := locate(u.ResolveReference(u))
	if n := len(at.path); n > 0 && at.path[n-1] == "" {
		at.path = at.path[:n-1]
	}
	return at, err
}

// locate needs the dot segments of u resolved.
func locate(u *url.URL) (at location, err error) {
	standard := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if standard == "" || u.Hostname() == "" {
		return at, errors.New("a URL must start with http:// or https:// and a host")
	}
	if u.User != nil {
		return at, errors.New("a URL cannot hold a user or password: send an Authorization header")
	}
	at = location{scheme: u.Scheme, host: strings.Map(lowerASCII, u.Hostname()), port: cmp.Or(strings.TrimLeft(u.Port(), "0"), standard)}
	for segment := range strings.SplitSeq(strings.TrimPrefix(u.EscapedPath(), "/"), "/") {
		segment, _ = url.PathUnescape(segment) // Parse has checked it
		if climbs(segment) {
			return at, errors.New(`a URL's path cannot hide ".." in an escape, or beside a backslash or semicolon`)
		}
		at.path = append(at.path, segment)
	}
	return at, nil
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		r += 'a' - 'A'
	}
	return r
}

var escapedAgain = strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", "/", `\`, "/", ";", "/", "%3b", "/")

// climbs reports whether some server would take a segment for a step up.
func climbs(segment string) bool {
	return slices.Contains(strings.Split(escapedAgain.Replace(strings.ToLower(segment)), "/"), "..")
}

// covers compares whole segments, so that /v1 does not cover /v10.
func (prefix location) covers(at location) bool {
	return prefix.scheme == at.scheme && prefix.host == at.host && prefix.port == at.port &&
		len(at.path) >= len(prefix.path) && slices.Equal(prefix.path, at.path[:len(prefix.path)])
}
