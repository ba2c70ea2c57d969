package listener

import (
	"errors"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
)

func TestClaimsShareABudgetThatOneMessageMayExceed(t *testing.T) {
	door := NewDoor()
	large, small := door.Claim(), door.Claim()
	if err := large.Grow(2 * readingBudget); err != nil {
		t.Fatal(err)
	}
	if err := small.Grow(1); !errors.Is(err, dataplane.ErrNoRoom) {
		t.Fatalf("got %v over the budget", err)
	}
	large.Release()
	if err := small.Grow(1); err != nil {
		t.Fatal(err)
	}
}

// verdicts is an inlet that settles each arrival with the next of them.
type verdicts []error

func (v *verdicts) Deliver(batch ...*dataplane.Arrival) {
	batch[0].Settler.Settle((*v)[0])
	*v = (*v)[1:]
}

func TestOnlyTheKeyOfASettledMessageIsRemembered(t *testing.T) {
	door, inlet := NewDoor(), &verdicts{dataplane.ErrNoRoom, nil, dataplane.ErrStopping}
	door.Remember(1)
	door.setInlet(inlet)
	for i, want := range []error{dataplane.ErrNoRoom, nil, nil} {
		if err := door.Offer(t.Context(), dataplane.Message{}, Key{1}, time.Hour); !errors.Is(err, want) {
			t.Errorf("offer %d: got %v, want %v", i, err, want)
		}
	}
	if len(*inlet) != 1 {
		t.Errorf("%d offers were delivered, want 2", 3-len(*inlet))
	}
}
