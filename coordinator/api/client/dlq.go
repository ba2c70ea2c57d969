package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// CountDeadLetters returns how many dead letters match.
func (a *Admin) CountDeadLetters(ctx context.Context, filter wire.DeadLetterFilter) (int64, error) {
	summary, err := call[wire.DeadLetterSummary](ctx, a.caller, filtered("/dlq", filter))
	return summary.Count, err
}

// DeadLetters lists the dead letters that match, oldest first, in pages of up
// to size. It leaves out those that arrive after the first page, and skips
// none when earlier ones are deleted. An error ends it.
func (a *Admin) DeadLetters(ctx context.Context, filter wire.DeadLetterFilter, size int) iter.Seq2[wire.DeadLetterPage, error] {
	return func(yield func(wire.DeadLetterPage, error) bool) {
		req := filtered("/dlq/messages", filter)
		req.query.Set("limit", strconv.Itoa(size))
		for {
			page, err := call[wire.DeadLetterPage](ctx, a.caller, req)
			if !yield(page, err) || !page.HasMore {
				return
			}
			req.query.Set("cursor", page.Next)
		}
	}
}

// DeadLetter returns one dead letter with its message.
func (a *Admin) DeadLetter(ctx context.Context, id string) (wire.DeadLetterDetail, error) {
	req := get(wire.AdminPath + "/dlq/messages/" + segment(id))
	req.timeout = writeTimeout // A payload may be large.
	return call[wire.DeadLetterDetail](ctx, a.caller, req)
}

// DeleteDeadLetters deletes up to wire.MaxDeleteIDs entries, and returns how many there were.
func (a *Admin) DeleteDeadLetters(ctx context.Context, ids []string) (int, error) {
	result, err := postJSON[wire.Deleted](ctx, a.caller, request{path: "/dlq/delete"}, wire.Delete{IDs: ids})
	return result.Deleted, err
}

// Redrive delivers and deletes up to wire.MaxRedriveIDs entries. Those that fail are in the result, not the error.
func (a *Admin) Redrive(ctx context.Context, redrive wire.Redrive) (wire.Redriven, error) {
	return postJSON[wire.Redriven](ctx, a.caller, request{path: "/dlq/redrive", timeout: wire.OperationTimeout}, redrive)
}

// Inject has a route deliver a message. It tries another member only when the last surely sent nothing.
func (a *Admin) Inject(ctx context.Context, routeID string, message wire.Inject) (wire.Injected, error) {
	req := request{path: "/routes/" + segment(routeID) + "/inject", timeout: wire.OperationTimeout, once: true}
	return postJSON[wire.Injected](ctx, a.caller, req, message)
}

func filtered(path string, filter wire.DeadLetterFilter) request {
	req := get(wire.AdminPath + path)
	req.timeout, req.query = writeTimeout, url.Values{} // These reads wait through an election.
	for name, value := range filter.Parameters() {
		if *value != "" {
			req.query.Set(name, *value)
		}
	}
	return req
}

// postJSON adds to the request's timeout what any write may take.
func postJSON[Reply, Body any](ctx context.Context, c *caller, req request, body Body) (_ Reply, err error) {
	req.method, req.path, req.timeout = http.MethodPost, wire.AdminPath+req.path, req.timeout+writeTimeout
	req.header = http.Header{"Content-Type": {"application/json"}}
	if req.body, err = json.Marshal(body); err != nil {
		return *new(Reply), err
	}
	return call[Reply](ctx, c, req)
}

// segment keeps a name, even "..", to one step of a path.
func segment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }
