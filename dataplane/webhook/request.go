package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/cohort-bridge/cohort/dataplane"
)

// messagePrefix keeps a message's headers apart from any that a server or a proxy acts on.
const messagePrefix = "X-Message-Header-"

// checkAddress keeps a request under the URL's path, even at a server that decodes before it resolves dots.
func checkAddress(address string, _ bool) error {
	if strings.Contains(address, "://") {
		return errors.New("the address is a path under the sender's url, and cannot be a URL")
	}
	if strings.ContainsFunc(address, unicode.IsControl) {
		return errors.New("the address holds a control character")
	}
	for _, segment := range strings.FieldsFunc(address, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }) {
		if segment == "." || segment == ".." {
			return errors.New("the address cannot have . or .. as a segment")
		}
	}
	return nil
}

func (e *endpoint) urlFor(address string) *url.URL {
	u := *e.base
	if address != "" {
		rest := &url.URL{Path: "/" + strings.TrimLeft(address, "/")}
		u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/")+rest.Path, strings.TrimSuffix(u.EscapedPath(), "/")+rest.EscapedPath()
	}
	return &u
}

func (e *endpoint) request(ctx context.Context, d *dataplane.Dispatch, fixed http.Header) *http.Request {
	m := d.Message
	h := make(http.Header, len(fixed)+len(m.Headers)+4)
	h["Content-Type"] = []string{e.ContentType}
	for _, field := range [...]dataplane.Header{
		{Name: "Content-Type", Value: m.ContentType},
		{Name: "Idempotency-Key", Value: m.ID},
		{Name: "X-Message-Topic", Value: m.Topic},
		{Name: "X-Message-Subject", Value: m.Subject},
		{Name: "X-Message-Response-Topic", Value: m.ResponseTopic},
		{Name: "X-Message-Correlation-Data", Value: string(m.Correlation)},
	} {
		if field.Value != "" {
			h[field.Name] = []string{escape(field.Value)}
		}
	}
	if m.Retain {
		h["X-Message-Retain"] = []string{"true"}
	}
	for _, header := range m.Headers {
		name := header.Name
		if name != "traceparent" && name != "tracestate" {
			name = messagePrefix + strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
		}
		h.Add(name, escape(header.Value))
	}
	maps.Copy(h, fixed)
	r := http.Request{Method: e.Method, URL: e.urlFor(d.Address), Header: h, ContentLength: int64(len(m.Payload))}
	if len(m.Payload) > 0 {
		// With GetBody, the client tries again by itself when an idle connection turns out to be closed.
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(m.Payload)), nil }
		r.Body, _ = r.GetBody()
	}
	return r.WithContext(ctx)
}

// escape percent-encodes what a header's value cannot hold, and the percent sign.
func escape(value string) string {
	var escaped []byte
	for i := range len(value) {
		c := value[i]
		if c < ' ' || c > '~' || c == '%' || c == ' ' && (i == 0 || i == len(value)-1) {
			if escaped == nil {
				escaped = []byte(value[:i])
			}
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else if escaped != nil {
			escaped = append(escaped, c)
		}
	}
	return cmp.Or(string(escaped), value)
}
