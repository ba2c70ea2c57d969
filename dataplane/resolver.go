package dataplane

import (
	"fmt"
	"slices"

	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/match"
)

// resolver picks a message's bindings from its route's, and returns none for a miss.
type resolver func(*Message, []*binding) []*binding

func firstBinding(_ *Message, all []*binding) []*binding { return all[:1] }
func everyBinding(_ *Message, all []*binding) []*binding { return all }

// newResolver counts on the config reader to have checked the binding ids.
func newResolver(entry *config.Route) (resolver, error) {
	r := entry.Resolver
	switch {
	case r == nil && entry.DispatchMode == config.FanOut, r != nil && r.Type == config.ResolveAll:
		return everyBinding, nil
	case r == nil || r.Type == config.ResolveStatic:
		return firstBinding, nil
	}
	pick := func(id string, all []*binding) []*binding {
		if at := slices.Index(entry.Bindings, id); at >= 0 {
			return all[at : at+1]
		}
		return nil
	}
	if r.Type == config.ResolveHeaderMap {
		return func(m *Message, all []*binding) []*binding {
			value, present := m.Header(r.HeaderKey)
			if id, mapped := r.HeaderMap[value]; present && mapped {
				return pick(id, all)
			}
			return pick(r.DefaultBinding, all)
		}, nil
	}
	matchers := make([]*match.Matcher, len(r.Rules))
	for i, rule := range r.Rules {
		var err error
		if matchers[i], err = match.Compile(rule.Match); err != nil {
			return nil, fmt.Errorf("rules[%d]: %w", i, err)
		}
	}
	return func(m *Message, all []*binding) []*binding {
		for i, matcher := range matchers {
			if matcher.Match(m, m.Payload) {
				return pick(r.Rules[i].BindingID, all)
			}
		}
		return pick(r.DefaultBinding, all)
	}, nil
}
