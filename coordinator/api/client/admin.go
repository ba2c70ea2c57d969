package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

const (
	// followInterval is how often Follow hears of progress. An outcome comes at once.
	followInterval = 100 * time.Millisecond
	// followPatience is how long Follow goes on while no member answers.
	followPatience = 30 * time.Second
)

// Admin calls the admin API. It is safe for concurrent use.
type Admin struct{ caller *caller }

// NewAdmin returns a client of the admin listeners at opts.Addrs.
func NewAdmin(opts Options) (*Admin, error) {
	c, err := newCaller(opts)
	if err != nil {
		return nil, err
	}
	return &Admin{c}, nil
}

// PostOptions qualify a posted document.
type PostOptions struct {
	// Name is what errors call the document, such as the name of its file.
	Name string
	// IfVersion, unless zero, refuses the post when another version is confirmed.
	IfVersion uint64
	DryRun    bool
	Replace   bool
	// ID makes posting again harmless. It defaults to a random one.
	ID string
}

// PostConfig posts a whole document, YAML or JSON, and does not wait for its rollout.
func (a *Admin) PostConfig(ctx context.Context, document []byte, opts PostOptions) (wire.Posted, error) {
	return a.post(ctx, "/config", wire.YAMLType, document, opts)
}

// Rollback posts an earlier confirmed version again; 0 is the one before the current.
func (a *Admin) Rollback(ctx context.Context, version uint64, opts PostOptions) (wire.Posted, error) {
	body, err := json.Marshal(wire.Rollback{Version: version})
	if err != nil {
		return wire.Posted{}, err
	}
	return a.post(ctx, "/config/rollback", "application/json", body, opts)
}

func (a *Admin) post(ctx context.Context, path, contentType string, body []byte, opts PostOptions) (wire.Posted, error) {
	req := request{
		method: http.MethodPost, path: wire.AdminPath + path, body: body, timeout: writeTimeout,
		query: url.Values{}, header: http.Header{},
	}
	req.header.Set("Content-Type", contentType)
	req.header.Set(wire.IdempotencyHeader, cmp.Or(opts.ID, rand.Text()))
	if opts.IfVersion != 0 {
		req.header.Set("If-Match", strconv.FormatUint(opts.IfVersion, 10))
	}
	if opts.Name != "" {
		req.query.Set("name", opts.Name)
	}
	if opts.DryRun {
		req.query.Set("dry_run", "true")
	}
	if opts.Replace {
		req.query.Set("replace", "true")
	}
	return call[wire.Posted](ctx, a.caller, req)
}

// Config returns the last confirmed document, redacted.
func (a *Admin) Config(ctx context.Context) (wire.Config, error) {
	return call[wire.Config](ctx, a.caller, get(wire.AdminPath+"/config"))
}

// ConfigVersion returns one version's document, redacted.
func (a *Admin) ConfigVersion(ctx context.Context, version uint64) (wire.Config, error) {
	req := get(wire.AdminPath + "/config")
	req.query = url.Values{"version": {strconv.FormatUint(version, 10)}}
	return call[wire.Config](ctx, a.caller, req)
}

// Changes returns what a rollout changed, or would have.
func (a *Admin) Changes(ctx context.Context, generation uint64) (wire.Changes, error) {
	return call[wire.Changes](ctx, a.caller, get(wire.RolloutPath(generation)+"/changes"))
}

// Status returns the cohort as one member sees it.
func (a *Admin) Status(ctx context.Context) (wire.Status, error) {
	return call[wire.Status](ctx, a.caller, get(wire.AdminPath+"/status"))
}

// Rollouts returns the history, newest first.
func (a *Admin) Rollouts(ctx context.Context) ([]wire.Rollout, error) {
	history, err := call[wire.Rollouts](ctx, a.caller, get(wire.AdminPath+"/rollouts"))
	return history.Rollouts, err
}

// Rollout returns one rollout, once it is final and served or wait has passed.
func (a *Admin) Rollout(ctx context.Context, generation uint64, wait time.Duration) (wire.Rollout, error) {
	req := get(wire.RolloutPath(generation))
	req.query = url.Values{"wait": {wait.String()}}
	req.timeout += wait + wire.ServeGrace
	return call[wire.Rollout](ctx, a.caller, req)
}

// Revert aborts or reverts a rollout that is not final.
func (a *Admin) Revert(ctx context.Context, generation uint64) (wire.Rollout, error) {
	req := request{method: http.MethodPost, path: wire.RolloutPath(generation) + "/revert", timeout: writeTimeout}
	return call[wire.Rollout](ctx, a.caller, req)
}

// Follow returns a rollout once it is final and served, through
// elections and the loss of members. It calls progress, unless nil, with each
// change. An abort or a revert is not an error: see wire.Rollout.Succeeded.
func (a *Admin) Follow(ctx context.Context, generation uint64, progress func(wire.Rollout)) (wire.Rollout, error) {
	var last wire.Rollout
	for !last.Final() {
		next, err := backoff.Retry(ctx, func() (wire.Rollout, error) {
			r, err := a.Rollout(ctx, generation, followInterval)
			if err != nil && !errors.Is(err, ErrUnavailable) {
				return r, backoff.Permanent(err)
			}
			return r, err
		}, backoff.WithBackOff(backoff.NewConstantBackOff(followInterval)), backoff.WithMaxElapsedTime(followPatience))
		if err != nil {
			return last, fmt.Errorf("follow rollout %d: %w", generation, err)
		}
		if progress != nil && !reflect.DeepEqual(next, last) {
			progress(next)
		}
		last = next
	}
	return last, nil
}
