package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

const (
	messageSize = 256
	// stragglerPatience is how long a message may be missing before it counts as lost.
	stragglerPatience = 20 * time.Second
)

// RigOptions describe a rig.
type RigOptions struct {
	// Options.Members defaults to three. Options.Config is not used.
	Options
	Broker broker.Options
	// Configure, unless nil, makes the first config from the rig's default, which it may change.
	Configure func(*Bridge) []byte
	// Rate is in messages a second.
	Rate int
}

// Rig is a cohort with a broker and steady, numbered traffic.
type Rig struct {
	*Cohort
	Broker *broker.Broker
	// Gate stands between the members and the broker. The traffic's own clients bypass it.
	Gate *proxy.Proxy
	// Bridge is version 1.
	Bridge    Bridge
	Stream    *traffic.Stream
	Collector *traffic.Client

	stopTraffic func()
	closers     []func()
}

// StartRig returns once messages flow through the cohort. The context covers only the call.
func StartRig(ctx context.Context, opts RigOptions) (*Rig, error) {
	r := &Rig{stopTraffic: func() {}}
	if err := r.start(ctx, opts); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Rig) start(ctx context.Context, opts RigOptions) (err error) {
	if r.Broker, err = broker.Start(opts.Broker); err != nil {
		return err
	}
	r.closers = append(r.closers, r.Broker.Close)
	if r.Gate, err = proxy.StartMQTT(r.Broker.Addr); err != nil {
		return err
	}
	r.closers = append(r.closers, r.Gate.Close)
	if r.Collector, err = r.Dial(ctx, DestinationLevel+"/#"); err != nil {
		return err
	}
	r.Stream = &traffic.Stream{Topic: SourceTopic, Size: messageSize}
	if r.Stream.Client, err = r.Dial(ctx); err != nil {
		return err
	}

	if opts.Members == nil {
		opts.Members = []string{"node-a", "node-b", "node-c"}
	}
	if opts.Configure == nil {
		opts.Configure = (*Bridge).YAML
	}
	r.Bridge = Bridge{Members: opts.Members, SourceURL: r.Gate.URL(), Address: DestinationLevel + "/v1", Window: 30 * time.Second}
	opts.Config = opts.Configure(&r.Bridge)
	if r.Cohort, err = Start(ctx, opts.Options); err != nil {
		return err
	}
	r.SetRate(opts.Rate)
	return r.AwaitFlow(ctx)
}

// Dial connects a client to the broker until the rig is closed.
func (r *Rig) Dial(ctx context.Context, filters ...string) (*traffic.Client, error) {
	c, err := traffic.Dial(ctx, r.Broker, filters...)
	r.closers = append(r.closers, c.Close)
	return c, err
}

// Close stops everything and removes its files. Its error is that of Cohort.Close.
func (r *Rig) Close() (err error) {
	r.stopTraffic()
	if r.Cohort != nil {
		err = r.Cohort.Close()
	}
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
	return err
}

// SetRate changes how many messages are sent a second. Zero stops the traffic.
func (r *Rig) SetRate(perSecond int) {
	r.stopTraffic()
	if perSecond > 0 {
		r.stopTraffic = r.Stream.Start(perSecond)
	}
}

