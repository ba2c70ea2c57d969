package messages

import (
	"bytes"
	"errors"
	"testing"
	"time"
)

func TestClaims(t *testing.T) {
	r := newDLQRig(t)
	r.run(r.adding(Entry{ID: "a"}, Entry{ID: "b"}))
	claim := func(request uint64, second int64, a, b ClaimOutcome) {
		t.Helper()
		now := time.Unix(second, 0)
		got, _ := r.run(ClaimCommand(request, now, now.Add(time.Minute), []string{"a", "b", "unknown", ""})).([]byte)
		if want := []byte{byte(a), byte(b), byte(Missing), byte(Missing)}; !bytes.Equal(got, want) {
			t.Fatalf("request %d at %d s got %v, want %v", request, second, got, want)
		}
	}
	claim(1, 0, Claimed, Claimed)
	claim(1, 0, Claimed, Claimed) // a retry
	claim(2, 59, Taken, Taken)
	r.run(ReleaseCommand(1, []string{"a", ""}))
	claim(2, 59, Claimed, Taken)
	claim(3, 60, Taken, Claimed)
	r.run(ReleaseCommand(1, []string{"a", "b"})) // no longer its own
	claim(4, 61, Taken, Taken)

	r.run(DeleteCommand(5, []string{"a"}))
	claim(2, 61, Missing, Taken)
	r.check(r.readDLQ(func(q *dlq) error {
		if n := q.claims.Stats().KeyN; n != 1 {
			t.Errorf("%d claims are stored for one entry", n)
		}
		return nil
	}))
}

func TestCursorOutlivesDeletesAndIgnoresArrivals(t *testing.T) {
	for _, filter := range []Filter{{}, {RouteID: "r", Since: time.Unix(1, 0)}} {
		r := newDLQRig(t)
		at := func(id string, second int64) Entry {
			return Entry{ID: id, RouteID: "r", FailedAt: time.Unix(second, 0)}
		}
		r.run(r.adding(at("a", 1), at("b", 1), at("c", 1), at("d", 2), at("e", 3)))
		first, err := r.List(filter, 0, 2)
		r.check(err)
		r.run(DeleteCommand(1, []string{"b", "c"}))
		r.run(r.adding(at("f", 2), at("g", 9)))

		rest, err := filter.Resume(first.Next)
		r.check(err)
		r.expect(rest, 0, 10, "de")
		if count, err := r.Count(filter); count != 5 || err != nil {
			t.Errorf("counted %d, %v", count, err)
		}
		if _, err := filter.Resume(first.Next[1:]); !errors.Is(err, ErrBadCursor) {
			t.Errorf("a cut cursor gave %v", err)
		}
	}
}
