package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

func (a admission) Config(ctx context.Context, version uint64) (wire.Config, error) {
	stored, err := a.stored(ctx, version)
	if err != nil {
		return wire.Config{}, err
	}
	redacted, err := a.redact(versionName(stored.Version), stored.Document)
	return wire.Config{Version: stored.Version, Config: redacted}, err
}

// stored finds a version's document; 0 is the confirmed one.
func (a admission) stored(ctx context.Context, version uint64) (fsm.Config, error) {
	if version == 0 {
		return a.member.Confirmed(ctx), nil
	}
	found, kept := a.member.Config(ctx, version)
	if !kept {
		return found, &wire.Error{Code: wire.CodeNotFound, Message: fmt.Sprintf("the history does not hold the document of version %d", version)}
	}
	return found, nil
}

// redact returns a stored document as JSON, without its secrets.
func (a admission) redact(name string, text []byte) ([]byte, error) {
	document, err := a.builder.parse(name, text)
	if err != nil {
		return nil, err
	}
	return document.Redacted(a.builder.catalog).MarshalJSON()
}

func (a admission) Changes(ctx context.Context, generation uint64) (wire.Changes, error) {
	r, err := a.member.Rollout(ctx, generation)
	if err != nil {
		return wire.Changes{}, api.Refusal(err)
	}
	var documents [2]*config.Document
	for i, version := range []uint64{r.Base, r.Generation} {
		if version == 0 {
			continue
		}
		stored, err := a.stored(ctx, version)
		if err == nil {
			documents[i], err = config.Parse(versionName(version), stored.Document)
		}
		if err != nil {
			return wire.Changes{}, err
		}
	}
	changes, err := config.Diff(a.builder.catalog, documents[0], documents[1])
	return wire.Changes{BaseVersion: r.Base, Changes: append([]wire.Change{}, changes...)}, err
}

func (a admission) Rollback(ctx context.Context, version uint64, s api.Submission) (wire.Posted, error) {
	history := a.member.History(ctx)
	at := 1
	if version != 0 {
		at = slices.IndexFunc(history, func(c fsm.Config) bool { return c.Version == version })
	}
	if at < 0 || at >= len(history) {
		return wire.Posted{}, noRollback(version, history)
	}
	// "The one before" holds only while the current one stays.
	s.IfVersion = cmp.Or(s.IfVersion, history[0].Version)
	s.Name, s.Document = versionName(history[at].Version), history[at].Document
	r, err := a.review(ctx, s)
	if err != nil {
		return wire.Posted{}, err
	}
	// A repeat is known by what it asked for: by then "the one before" may be another document.
	return a.act(ctx, s, r, fmt.Sprint("rollback ", version))
}

func noRollback(version uint64, history []fsm.Config) error {
	if len(history) < 2 {
		return &wire.Error{Code: wire.CodeNotFound, Message: "there is no earlier confirmed version to roll back to"}
	}
	var kept []string
	for _, c := range history[1:] {
		kept = append(kept, strconv.FormatUint(c.Version, 10))
	}
	return &wire.Error{Code: wire.CodeNotFound, Message: fmt.Sprintf(
		"version %d was never confirmed, or is no longer kept: the earlier versions are %s", version, strings.Join(kept, ", "))}
}
