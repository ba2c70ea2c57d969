package coordinator

// DataPlane is what a member drives: the part that moves messages. Stage, Swap
// and Discard are called one at a time; Convergence may be called beside them.
//
// A confirm is a Swap of the trial's version to Final, and a revert is a Swap of
// the previous version to Final, so a version stays staged until it is discarded.
type DataPlane interface {
	// Stage validates and builds a document, and touches no network. Its error is
	// replicated and shown to operators, so it must hold no secret.
	Stage(version uint64, document []byte) error
	// Swap makes a staged version the running one. It returns at once.
	Swap(version uint64, standing Standing)
	// Convergence describes the running trial.
	Convergence() Convergence
	// Changed has a buffer of one, and is signalled when Convergence may differ.
	Changed() <-chan struct{}
	// Discard forgets a staged version that is not running.
	Discard(version uint64)
}

// Standing is how far a running version can be relied on to stay.
type Standing string

// The standings.
const (
	// Final is a version that the log says is confirmed.
	Final Standing = "final"
	// Trial is a version that may yet be reverted.
	Trial Standing = "trial"
	// Provisional is the local copy, on a member that has not caught up with the
	// log. The cohort may have moved on, so it unsubscribes from nothing.
	Provisional Standing = "provisional"
)

// Convergence is a data plane's verdict on a trial.
type Convergence struct {
	// Version is the version judged. A verdict on another version is ignored.
	Version uint64
	// Converged means that the trial has been healthy for its whole confirm hold.
	Converged bool
	// Abstains means that the member is stopped: it is Converged, but proves nothing.
	Abstains bool
	// Doomed means that the trial cannot succeed, or would cost messages.
	Doomed bool
	// Reason says why the trial is doomed or has not converged.
	Reason string
	// Unproven names the changed routes that have carried no message.
	Unproven []string
}
