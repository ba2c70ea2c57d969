package node

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

const (
	// soleKeyName names the admin key that is given without a name.
	soleKeyName = "admin"
	// retiredKeyGrace is how long a key that a rollout removed can still read
	// rollouts, so that whoever rotated it hears the outcome.
	retiredKeyGrace = time.Minute
)

// keyring holds the API keys of the running config and the environment.
type keyring struct {
	opts Options

	mu sync.Mutex
	// settled are the keys of the last config that was not a trial. They stay
	// valid through a trial, which may have to be reverted with them.
	settled, trial []api.Key
	retired        []retiredKey
}

type retiredKey struct {
	api.Key
	until time.Time
}

func hasAdminKey(opts Options, http config.HTTP) bool {
	return opts.AdminAPIKey != "" || http.AdminAPIKey != "" || len(http.AdminAPIKeys) > 0
}

// follow takes on a config's keys. When it names no admin key, the generated one applies.
func (k *keyring) follow(http config.HTTP, trial bool) (err error) {
	secrets := map[string]string{}
	maps.Copy(secrets, http.AdminAPIKeys)
	if key := cmp.Or(k.opts.AdminAPIKey, http.AdminAPIKey); key != "" {
		secrets[soleKeyName] = key
	}
	if len(secrets) == 0 {
		secrets[soleKeyName], err = ensureAdminKey(k.opts.DataDir)
	}
	var keys []api.Key
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		keys = append(keys, api.NewKey(name, api.ScopeAdmin, secrets[name]))
	}
	if key := cmp.Or(k.opts.MonitorAPIKey, http.MonitorAPIKey); key != "" {
		keys = append(keys, api.NewKey("monitor", api.ScopeMonitor, key))
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if trial {
		k.trial = keys
		return err
	}
	for _, key := range k.settled {
		if key.Scope == api.ScopeAdmin && !slices.Contains(keys, key) {
			key.Scope = api.ScopeRollout
			k.retired = append(k.retired, retiredKey{key, time.Now().Add(retiredKeyGrace)})
		}
	}
	k.settled, k.trial = keys, nil
	return err
}

// Keys implements api.Keyring.
func (k *keyring) Keys() []api.Key {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.retired = slices.DeleteFunc(k.retired, func(key retiredKey) bool { return time.Now().After(key.until) })
	keys := slices.Concat(k.settled, k.trial)
	for _, key := range k.retired {
		keys = append(keys, key.Key)
	}
	return keys
}
