package api

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxFailures wrong keys from one address within failureWindow get 401, and more get 429.
	maxFailures   = 5
	failureWindow = time.Minute
	// maxThrottled bounds the addresses remembered; the longest quiet is forgotten first.
	maxThrottled = 4096
)

// throttle counts wrong keys by the address that they came from.
type throttle struct {
	mu     sync.Mutex
	byHost *simplelru.LRU[string, failures]
}

type failures struct {
	count int
	since time.Time
}

func newThrottle() *throttle {
	byHost, _ := simplelru.NewLRU[string, failures](maxThrottled, nil) // fails only for a size below 1
	return &throttle{byHost: byHost}
}

// fail counts a wrong key, and reports whether host is over its limit.
func (t *throttle) fail(host string) (over bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f, _ := t.byHost.Get(host)
	if time.Since(f.since) >= failureWindow {
		f = failures{since: time.Now()}
	}
	f.count++
	t.byHost.Add(host, f)
	return f.count > maxFailures
}

func (t *throttle) forgive(host string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byHost.Remove(host)
}
