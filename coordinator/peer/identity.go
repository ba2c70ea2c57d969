package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"
)

// MinSecretLength is the shortest cluster secret accepted, in bytes.
const MinSecretLength = 16

// Whoever reaches the port sees a signature to test guesses against, so each
// guess has to be slow. Every member must use the same count.
const kdfRounds = 200_000

var (
	// ErrWrongSecret means that one side does not accept the other's secret.
	ErrWrongSecret = errors.New("the cluster secrets differ: give every member the same COHORT_CLUSTER_SECRET")
	// ErrWrongBridge means that the other side belongs to another bridge.
	ErrWrongBridge = errors.New("the bridge ids differ: give every member the same bridge.id")
	// ErrOtherCohort means that the two sides have logs with different histories.
	ErrOtherCohort = errors.New("the data directory is from another cohort: start this member on its own directory")
	// ErrWrongMember means that an address leads to a different member.
	ErrWrongMember = errors.New("another member answers at this address: check the peer addresses")
)

// identity is a member's certificate and the authorities that it trusts.
type identity struct {
	bridge      string
	certificate tls.Certificate
	authorities []ed25519.PublicKey
}

func newIdentity(bridge, member string, secrets []string) (*identity, error) {
	if member == "" {
		return nil, errors.New("the member id is empty")
	}
	if len(secrets) == 0 {
		return nil, errors.New("a cohort needs a cluster secret: set COHORT_CLUSTER_SECRET to the same value on every member")
	}
	id := &identity{bridge: bridge}
	for i, secret := range secrets {
		if len(secret) < MinSecretLength {
			return nil, fmt.Errorf("the cluster secret is shorter than %d bytes: make one with `openssl rand -hex 32`", MinSecretLength)
		}
		seed, err := pbkdf2.Key(sha256.New, secret, []byte("cohort peer authority 1\x00"+bridge), kdfRounds, ed25519.SeedSize)
		if err != nil {
			return nil, fmt.Errorf("derive the peer key: %w", err)
		}
		authority := ed25519.NewKeyFromSeed(seed)
		id.authorities = append(id.authorities, authority.Public().(ed25519.PublicKey))
		if i == 0 {
			if id.certificate, err = issue(authority, bridge, member); err != nil {
				return nil, fmt.Errorf("issue the peer certificate: %w", err)
			}
		}
	}
	return id, nil
}

func issue(authority ed25519.PrivateKey, bridge, member string) (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	// The dates are required by the format; nothing reads them.
	leaf := &x509.Certificate{
		Subject:   pkix.Name{CommonName: member, SerialNumber: bridge},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, &x509.Certificate{Subject: pkix.Name{CommonName: "cohort"}}, public, authority)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

// tlsConfig proves only that each side holds the key of its certificate.
// Whether to trust that certificate is for verify, right after the handshake:
// refusing inside it would leave the other side with a bare alert and no cause.
func (id *identity) tlsConfig(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{id.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
		NextProtos:             protocols,
	}
}

// verify returns the member at the other end of a finished handshake.
func (id *identity) verify(state tls.ConnectionState) (string, error) {
	leaf := state.PeerCertificates[0]
	if theirs := leaf.Subject.SerialNumber; theirs != id.bridge {
		return "", fmt.Errorf("%w (%q here, %.64q there)", ErrWrongBridge, id.bridge, theirs)
	}
	for _, authority := range id.authorities {
		if ed25519.Verify(authority, leaf.RawTBSCertificate, leaf.Signature) {
			return leaf.Subject.CommonName, nil
		}
	}
	return "", ErrWrongSecret
}