// SetUnorderedRate is SetRate for a test that waits for many messages. One publisher
// awaits each ack in turn, which on a busy machine allows only a few dozen a second.
func (r *Rig) SetUnorderedRate(perSecond int) {
	const publishers = 10
	r.stopTraffic()
	var stops []func()
	for range publishers {
		stops = append(stops, r.Stream.Start(perSecond/publishers))
	}
	r.stopTraffic = func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// AwaitFlow waits until every running member that is no standby has delivered a message since the call.
func (r *Rig) AwaitFlow(ctx context.Context) error {
	before := map[*Member]uint64{}
	return r.Await(ctx, "every member to deliver messages", func() error {
		var idle []error
		working := 0
		for _, m := range r.Running() {
			health, err := m.Health(ctx)
			if err != nil {
				return err
			}
			if health.StandingBy() {
				continue
			}
			working++
			var delivered uint64
			for _, route := range health.Routes {
				delivered += route.Delivered
			}
			if _, seen := before[m]; !seen {
				before[m] = delivered
			}
			if delivered == before[m] {
				idle = append(idle, fmt.Errorf("%s has delivered nothing", m.ID))
			}
		}
		if working == 0 {
			return errors.New("every member is a standby")
		}
		return errors.Join(idle...)
	})
}

// AwaitOnly waits until a run of new messages, long enough to hold every
// member's share, has arrived at one topic and no other.
func (r *Rig) AwaitOnly(ctx context.Context, topic string) error {
	const run = 50
	from := len(r.Collector.Received())
	return r.Await(ctx, "all messages to arrive at "+topic, func() error {
		arrivals := r.Collector.Received()[from:]
		if len(arrivals) < run {
			return fmt.Errorf("only %d arrived at all", len(arrivals))
		}
		for _, arrival := range arrivals[len(arrivals)-run:] {
			if arrival.Topic != topic {
				return fmt.Errorf("some arrive at %s", arrival.Topic)
			}
		}
		return nil
	})
}

// Post starts a rollout through one member, or any, and returns its generation.
func Post(ctx context.Context, through *client.Admin, document []byte) (uint64, error) {
	posted, err := through.PostConfig(ctx, document, client.PostOptions{})
	if err == nil && !posted.Started() {
		err = fmt.Errorf("the post started no rollout: %s", posted.State)
	}
	return posted.Generation, err
}

// AwaitTrial waits until every member has swapped to a trial.
func (c *Cohort) AwaitTrial(ctx context.Context, generation uint64) error {
	for _, m := range c.Members {
		trying := func(e Event) bool { return e.Kind == Swap && e.Trial && e.Version == generation }
		if _, err := m.AwaitEvent(ctx, fmt.Sprintf("try version %d", generation), trying); err != nil {
			return err
		}
	}
	return nil
}

// AwaitOutcome returns a rollout once every running member reports the same outcome.
func (c *Cohort) AwaitOutcome(ctx context.Context, generation uint64) (outcome wire.Rollout, err error) {
	err = c.Await(ctx, fmt.Sprintf("the outcome of rollout %d", generation), func() error {
		for i, m := range c.Running() {
			r, err := m.Admin.Rollout(ctx, generation, 0)
			switch {
			case err != nil:
				return err
			case !r.Final():
				return fmt.Errorf("%s says that it is %s, waiting for %v", m.ID, r.State, r.Waiting)
			case i > 0 && r.State != outcome.State:
				return fmt.Errorf("%s says that it is %s, and others %s", m.ID, r.State, outcome.State)
			}
			outcome = r
		}
		return nil
	})
	return outcome, err
}

// Account is what became of a rig's traffic.
type Account struct {
	traffic.Tally
	DeadLetters uint64
}

// Settle stops the traffic, waits for what is on its way, and counts.
func (r *Rig) Settle(ctx context.Context) (Account, error) {
	r.SetRate(0)
	r.Stream.AwaitAll(ctx, stragglerPatience, r.Collector)
	patient, cancel := context.WithTimeout(ctx, stragglerPatience)
	defer cancel()

	// A duplicate may still be in a member's hands after every original has come.
	var account Account
	err := r.Await(ctx, "the members to settle their messages", func() error {
		for _, m := range r.Running() {
			status, err := m.Admin.Status(ctx)
			if err != nil {
				return err
			}
			account.DeadLetters = max(account.DeadLetters, status.DeadLetters)
			for _, session := range status.Health.Sessions {
				if session.UnsettledCount > 0 && patient.Err() == nil {
					return fmt.Errorf("%s holds %d", m.ID, session.UnsettledCount)
				}
			}
		}
		return nil
	})
	account.Tally = r.Stream.Tally(r.Collector)
	return account, err
}
