package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// Phase is where a process is in its life.
type Phase int

// The phases.
const (
	// Starting lasts until the member runs a config; a new cohort forms during it.
	Starting Phase = iota
	Running
	// Draining is a stop that was asked for.
	Draining
	// Failed is a stop after a fault that only a restart can clear.
	Failed
)

// Observer reports on one member. Neither method waits on the network.
type Observer interface {
	Phase() Phase
	Observe() Snapshot
}

// Snapshot is one member's state, from which health and metrics are worked out.
type Snapshot struct {
	Phase Phase
	// Config is the running config or, while starting, the one expected to run.
	Config *config.Config
	Roster []string
	Member coordinator.Status
	Plane  dataplane.Status
	// CertificateExpiry is zero for listeners without TLS.
	CertificateExpiry time.Time
	// StorageError is set while writes to the data directory fail.
	StorageError string
	// FileProblem says why the member's config file is not what runs.
	FileProblem string
	// RestartRequired lists the keys whose new values wait for a restart.
	RestartRequired              []string
	DeadLetters, DeadLetterBytes uint64
}

// running is false for a member that an operator has stopped.
func (s Snapshot) running() bool { return s.Phase == Running && !s.Plane.Paused }

// outOfCapacity reports whether more input would be pushed back.
func (s Snapshot) outOfCapacity() bool {
	return s.Plane.DeadLetterError != "" || slices.ContainsFunc(s.Plane.Sessions, func(s dataplane.SessionStatus) bool { return s.MemoryFull })
}

func (s Snapshot) role() string { return string(cmp.Or(s.Plane.Role, dataplane.Standalone)) }

// elsewhere reports whether a session is another member's to run.
func (s Snapshot) elsewhere(session dataplane.SessionStatus) bool {
	return session.Exclusive && session.Owner != "" && session.Owner != s.Member.MemberID
}

func (s Snapshot) empty() bool {
	return len(s.Plane.Sessions) == 0 && len(s.Plane.Routes) == 0
}

func (s Snapshot) level() wire.Level {
	level := s.ownLevel()
	if level == wire.LevelFull && s.Plane.Role == dataplane.Standby {
		return wire.LevelSubscribed
	}
	return level
}

// ownLevel judges only what this member is meant to be running.
func (s Snapshot) ownLevel() wire.Level {
	sessions := slices.DeleteFunc(slices.Clone(s.Plane.Sessions), s.elsewhere)
	switch {
	case !s.running():
		return wire.LevelLive
	case s.empty() || s.StorageError != "" || slices.ContainsFunc(sessions, func(s dataplane.SessionStatus) bool { return !s.Connected }):
		return wire.LevelRunning
	case slices.ContainsFunc(sessions, func(s dataplane.SessionStatus) bool { return !s.Ready }):
		return wire.LevelConnected
	case s.outOfCapacity() || slices.ContainsFunc(s.Plane.Routes, func(r dataplane.RouteStatus) bool { return !r.Ready && !r.Standby }):
		return wire.LevelSubscribed
	default:
		return wire.LevelFull
	}
}

// takesTraffic stays true through a trial that breaks a route. Every member runs that
// trial, so failing would leave a load balancer with none, and the old routes may still serve.
func (s Snapshot) takesTraffic() bool {
	onTrial := s.Member.Standing == coordinator.Trial && s.running() && s.StorageError == "" && !s.outOfCapacity()
	return onTrial || s.ownLevel() == wire.LevelFull
}

func (s Snapshot) startingReason() string {
	if len(s.Member.WaitingFor) > 0 {
		return "the cohort is still forming, and waits for " + strings.Join(s.Member.WaitingFor, ", ")
	}
	if s.Member.JoinWait != "" {
		return "the member is still joining: " + s.Member.JoinWait
	}
	return "the member is still starting"
}

func (s Snapshot) stillStarting() error {
	return &wire.Error{Code: wire.CodeNoQuorum, Message: s.startingReason()}
}

