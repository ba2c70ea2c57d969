// Package webhook is the transport that sends each message as an HTTP request.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

const connectTimeout = 10 * time.Second

var errOnlySends = errors.New("a webhook only sends: to take posted messages, use the http transport")

// Transport returns the plugin.
func Transport() dataplane.Transport {
	return dataplane.Transport{
		Schema: config.TransportSchema{
			Name:    "webhook",
			Summary: "Sends each message as an HTTP request.",
			Sender:  func() config.Options { return new(SenderOptions) },
		},
		Build: build,
	}
}

type endpoint struct {
	*SenderOptions
	base           *url.URL
	credentialsDir string
}

func build(spec dataplane.Spec) (dataplane.Endpoint, error) {
	if spec.Sender == nil {
		return nil, errOnlySends
	}
	e := &endpoint{SenderOptions: spec.Sender.Options.(*SenderOptions), credentialsDir: spec.CredentialsDir}
	e.base, _ = url.Parse(e.URL) // validated
	_, _, err := e.security()
	return e, err
}

// security reads the credentials, and gives the headers of every request.
func (e *endpoint) security() (http.Header, *tls.Config, error) {
	set, err := e.CredentialsURI.Resolve(e.credentialsDir, credentials.Set{Username: e.Username, Password: e.Password, TLS: e.TLS})
	if err != nil {
		return nil, nil, err
	}
	fixed := http.Request{Header: http.Header{"User-Agent": {"cohort"}}}
	if e.BearerToken == "" && set.Username != "" {
		fixed.SetBasicAuth(set.Username, set.Password)
	} else if token := cmp.Or(e.BearerToken, set.Password); !httpguts.ValidHeaderFieldValue(token) {
		return nil, nil, errors.New("the token holds a line break or a control character")
	} else if token != "" {
		fixed.Header.Set("Authorization", "Bearer "+token)
	}
	for name, value := range e.Headers {
		fixed.Header.Set(name, value)
	}
	settings, err := set.TLS.Load()
	return fixed.Header, settings, err
}

func (*endpoint) Traits() dataplane.Traits { return dataplane.Traits{} }

func (*endpoint) Subscriptions(*config.Receiver) ([]dataplane.Subscription, error) {
	return nil, errOnlySends
}

func (e *endpoint) Target(*config.Sender) (dataplane.Target, error) {
	return dataplane.Target{Timeout: e.Timeout, CheckAddress: checkAddress}, nil
}

func (e *endpoint) Connect(ctx context.Context, _ dataplane.Link) (dataplane.Conn, error) {
	headers, security, err := e.security()
	if err != nil {
		return nil, err
	}
	if err := e.reach(ctx, security); err != nil {
		return nil, markDenied(err)
	}
	c := &conn{endpoint: e, headers: headers, lost: make(chan error, 1), client: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: security, DisableCompression: true,
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: e.Concurrency, IdleConnTimeout: 50 * time.Second, MaxResponseHeaderBytes: maxAnswer, WriteBufferSize: 32 << 10,
	}}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// reach connects and sends nothing, so that a wrong host or certificate fails even a trial that has no traffic.
func (e *endpoint) reach(ctx context.Context, security *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	first, dial := e.base, new(net.Dialer).DialContext
	switch proxy, err := http.ProxyFromEnvironment(&http.Request{URL: e.base}); {
	case err != nil:
		return errors.New("HTTP_PROXY or HTTPS_PROXY cannot be used")
	case proxy != nil:
		first = proxy
	case first.Scheme == "https":
		dial = (&tls.Dialer{Config: security}).DialContext
	}
	socket, err := dial(ctx, "tcp", net.JoinHostPort(first.Hostname(), cmp.Or(first.Port(), first.Scheme)))
	if err == nil {
		_ = socket.Close() // it has shown what it was for
	}
	return err
}

func markDenied(err error) error {
	if credentials.CertificateRefused(err) {
		return fmt.Errorf("%w: %w", dataplane.ErrDenied, err)
	}
	return err
}
