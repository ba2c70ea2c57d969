package scenario

import (
	"context"
	"errors"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/story"
)

// trialHold keeps a sound trial from being confirmed before the fault strikes.
const trialHold = 4 * time.Second

func coordinatorDeathMidWindow(ctx context.Context, rig *harness.Rig, tell *story.Story) ([]story.Verdict, error) {
	change := rig.Bridge
	change.Address, change.Hold, change.Window = harness.DestinationLevel+"/v2", trialHold, 2*trialHold
	tell.Chapter("Put a sound change on trial: deliver to %s", change.Address)
	tell.Say("you", "post it; every member must stay healthy for %s, within a window of %s", change.Hold, change.Window)
	generation, err := harness.Post(ctx, rig.Admin, change.YAML())
	if err != nil {
		return nil, err
	}
	if err := rig.AwaitTrial(ctx, generation); err != nil {
		return nil, err
	}
	if err := rig.AwaitOnly(ctx, change.Address); err != nil {
		return nil, err
	}
	tell.Say("traffic", "arrives at %s", change.Address)

	victim, err := rig.Coordinator(ctx)
	if err != nil {
		return nil, err
	}
	tell.Chapter("kill -9 the coordinator, %s (process %d)", victim.ID, victim.PID())
	if err := victim.Kill(); err != nil {
		return nil, err
	}
	successor, err := rig.Coordinator(ctx)
	if err != nil {
		return nil, err
	}
	tell.Say(successor.ID, "is the coordinator now, and cannot confirm without %s", victim.ID)
	outcome, err := rig.AwaitOutcome(ctx, generation)
	if err != nil {
		return nil, err
	}
	survivorsBack := errors.Join(rig.AwaitServing(ctx, 1), rig.AwaitOnly(ctx, rig.Bridge.Address))
	if survivorsBack == nil {
		waiting := rig.Stream.Tally(rig.Collector).Lost
		tell.Say("traffic", "arrives at %s again; the broker holds about %d messages for %s", rig.Bridge.Address, waiting, victim.ID)
	}

	tell.Chapter("Start %s again", victim.ID)
	if err := victim.Start(); err != nil {
		return nil, err
	}
	boot, err := victim.AwaitBoot(ctx)
	if err != nil {
		return nil, err
	}
	_, err = rig.AwaitOutcome(ctx, generation)
	rejoined := errors.Join(err, rig.AwaitServing(ctx, 1), rig.AwaitFlow(ctx))
	if rejoined == nil {
		tell.Say(victim.ID, "has caught up, and delivers its share")
	}
	return []story.Verdict{
		{Promise: "the trial was reverted", Violation: story.Ended(outcome, wire.Reverted)},
		{Promise: "the survivors went back to the confirmed config by themselves", Violation: survivorsBack},
		{Promise: "the dead member booted on the confirmed config", Violation: story.Unless(boot.Version == 1, "it booted on version %d", boot.Version)},
		{Promise: "all members agree, and deliver again", Violation: rejoined},
	}, nil
}
