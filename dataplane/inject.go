package dataplane

import (
	"errors"
	"fmt"
)

// Injection is a message that an operator hands to a route.
type Injection struct {
	RouteID string
	// BindingID, if set, is the only binding that gets the message.
	BindingID string
	// Message loses its reserved headers unless Trusted is set, as for a redrive.
	Message Message
	Trusted bool
}

// Errors of Plane.Inject(ctx, Injection), beside a *Failure for a message that the route
// settled without delivering, and an *Elsewhere. After the context's error, the outcome is unknown.
var (
	ErrUnknownRoute   = errors.New("route not found")
	ErrUnknownBinding = errors.New("route or binding not found")
	// ErrPaused is the answer between Plane.Pause(ctx) and Plane.Resume().
	ErrPaused = errors.New("the bridge is stopped on this member")
)

// Elsewhere says that only another member can deliver, since it holds the destination's lease.
type Elsewhere struct {
	// Owner is empty while nobody does.
	Owner string
}

func (e *Elsewhere) Error() string {
	return fmt.Sprintf("the destination is exclusive, and its owner is %q", e.Owner)
}
