package coordinator

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
)

const (
	greetTimeout = 3 * time.Second
	// greetRetry spaces out rounds of greetings. A peer that has news cuts it short.
	greetRetry = 250 * time.Millisecond
	// waitingReminder is how often a member repeats whom it waits for.
	waitingReminder = 10 * time.Second
	// soleFounderWait lets a running cohort greet a member that has no peer to ask.
	soleFounderWait = gossipInterval + time.Second
)

// Why a member cannot take part. See also ErrWiped.
var (
	ErrFirstFilesDiffer = errors.New("the members' first config files differ")
	ErrRostersDiffer    = errors.New("the members' rosters differ")
	ErrOtherCohort      = peer.ErrOtherCohort
	ErrWrongSecret      = peer.ErrWrongSecret
)

// greeting is what members tell each other before they trust Raft with anything.
type greeting struct {
	Member     string
	DirID      string
	Founding   founding
	Membership fsm.Membership
	// Members and Digest are what the member would form a cohort with.
	Members []string
	Digest  string
	// Document is sent only to show how first files differ.
	Document []byte
}

// reply is one peer's answer to a greeting.
type reply struct {
	greeting
	err error
}

// Form returns once the roster is agreed: at once if it was before, and otherwise
// when every member has shown the same roster and the same first file. Only then
// may the member vote, in this Raft group or any other. With Config.Join it
// returns once the member has entered a running cohort.
func (m *Member) Form(ctx context.Context) error {
	ctx, cancel := m.whileOpen(ctx)
	defer cancel()
	self := m.identity.load()
	if !self.Founding.agreed() && len(m.contacts) > 0 {
		welcome, err := m.askToJoin(ctx)
		if err != nil {
			return err
		}
		// A founder that was slow to start is welcome too, and has no log to copy.
		self.Founding, self.Joining = welcome.Founding, !slices.ContainsFunc(welcome.Founding.Roster, m.isSelf)
		if err := cmp.Or(m.learn(rosterRecord{Membership: welcome.Membership}), m.record(self)); err != nil {
			return err
		}
	}
	if self.Joining {
		return m.takeSeat(ctx)
	}
	if !self.Founding.agreed() {
		var err error
		if self.Founding, err = m.agree(ctx); err != nil {
			return err
		}
		if err := m.record(self); err != nil {
			return err
		}
		m.event(slog.LevelInfo, "formed", "formed the cohort", "cohort", self.Founding.CohortID, "members", fsm.IDs(self.Founding.Roster))
	}

	members := fsm.IDs(self.Founding.Roster)
	if listed := m.listed(); len(listed) > 1 && m.Membership().RosterVersion == 0 && !slices.Equal(listed, members) {
		m.log.Warn("the listed members are not the cohort's; the stored roster rules", "listed", listed, "roster", members)
	}
	if self.HasLog {
		return nil
	}
	if err := m.group.Bootstrap(members); err != nil {
		return fmt.Errorf("start the log: %w", err)
	}
	self.HasLog = true
	return m.record(self)
}

// agree greets the peers until they settle the founding, and stores the local
// copy of version 1.
func (m *Member) agree(ctx context.Context) (founding, error) {
	if err := m.checkSeed(); err != nil {
		return founding{}, err
	}
	if len(m.peers) == 1 && m.fallbackAddress != "" {
		m.log.Info("listening for a cohort that knows this member, before forming one alone", "wait", soleFounderWait.String())
		select {
		case theirs := <-m.greeted:
			return m.adopt(theirs)
		case <-time.After(soleFounderWait):
		case <-ctx.Done():
			return founding{}, fmt.Errorf("form the cohort: %w", context.Cause(ctx))
		}
	}
	defer m.waitingFor.set(nil)
	var told []reply
	var remindAt time.Time
	for {
		replies := m.greetAll(ctx, m.listed(), m.greeting(false))
		if i := slices.IndexFunc(replies, func(r reply) bool { return r.Founding.agreed() }); i >= 0 {
			return m.adopt(replies[i].greeting)
		}
		if err := m.compare(append(replies, told...)); err != nil {
			// The others would otherwise wait for this member and never learn why.
			m.greetAll(ctx, m.listed(), m.greeting(true))
			return founding{}, err
		}
		if err := m.refusal(replies); err != nil {
			return founding{}, err
		}

		var absent, reasons []string
		for _, r := range replies {
			if r.err != nil {
				absent, reasons = append(absent, r.Member), append(reasons, r.err.Error())
			}
		}
		if len(absent) == 0 {
			return m.found(replies), m.keepSeed()
		}
		if !slices.Equal(absent, m.waitingFor.load()) || time.Now().After(remindAt) {
			m.event(slog.LevelInfo, "waiting", "forming a cohort needs every member", "waiting_for", absent, "reasons", reasons)
			remindAt = time.Now().Add(waitingReminder)
		}
		m.waitingFor.set(absent)

		select {
		case theirs := <-m.greeted:
			if theirs.Document != nil {
				told = append(told, reply{greeting: theirs})
			}
		case <-time.After(greetRetry):
		case <-ctx.Done():
			return founding{}, fmt.Errorf("form the cohort: waiting for %s: %w", strings.Join(absent, ", "), context.Cause(ctx))
		}
	}
}

