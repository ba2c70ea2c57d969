package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/fsm/messages"
)

const (
	defaultPageEntries = "100"
	maxOffset          = 100_000
	maxDeleteLimit     = 10_000
)

// DeadLetters is the part of a store.Store that operators use.
type DeadLetters interface {
	Count(ctx context.Context, filter store.Filter) (int64, error)
	List(ctx context.Context, filter store.Filter, offset, limit int) (store.Page, error)
	Get(ctx context.Context, id string) (store.Entry, error)
	Delete(ctx context.Context, ids []string) (int, error)
	DeleteByFilter(ctx context.Context, filter store.Filter, limit int) (int, error)
}

func (a admin) dlqEndpoints() []endpoint {
	return []endpoint{
		{method: "GET", path: "/dlq", action: "dlq.summary", handler: a.onceStarted(a.countDeadLetters), polled: true},
		{method: "GET", path: "/dlq/messages", action: "dlq.list", handler: a.onceStarted(a.listDeadLetters)},
		{method: "GET", path: "/dlq/messages/{id}", action: "dlq.read_payload", handler: a.onceStarted(a.getDeadLetter)},
		{method: "POST", path: "/dlq/redrive", action: "dlq.redrive", handler: a.onceStarted(a.redrive)},
		{method: "POST", path: "/dlq/delete", action: "dlq.delete", handler: a.onceStarted(a.deleteDeadLetters)},
		{method: "POST", path: "/dlq/delete-by-filter", action: "dlq.delete_by_filter", handler: a.onceStarted(a.deleteByFilter)},
		{method: "POST", path: "/dlq/purge", action: "dlq.purge", handler: a.onceStarted(a.purge)},
	}
}

func (a admin) countDeadLetters(w http.ResponseWriter, r *http.Request) {
	var asked wire.DeadLetterFilter
	queryErr := readQuery(r, asked.Parameters())
	filter, err := parseFilter(asked)
	if err = cmp.Or(queryErr, err); err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	count, err := a.DeadLetters.Count(r.Context(), filter)
	answer(w, http.StatusOK, wire.DeadLetterSummary{Configured: true, Count: count}, StoreRefusal(err))
}

func (a admin) listDeadLetters(w http.ResponseWriter, r *http.Request) {
	filter, offset, limit, err := readPageQuery(r)
	if err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	page, err := a.DeadLetters.List(r.Context(), filter, offset, limit)
	answer(w, http.StatusOK, wire.DeadLetterPage{
		Messages: convert(page.Entries, describeDeadLetter), Limit: limit, Offset: offset, HasMore: page.More, Next: string(page.Next),
	}, StoreRefusal(err))
}

func readPageQuery(r *http.Request) (filter store.Filter, offset, limit int, err error) {
	var asked wire.DeadLetterFilter
	var offsetText, limitText, cursor string
	parameters := asked.Parameters()
	parameters["offset"], parameters["limit"], parameters["cursor"] = &offsetText, &limitText, &cursor
	if err := readQuery(r, parameters); err != nil {
		return filter, 0, 0, err
	}
	if offset, err = strconv.Atoi(cmp.Or(offsetText, "0")); err != nil || offset < 0 || offset > maxOffset {
		return filter, 0, 0, fmt.Errorf("offset must be a whole number from 0 to %d; to go further, pass a page's next as cursor", maxOffset)
	}
	if limit, err = strconv.Atoi(cmp.Or(limitText, defaultPageEntries)); err != nil || limit < 1 {
		return filter, 0, 0, errors.New("limit must be a whole number, 1 or more")
	}
	if filter, err = parseFilter(asked); err == nil && cursor != "" {
		filter, err = filter.Resume(messages.Cursor(cursor))
	}
	return filter, offset, min(limit, wire.MaxPageEntries), err
}

func parseFilter(asked wire.DeadLetterFilter) (store.Filter, error) {
	since, sinceErr := parseTime("since", asked.Since)
	before, beforeErr := parseTime("before", asked.Before)
	return store.Filter{RouteID: asked.RouteID, Category: asked.Category, Since: since, Before: before}, cmp.Or(sinceErr, beforeErr)
}

func parseTime(name, text string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	// The zero time would read as no bound, and so select everything.
	if text != "" && (err != nil || at.IsZero()) {
		return at, fmt.Errorf("%s must be an RFC 3339 time such as 2026-03-28T10:15:00Z (in a query, write + as %%2B)", name)
	}
	return at, nil
}

func describeDeadLetter(e store.Entry) wire.DeadLetter {
	return wire.DeadLetter{
		ID: e.ID, RouteID: e.RouteID, BindingID: e.BindingID, SessionID: e.SessionID, SourceID: e.SourceID,
		CorrelationID: e.CorrelationID, Subject: e.Subject, Reason: e.Reason, Category: e.Category, ErrorCode: e.ErrorCode,
		LastError: e.LastError, FailedAt: e.FailedAt, Attempts: e.Attempts, PayloadSize: e.PayloadSize, Truncated: e.Truncated,
	}
}

