package fsm

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// maxFinished bounds View.Finished. A key that falls off only has its sessions ended again.
const maxFinished = 1024

// Lease is the right of one process to run something. The log records who holds
// it; how long for is kept on clocks, so that a renewal writes nothing.
type Lease struct {
	Key    string `json:"key"`
	Holder string `json:"holder"`
	// Process tells the holder from its own predecessors and successors.
	Process string `json:"process"`
	// Token is unique in the cohort, and grows with every grant.
	Token uint64 `json:"token"`
	// TTL is no shorter than any renewal that may still be running.
	TTL time.Duration `json:"ttl"`
	// Recalled asks the holder to release the lease. It is never taken back.
	Recalled bool `json:"recalled,omitzero"`
	// Ailing says that the holder cannot reach the peers behind the key.
	Ailing bool `json:"ailing,omitzero"`
	// Adopts names a member whose own sessions the holder serves.
	Adopts string `json:"adopts,omitzero"`
	// Departed says that the adopted member has left the roster.
	Departed bool `json:"departed,omitzero"`
}

// LeaseChange is one batch of the coordinator's decisions, applied in the order
// of its fields. Repeating it changes nothing.
type LeaseChange struct {
	End []LeaseEnd `json:"end,omitempty"`
	// Amend replaces the leases that have the same key and token.
	Amend []Lease `json:"amend,omitempty"`
	// Grant adds the leases whose keys are free, and gives them their tokens.
	Grant []Lease `json:"grant,omitempty"`
}

// LeaseEnd frees a key, if it is still held under the token.
type LeaseEnd struct {
	Key   string `json:"key"`
	Token uint64 `json:"token"`
	// Finished says that the sessions under the key have been ended. For a departed
	// member's, it does not count once the lease has been recalled.
	Finished bool `json:"finished,omitzero"`
}

// Empty reports whether the change holds no decision.
func (c LeaseChange) Empty() bool { return len(c.End)+len(c.Amend)+len(c.Grant) == 0 }

// Lease finds the lease of a key.
func (v *View) Lease(key string) (Lease, bool) {
	i, held := slices.BinarySearchFunc(v.Leases, key, func(l Lease, key string) int { return cmp.Compare(l.Key, key) })
	if !held {
		return Lease{}, false
	}
	return v.Leases[i], true
}

func (v *View) changeLeases(c LeaseChange) error {
	if !v.Formed() {
		return ErrNotFormed
	}
	leases := make(map[string]Lease, len(v.Leases))
	for _, l := range v.Leases {
		leases[l.Key] = l
	}
	for _, end := range c.End {
		l, held := leases[end.Key]
		if !held || l.Token != end.Token {
			continue
		}
		delete(leases, l.Key)
		if end.Finished && l.Adopts == "" {
			v.Finished = prepend(l.Key, v.Finished, maxFinished)
		}
		if end.Finished && l.Departed && !l.Recalled {
			v.Departed = slices.DeleteFunc(slices.Clone(v.Departed), func(id string) bool { return id == l.Adopts })
		}
	}
	for _, amended := range c.Amend {
		if l, held := leases[amended.Key]; held && l.Token == amended.Token {
			l.TTL, l.Ailing, l.Departed = amended.TTL, amended.Ailing, amended.Departed
			l.Recalled = l.Recalled || amended.Recalled
			leases[l.Key] = l
		}
	}
	for _, l := range c.Grant {
		if _, held := leases[l.Key]; !held {
			v.LastToken++
			l.Token = v.LastToken
			leases[l.Key] = l
		}
	}
	v.Finished = slices.DeleteFunc(slices.Clone(v.Finished), func(key string) bool { _, held := leases[key]; return held })
	v.Leases = slices.SortedFunc(maps.Values(leases), func(a, b Lease) int { return cmp.Compare(a.Key, b.Key) })
	return nil
}
