package broker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates are PEM files for a loopback server and a client, signed by one fresh authority.
type Certificates struct {
	Authority      string
	Server, Client KeyPair
	Pool           *x509.CertPool
}

// KeyPair names a certificate's two files.
type KeyPair struct{ Cert, Key string }

type issued struct {
	KeyPair
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewCertificates writes a set into a directory, replacing any that is there.
func NewCertificates(dir string) (*Certificates, error) {
	authority, err := issue(dir, "authority", nil)
	if err != nil {
		return nil, err
	}
	server, serverErr := issue(dir, "server", &authority)
	client, clientErr := issue(dir, "client", &authority)
	pool := x509.NewCertPool()
	pool.AddCert(authority.certificate)
	return &Certificates{authority.Cert, server.KeyPair, client.KeyPair, pool}, errors.Join(serverErr, clientErr)
}

func issue(dir, name string, signer *issued) (out issued, err error) {
	if out.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return out, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
	if signer == nil {
		template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
		signer = &issued{certificate: template, key: out.key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, &out.key.PublicKey, signer.key)
	if err != nil {
		return out, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(out.key)
	if err != nil {
		return out, err
	}
	out.KeyPair = KeyPair{filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key")}
	out.certificate, err = x509.ParseCertificate(der)
	return out, errors.Join(err,
		os.WriteFile(out.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(out.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}
