package e2e

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

var deadLetters = flag.Int("dead-letters", 0, "how many entries TestLargeDLQ stores")

func TestLargeDLQ(t *testing.T) {
	if *deadLetters == 0 {
		t.Skip("takes the whole machine; run it with -dead-letters=1000000")
	}
	const waves, publishers = 20, 20
	ctx := t.Context()
	mqtt := brokertest.Start(t, broker.Options{Kind: broker.Mosquitto})
	c, owner := startBurying(t, mqtt)
	stream := traffic.Stream{Client: brokertest.Client(t, mqtt), Topic: "in", Size: 256}
	share := max(*deadLetters/waves/publishers, 1)
	total, began, granted := waves*publishers*share, time.Now(), len(c.Events().Of(harness.LeaseGranted))

	var slowestCommit, slowestRead time.Duration
	expectHeapsUnder := watchHeaps(t, c.Members...)
	for wave := range waves {
		var storm errgroup.Group
		for range publishers {
			storm.Go(func() error { return stream.Send(ctx, share) })
		}
		awaitBuried(t, c, owner, wave*publishers*share+1)
		posted := time.Now()
		generation, err := harness.Post(ctx, c.Admin, burying(mqtt, fmt.Sprint("wave", wave)))
		must(t, err)
		outcome, err := c.Admin.Follow(ctx, generation, nil)
		if must(t, err); !outcome.Succeeded() {
			t.Fatalf("got %+v", outcome)
		}
		slowestCommit = max(slowestCommit, outcome.CommittedAt.Sub(posted))
		must(t, storm.Wait())
		awaitBuried(t, c, owner, (wave+1)*publishers*share)
	}
	t.Logf("stored %d in %s", total, time.Since(began).Round(time.Millisecond))
	if moves := len(c.Events().Of(harness.LeaseGranted)) - granted; moves > 0 {
		t.Errorf("the lease moved %d times", moves)
	}

	middle := began.Add(time.Since(began) / 2).UTC().Format(time.RFC3339Nano)
	for _, m := range c.Members {
		awaitBuried(t, c, m, total)
		asked := time.Now()
		_, err := m.Admin.CountDeadLetters(ctx, wire.DeadLetterFilter{})
		must(t, err)
		slowestRead = max(slowestRead, time.Since(asked))
		for _, filter := range []wire.DeadLetterFilter{{}, {RouteID: "main"}, {RouteID: "none"}, {Category: "rejected", Since: middle}, {Before: middle}} {
			asked := time.Now()
			for _, err := range m.Admin.DeadLetters(ctx, filter, 100) {
				must(t, err)
				break
			}
			slowestRead = max(slowestRead, time.Since(asked))
		}
	}

	asked := time.Now()
	newcomer, err := c.Newcomer("d")
	must(t, err)
	expectItsHeapUnder := watchHeaps(t, newcomer)
	_, err = c.Command(ctx, "member", "add", newcomer.ID, newcomer.PeerAddr)
	must(t, err)
	must(t, newcomer.Start())
	awaitBuried(t, c, newcomer, total)
	t.Logf("a new member caught up in %s", time.Since(asked).Round(time.Millisecond))
	expectHeapsUnder(150)
	expectItsHeapUnder(150)

	t.Logf("slowest commit %s, slowest read %s", slowestCommit, slowestRead)
	if slowestCommit >= time.Second || slowestRead >= 50*time.Millisecond {
		t.Error("the limits are 1 s and 50 ms")
	}
}
