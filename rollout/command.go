package rollout

import "time"

// Command is one input to a Machine. Exactly one of its pointers is set.
type Command struct {
	// At is the sender's wall clock. It is recorded, and never compared.
	At time.Time `json:"at,omitzero"`

	Propose *Propose `json:"propose,omitempty"`
	Ack     *Ack     `json:"ack,omitempty"`
	Nack    *Nack    `json:"nack,omitempty"`
	Report  *Report  `json:"report,omitempty"`
	Doom    *Doom    `json:"doom,omitempty"`
	Confirm *Confirm `json:"confirm,omitempty"`
	Expire  *Expire  `json:"expire,omitempty"`
	Cancel  *Cancel  `json:"cancel,omitempty"`
}

// Propose starts a rollout.
type Propose struct {
	Digest string `json:"digest"`
	Actor  string `json:"actor"`
	// IfVersion, unless zero, must be the confirmed version.
	IfVersion uint64 `json:"if_version,omitzero"`
	// Epoch is the roster, which the rollout freezes.
	Epoch         []string      `json:"epoch,omitempty"`
	StageTimeout  time.Duration `json:"stage_timeout"`
	ConfirmWindow time.Duration `json:"confirm_window,omitzero"`
}

// Ack says that a member has built the config. The last ack commits, which
// saves the log a write on the way to serving.
type Ack struct {
	Generation uint64 `json:"generation"`
	Member     string `json:"member"`
}

// Nack says that a member cannot build the config, and aborts the rollout.
type Nack struct {
	Generation uint64 `json:"generation"`
	Member     string `json:"member"`
	Reason     string `json:"reason"`
}

// Report says how a trial is going on one member. Reports tell the coordinator
// when to ask, and people what is wrong; they never confirm.
type Report struct {
	Generation uint64 `json:"generation"`
	Member     string `json:"member"`
	Converged  bool   `json:"converged,omitzero"`
	// Abstains is set by a stopped member, which is converged but proves nothing.
	Abstains bool   `json:"abstains,omitzero"`
	Reason   string `json:"reason,omitzero"`
	Unproven Names  `json:"unproven,omitzero"`
}

// Doom says that a trial cannot succeed on a member, and reverts it.
type Doom struct {
	Generation uint64 `json:"generation"`
	Member     string `json:"member"`
	// Restarted is set when the member's process began after the commit.
	Restarted bool   `json:"restarted,omitzero"`
	Reason    string `json:"reason,omitzero"`
}

// Confirm makes a trial final. It carries the answers that the coordinator has
// just collected, and is refused unless every member's says converged.
type Confirm struct {
	Generation uint64   `json:"generation"`
	Answers    []Report `json:"answers"`
}

// Expire says that a deadline has passed on the sender's clock.
type Expire struct {
	Generation uint64 `json:"generation"`
	// Trial tells the window from the stage timeout, so that a stage timeout
	// which loses the race with the last ack does not end the trial.
	Trial bool `json:"trial,omitzero"`
}

// Cancel aborts or reverts a rollout at an operator's request.
type Cancel struct {
	Generation uint64 `json:"generation"`
	Actor      string `json:"actor"`
}

// Refusal is why a command changed nothing. It is a plain code so that it can
// cross the network and still match with errors.Is.
type Refusal string

// The refusals.
const (
	ErrBusy        Refusal = "another rollout is in progress"
	ErrStale       Refusal = "the config has changed since it was read"
	ErrUnchanged   Refusal = "the document means the same as the running config"
	ErrUnknown     Refusal = "no such rollout"
	ErrFinal       Refusal = "the rollout already has its outcome"
	ErrOutOfTurn   Refusal = "the rollout is not at that step"
	ErrStranger    Refusal = "the member is not in the rollout's epoch"
	ErrUnconverged Refusal = "not every member has converged"
	ErrMalformed   Refusal = "malformed command"
)

func (r Refusal) Error() string { return string(r) }
