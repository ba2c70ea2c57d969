package scenario

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/story"
	"github.com/cohort-bridge/cohort/simulations/workload"
)

// step is one thing that a scenario does or waits for.
type step func(context.Context, *stage) error

// change is a kind of config to post.
type change struct {
	what string
	// window, unless nil, puts it on trial.
	window    func(*workload.Workload) time.Duration
	forbidden bool
}

func ownWindow(w *workload.Workload) time.Duration { return w.Window }

var (
	plainChange     = change{what: "a sound change with no trial"}
	trial           = change{what: "a sound change", window: ownWindow}
	forbiddenChange = change{what: "a change whose messages the broker refuses", window: ownWindow, forbidden: true}
	// longTrial leaves time to converge twice, and patientTrial to converge on the busiest machine.
	longTrial    = change{what: trial.what, window: func(w *workload.Workload) time.Duration { return max(w.Window, 3*w.Hold+4*time.Second) }}
	patientTrial = change{what: trial.what, window: func(w *workload.Workload) time.Duration { return max(w.Window, harness.Patience/2) }}
)

func (s *stage) draft(c change) (workload.Change, []byte, error) {
	s.labels++
	next := workload.Change{Label: s.labels, Forbidden: c.forbidden}
	if c.window != nil {
		next.Window = c.window(s.load)
	}
	if c.forbidden {
		s.history.Unordered = "a message that was refused and retried may be overtaken"
	}
	document, err := s.load.Document(next)
	return next, document, err
}

// post starts a rollout, through the coordinator so that the answer comes before the next phase.
func post(c change) step {
	return func(ctx context.Context, s *stage) error {
		next, document, err := s.draft(c)
		if err != nil {
			return err
		}
		if next.Window == 0 {
			s.tell.Say("you", "post %s", c.what)
		} else {
			s.tell.Chapter("Post %s; it must work on every member for %s, within %s", c.what, s.load.Hold, next.Window)
		}
		options := client.PostOptions{ID: rand.Text()}
		return s.Await(ctx, "a post to be accepted", func() error {
			through, err := s.Coordinator(ctx)
			if err != nil {
				return err
			}
			posted, err := through.Admin.PostConfig(ctx, document, options)
			if err == nil {
				s.generation, s.window = posted.Generation, next.Window
				s.history.Posts = append(s.history.Posts, checker.Post{Label: next.Label, Generation: posted.Generation})
			}
			return err
		})
	}
}

