package wire

import "time"

// CohortPath is where every member's health is read at once.
const CohortPath = AdminPath + "/cohort"

// Cohort is what the answering member knows of the cohort, and what each member says of itself.
type Cohort struct {
	BridgeID string `json:"bridge_id"`
	// MemberID is the member that answered, and Time its clock when it asked the others.
	MemberID string    `json:"member_id"`
	Time     time.Time `json:"time"`
	// Coordinator is empty while there is none.
	Coordinator      string `json:"coordinator"`
	Quorum           bool   `json:"quorum"`
	ConfirmedVersion uint64 `json:"confirmed_version"`
	DeadLetters      uint64 `json:"dead_letters"`
	// Rollout is the latest one.
	Rollout *Rollout       `json:"rollout,omitempty"`
	Members []MemberReport `json:"members"`
}

// MemberReport is one member's account of itself, or why there is none.
type MemberReport struct {
	ID string `json:"id"`
	// Address is its peer port, which a standalone bridge lacks.
	Address   string `json:"address,omitempty"`
	Reachable bool   `json:"reachable"`
	// Problem says why it is not reachable.
	Problem string `json:"problem,omitempty"`
	// Faults say what keeps the member itself from running the config that it should.
	Faults []string    `json:"faults,omitempty"`
	Health *DeepHealth `json:"health,omitempty"`
}
