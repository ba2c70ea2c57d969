package wire

// Paths of the roster and of backups.
const (
	MembersPath = AdminPath + "/members"
	BackupPath  = AdminPath + "/backup"
)

// NewMember is the body of POST /members.
type NewMember struct {
	ID string `json:"id"`
	// Address is the HOST:PORT at which the others reach its peer port.
	Address string `json:"address"`
}

// Member is one member, as the member that answered sees it.
type Member struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	// State is invited, joining, voter or leaving.
	State       string `json:"state"`
	Coordinator bool   `json:"coordinator"`
	Reachable   bool   `json:"reachable"`
	// Problem says why it is not reachable.
	Problem string `json:"problem,omitempty"`
}

// Members is the answer to every call under /members.
type Members struct {
	Members []Member `json:"members"`
	Quorum  bool     `json:"quorum"`
}