// checkSeed keeps a member from founding a cohort that it could never boot in.
func (m *Member) checkSeed() error {
	switch _, listed := m.peers[m.id]; {
	case !listed:
		return fmt.Errorf("member id %q is not among the members %s: set the member id to one of them", m.id, m.listed())
	case len(m.peers) > rollout.MaxMembers:
		return fmt.Errorf("%d members are listed, and a cohort has %d at most", len(m.peers), rollout.MaxMembers)
	case len(m.seed.Document) > MaxDocumentBytes:
		return ErrTooLarge
	case m.seed.Digest == "":
		return errors.New("the first config has no digest")
	}
	if err := m.plane.Stage(1, m.seed.Document); err != nil {
		return fmt.Errorf("build the first config: %w", err)
	}
	m.plane.Discard(1)
	return nil
}

// found derives the founding from everyone's greeting. Members that get here
// independently derive the same cohort id.
func (m *Member) found(replies []reply) founding {
	f := founding{Digest: m.seed.Digest}
	hash := sha256.New()
	for _, r := range replies {
		f.Roster = append(f.Roster, fsm.Member{ID: r.Member, Address: m.peers[r.Member], DirID: r.DirID})
		fmt.Fprintln(hash, r.DirID)
	}
	f.CohortID = hex.EncodeToString(hash.Sum(nil)[:8])
	return f
}

// adopt takes a founding that a peer got to first. If it holds this directory's
// id, this is a slow first start; if another, the disk has been wiped since.
func (m *Member) adopt(theirs greeting) (founding, error) {
	f := theirs.Founding
	switch seat, found := theirs.Membership.Find(m.id); {
	case !found || seat.DirID == "":
		return founding{}, fmt.Errorf("%w: %s has already formed a cohort of %s, without %s. To join it, %s",
			ErrRostersDiffer, theirs.Member, fsm.IDs(theirs.Membership.Roster), m.id, m.rejoin(false))
	case !m.isSelf(seat):
		return founding{}, m.Wiped(errSeatTaken.Message)
	case !slices.ContainsFunc(f.Roster, m.isSelf):
		return founding{}, errors.New("this member has begun to join a cohort: start it with --join again")
	case f.Digest == m.seed.Digest:
		return f, m.keepSeed()
	}
	// The file has been edited since, so version 1 must come from the log.
	return f, nil
}

func (m *Member) keepSeed() error {
	config := fsm.Config{Version: 1, Digest: m.seed.Digest, Document: m.seed.Document}
	m.localCopy.set(config)
	return save(m.files, confirmedFile, config)
}

// compare finds a peer that would form a different cohort.
func (m *Member) compare(replies []reply) error {
	for _, r := range replies {
		switch {
		case r.err != nil:
		case !slices.Equal(r.Members, m.listed()):
			return fmt.Errorf("%w: %s lists %s and %s lists %s; give every member the same list",
				ErrRostersDiffer, m.id, m.listed(), r.Member, r.Members)
		case r.Digest != m.seed.Digest:
			how := "the digests are not the same"
			if m.describe != nil {
				how = m.describe(m.seed.Document, r.Document)
			}
			return fmt.Errorf("%w; start every member with the same file. From %s to %s: %s", ErrFirstFilesDiffer, m.id, r.Member, how)
		}
	}
	return nil
}

// refusal is an error if so many peers turn this member away that it can never be
// part of a majority. Fewer may be the ones at fault, and must not take it down.
func (m *Member) refusal(replies []reply) error {
	var refusers []string
	var cause error
	ours := m.founding()
	for _, r := range replies {
		if ours.agreed() && r.Founding.agreed() && r.Founding.CohortID != ours.CohortID {
			r.err = ErrOtherCohort
		}
		for _, refused := range []error{peer.ErrWrongSecret, peer.ErrWrongBridge, peer.ErrWrongMember, ErrOtherCohort} {
			if errors.Is(r.err, refused) {
				refusers, cause = append(refusers, r.Member), refused
			}
		}
	}
	if 2*len(refusers) < len(replies) {
		return nil
	}
	return fmt.Errorf("refused by %s: %w", strings.Join(refusers, ", "), cause)
}

// greetAll returns one reply for each member, this one included.
func (m *Member) greetAll(ctx context.Context, members []string, ours greeting) []reply {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	return askEach(members, func(member string) reply {
		if member == m.id {
			return reply{greeting: ours}
		}
		theirs, err := callGreet.Call(ctx, m.endpoint, member, ours)
		theirs.Member = member
		m.hear(theirs)
		return reply{greeting: theirs, err: err}
	})
}

func (m *Member) answerGreeting(from string, theirs greeting) greeting {
	theirs.Member = from
	m.hear(theirs)
	// Only a greeting that ends the forming is passed on, or two members would wake
	// each other without pause while they wait for a third.
	_, listed := m.peers[from]
	_, seated := theirs.Membership.Find(m.id)
	known := listed || seated || theirs.Membership.IsFormer(m.id)
	decisive := listed && theirs.Document != nil || known && theirs.Founding.agreed()
	if decisive && !m.founding().agreed() {
		select {
		case m.greeted <- theirs:
		default:
		}
	}
	return m.greeting(theirs.Digest != m.seed.Digest)
}

func (m *Member) greeting(withDocument bool) greeting {
	self := m.identity.load()
	g := greeting{Member: m.id, DirID: self.DirID, Founding: self.Founding, Membership: m.Membership(), Members: m.listed(), Digest: m.seed.Digest}
	if withDocument && !self.Founding.agreed() {
		g.Document = m.seed.Document
	}
	return g
}

// listed returns the members that this process was started with.
func (m *Member) listed() []string { return slices.Sorted(maps.Keys(m.peers)) }
