package node

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// certificate is what the HTTP listeners present. It follows its files.
type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	// tried is the state of the files when they were last read, well or not.
	tried [2]fileStamp
}

type fileStamp struct {
	modified time.Time
	size     int64
}

// loadCertificate returns nil for listeners without TLS.
func loadCertificate(http config.HTTP, log *slog.Logger) (*certificate, error) {
	if http.TLSCertFile == "" {
		return nil, nil
	}
	c := &certificate{certFile: http.TLSCertFile, keyFile: http.TLSKeyFile, log: log}
	return c, c.load(c.stamps())
}

func (c *certificate) stamps() (stamps [2]fileStamp) {
	for i, file := range []string{c.certFile, c.keyFile} {
		if info, err := os.Stat(file); err == nil { // loading reports a file that is missing
			stamps[i] = fileStamp{info.ModTime(), info.Size()}
		}
	}
	return stamps
}

func (c *certificate) load(stamps [2]fileStamp) error {
	c.tried = stamps
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("%w; tls_cert_file and tls_key_file must be the PEM files of one certificate and its key", err)
	}
	c.current = &pair
	return nil
}

// get keeps the last good pair while the files do not make one, as between the two writes of a renewal.
func (c *certificate) get() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stamps := c.stamps(); stamps != c.tried {
		if err := c.load(stamps); err != nil {
			c.log.Warn("the listeners keep their old certificate", "event", "certificate_refused", "error", err)
		} else {
			c.log.Info("the listeners have a new certificate", "event", "certificate_loaded", "expires", c.current.Leaf.NotAfter)
		}
	}
	return c.current
}

func (c *certificate) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.get(), nil },
	}
}

// expiry is zero without TLS.
func (c *certificate) expiry() time.Time {
	if c == nil {
		return time.Time{}
	}
	return c.get().Leaf.NotAfter
}