func (s Snapshot) deepHealth() wire.DeepHealth {
	level := s.level()
	serving := s.running() && slices.ContainsFunc(s.Plane.Routes, func(r dataplane.RouteStatus) bool { return r.Ready })
	modes := map[string]config.DeliveryMode{}
	for _, route := range s.Config.Routes {
		modes[route.ID] = route.DeliveryMode
	}
	return wire.DeepHealth{
		Running:         s.running(),
		Draining:        s.Phase == Draining,
		Healthy:         s.Phase == Running,
		InstanceID:      cmp.Or(s.Config.Bridge.InstanceID, s.Member.MemberID),
		Role:            s.role(),
		ReadyForTraffic: level == wire.LevelFull,
		Empty:           s.Phase != Starting && s.empty(),
		ServiceLevel:    serviceLevel(level == wire.LevelFull, serving),
		Level:           level,
		Sessions:        convert(s.Plane.Sessions, describeSession),
		Routes: convert(s.Plane.Routes, func(r dataplane.RouteStatus) wire.Route {
			return describeRoute(r, modes[r.ID])
		}),
		DeadLetterError: s.Plane.DeadLetterError,
		StorageError:    s.StorageError,
		ConfigWatch:     s.configWatch(),
		Cluster: wire.Cluster{
			MemberID:    s.Member.MemberID,
			Coordinator: s.Member.Coordinator,
			Quorum:      s.Member.Quorum,
			Members:     list(s.Roster),
			Adopted:     s.Plane.Adopted,
		},
	}
}

// configFaults leaves out the quorum and the sessions, which are not this member's alone.
func (s Snapshot) configFaults() []string {
	faults := []string{s.Member.Fault, s.FileProblem}
	if s.Phase == Starting {
		faults = append(faults, s.startingReason())
	}
	return slices.DeleteFunc(faults, func(fault string) bool { return fault == "" })
}

func (s Snapshot) configWatch() wire.ConfigWatch {
	reasons := s.configFaults()
	if s.Phase != Starting && !s.Member.Quorum {
		reasons = append(reasons, "no quorum: routes keep running, but the config cannot change and dead letters wait")
	}
	if s.running() && s.Member.Standing != coordinator.Trial {
		for _, session := range s.Plane.Sessions {
			if !session.Ready && session.LastError != "" && !s.elsewhere(session) {
				reasons = append(reasons, "session "+session.ID+" is not ready")
			}
		}
	}
	reason := strings.Join(reasons, "; ")
	watch := wire.ConfigWatch{
		Degraded:           reason != "",
		Reason:             reason,
		ReconfigurePending: s.Member.CandidateStaged,
		DesiredVersion:     s.Member.ConfirmedVersion,
		RunningVersion:     s.Member.RunningVersion,
		RestartRequired:    s.RestartRequired,
	}
	if latest := s.Member.Rollout; latest.Generation != 0 {
		watch.Rollout = new(DescribeRollout(latest))
		switch {
		case !latest.Final():
			watch.DesiredVersion = latest.Generation
		case !latest.Succeeded():
			watch.LastApplyError = latest.Reason
		}
	}
	return watch
}

func serviceLevel(full, partial bool) wire.ServiceLevel {
	switch {
	case full:
		return wire.ServiceFull
	case partial:
		return wire.ServiceDegraded
	default:
		return wire.ServiceNone
	}
}

func describeSession(s dataplane.SessionStatus) wire.Session {
	described := wire.Session{
		SessionID:            s.ID,
		Connected:            s.Connected,
		HasLease:             s.HasLease,
		Exclusive:            s.Exclusive,
		Owner:                s.Owner,
		SubscriptionsWanted:  s.SubscriptionsWanted,
		SubscriptionsActive:  len(s.ActiveTopics),
		ActiveTopics:         s.ActiveTopics,
		Ready:                s.Ready,
		ServiceLevel:         serviceLevel(s.Ready, s.Connected),
		UnsettledCount:       s.Unsettled,
		OldestUnsettledAgeMS: s.OldestUnsettled.Milliseconds(),
		RecoveryRecycleCount: s.Recycles,
		MemoryFull:           s.MemoryFull,
		Connects:             s.Connects,
		LastError:            s.LastError,
	}
	if s.ReceiveWindow > 0 {
		described.ReceiveWindowUtilization = float64(s.Unsettled) / float64(s.ReceiveWindow)
	}
	return described
}

func describeRoute(r dataplane.RouteStatus, mode config.DeliveryMode) wire.Route {
	return wire.Route{
		ID:           r.ID,
		DeliveryMode: string(cmp.Or(mode, config.DirectHold)),
		Ready:        r.Ready,
		Standby:      r.Standby,
		InFlight:     r.InFlight,
		RouteDead:    r.Stalled,
		Received:     r.Received,
		Delivered:    r.Delivered,
		DeadLettered: r.DeadLettered,
		Dropped:      r.Dropped,
		Stored:       r.Stored,
		Backlog:      r.Backlog,
		LastError:    r.LastError,
	}
}
