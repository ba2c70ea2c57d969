package transporttest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Probe is a transport in memory, named probe, for the other end of a route.
// It takes one receiver and one sender, with no options.
type Probe struct {
	// Holding makes it refuse sends, as an outage would.
	Holding atomic.Bool
	// Acked counts the offered messages that have been settled.
	Acked atomic.Int64

	unwrap func([]byte) []byte

	mu       sync.Mutex
	inlet    dataplane.Inlet
	received []Message
}

// Transport returns the plugin.
func (p *Probe) Transport() dataplane.Transport {
	return dataplane.Transport{
		Schema: config.TransportSchema{Name: "probe"},
		Build:  func(spec dataplane.Spec) (dataplane.Endpoint, error) { return probeEnd{p, spec.Receiver != nil}, nil },
	}
}

// Offer hands messages to the route, which must be running.
func (p *Probe) Offer(messages ...Message) {
	batch := make([]*dataplane.Arrival, len(messages))
	for i, m := range messages {
		batch[i] = &dataplane.Arrival{Message: dataplane.Message{Topic: "probe", Payload: m.Payload, QoS: 1}, Via: probeTag, Settler: p}
		for name, value := range m.Headers {
			batch[i].Headers = append(batch[i].Headers, dataplane.Header{Name: name, Value: value})
		}
	}
	p.mu.Lock()
	inlet := p.inlet
	p.mu.Unlock()
	inlet.Deliver(batch...)
}

var probeTag = []uint32{dataplane.TagOf("probe")}

// Settle implements dataplane.Settler.
func (p *Probe) Settle(err error) {
	if err == nil {
		p.Acked.Add(1)
	}
}

// Received lists what the route has delivered.
func (p *Probe) Received() []Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.received)
}

// probeEnd is both an endpoint and its connection.
type probeEnd struct {
	probe  *Probe
	source bool
}

func (probeEnd) Traits() dataplane.Traits { return dataplane.Traits{Redelivers: true} }

func (probeEnd) Subscriptions(*config.Receiver) ([]dataplane.Subscription, error) {
	return []dataplane.Subscription{{Key: "probe", QoS: 1}}, nil
}

func (probeEnd) Target(*config.Sender) (dataplane.Target, error) { return dataplane.Target{}, nil }

func (e probeEnd) Connect(_ context.Context, link dataplane.Link) (dataplane.Conn, error) {
	if e.source {
		e.probe.mu.Lock()
		defer e.probe.mu.Unlock()
		e.probe.inlet = link.Inlet
	}
	return e, nil
}

func (probeEnd) Subscribe(_ context.Context, subs []dataplane.Subscription) []error {
	return make([]error, len(subs))
}

func (e probeEnd) Send(batch []*dataplane.Dispatch) error {
	holding := e.probe.Holding.Load()
	for _, d := range batch {
		if holding {
			d.Done(&dataplane.Busy{RetryAfter: 10 * time.Millisecond, Err: context.DeadlineExceeded})
			continue
		}
		m := Message{Payload: d.Message.Payload}
		if e.probe.unwrap != nil {
			m.Payload = e.probe.unwrap(m.Payload)
		}
		for _, h := range d.Message.Headers {
			if m.Headers == nil {
				m.Headers = make(map[string]string, len(d.Message.Headers))
			}
			m.Headers[h.Name] = h.Value
		}
		e.probe.mu.Lock()
		e.probe.received = append(e.probe.received, m)
		e.probe.mu.Unlock()
		d.Done(nil)
	}
	return nil
}

func (probeEnd) Unsubscribe(context.Context, []string) error { return nil }
func (probeEnd) SendWindow() int                             { return 1024 }
func (probeEnd) Lost() <-chan error                          { return nil }
func (probeEnd) Close(context.Context, dataplane.Farewell)   {}
