// Package demo shows a cohort confirm a good change and take back a bad one, under traffic.
package demo

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/ports"
	"github.com/cohort-bridge/cohort/simulations/story"
)

const (
	rate = 200
	// shortWindow keeps the reader from waiting long for the revert.
	shortWindow = 4 * time.Second
)

// Options describe a run of the demo.
type Options struct {
	// Binary is the absolute path of the cohort command.
	Binary string
	// Keep leaves the cohort running until the context ends.
	Keep bool
	Out  io.Writer
}

type demo struct {
	rig  *harness.Rig
	tell *story.Story
	// good is confirmed, and bad names a broker that is not there.
	good, bad harness.Bridge
}

// Run plays the demo and cleans up. It fails if the cohort breaks a promise.
func Run(ctx context.Context, opts Options) (err error) {
	d := demo{tell: story.New(opts.Out)}
	d.tell.Print("Three members bridge MQTT on this machine while their config changes twice.\n")
	d.tell.Chapter("Start a broker and a cohort")
	d.rig, err = harness.StartRig(ctx, harness.RigOptions{
		Options: harness.Options{Binary: opts.Binary, Observe: d.tell.Observe},
		Broker:  broker.Options{Kind: broker.Embedded},
		Rate:    rate,
		Configure: func(b *harness.Bridge) []byte {
			b.DestinationURL = b.SourceURL
			return b.YAML()
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.rig.Close()) }()
	if err := d.play(ctx); err != nil {
		return err
	}
	if opts.Keep {
		return d.keep(ctx, opts.Binary)
	}
	d.tell.Print("Run 'cohort demo --keep' to try changes of your own on this cohort.\n")
	return nil
}

func (d *demo) play(ctx context.Context) error {
	coordinator, err := d.rig.Coordinator(ctx)
	if err != nil {
		return err
	}
	d.tell.Introduce(d.rig, coordinator, rate)
	nowhere, err := ports.Reserve()
	if err != nil {
		return err
	}
	d.good = d.rig.Bridge
	d.good.Address = harness.DestinationLevel + "/v2"
	d.bad = d.good
	d.bad.DestinationURL, d.bad.Window = "tcp://"+nowhere, shortWindow

	d.tell.Chapter("A good change: deliver to %s", d.good.Address)
	first, err := d.apply(ctx, d.rig.Members[1], d.good)
	if err != nil {
		return err
	}
	d.tell.Chapter("A bad change: deliver to %s, where no broker listens", d.bad.DestinationURL)
	second, err := d.apply(ctx, d.rig.Members[2], d.bad)
	if err != nil {
		return err
	}
	serving := d.rig.AwaitServing(ctx, first.Generation)
	account, err := d.rig.Settle(ctx)
	if err != nil {
		return err
	}
	return d.tell.Conclude(account,
		checker.Verdict{Promise: "the good change was confirmed", Violation: story.Ended(first, wire.Confirmed)},
		checker.Verdict{Promise: "the bad change was reverted", Violation: story.Ended(second, wire.Reverted)},
		checker.Verdict{Promise: "every member is back on the good config", Violation: serving},
	)
}

// apply rolls a change out, and then looks at where the traffic goes.
func (d *demo) apply(ctx context.Context, through *harness.Member, change harness.Bridge) (wire.Rollout, error) {
	d.tell.Say("you", "post it to %s; it has %s to prove itself", through.ID, change.Window)
	generation, err := harness.Post(ctx, through.Admin, change.YAML())
	if err != nil {
		return wire.Rollout{}, err
	}
	outcome, err := d.rig.Admin.Follow(ctx, generation, func(r wire.Rollout) {
		for _, wait := range r.Waiting {
			if strings.Contains(wait.Reason, strings.TrimPrefix(d.bad.DestinationURL, "tcp://")) {
				d.tell.SayOnce(wait.Member, "%s", wait.Reason)
			}
		}
	})
	if err != nil {
		return outcome, err
	}
	if err := d.rig.AwaitOnly(ctx, d.good.Address); err != nil {
		return outcome, err
	}
	d.tell.Say("traffic", "arrives at %s; %d delivered so far", d.good.Address, d.rig.Stream.Tally(d.rig.Collector).Delivered)
	return outcome, nil
}
