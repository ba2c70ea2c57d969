package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/fsm"
)

// member bids once for each string, whose letters are the keys.
func member(id string, bids ...string) Member {
	m := Member{ID: id, Process: id + "/1", Presence: Present}
	for _, keys := range bids {
		m.Bids = append(m.Bids, Bid{Keys: strings.Split(keys, "")})
	}
	return m
}

func (m Member) silent() Member                { m.Presence = Silent; return m }
func (m Member) away() Member                  { m.Away = true; return m }
func (m Member) faulty() Member                { m.Faulty = true; return m }
func (m Member) sharing() Member               { m.Shares = true; return m }
func (m Member) saying(f Fitness) Member       { m.Bids[0].Fitness = f; return m }
func (m Member) asking(d time.Duration) Member { m.Bids[0].TTL = d; return m }

func held(key, holder string) fsm.Lease { return fsm.Lease{Key: key, Holder: holder, TTL: DefaultTTL} }

func adoptedByA(id string) fsm.Lease {
	l := held(adoptionKey(id), "a")
	l.Adopts = id
	return l
}

func describe(change fsm.LeaseChange, gathering bool) string {
	var lines []string
	for verb, leases := range map[string][]fsm.Lease{"grant": change.Grant, "amend": change.Amend} {
		for _, l := range leases {
			line := fmt.Sprint(verb, " ", l.Key, " ", l.Holder)
			for i, set := range []bool{l.Recalled, l.Ailing, l.Departed, l.TTL != DefaultTTL} {
				if set {
					line += " " + []string{"recalled", "ailing", "departed", l.TTL.String()}[i]
				}
			}
			lines = append(lines, line)
		}
	}
	if gathering {
		lines = append(lines, "wait")
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func TestDecide(t *testing.T) {
	type (
		members = []Member
		leases  = []fsm.Lease
	)
	endX := []fsm.LeaseEnd{{Key: "x"}}
	ailing := fsm.Lease{Key: "x", Holder: "a", TTL: DefaultTTL, Ailing: true}
	recalled := fsm.Lease{Key: "y", Holder: "b", TTL: DefaultTTL, Recalled: true}
	ending := adoptedByA("z")
	ending.Departed = true
	unheard := Member{ID: "b"}

	for name, c := range map[string]struct {
		Situation
		want string
	}{
		"alone": {Situation{Members: members{member("a", "x", "y")}}, "grant x a; grant y a"},
		"spread, groups together": {
			Situation{Members: members{member("a", "w", "x", "yz"), member("b", "w", "x", "yz")}},
			"grant w b; grant x b; grant y a; grant z a"},
		"new keys wait for every bid":       {Situation{Members: members{member("a", "x"), unheard}}, "wait"},
		"but not for ever":                  {Situation{Members: members{member("a", "x"), unheard}, Impatient: true}, "grant x a"},
		"nor for one that is away":          {Situation{Members: members{member("a", "x").away(), member("b", "x")}}, "grant x b"},
		"a freed key does not wait":         {Situation{Members: members{member("a", "x"), unheard}, Leases: leases{held("x", "b")}, Ending: endX}, "grant x a"},
		"nobody wants a freed key":          {Situation{Members: members{member("a"), member("b", "x").silent()}, Leases: leases{held("x", "b")}, Ending: endX}, ""},
		"a faulty disk gets nothing":        {Situation{Members: members{member("a", "x").faulty(), member("b", "x")}}, "grant x b"},
		"no rebalancing":                    {Situation{Members: members{member("a", "x", "y"), member("b", "x", "y")}, Leases: leases{held("x", "a"), held("y", "a")}}, ""},
		"an unheard holder keeps its group": {Situation{Members: members{member("a", "xy"), unheard}, Leases: leases{held("x", "b")}}, ""},
		"a new key joins its group":         {Situation{Members: members{member("a", "xy"), member("b", "xy")}, Leases: leases{held("x", "b")}}, "grant y b"},
		"groups merge by recall": {
			Situation{Members: members{member("a", "xyz"), member("b", "xyz")}, Leases: leases{held("x", "a"), held("y", "b"), held("z", "b")}},
			"amend x a recalled"},
		"a recalled key is not granted until released": {Situation{Members: members{member("a", "xy"), member("b", "xy")}, Leases: leases{held("x", "a"), recalled}}, ""},
		"one bid ties keys that another has apart":     {Situation{Members: members{member("a", "x", "y"), member("b", "xy")}}, "grant x a; grant y a"},
		"a removed holder is recalled":                 {Situation{Members: members{member("a", "x")}, Leases: leases{held("x", "z")}}, "amend x z recalled"},
		"the TTL follows the bid":                      {Situation{Members: members{member("a", "x").asking(time.Minute)}, Leases: leases{held("x", "a")}}, "amend x a 1m0s"},

		"an unfit owner ails":     {Situation{Members: members{member("a", "x").saying(Unfit), member("b", "x")}, Leases: leases{held("x", "a")}}, "amend x a ailing"},
		"and yields to the fit":   {Situation{Members: members{member("a", "x").saying(Unfit), member("b", "x").saying(Fit)}, Leases: leases{ailing}}, "amend x a recalled ailing"},
		"unless it has recovered": {Situation{Members: members{member("a", "x"), member("b", "x").saying(Fit)}, Leases: leases{ailing}}, "amend x a"},
		"the fit one gets it, however busy": {
			Situation{Members: members{member("a", "x"), member("b", "x", "y").saying(Fit)}, Leases: leases{ailing, held("y", "b")}, Ending: endX}, "grant x b"},

		"the silent are adopted":           {Situation{Members: members{member("a").sharing(), unheard.silent()}}, "grant adopt:b a"},
		"and those away":                   {Situation{Members: members{member("a").sharing().away(), member("b").sharing()}}, "grant adopt:a b"},
		"but not the unheard":              {Situation{Members: members{member("a").sharing(), unheard}}, ""},
		"nor the idle":                     {Situation{Members: members{member("a").sharing(), member("b").silent()}}, ""},
		"nor without shares":               {Situation{Members: members{member("a"), unheard.silent()}}, ""},
		"an adoption outlasts an election": {Situation{Members: members{{ID: "a"}, unheard}, Leases: leases{adoptedByA("b")}}, ""},
		"and ends on return":               {Situation{Members: members{member("a").sharing(), member("b").sharing()}, Leases: leases{adoptedByA("b")}}, "amend adopt:b a recalled"},
		"or with the shares":               {Situation{Members: members{member("a"), unheard}, Leases: leases{adoptedByA("b")}}, "amend adopt:b a recalled"},
		"the departed are adopted":         {Situation{Members: members{member("a").sharing()}, Departed: []string{"z"}}, "grant adopt:z a departed"},
		"or stay so":                       {Situation{Members: members{member("a").sharing()}, Departed: []string{"z"}, Leases: leases{adoptedByA("z")}}, "amend adopt:z a departed"},
		"again if unfinished": {
			Situation{Members: members{member("a").sharing()}, Departed: []string{"z"}, Leases: leases{ending}, Ending: []fsm.LeaseEnd{{Key: ending.Key}}},
			"grant adopt:z a departed"},
		"until finished": {
			Situation{Members: members{member("a").sharing()}, Departed: []string{"z"}, Leases: leases{ending}, Ending: []fsm.LeaseEnd{{Key: ending.Key, Finished: true}}}, ""},
	} {
		change, gathering := Decide(c.Situation)
		if got := describe(change, gathering); got != c.want || !slices.Equal(change.End, c.Ending) {
			t.Errorf("%s: got %q and ends %v, want %q", name, got, change.End, c.want)
		}
	}
}
