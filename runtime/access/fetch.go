package access

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/waypost-bus/waypost/sdk/abi"
)

const (
	maxRedirects = 5
	maxURL       = 16 << 10
	maxHeader    = 64 << 10
)

var transport = &http.Transport{
	Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12},
	MaxIdleConns: 1024, MaxIdleConnsPerHost: 256, IdleConnTimeout: 90 * time.Second, TLSHandshakeTimeout: 30 * time.Second, MaxResponseHeaderBytes: maxHeader,
}

// check needs the dot segments of u resolved.
func (g *Grants) check(u *url.URL) error {
	at, err := locate(u)
	if err == nil && !slices.ContainsFunc(g.prefixes, func(prefix location) bool { return prefix.covers(at) }) {
		// Not the query, which often holds a key.
		shown := u.Scheme + "://" + u.Host + u.EscapedPath()
		err = g.denied(fmt.Sprintf("%.200s", shown), "http", shown[:max(strings.LastIndexByte(shown, '/')+1, len(u.Scheme+"://"+u.Host))])
	}
	return err
}

func (g *Grants) request(ctx context.Context, args abi.Fields) (*http.Request, error) {
	var method, address, header, body []byte
	if _, ok := args.Scan(&method, &address, &header, &body); !ok {
		return nil, errMalformed
	}
	if len(address) > maxURL || len(header) > maxHeader || len(body) > MaxAnswer {
		return nil, fmt.Errorf("a request may have a URL of %d KiB, headers of %d KiB and a body of %d MiB", maxURL>>10, maxHeader>>10, MaxAnswer>>20)
	}
	// The transport may read the body after the call, when it is no longer the handler's.
	req, err := http.NewRequestWithContext(ctx, string(method), string(address), bytes.NewReader(bytes.Clone(body)))
	if err != nil {
		return nil, cause(context.Background(), err)
	}
	if req.Method == http.MethodConnect || strings.Contains(req.URL.RawQuery, " ") {
		return nil, errors.New("a request cannot be a CONNECT, or have a space in its query: escape it")
	}
	for name, value := range abi.Header(header).All() {
		if !httpguts.ValidHeaderFieldName(string(name)) || !httpguts.ValidHeaderFieldValue(string(value)) {
			return nil, fmt.Errorf("header %.80q cannot be sent over HTTP", name)
		}
		req.Header.Add(string(name), string(value))
	}
	for _, name := range []string{"Host", "Connection", "Upgrade"} {
		if req.Header[name] != nil {
			return nil, fmt.Errorf("a handler cannot set the header %s", name)
		}
	}
	req.URL = req.URL.ResolveReference(req.URL)
	return req, g.check(req.URL)
}

func (g *Grants) fetch(ctx context.Context, args abi.Fields) (abi.Fields, error) {
	req, err := g.request(ctx, args)
	if err != nil {
		return nil, fmt.Errorf("fetch: %w", err)
	}
	var refusal error
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.Header.Del("Referer"); len(via) > maxRedirects {
			refusal = fmt.Errorf("there were more than %d", maxRedirects)
		} else {
			refusal = g.check(next.URL)
		}
		return refusal
	}}
	var body []byte
	res, err := client.Do(req)
	if err == nil {
		defer res.Body.Close()
		body, err = io.ReadAll(io.LimitReader(res.Body, MaxAnswer+1))
	}
	switch {
	case refusal != nil:
		return nil, fmt.Errorf("fetch: a redirect from %s: %w", req.URL.Host, refusal)
	case len(body) > MaxAnswer:
		return nil, fmt.Errorf("fetch: the response from %s is over the limit of %d MiB", req.URL.Host, MaxAnswer>>20)
	case err != nil:
		return nil, outage{fmt.Errorf("fetch from %s: %w", req.URL.Host, cause(ctx, err))}
	}
	var header abi.Header
	for _, name := range slices.Sorted(maps.Keys(res.Header)) {
		for _, value := range res.Header[name] {
			header = abi.Append(header, name, value)
		}
	}
	return abi.Fetched(req.URL.Host, res.StatusCode, header, body), nil
}
