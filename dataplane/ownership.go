package dataplane

import "time"

// Ownership is the cohort's say in which member runs what. No method waits on the network.
type Ownership interface {
	// Declare replaces this member's stance.
	Declare(Stance)
	// Leases lists the cohort's leases, as far as this member has followed the log.
	Leases() []Lease
	// ValidUntil is the moment up to which no other member can hold the key. It
	// is in the past unless this member holds it under that token and has renewed it.
	ValidUntil(key string, token uint64) time.Time
	// Release gives up a lease that this process no longer uses and will not use
	// again. Finished says that the sessions under it have been ended.
	// It may be repeated.
	Release(key string, token uint64, finished bool)
	// IsFinished reports whether a key is free, and was last released as finished.
	IsFinished(key string) bool
	// Strays lists the former members that may have subscribed again, unknown to
	// the cohort. Only one member is given any, since two that looked would see each other.
	Strays() []string
	// Sweep has a former member adopted as Departed once more.
	Sweep(member string)
	// HasQuorum reports whether the member is in touch with a coordinator.
	HasQuorum() bool
	// Changed is signalled when Leases or HasQuorum change, and when a lease
	// that was not valid becomes so. It has room for one signal, and one reader.
	Changed() <-chan struct{}
}

// Stance is what a member is ready to run.
type Stance struct {
	Bids []Bid
	// Shares is true when the config gives each member durable sessions of its
	// own, which another should adopt while it is dead or away.
	Shares bool
	// Away is true once the member has closed its own sessions on purpose. It is granted nothing.
	Away bool
}

// Bid asks for leases that must all be with one member.
type Bid struct {
	Keys []string
	// TTL is zero for the cohort's default.
	TTL     time.Duration
	Fitness Fitness
}

// Fitness says whether a member can reach the peers behind a bid.
type Fitness int

const (
	// FitnessUnknown is the usual state.
	FitnessUnknown Fitness = iota
	// Fit is said by a standby that has probed the peers of an ailing lease, and reached them.
	Fit
	// Unfit is said by an owner that has long been unable to connect. Its leases
	// become ailing, and are recalled only for a member that is Fit.
	Unfit
)

// Lease is the right of one member to run something.
type Lease struct {
	Key    string
	Holder string
	// Token grows with every grant.
	Token uint64
	// Recalled asks the holder to settle, disconnect and Release. The lease stays valid meanwhile.
	Recalled bool
	Ailing   bool
	// Adopts, if set, names a member whose own sessions the holder is to serve.
	// The cohort grants these without a bid, and recalls one when that member is back.
	Adopts string
	// Departed says that the adopted member has left the roster, so its sessions are to be drained and ended.
	Departed bool
}
