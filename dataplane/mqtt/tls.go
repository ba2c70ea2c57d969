package mqtt

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// load reads the certificates. It runs for every connection, so replaced files take effect.
func (t TLS) load() (*tls.Config, error) {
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
	if certificate != nil {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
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
