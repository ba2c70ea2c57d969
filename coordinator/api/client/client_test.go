package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

func adminOf(t *testing.T, members ...http.HandlerFunc) *client.Admin {
	t.Helper()
	opts := client.Options{APIKey: "key"}
	for _, member := range members {
		server := httptest.NewServer(member)
		t.Cleanup(server.Close)
		opts.Addrs = append(opts.Addrs, server.URL)
	}
	admin, err := client.NewAdmin(opts)
	if err != nil {
		t.Fatal(err)
	}
	return admin
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func TestPostKeepsItsIDWhenAMemberDiesWithIt(t *testing.T) {
	ids := make(chan string, 2)
	admin := adminOf(t,
		func(_ http.ResponseWriter, r *http.Request) {
			ids <- r.Header.Get(wire.IdempotencyHeader)
			panic(http.ErrAbortHandler)
		},
		func(w http.ResponseWriter, r *http.Request) {
			ids <- r.Header.Get(wire.IdempotencyHeader)
			answering(http.StatusAccepted, `{"generation":2}`)(w, r)
		})
	posted, err := admin.PostConfig(t.Context(), []byte("bridge: {id: b}"), client.PostOptions{})
	if err != nil || posted.Generation != 2 {
		t.Fatalf("got %+v, %v", posted, err)
	}
	if first, second := <-ids, <-ids; first == "" || first != second {
		t.Errorf("the attempts had the ids %q and %q", first, second)
	}
}

func TestRefusalIsFinalButUnavailabilityIsNot(t *testing.T) {
	admin := adminOf(t,
		answering(http.StatusServiceUnavailable, `{"error":"no quorum"}`),
		answering(http.StatusConflict, `{"error":"busy","code":"busy"}`),
		func(http.ResponseWriter, *http.Request) { t.Error("a refusal was sent on to another member") })
	_, err := admin.PostConfig(t.Context(), nil, client.PostOptions{})
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Body.Code != wire.CodeBusy {
		t.Errorf("got %v", err)
	}
}

func TestEveryFailureIsNamed(t *testing.T) {
	admin := adminOf(t, answering(http.StatusServiceUnavailable, `{"error":"no quorum"}`), answering(http.StatusOK, "<html>"))
	_, err := admin.Status(t.Context())
	if !errors.Is(err, client.ErrUnavailable) || !strings.Contains(err.Error(), "no quorum") || !strings.Contains(err.Error(), "not Cohort's") {
		t.Errorf("got %v", err)
	}
}

func TestKeyDoesNotFollowARedirect(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed the redirect") }))
	defer elsewhere.Close()
	admin := adminOf(t, http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP)
	if _, err := admin.Status(t.Context()); err == nil {
		t.Error("a redirect passed for an answer")
	}
}

func TestFollowOutlastsAnElectionAndReportsEachChangeOnce(t *testing.T) {
	script := []http.HandlerFunc{
		answering(http.StatusOK, `{"state":"staging"}`),
		answering(http.StatusOK, `{"state":"staging"}`),
		answering(http.StatusServiceUnavailable, `{"error":"no quorum"}`),
		answering(http.StatusOK, `{"state":"committed","confirm_pending":true}`),
		answering(http.StatusOK, `{"state":"reverted"}`),
	}
	var step atomic.Int32
	admin := adminOf(t, func(w http.ResponseWriter, r *http.Request) { script[step.Add(1)-1](w, r) })
	var seen []wire.State
	outcome, err := admin.Follow(t.Context(), 2, func(r wire.Rollout) { seen = append(seen, r.State) })
	if want := []wire.State{wire.Staging, wire.Committed, wire.Reverted}; err != nil || outcome.Succeeded() || !slices.Equal(seen, want) {
		t.Errorf("saw %v, then %+v, %v", seen, outcome, err)
	}
}
