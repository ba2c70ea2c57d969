package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// TLS is the options block for the trust and the certificate of a connection. PEM text wins over a file.
type TLS struct {
	Enable             bool   `yaml:"enable" doc:"Insist on TLS."`
	CACertFile         string `yaml:"ca_cert_file" doc:"Authorities to trust in place of the system's."`
	CACertPEM          string `yaml:"ca_cert_pem" doc:"The same, as text."`
	CertFile           string `yaml:"cert_file" doc:"The certificate to present."`
	CertPEM            string `yaml:"cert_pem" doc:"The same, as text."`
	KeyFile            string `yaml:"key_file" doc:"That certificate's key."`
	KeyPEM             string `yaml:"key_pem" secret:"true" doc:"The same, as text."`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify" doc:"Accept any certificate from the peer."`
}

// Validate checks the block at path.
func (t TLS) Validate(c *config.Checker, path string) {
	if t.hasCertificate() != t.hasKey() {
		c.Errorf(path, "%v", errHalfPair)
	}
}

var errHalfPair = errors.New("a certificate and its key go together: set both or neither")

func (t TLS) hasCertificate() bool { return t.CertFile != "" || t.CertPEM != "" }
func (t TLS) hasKey() bool         { return t.KeyFile != "" || t.KeyPEM != "" }

// Load reads the certificates. Call it for every connection, so that replaced
// files take effect. The authorities are in RootCAs, which is nil if none are set.
func (t TLS) Load() (*tls.Config, error) {
	if t.hasCertificate() != t.hasKey() {
		return nil, fmt.Errorf("tls: %w", errHalfPair)
	}
	authorities, caErr := textOrFile(t.CACertPEM, t.CACertFile)
	certificate, certErr := textOrFile(t.CertPEM, t.CertFile)
	key, keyErr := textOrFile(t.KeyPEM, t.KeyFile)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	c := &tls.Config{InsecureSkipVerify: t.InsecureSkipVerify}
	if authorities != nil {
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("tls: ca_cert_file or ca_cert_pem holds no PEM certificate")
		}
	}
	if t.hasCertificate() {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("certificate and key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

func textOrFile(text, path string) ([]byte, error) {
	switch {
	case text != "":
		return []byte(text), nil
	case path != "":
		return os.ReadFile(path)
	}
	return nil, nil
}

// CertificateRefused reports whether a connection failed because either side
// refused the other's certificate. Under TLS 1.3 the peer's refusal comes with
// the first read, not with the handshake.
func CertificateRefused(err error) bool {
	_, byUs := errors.AsType[*tls.CertificateVerificationError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	return byUs || isOp && op.Op == "remote error" // how crypto/tls reports the peer's alert
}
