package node_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// expect makes an admin call, such as "GET /dlq", as a script would, and checks
// the status and what the answer says.
func (m *member) expect(call, body string, status int, says ...string) string {
	m.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	got, answer := request(m.t, method, m.AdminAddr()+wire.AdminPath+path, body, wire.KeyHeader, adminKey)
	if got != status {
		m.t.Fatalf("%s %.200s: got %d %s, want %d", call, body, got, answer, status)
	}
	for _, text := range says {
		if !strings.Contains(answer, text) {
			m.t.Errorf("%s %.200s: got %s, want %s in it", call, body, answer, text)
		}
	}
	return answer
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func waitUntil(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// auditTrail keeps a member's log.
type auditTrail struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (m *member) keepTrail() *auditTrail {
	trail := new(auditTrail)
	m.opts.Logger = slog.New(slog.NewTextHandler(trail, nil))
	return trail
}

func (a *auditTrail) Write(line []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.text.Write(line)
}

func (a *auditTrail) String() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.text.String()
}

// await waits for an event, which is written after its reply.
func (a *auditTrail) await(t *testing.T, action, outcome, detail string) {
	t.Helper()
	waitUntil(t, fmt.Sprint("the audit log has ", action, " ", outcome, " ", detail), func() bool {
		for line := range strings.Lines(a.String()) {
			if strings.Contains(line, " action="+action+" actor=admin ") && strings.Contains(line, " outcome="+outcome+" ") && strings.Contains(line, detail) {
				return true
			}
		}
		return false
	})
}
