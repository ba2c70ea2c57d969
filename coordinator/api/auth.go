package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// Scope is what a key opens. Each scope includes those before it.
type Scope int

const (
	// ScopeRollout reads one rollout by its number, and nothing else.
	ScopeRollout Scope = iota + 1
	// ScopeMonitor also reads the monitor listener.
	ScopeMonitor
	// ScopeAdmin opens everything.
	ScopeAdmin
)

// Key is an API key. It keeps only a digest, so it cannot be leaked, and
// comparing takes the same time whatever a guess's length.
type Key struct {
	// Name is who the key's holder is in rollouts and logs.
	Name   string
	Scope  Scope
	digest [sha256.Size]byte
}

// NewKey returns the key that secret opens.
func NewKey(name string, scope Scope, secret string) Key {
	return Key{Name: name, Scope: scope, digest: sha256.Sum256([]byte(secret))}
}

// Keyring says which keys are valid now.
type Keyring interface {
	Keys() []Key
}

// guard lets in only requests that carry a key.
type guard struct {
	realm  string
	keys   Keyring
	logger *slog.Logger
}

type actorContextKey struct{}

// actor is the name of the key that let a request in.
func actor(r *http.Request) string {
	name, _ := r.Context().Value(actorContextKey{}).(string)
	return name
}

func (g guard) require(scope Scope, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		secret := presentedKey(r)
		digest := sha256.Sum256([]byte(secret))
		keys := g.keys.Keys()
		at := slices.IndexFunc(keys, func(key Key) bool {
			return subtle.ConstantTimeCompare(key.digest[:], digest[:]) == 1 && key.Scope >= scope
		})
		if secret == "" || at < 0 {
			g.logger.Warn("refused a request without a valid key", "event", "auth.failure", "realm", g.realm, "client_addr", r.RemoteAddr)
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+g.realm+`"`)
			refuse(w, http.StatusUnauthorized, "missing or wrong API key: send it as %s or as Authorization: Bearer", wire.KeyHeader)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), actorContextKey{}, keys[at].Name)))
	})
}

func presentedKey(r *http.Request) string {
	if key := r.Header.Get(wire.KeyHeader); key != "" {
		return key
	}
	if scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return key
	}
	return ""
}
