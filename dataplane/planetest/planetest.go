// Package planetest runs a data plane in a test, with no cohort around it.
package planetest

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Patience bounds every wait. It is long because it only matters when a test fails.
const Patience = 30 * time.Second

// Bridge is a plane that stops when its test ends.
type Bridge struct {
	*dataplane.Plane
	DLQ     *DLQ
	t       testing.TB
	options dataplane.Options
}

// New returns a bridge that runs nothing yet.
func New(t testing.TB, plugins ...dataplane.Plugin) *Bridge {
	t.Helper()
	registry, err := dataplane.NewRegistry(plugins...)
	if err != nil {
		t.Fatal(err)
	}
	b := &Bridge{t: t, DLQ: new(DLQ)}
	b.options = dataplane.Options{
		MemberID: "m", DataDir: t.TempDir(), Plugins: registry, DeadLetters: b.DLQ,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	if _, timing := t.(*testing.B); timing {
		b.options.Logger = slog.New(slog.DiscardHandler) // a benchmark prints its log even when it passes
	}
	b.open()
	t.Cleanup(b.Halt)
	return b
}

func (b *Bridge) open() {
	b.t.Helper()
	var err error
	if b.Plane, err = dataplane.New(b.options); err != nil {
		b.t.Fatal(err)
	}
}

// AwaitForgotten waits until the record of subscriptions no longer mentions a filter or a broker.
func (b *Bridge) AwaitForgotten(text string) {
	b.t.Helper()
	b.Await(text+" is forgotten", func() bool {
		record, err := os.ReadFile(filepath.Join(b.options.DataDir, "subscriptions.json"))
		return err == nil && !bytes.Contains(record, []byte(text))
	})
}

// Halt stops the plane without draining.
func (b *Bridge) Halt() {
	over, cancel := context.WithCancel(context.Background())
	cancel()
	_ = b.Stop(over) // what it cuts off is for the test to judge
}

// Restart halts the plane and opens another on the same directory, which runs nothing yet.
func (b *Bridge) Restart() {
	b.t.Helper()
	b.Halt()
	b.open()
}

// Reopen replaces the plane with one that has other options, and runs nothing yet.
func (b *Bridge) Reopen(edit func(*dataplane.Options)) {
	b.t.Helper()
	edit(&b.options)
	b.Restart()
}

// Build stages a document.
func (b *Bridge) Build(document string) (*dataplane.Plan, error) {
	parsed, err := config.Parse("test.yaml", []byte(document))
	if err != nil {
		return nil, err
	}
	return b.Stage(parsed)
}

// Run stages a document and swaps to it.
func (b *Bridge) Run(document string, standing dataplane.Standing) *dataplane.Plan {
	b.t.Helper()
	plan, err := b.Build(document)
	if err != nil {
		b.t.Fatalf("stage: %v\n%s", err, document)
	}
	b.Swap(plan, standing)
	return plan
}

// Serve runs a document as final and waits until its sessions are ready.
func (b *Bridge) Serve(document string) *dataplane.Plan {
	b.t.Helper()
	plan := b.Run(document, dataplane.Final)
	b.AwaitReady()
	return plan
}

// AwaitReady waits until every session is connected and subscribed.
func (b *Bridge) AwaitReady() {
	b.t.Helper()
	b.Await("every session is ready", func() bool {
		return !slices.ContainsFunc(b.Status().Sessions, func(s dataplane.SessionStatus) bool { return !s.Ready })
	})
}

// Await fails the test, showing the plane's state, unless the condition comes true.
func (b *Bridge) Await(what string, condition func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting until %s\nstatus: %+v\ntrial: %+v", what, b.Status(), b.Convergence())
		}
	}
}

// Route returns the status of a route of the running config.
func (b *Bridge) Route(id string) dataplane.RouteStatus {
	b.t.Helper()
	for _, route := range b.Status().Routes {
		if route.ID == id {
			return route
		}
	}
	b.t.Fatalf("no route %q is running", id)
	return dataplane.RouteStatus{}
}

// Session returns the status of a session of the running config.
func (b *Bridge) Session(id string) dataplane.SessionStatus {
	b.t.Helper()
	for _, session := range b.Status().Sessions {
		if session.ID == id {
			return session
		}
	}
	b.t.Fatalf("no session %q is running", id)
	return dataplane.SessionStatus{}
}

// DLQ is a dead-letter store in memory.
type DLQ struct {
	mu      sync.Mutex
	letters []dataplane.DeadLetter
	err     error
}

// Add implements dataplane.DeadLetters.
func (q *DLQ) Add(_ context.Context, letters []dataplane.DeadLetter) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.letters = append(q.letters, letters...)
	}
	return q.err
}

// Fail makes Add return err, until it is called with nil.
func (q *DLQ) Fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = err
}

// Letters returns what has been stored, oldest first.
func (q *DLQ) Letters() []dataplane.DeadLetter {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.letters)
}
