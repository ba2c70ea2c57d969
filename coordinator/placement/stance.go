package placement

import "time"

// DefaultTTL outlasts an election, and leaves time for one and a reconnect within 2.5 s.
const DefaultTTL = 1500 * time.Millisecond

// Stance is what a member is ready to run.
type Stance struct {
	Bids []Bid
	// Shares is true when each member has durable sessions of its own, which
	// another should adopt while it is dead or away.
	Shares bool
	// Away is true once the member has closed its sessions on purpose.
	Away bool
}

// Idle reports whether the stance gives the coordinator nothing to do.
func (s Stance) Idle() bool { return len(s.Bids) == 0 && !s.Shares }

// Bid asks for leases that must all be with one member.
type Bid struct {
	Keys []string
	// TTL is zero for DefaultTTL.
	TTL     time.Duration
	Fitness Fitness
}

// Fitness says whether a member can reach the peers behind a bid.
type Fitness int

// The fitnesses, from worst to best.
const (
	Unfit Fitness = iota - 1
	Untested
	Fit
)

// Presence is whether the coordinator hears from a member.
type Presence int

const (
	// Unheard is a member that a new coordinator still waits for. Nothing is
	// given to it, or taken from it.
	Unheard Presence = iota
	Present
	Silent
)

// Member is what the coordinator knows of one member of the roster.
type Member struct {
	ID       string
	Presence Presence
	// Process and Stance are as last heard, and zero if it never was.
	Process string
	Stance
	// Faulty members cannot write the log, so would not learn of a grant.
	Faulty bool
}

func (m *Member) available() bool { return m.Presence == Present && !m.Away && !m.Faulty }

// needsAdopting is false of a member that is silent because it has nothing to say.
func (m *Member) needsAdopting() bool {
	return m.Away || m.Presence == Silent && (m.Shares || m.Process == "")
}
