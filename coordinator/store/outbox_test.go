package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cohort-bridge/cohort/fsm/messages"
)

var roomy = Limits{TotalBytes: 1 << 40}

func numbered(from, to int) (records []Record) {
	for n := from; n < to; n++ {
		records = append(records, Record{Data: []byte(strconv.Itoa(n))})
	}
	return records
}

func TestAppendsOfManyQueuesSurviveTheLeadersDeathOnceAndInOrder(t *testing.T) {
	const queues, rounds, each = 200, 10, 5
	c := found(t, "a", "b", "c")
	var leader string
	for leader == "" {
		must(t, c.stores["a"].group.CatchUp(t.Context()))
		leader = c.stores["a"].group.Leader()
	}
	others := slices.DeleteFunc([]string{"a", "b", "c"}, func(id string) bool { return id == leader })
	stopLeader := c.stop[leader]
	var appends errgroup.Group
	for q := range queues {
		outbox := c.stores[others[q%2]].Outbox()
		appends.Go(func() error {
			for round := range rounds {
				if _, err := outbox.Append(t.Context(), fmt.Sprint(q), roomy, numbered(round*each, (round+1)*each)); err != nil {
					return err
				}
				if q == 0 && round == 2 {
					stopLeader()
				}
			}
			return nil
		})
	}
	must(t, appends.Wait())
	if entries := c.stores[others[0]].group.AppliedIndex(); entries > queues*rounds/4 {
		t.Errorf("%d concurrent appends took %d log entries", queues*rounds, entries)
	}
	outbox := c.start(leader).Outbox()
	_, err := outbox.Claim(t.Context(), "0", 1)
	must(t, err)
	for q := range queues {
		got, err := outbox.Read(t.Context(), fmt.Sprint(q), 0, 1000, 1<<20)
		if !slices.EqualFunc(got, numbered(0, rounds*each), func(a StoredRecord, b Record) bool { return bytes.Equal(a.Data, b.Data) }) {
			t.Fatalf("queue %d has %v, %v", q, got, err)
		}
	}
}

func TestFullOutboxPushesBackWithoutWriting(t *testing.T) {
	s := found(t, "a").stores["a"]
	outbox, limits := s.Outbox(), Limits{Depth: 3, TotalBytes: 1 << 20}
	if taken, err := outbox.Append(t.Context(), "q", limits, numbered(0, 5)); taken != 3 || !errors.Is(err, ErrOutboxFull) {
		t.Fatalf("took %d, %v", taken, err)
	}
	before := s.machine.AppliedIndex()
	if taken, err := outbox.Append(t.Context(), "q", limits, numbered(3, 5)); taken != 0 || !errors.Is(err, ErrOutboxFull) || s.machine.AppliedIndex() != before {
		t.Fatalf("took %d, %v, with the log at %d after %d", taken, err, s.machine.AppliedIndex(), before)
	}
	_, err := outbox.Claim(t.Context(), "q", 2)
	must(t, err)
	if err := outbox.Complete(t.Context(), "q", 1, 2, false); !errors.Is(err, ErrFenced) {
		t.Fatalf("an old token got %v", err)
	}
	must(t, outbox.Complete(t.Context(), "q", 2, 2, false))
	_, err = outbox.Append(t.Context(), "q", limits, numbered(3, 5))
	must(t, err)
}

func TestLargeAppendsAreSplitAndReachAnAbsentMember(t *testing.T) {
	c := found(t, "a", "b", "c")
	c.stop["c"]()
	largest := Record{Data: bytes.Repeat([]byte{7}, messages.MaxDataBytes)}
	records := slices.Concat(numbered(0, 2), []Record{largest, largest}, numbered(2, 4), []Record{{Data: make([]byte, messages.MaxDataBytes+1)}})
	taken, err := c.stores["a"].Outbox().Append(t.Context(), "q", roomy, records)
	if taken != 6 || !errors.Is(err, ErrRecordTooLarge) {
		t.Fatalf("took %d, %v; want all but the last, which is too large", taken, err)
	}
	outbox := c.start("c").Outbox()
	if claim, err := outbox.Claim(t.Context(), "q", 1); claim.Last != 6 || err != nil {
		t.Fatalf("claimed %+v, %v", claim, err)
	}
	for i, want := range records[:taken] {
		got, err := outbox.Read(t.Context(), "q", uint64(i), 1, 1)
		if err != nil || !bytes.Equal(got[0].Data, want.Data) {
			t.Fatalf("record %d differs: %v", i+1, err)
		}
	}
}
