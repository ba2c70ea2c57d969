package processors

import (
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// CircuitBreaker returns the plugin that pauses a route whose messages keep failing.
func CircuitBreaker() dataplane.ProcessorType {
	return define[BreakerOptions]("circuit_breaker", "Makes a route wait while its messages keep failing.")
}

// BreakerOptions is the options block of a circuit breaker.
type BreakerOptions struct {
	FailureThreshold  int           `yaml:"failure_threshold" default:"5" min:"1" doc:"The failures in a row that open a circuit."`
	SuccessThreshold  int           `yaml:"success_threshold" default:"2" min:"1" doc:"The probes that must succeed to close it."`
	ResetTimeout      time.Duration `yaml:"reset_timeout" default:"30s" min:"1ms" doc:"How long it stays open before probing."`
	HalfOpenMaxProbes int           `yaml:"half_open_max_probes" default:"1" min:"1" doc:"The most probes under way at once."`
	Key               string        `yaml:"key" default:"global" enum:"global,subject,header" doc:"One circuit for all messages, or one for each subject or each value of key_header."`
	KeyHeader         string        `yaml:"key_header" doc:"The header for key: header."`
	MaxKeys           int           `yaml:"max_keys" default:"10000" min:"1" max:"1000000" doc:"The most failing circuits remembered; the least recently used is forgotten."`
}

// Validate implements config.Options.
func (o *BreakerOptions) Validate(c *config.Checker) {
	if (o.Key == "header") != (o.KeyHeader != "") && !c.Unresolved("key") {
		c.Errorf("key_header", "key_header and key: header go together: set both or neither")
	}
}

// probePause is how soon a message that waits for a probe's outcome is offered again.
const probePause = 20 * time.Millisecond

var errOpen = errors.New("the circuit breaker is open, because messages kept failing")

type breaker struct {
	*BreakerOptions
	seed maphash.Seed

	mu sync.Mutex
	// circuits holds only those with failures, under a hash, so a key costs the same whatever its length.
	circuits *simplelru.LRU[uint64, *circuit]
}

type circuit struct {
	failures int
	// opening is nil while the circuit is closed.
	*opening
}

// opening is one spell of being open and then half open.
type opening struct {
	until             time.Time
	probes, successes int
}

func (o *BreakerOptions) build() (dataplane.Processor, error) {
	circuits, err := simplelru.NewLRU[uint64, *circuit](o.MaxKeys, nil)
	return &breaker{BreakerOptions: o, seed: maphash.MakeSeed(), circuits: circuits}, err
}

func (b *breaker) keyOf(m *dataplane.Message) uint64 {
	var key string
	switch b.Key {
	case "subject":
		key = m.SubjectOrTopic()
	case "header":
		key, _ = m.Header(b.KeyHeader)
	}
	return maphash.String(b.seed, key)
}

func (b *breaker) Process(w *dataplane.Work) error {
	report, err := b.admit(&w.Message)
	if err == nil {
		w.Watch(report)
	}
	return err
}

// admit lets a message through, and returns what to tell its outcome.
func (b *breaker) admit(m *dataplane.Message) (report func(error), err error) {
	key := b.keyOf(m)
	b.mu.Lock()
	defer b.mu.Unlock()
	var probing *opening
	if c, known := b.circuits.Get(key); known && c.opening != nil {
		if left := time.Until(c.until); left > 0 || c.probes >= b.HalfOpenMaxProbes {
			return nil, &dataplane.Busy{RetryAfter: max(left, probePause), Err: errOpen}
		}
		probing = c.opening
		probing.probes++
	}
	return func(outcome error) { b.record(key, probing, outcome) }, nil
}

// record counts the outcome of a message, which was a probe of that opening unless it is nil.
func (b *breaker) record(key uint64, probing *opening, outcome error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c, known := b.circuits.Get(key)
	if !known {
		c = new(circuit)
	}
	if c.opening != probing {
		return // the message set out before the circuit last opened or closed
	}
	if probing != nil {
		probing.probes--
	}
	switch {
	case isFault(outcome):
		if c.failures++; c.failures >= b.FailureThreshold {
			c.opening = &opening{until: time.Now().Add(b.ResetTimeout)}
		}
		b.circuits.Add(key, c)
	case outcome != nil:
	case probing == nil || probing.successes+1 >= b.SuccessThreshold:
		b.circuits.Remove(key)
	default:
		probing.successes++
	}
}

// isFault leaves out the ends that say nothing of what lies downstream, such as being filtered out or expiring.
func isFault(outcome error) bool {
	failure, ok := errors.AsType[*dataplane.Failure](outcome)
	return ok && (failure.Category == dataplane.CategoryRejected || failure.Category == dataplane.CategoryExhausted)
}
