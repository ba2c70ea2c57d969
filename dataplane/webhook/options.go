package webhook

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

// SenderOptions is the options block of a sender.
type SenderOptions struct {
	URL                       string            `yaml:"url" required:"true" secret:"true" doc:"Where to send. A binding's address is added to its path."`
	Method                    string            `yaml:"method" default:"POST" enum:"POST,PUT,PATCH" doc:"The request's method."`
	ContentType               string            `yaml:"content_type" default:"application/json" doc:"The type of a message that names none."`
	Headers                   map[string]string `yaml:"headers" secret:"true" doc:"Headers for every request."`
	BearerToken               string            `yaml:"bearer_token" secret:"true" doc:"A token for the Authorization header."`
	Username                  string            `yaml:"username" doc:"The user name for basic authentication."`
	Password                  string            `yaml:"password" secret:"true" doc:"Its password."`
	CredentialsURI            credentials.URI   `yaml:"credentials_uri" doc:"A file with those and certificates, read again after a refusal. A password with no user name is a bearer token."`
	AllowPlaintextCredentials bool              `yaml:"allow_plaintext_credentials" doc:"Permit a password or token without TLS."`
	TLS                       credentials.TLS   `yaml:"tls" doc:"Certificates. Only the URL's scheme turns TLS on."`
	Concurrency               int               `yaml:"concurrency" default:"1" min:"1" max:"256" doc:"How many requests may be out at once. Messages of one topic still go one by one."`
	Timeout                   time.Duration     `yaml:"timeout" default:"30s" min:"1ms" doc:"How long a message may go unanswered before it is sent again, unless the route sets send_timeout."`
}

// ownHeaders are set by the HTTP client, or by another key.
var ownHeaders = []string{"Connection", "Content-Length", "Content-Type", "Host", "Transfer-Encoding", "Upgrade"}

// Validate implements config.Options.
func (o *SenderOptions) Validate(c *config.Checker) {
	o.TLS.Validate(c, "tls")
	hasLogin := o.BearerToken+o.Username+o.Password+string(o.CredentialsURI) != ""
	for _, name := range slices.Sorted(maps.Keys(o.Headers)) {
		switch canonical := http.CanonicalHeaderKey(name); {
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(o.Headers[name]):
			c.Errorf("headers", "%q cannot be sent: look for a space in its name, or a line break in its value", name)
		case slices.Contains(ownHeaders, canonical):
			c.Errorf("headers", "%q cannot be set here: it follows from url, content_type or the message", name)
		case canonical == "Authorization":
			if o.BearerToken+o.Username+o.Password != "" {
				c.Errorf("headers", "set %q here, or bearer_token, or username and password, but only one", name)
			}
			hasLogin = true
		}
	}
	if !httpguts.ValidHeaderFieldValue(o.ContentType) {
		c.Errorf("content_type", "a header cannot hold a line break")
	}
	if o.BearerToken != "" && o.Username+o.Password != "" {
		c.Errorf("bearer_token", "set this, or username and password, but not both")
	}
	switch u, err := url.Parse(o.URL); {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		c.Errorf("url", "write it as https://host/path or http://host/path")
	case u.User != nil:
		c.Errorf("url", "put credentials in username and password, not in the URL")
	case u.Scheme == "https":
	case o.TLS != credentials.TLS{}:
		c.Errorf("url", "tls is configured but this URL is not encrypted: use https://")
	case hasLogin && !o.AllowPlaintextCredentials && !c.Unresolved("allow_plaintext_credentials"):
		c.Errorf("url", "the credentials would travel unencrypted: use https://, or set allow_plaintext_credentials: true")
	}
}
