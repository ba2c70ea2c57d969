package checker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cohort-bridge/cohort/simulations/harness"
)

// oneHolder checks each holder's own account: by the time a key's next holder
// began, the last had released it or seen its time run out. The members share
// one clock. A holder that was killed gives no account, and is not judged.
func oneHolder(history harness.Events) error {
	grants := history.Of(harness.LeaseGranted)
	slices.SortFunc(grants, func(a, b harness.Event) int { return cmp.Compare(a.Token, b.Token) })
	latest := map[string]harness.Event{}
	for _, next := range grants {
		last, held := latest[next.Key]
		if latest[next.Key] = next; !held {
			continue
		}
		if last.Token == next.Token {
			return fmt.Errorf("%s and %s both used token %d", last.Member, next.Member, next.Token)
		}
		if slices.ContainsFunc(history, func(e harness.Event) bool {
			return e.Key == last.Key && e.Token == last.Token && e.ValidUntil.After(next.Time)
		}) {
			return fmt.Errorf("%s took %q under token %d while %s held it under %d", next.Member, next.Key, next.Token, last.Member, last.Token)
		}
	}
	return nil
}

// SilentHolder names a living process whose lease has passed on, and that has yet to
// give its account. Until there is none, a history cannot show that leases did not overlap.
func SilentHolder(history harness.Events) error {
	grants := history.Of(harness.LeaseGranted)
	for _, held := range grants {
		next := slices.IndexFunc(grants, func(e harness.Event) bool { return e.Key == held.Key && e.Token > held.Token })
		ends := func(e harness.Event) bool {
			account := (e.Kind == harness.LeaseReleased || e.Kind == harness.LeaseLost) && e.Token == held.Token
			return e.Member == held.Member && e.Life == held.Life && (account || e.Kind == harness.Killed || e.Kind == harness.Exited)
		}
		if next >= 0 && !slices.ContainsFunc(history, ends) {
			return fmt.Errorf("%s has not let go of %q, which passed to %s", held.Member, held.Key, grants[next].Member)
		}
	}
	return nil
}
