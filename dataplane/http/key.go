package http

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

type digest = [sha256.Size]byte

func checkKey(key string) error {
	if len(key) < config.MinAPIKeyLength || key != strings.TrimSpace(key) {
		return fmt.Errorf("a key needs %d characters or more, with no space or line break at either end", config.MinAPIKeyLength)
	}
	return nil
}

// apiKey guards one path. The nil key admits everyone.
type apiKey struct {
	access         *Access
	credentialsDir string
	reread         rate.Sometimes

	mu     sync.Mutex
	digest digest
}

func newAPIKey(access *Access, credentialsDir string) (*apiKey, error) {
	if access.APIKey == "" && access.CredentialsURI == "" {
		return nil, nil
	}
	k := &apiKey{access: access, credentialsDir: credentialsDir, reread: rate.Sometimes{Interval: time.Second}}
	return k, k.read()
}

func (k *apiKey) read() error {
	set, err := k.access.CredentialsURI.Resolve(k.credentialsDir, credentials.Set{Password: k.access.APIKey})
	if err != nil {
		return err
	}
	if err := checkKey(set.Password); err != nil {
		return fmt.Errorf("credentials_uri: the file's password is the API key: %w", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.digest = sha256.Sum256([]byte(set.Password))
	return nil
}

func (k *apiKey) admits(presented digest) bool {
	if k == nil {
		return true
	}
	k.reread.Do(func() { _ = k.read() }) // a file that is half replaced leaves the last key in force
	k.mu.Lock()
	defer k.mu.Unlock()
	return subtle.ConstantTimeCompare(k.digest[:], presented[:]) == 1
}

func presentedKey(r *http.Request) digest {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	return sha256.Sum256([]byte(cmp.Or(r.Header.Get("X-Api-Key"), token)))
}

func refuseKey(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="transport"`)
	refuse(w, http.StatusUnauthorized, "missing or wrong API key: send it as X-API-Key or as Authorization: Bearer")
}
