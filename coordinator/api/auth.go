package api

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// Scope is what a key opens.
type Scope int

const (
	// ScopeRollout reads one rollout by its number, and nothing else.
	ScopeRollout Scope = iota + 1
	// ScopeMonitor reads the monitor listener, and nothing else.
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

const (
	actionAuthFailure   = "auth.failure"
	actionAuthThrottled = "auth.throttled"
)

// Callers without a key must not be able to fill the disk with audit events.
const (
	refusalsAuditedPerSecond = 10
	refusalsAuditedAtOnce    = 100
)

// guard lets in only requests that carry a key.
type guard struct {
	realm    string
	keys     Keyring
	logger   *slog.Logger
	tally    *Tally
	throttle *throttle
	auditing *rate.Limiter
	// unaudited counts the refusals since the last that was audited.
	unaudited atomic.Uint64
}

func newGuard(realm string, opts Options) *guard {
	return &guard{
		realm: realm, keys: opts.Keys, logger: opts.Logger, tally: opts.Tally, throttle: newThrottle(),
		auditing: rate.NewLimiter(refusalsAuditedPerSecond, refusalsAuditedAtOnce),
	}
}

type actorContextKey struct{}

// actor is the name of the key that let a request in.
func actor(r *http.Request) string {
	name, _ := r.Context().Value(actorContextKey{}).(string)
	return name
}

func (g *guard) require(scope Scope, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		secret := presentedKey(r)
		digest := sha256.Sum256([]byte(secret))
		keys := g.keys.Keys()
		at := slices.IndexFunc(keys, func(key Key) bool {
			return subtle.ConstantTimeCompare(key.digest[:], digest[:]) == 1 && (key.Scope == scope || key.Scope == ScopeAdmin)
		})
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		if secret == "" || at < 0 {
			g.turnAway(w, r, g.throttle.fail(host))
			return
		}
		// A valid key always passes, or anyone behind the same proxy could lock operators out.
		g.throttle.forgive(host)
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), actorContextKey{}, keys[at].Name)))
	})
}

func (g *guard) turnAway(w http.ResponseWriter, r *http.Request, throttled bool) {
	event := AuditEvent{Action: actionAuthFailure, Actor: r.RemoteAddr, ResourceID: g.realm, Outcome: OutcomeFailure, Detail: caller(w, r)}
	if throttled {
		event.Action = actionAuthThrottled
		w.Header().Set("Retry-After", strconv.Itoa(int(failureWindow.Seconds())))
		refuse(w, http.StatusTooManyRequests, "too many missing or wrong API keys from this address: send a valid one")
	} else {
		w.Header().Set("WWW-Authenticate", `Bearer realm="`+g.realm+`"`)
		refuse(w, http.StatusUnauthorized, "missing or wrong API key: send it as %s or as Authorization: Bearer", wire.KeyHeader)
	}
	g.tally.count(&event)
	if !g.auditing.Allow() {
		g.unaudited.Add(1)
		return
	}
	event.Add(slog.String("endpoint", r.Pattern))
	if skipped := g.unaudited.Swap(0); skipped > 0 {
		event.Add(slog.Uint64("refusals_not_audited", skipped))
	}
	event.Write(r.Context(), g.logger)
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