func (a admin) getDeadLetter(w http.ResponseWriter, r *http.Request) {
	entry, err := a.DeadLetters.Get(r.Context(), r.PathValue("id"))
	var m dataplane.Message
	if err == nil {
		m, err = dataplane.DecodeMessage(entry.Message)
	}
	answer(w, http.StatusOK, wire.DeadLetterDetail{
		DeadLetter: describeDeadLetter(entry), EnvelopeID: m.ID, Topic: m.Topic, ContentType: m.ContentType,
		ResponseTopic: m.ResponseTopic, CorrelationData: m.Correlation, Retain: m.Retain, ExpiresAt: m.Expires.UTC(), Payload: m.Payload,
		Headers: convert(m.Headers, func(h dataplane.Header) wire.Header { return wire.Header(h) }),
	}, StoreRefusal(err))
}

// acceptIDs audits a request's ids, or refuses them. It returns each id once.
func acceptIDs(w http.ResponseWriter, r *http.Request, ids []string, limit int) (distinct []string, ok bool) {
	if len(ids) == 0 || len(ids) > limit {
		refuse(w, http.StatusBadRequest, "ids must list 1 to %d entries", limit)
		return nil, false
	}
	seen := map[string]bool{}
	for _, id := range ids {
		if len(id) > messages.MaxIDBytes {
			refuse(w, http.StatusBadRequest, "an id is over %d bytes, so it is not an entry's", messages.MaxIDBytes)
			return nil, false
		}
		if !seen[id] {
			distinct, seen[id] = append(distinct, id), true
		}
	}
	auditOf(r).Add(slog.Any("ids", distinct))
	return distinct, true
}

func (a admin) redrive(w http.ResponseWriter, r *http.Request) {
	request, ok := readJSON[wire.Redrive](w, r)
	if ok {
		request.IDs, ok = acceptIDs(w, r, request.IDs, wire.MaxRedriveIDs)
	}
	if !ok {
		return
	}
	if request.RouteID != "" || request.BindingID != "" {
		auditOf(r).Add(slog.String("route_id", clip(request.RouteID)), slog.String("binding_id", clip(request.BindingID)))
	}
	a.auditBegin(r)
	result, err := a.Bridge.Redrive(r.Context(), request)
	auditOf(r).Add(slog.Int("redriven", result.Redriven), slog.Int("failed", result.Failed))
	status := http.StatusOK
	if result.Failed > 0 {
		status = http.StatusMultiStatus
		auditOf(r).Add(slog.Any("failed_ids", convert(result.Errors, func(e wire.RedriveError) string { return e.ID })))
	}
	answer(w, status, result, err)
}

func (a admin) deleteDeadLetters(w http.ResponseWriter, r *http.Request) {
	request, ok := readJSON[wire.Delete](w, r)
	if ok {
		request.IDs, ok = acceptIDs(w, r, request.IDs, wire.MaxDeleteIDs)
	}
	if ok {
		n, err := a.DeadLetters.Delete(r.Context(), request.IDs)
		answerDeleted(w, r, wire.Deleted{Deleted: n}, n, err)
	}
}

func (a admin) deleteByFilter(w http.ResponseWriter, r *http.Request) {
	request, ok := readJSON[wire.DeleteByFilter](w, r)
	if !ok {
		return
	}
	for name, value := range request.Parameters() {
		if *value != "" {
			auditOf(r).Add(slog.String(name, clip(*value)))
		}
	}
	switch filter, err := parseFilter(request.DeadLetterFilter); {
	case err != nil:
		refuse(w, http.StatusBadRequest, "%v", err)
	case request.Limit < 0 || request.Limit > maxDeleteLimit:
		refuse(w, http.StatusBadRequest, "limit must be from 1 to %d, or 0 for every entry that matches", maxDeleteLimit)
	case request.DeadLetterFilter == wire.DeadLetterFilter{} && !request.ConfirmDeleteAll:
		refuse(w, http.StatusBadRequest, "an empty filter matches every entry: give route_id, category, since or before, or set confirm_delete_all to true")
	default:
		n, err := a.DeadLetters.DeleteByFilter(r.Context(), filter, request.Limit)
		answerDeleted(w, r, wire.Deleted{Deleted: n}, n, err)
	}
}

func (a admin) purge(w http.ResponseWriter, r *http.Request) {
	request, ok := readJSON[wire.Purge](w, r)
	if ok && !request.ConfirmPurgeAll {
		refuse(w, http.StatusBadRequest, "a purge deletes every entry: set confirm_purge_all to true")
	} else if ok {
		n, err := a.DeadLetters.DeleteByFilter(r.Context(), store.Filter{}, 0)
		answerDeleted(w, r, wire.Purged{Purged: n}, n, err)
	}
}

func answerDeleted[Body any](w http.ResponseWriter, r *http.Request, body Body, deleted int, err error) {
	auditOf(r).Add(slog.Int("deleted", deleted))
	if err != nil && deleted > 0 {
		auditOf(r).Outcome = OutcomePartialFailure
		err = fmt.Errorf("after deleting %d entries: %w", deleted, err)
	}
	answer(w, http.StatusOK, body, StoreRefusal(err))
}

// StoreRefusal is Refusal for the errors of a store.Store.
func StoreRefusal(err error) error {
	switch {
	case errors.Is(err, store.ErrNotFound):
		return &wire.Error{Code: wire.CodeNotFound, Message: "DLQ entry not found: it may have been redriven or deleted"}
	case errors.Is(err, coordinator.ErrOutcomeUnknown), errors.Is(err, context.DeadlineExceeded):
		return &wire.Error{Code: wire.CodeNoQuorum, Message: fmt.Sprintf("%v: try again, or on another member", err)}
	}
	return Refusal(err)
}
