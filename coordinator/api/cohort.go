package api

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// reportPatience is how long a member that does not answer can delay the view of the others.
const reportPatience = time.Second

// Reporters asks members for their own Snapshot.Report.
type Reporters interface {
	// Report returns by the time ctx ends, with the member unreachable if need be.
	Report(ctx context.Context, member string) wire.MemberReport
}

func (a admin) cohortEndpoints() []endpoint {
	return []endpoint{{method: "GET", path: "/cohort", action: "cohort.read", handler: a.cohort, polled: true}}
}

// cohort needs neither the log nor a quorum, since it is wanted most when they are missing.
func (a admin) cohort(w http.ResponseWriter, r *http.Request) {
	now := a.Observer.Observe()
	view := wire.Cohort{
		BridgeID:         now.Config.Bridge.ID,
		MemberID:         now.Member.MemberID,
		Time:             time.Now().UTC(),
		Coordinator:      now.Member.Coordinator,
		Quorum:           now.Member.Quorum,
		ConfirmedVersion: now.Member.ConfirmedVersion,
		DeadLetters:      now.DeadLetters,
		Rollout:          now.configWatch().Rollout,
		Members:          make([]wire.MemberReport, len(now.Roster)),
	}
	ctx, cancel := context.WithTimeout(r.Context(), reportPatience)
	defer cancel()
	var asking sync.WaitGroup
	for i, member := range now.Roster {
		asking.Go(func() { view.Members[i] = a.Reporters.Report(ctx, member) })
	}
	asking.Wait()
	reply(w, http.StatusOK, view)
}

// Report is what a member tells another of itself.
func (s Snapshot) Report() wire.MemberReport {
	return wire.MemberReport{ID: s.Member.MemberID, Reachable: true, Faults: s.configFaults(), Health: new(s.deepHealth())}
}
