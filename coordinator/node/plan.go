package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/fsm"
)

// rehearsalTimeout is how long a dry run waits for a member.
const rehearsalTimeout = 5 * time.Second

// draft is a document for a member to build and throw away.
type draft struct {
	Name     string
	Document []byte
}

// rehearsal is what a member made of a draft.
type rehearsal struct {
	Problem string
	Effects map[string]dataplane.Effect
}

const callRehearse peer.Method[draft, rehearsal] = "rehearse"

func (n *Node) openRehearsals(network peer.Network) (*peer.Endpoint, error) {
	endpoint, err := peer.NewEndpoint(network, "plan")
	if err != nil {
		return nil, err
	}
	callRehearse.Handle(endpoint, func(_ context.Context, _ string, d draft) (rehearsal, error) {
		plan, err := n.builder.build(d.Name, d.Document)
		if err != nil {
			return rehearsal{Problem: err.Error()}, nil
		}
		return rehearsal{Effects: n.plane.Preview(plan)}, nil
	})
	n.onStop("stop answering dry runs", func() error { endpoint.Close(); return nil })
	return endpoint, nil
}

// plan asks every member what it would do with a document that has passed review.
func (a admission) plan(ctx context.Context, name string, r review) *wire.Plan {
	plan := &wire.Plan{
		Class: wire.ClassLive, Changes: append([]wire.Change{}, r.changes...),
		Replacements: []wire.Replacement{}, Connections: []wire.Connection{}, Members: []wire.Build{},
	}
	for _, objection := range r.objections {
		plan.Class, plan.Replacements = wire.ClassReplacement, append(plan.Replacements, objection.Replacements...)
	}
	roster := fsm.IDs(a.member.Roster())
	for i, answer := range a.rehearse(ctx, roster, draft{name, r.after.document.Bytes()}) {
		plan.Members = append(plan.Members, wire.Build{Member: roster[i], Buildable: answer.Problem == "", Problem: answer.Problem})
		if r.unchanged() {
			continue // no rollout would start
		}
		for session, effect := range answer.Effects {
			plan.Connections = append(plan.Connections, wire.Connection{Session: session, Effect: string(effect)})
		}
	}
	slices.SortFunc(plan.Connections, func(a, b wire.Connection) int {
		return cmp.Or(cmp.Compare(a.Session, b.Session), cmp.Compare(a.Effect, b.Effect))
	})
	plan.Connections = slices.Compact(plan.Connections)
	if err := a.member.Obstacle(ctx); err != nil {
		plan.Blocked = api.Refusal(err).Error()
	}
	return plan
}

func (a admission) rehearse(ctx context.Context, roster []string, d draft) []rehearsal {
	ctx, cancel := context.WithTimeout(ctx, rehearsalTimeout)
	defer cancel()
	answers := make([]rehearsal, len(roster))
	var asking sync.WaitGroup
	for i, member := range roster {
		asking.Go(func() {
			var err error
			if answers[i], err = callRehearse.Call(ctx, a.rehearsals, member, d); err != nil {
				answers[i].Problem = fmt.Sprintf("unreachable: %v", err)
			}
		})
	}
	asking.Wait()
	return answers
}
