package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/dataplane"
)

// A route's steps are its processors, in order, and then its resolver.

// withStep returns r with the nth step of whole, if that has one.
func (r route) withStep(whole route, n int) route {
	if n < len(whole.Processors) {
		r.Processors = append(slices.Clip(r.Processors), whole.Processors[n])
	} else if n == len(whole.Processors) {
		r.Resolver = whole.Resolver
	}
	return r
}

// stepsMissingFrom names the steps of r that part lacks.
func (r route) stepsMissingFrom(part route) (names []string) {
	for _, id := range r.Processors {
		if !slices.Contains(part.Processors, id) {
			names = append(names, fmt.Sprintf("processor %q", id))
		}
	}
	if !r.Resolver.IsZero() && part.Resolver.IsZero() {
		names = append(names, "its resolver")
	}
	return names
}

// removeObstacles takes from each route the steps that no made-up message gets past, since faults
// show nothing on a route with no traffic. A route that this does not help stays whole.
func (w *Workload) removeObstacles(plan *dataplane.Plan, plugins *dataplane.Registry, brokerOf map[string]int) (*dataplane.Plan, error) {
	carries, err := newForecast(w, plan.Config(), brokerOf).carriers(plan)
	if err != nil {
		return nil, err
	}
	whole := slices.Clone(w.document.Routes)
	// kept has, by index, the blocked routes with the steps found harmless so far.
	kept, steps := map[int]route{}, 0
	for i, r := range whole {
		if !carries[r.ID] {
			kept[i], steps = route{ID: r.ID, Rest: r.Rest}, max(steps, len(r.Processors)+1)
		}
	}
	if len(kept) == 0 {
		return plan, nil
	}
	// try builds the config with each blocked route as change makes it.
	try := func(change func(i int) route) error {
		for i := range kept {
			w.document.Routes[i] = change(i)
		}
		if plan, err = w.build(plugins); err == nil {
			carries, err = newForecast(w, plan.Config(), brokerOf).carriers(plan)
		}
		return err
	}
	for n := range steps {
		if err := try(func(i int) route { return kept[i].withStep(whole[i], n) }); err != nil {
			return nil, err
		}
		for i, r := range kept {
			if carries[r.ID] {
				kept[i] = r.withStep(whole[i], n)
			}
		}
	}
	if err := try(func(i int) route { return kept[i] }); err != nil {
		return nil, err
	}
	for i, r := range whole {
		if part, blocked := kept[i]; blocked && carries[r.ID] {
			w.note("route %q runs without %s, which a made-up message does not get past", r.ID, strings.Join(r.stepsMissingFrom(part), " and "))
		} else if blocked {
			kept[i] = r
		}
	}
	err = try(func(i int) route { return kept[i] })
	return plan, err
}

// carriers names the routes that send on a made-up message with its number, and do not fail it.
func (f forecast) carriers(plan *dataplane.Plan) (map[string]bool, error) {
	carries := map[string]bool{}
	for i, source := range f.Sources {
		outcome, err := plan.Try(source.Route, f.arrival(i))
		if err != nil {
			return nil, fmt.Errorf("route %q: %w", source.Route, err)
		}
		if outcome.Failure == nil && slices.ContainsFunc(outcome.Sends, f.keepsNumber) {
			carries[source.Route] = true
		}
	}
	return carries, nil
}
