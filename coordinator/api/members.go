package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

const (
	// maxAddress allows for the longest host name and a port.
	maxAddress = 260
	// backupStall is how long a backup's reader may take none of it. Until the
	// backup ends, the store cannot reuse the pages that it frees.
	backupStall = time.Minute
)

// Roster is the part of a coordinator.Member that changes who is in the cohort.
type Roster interface {
	Seats(ctx context.Context) []coordinator.Seat
	AddMember(ctx context.Context, id, address, requestID string) error
	RemoveMember(ctx context.Context, id, requestID string) error
}

// Backups writes the cohort's state.
type Backups interface {
	Backup(ctx context.Context, to io.Writer) error
}

func (a admin) memberEndpoints() []endpoint {
	return []endpoint{
		{method: "GET", path: "/members", action: "member.list", handler: a.onceStarted(a.listMembers), polled: true},
		{method: "POST", path: "/members", action: "member.add", handler: a.onceStarted(a.addMember)},
		{method: "DELETE", path: "/members/{id}", action: "member.remove", handler: a.onceStarted(a.removeMember), bodiless: true},
		{method: "GET", path: "/backup", action: "cohort.backup", handler: a.onceStarted(a.backup)},
	}
}

func (a admin) listMembers(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, a.members(r.Context()))
}

func (a admin) members(ctx context.Context) wire.Members {
	members := convert(a.Roster.Seats(ctx), func(s coordinator.Seat) wire.Member {
		return wire.Member{ID: s.ID, Address: s.Address, State: string(s.State), Coordinator: s.Coordinator, Reachable: s.Problem == "", Problem: s.Problem}
	})
	return wire.Members{Members: members, Quorum: a.Rollouts.Status().Quorum}
}

func (a admin) addMember(w http.ResponseWriter, r *http.Request) {
	member, ok := readJSON[wire.NewMember](w, r)
	if !ok {
		return
	}
	auditOf(r).ResourceID = member.ID
	auditOf(r).Add(slog.String("address", clip(member.Address)))
	if err := errors.Join(config.CheckMemberID(member.ID), CheckPeerAddress(member.Address)); err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	a.changeRoster(w, r, http.StatusAccepted, member.ID, func(requestID string) error {
		return a.Roster.AddMember(r.Context(), member.ID, member.Address, requestID)
	})
}

// CheckPeerAddress refuses an address that other members could not dial.
func CheckPeerAddress(address string) error {
	host, port, _ := net.SplitHostPort(address) // an error leaves both empty
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || len(address) > maxAddress || !hostName.MatchString(host) || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%q is not a HOST:PORT at which other members can reach a peer port", clip(address))
	}
	return nil
}

var hostName = regexp.MustCompile(`^[\w.:%-]+$`)

func (a admin) removeMember(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	if err := config.CheckMemberID(id); err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	a.changeRoster(w, r, http.StatusOK, id, func(requestID string) error { return a.Roster.RemoveMember(r.Context(), id, requestID) })
}

func (a admin) changeRoster(w http.ResponseWriter, r *http.Request, status int, id string, change func(requestID string) error) {
	requestID := r.Header.Get(wire.IdempotencyHeader)
	if len(requestID) > maxRequestID {
		refuse(w, http.StatusBadRequest, "%s is over %d bytes", wire.IdempotencyHeader, maxRequestID)
		return
	}
	if requestID != "" {
		requestID += " " + r.Method + " " + id
	}
	switch err := change(requestID); {
	case err == nil:
		reply(w, status, a.members(r.Context()))
	case errors.Is(err, coordinator.ErrOutcomeUnknown):
		answer(w, 0, nil, &wire.Error{Code: wire.CodeNoQuorum, Message: err.Error() + ": see 'cohort member list'"})
	default:
		answer(w, 0, nil, Refusal(err))
	}
}

func (a admin) backup(w http.ResponseWriter, r *http.Request) {
	a.auditBegin(r)
	w.Header().Set("Content-Type", "application/octet-stream")
	out := &download{w: w}
	if err := a.Backups.Backup(r.Context(), out); err != nil && out.begun {
		a.Logger.Warn("a backup was cut short", "error", err)
		panic(http.ErrAbortHandler) // the only way left to tell the client
	} else if err != nil {
		answer(w, 0, nil, Refusal(err))
	}
}

// download is a reply that may take any time, as long as it moves.
type download struct {
	w     http.ResponseWriter
	begun bool
}

func (d *download) Write(data []byte) (int, error) {
	d.begun = true
	if err := http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(backupStall)); err != nil {
		return 0, err
	}
	return d.w.Write(data)
}
