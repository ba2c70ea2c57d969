package node

import (
	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/placement"
	"github.com/cohort-bridge/cohort/dataplane"
)

var fitnesses = map[dataplane.Fitness]placement.Fitness{
	dataplane.FitnessUnknown: placement.Untested,
	dataplane.Fit:            placement.Fit,
	dataplane.Unfit:          placement.Unfit,
}

// ownership is a coordinator.Holder as a dataplane.Ownership.
type ownership struct{ *coordinator.Holder }

func (o ownership) Declare(stance dataplane.Stance) {
	declared := placement.Stance{Shares: stance.Shares, Away: stance.Away}
	for _, bid := range stance.Bids {
		declared.Bids = append(declared.Bids, placement.Bid{Keys: bid.Keys, TTL: bid.TTL, Fitness: fitnesses[bid.Fitness]})
	}
	o.Holder.Declare(declared)
}

func (o ownership) Leases() []dataplane.Lease {
	var leases []dataplane.Lease
	for _, l := range o.Holder.Leases() {
		leases = append(leases, dataplane.Lease{
			Key: l.Key, Holder: l.Holder, Token: l.Token, Recalled: l.Recalled, Ailing: l.Ailing, Adopts: l.Adopts, Departed: l.Departed,
		})
	}
	return leases
}
