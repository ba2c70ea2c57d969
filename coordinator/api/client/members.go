package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// backupTimeout allows for a full store over a slow link.
const backupTimeout = time.Hour

// Members returns the roster, and whether one member can reach each of the others.
func (a *Admin) Members(ctx context.Context) (wire.Members, error) {
	return call[wire.Members](ctx, a.caller, get(wire.MembersPath))
}

// AddMember invites a member, which enters the roster once it has started with --join.
func (a *Admin) AddMember(ctx context.Context, member wire.NewMember) (wire.Members, error) {
	body, err := json.Marshal(member)
	if err != nil {
		return wire.Members{}, err
	}
	return a.changeRoster(ctx, http.MethodPost, wire.MembersPath, body)
}

// RemoveMember returns once a member, dead or alive, is out of the cohort.
func (a *Admin) RemoveMember(ctx context.Context, id string) (wire.Members, error) {
	return a.changeRoster(ctx, http.MethodDelete, wire.MembersPath+"/"+url.PathEscape(id), nil)
}

func (a *Admin) changeRoster(ctx context.Context, method, path string, body []byte) (wire.Members, error) {
	req := request{method: method, path: path, body: body, timeout: 2 * writeTimeout, header: http.Header{}}
	req.header.Set(wire.IdempotencyHeader, rand.Text())
	return call[wire.Members](ctx, a.caller, req)
}

// Backup streams a backup to save, which is called afresh for each member that is tried.
func (a *Admin) Backup(ctx context.Context, save func(io.Reader) error) error {
	// A quick call finds a member that answers, since the long one would wait on a frozen one.
	if _, err := a.Status(ctx); err != nil {
		return err
	}
	_, err := call[struct{}](ctx, a.caller, request{method: http.MethodGet, path: wire.BackupPath, timeout: backupTimeout, stream: save})
	return err
}