// postAtOnce sends each member another config at the same moment.
func postAtOnce(ctx context.Context, s *stage) error {
	s.tell.Chapter("Post a different change to each member at once")
	posts, failures := make([]checker.Post, len(s.Members)), make([]error, len(s.Members))
	var posting sync.WaitGroup
	begin := make(chan struct{})
	for i, m := range s.Members {
		next, document, err := s.draft(patientTrial)
		failures[i], s.window = err, next.Window
		posting.Go(func() {
			<-begin
			posted, err := m.Admin.PostConfig(ctx, document, client.PostOptions{})
			posts[i] = checker.Post{Label: next.Label, Generation: posted.Generation}
			if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.StatusCode == http.StatusConflict {
				s.tell.Say(m.ID, "refuses its post: %v", err)
			} else {
				failures[i] = errors.Join(failures[i], err)
			}
		})
	}
	close(begin)
	posting.Wait()
	accepted := 0
	for i, p := range posts {
		if failures[i] == nil {
			s.history.Posts = append(s.history.Posts, p)
		}
		if p.Generation != 0 {
			accepted, s.generation = accepted+1, max(s.generation, p.Generation)
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("%w: %w", errMissed, err) // such as an election on a busy machine
	}
	s.expect("one post was accepted, and the others were refused as busy", story.Unless(accepted == 1, "%d were accepted", accepted))
	return nil
}

func (s *stage) expect(promise string, violation error) {
	s.expectations = append(s.expectations, checker.Verdict{Promise: promise, Violation: violation})
}

// outcome waits until the running members know how the rollout ended, which must be one of the states, if any are given.
func outcome(legal ...wire.State) step {
	return func(ctx context.Context, s *stage) error {
		r, err := s.AwaitOutcome(ctx, s.generation)
		if err == nil && len(legal) > 0 {
			var names []string
			for _, state := range legal {
				names = append(names, string(state))
			}
			s.expect(fmt.Sprintf("version %d was %s", s.generation, strings.Join(names, " or ")),
				story.Unless(slices.Contains(legal, r.State), "it was %s %s", r.State, r.Reason))
		}
		return err
	}
}

// blamed checks that the rollout failed for the reason that the scenario set up.
func blamed(words string) step {
	return func(_ context.Context, s *stage) error {
		generation := s.generation
		s.landings = append(s.landings, func(h *checker.History) error {
			r, _ := h.Outcome(generation)
			return story.Unless(r.Succeeded() || strings.Contains(strings.ToLower(r.Reason), words), "the rollout was %s for another reason: %s", r.State, r.Reason)
		})
		return nil
	}
}

// revert is the operator's.
func revert(ctx context.Context, s *stage) error {
	s.tell.Say("you", "revert version %d", s.generation)
	return s.Await(ctx, "a revert", func() error {
		_, err := s.Admin.Revert(ctx, s.generation)
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.StatusCode == http.StatusConflict {
			return nil // It is over already.
		}
		return err
	})
}

// outlastWindow keeps the faults up until each running member has left the trial, or the checker can say that one did not.
func outlastWindow(ctx context.Context, s *stage) error {
	for deadline := time.Now().Add(s.window + checker.TimerGrace + time.Second); time.Now().Before(deadline); {
		if !slices.ContainsFunc(s.Running(), s.onTrial) {
			break
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) onTrial(m *harness.Member) bool {
	swap, _ := s.latest(func(e harness.Event) bool { return e.Member == m.ID && e.Kind == harness.Swap })
	return swap.Trial && swap.Version == s.generation
}

// calm waits for the cohort to recover, and records how the rollouts ended.
func calm(ctx context.Context, s *stage) error {
	if err := s.awaitCalm(ctx); err != nil {
		return err
	}
	return s.recordRollouts(ctx)
}

// pause waits for a time that the seed picks.
func pause(least, most time.Duration) step {
	return func(ctx context.Context, s *stage) error { return sleep(ctx, s.between(least, most)) }
}

func (s *stage) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.dice.Int64N(int64(most-least)+1))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func repeat(times int, steps ...step) step {
	return func(ctx context.Context, s *stage) error { return s.perform(ctx, slices.Repeat(steps, times)) }
}

// piledUp is how many waiting messages show that a fault bites.
const piledUp = 100

// messagesWait waits until the brokers have accepted messages that have not come out.
func messagesWait(ctx context.Context, s *stage) error {
	return s.Await(ctx, "messages to pile up", func() error {
		missing := s.traffic.missing()
		return story.Unless(missing >= piledUp, "%d are on their way", missing)
	})
}

// backlog waits until the outbox holds messages.
func backlog(ctx context.Context, s *stage) error {
	return s.Await(ctx, "a backlog", func() error {
		status, err := s.Admin.Status(ctx)
		for _, r := range status.Health.Routes {
			if r.Backlog >= piledUp {
				s.tell.Say("cohort", "route %q has a backlog of %d", r.ID, r.Backlog)
				return nil
			}
		}
		return errors.Join(err, errors.New("no route has one"))
	})
}

// diskNoticed waits until the victims report their disks.
func diskNoticed(ctx context.Context, s *stage) error {
	return s.Await(ctx, "a write to fail", func() error {
		for _, m := range s.victims {
			health, err := m.Health(ctx)
			if health.StorageError == "" {
				return errors.Join(err, fmt.Errorf("%s reports none", m.ID))
			}
			s.tell.SayOnce(m.ID, "reports that it cannot write to its disk")
		}
		return nil
	})
}

// rollingRestart stops and starts each member in turn.
func rollingRestart(ctx context.Context, s *stage) error {
	for _, i := range s.dice.Perm(len(s.Members)) {
		if err := s.perform(ctx, []step{hit(member(i), terminate), pause(0, time.Second), heal, calm}); err != nil {
			return err
		}
	}
	return nil
}
