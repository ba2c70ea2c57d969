package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/checker"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

// Sizes in the units of the picture.
const (
	width, left, right = 1100.0, 110.0, 16.0
	barHeight, gap     = 22.0, 6.0
	plotHeight         = 70.0
	letterWidth        = 6.3
	// buckets is the most points in a line of throughput.
	buckets = 200
)

// chart is lanes and plots over one axis of time.
type chart struct {
	Width, Height, Left float64
	Ticks, Names, Marks []label
	Bars                []bar
	Lines               []line

	h *checker.History
}

type label struct {
	X, Y float64
	Text string
}

type bar struct {
	X, Y, Width, Height float64
	// Text is Title, or less if that does not fit.
	Class, Text, Title string
}

type line struct{ Class, Points, Title string }

func draw(h *checker.History) *chart {
	c := &chart{Width: width, Left: left, Height: 24, h: h}
	c.drawAxis()
	c.drawFaults()
	c.drawRollouts()
	c.drawMembers()
	c.drawThroughput()
	if len(h.Samples) > 0 {
		for _, r := range checker.Resources() {
			c.drawUsage(r)
		}
	}
	return c
}

func (c *chart) x(t time.Time) float64 {
	share := float64(t.Sub(c.h.Start)) / float64(c.h.End.Sub(c.h.Start))
	return math.Round(10*(left+min(max(share, 0), 1)*(width-left-right))) / 10
}

func (c *chart) drawAxis() {
	span, step := c.h.End.Sub(c.h.Start), time.Second
	for _, next := range []time.Duration{2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 6 * 3600} {
		if span/step > 14 {
			step = next * time.Second
		}
	}
	for at := time.Duration(0); at <= span; at += step {
		c.Ticks = append(c.Ticks, label{X: c.x(c.h.Start.Add(at)), Text: at.String()})
	}
}

// lane makes room for a row, and returns its top.
func (c *chart) lane(name string, height float64) float64 {
	top := c.Height
	c.Height += height + gap
	c.Names = append(c.Names, label{Y: top + 15, Text: name})
	return top
}

// bar takes texts from the longest to the shortest, and shows the first that fits.
func (c *chart) bar(top float64, from, until time.Time, class string, texts ...string) {
	b := bar{X: c.x(from), Y: top, Width: max(math.Round(c.x(until)-c.x(from)), 2), Height: barHeight, Class: class, Title: texts[0]}
	if i := slices.IndexFunc(texts, func(text string) bool { return float64(len(text))*letterWidth+8 < b.Width }); i >= 0 {
		b.Text = texts[i]
	}
	c.Bars = append(c.Bars, b)
}

// drawFaults puts faults that overlap in rows of their own.
func (c *chart) drawFaults() {
	var tops []float64
	var busyUntil []time.Time
	for _, f := range c.h.Faults {
		row := slices.IndexFunc(busyUntil, f.From.After)
		if row < 0 {
			row, tops, busyUntil = len(tops), append(tops, c.lane("faults", barHeight)), append(busyUntil, time.Time{})
		}
		busyUntil[row] = cmp.Or(f.Until, c.h.End)
		verb, _, _ := strings.Cut(f.What, " ")
		c.bar(tops[row], f.From, busyUntil[row], "fault", f.What, verb+" … "+strings.Join(f.Members, ", "), verb)
	}
}

func (c *chart) drawRollouts() {
	top := c.lane("rollouts", barHeight)
	for _, p := range c.h.Posts {
		r, ended := c.h.Outcome(p.Generation)
		if !ended {
			continue
		}
		name := fmt.Sprint("v", r.Generation)
		built := cmp.Or(r.CommittedAt, r.ResolvedAt)
		outcome := strings.TrimSuffix(fmt.Sprintf("%s %s: %s", name, r.State, r.Reason), ": ")
		if r.State == wire.Aborted {
			c.bar(top, r.ProposedAt, built, string(r.State), outcome, name+" aborted", name)
			continue
		}
		c.bar(top, r.ProposedAt, built, "staging", name+" proposed and staging", name)
		c.bar(top, built, r.ResolvedAt, string(r.State), outcome, name+" "+string(r.State), name)
	}
}

func (c *chart) drawMembers() {
	stints := c.h.Stints()
	for _, member := range c.h.Members {
		top := c.lane(member, barHeight+gap)
		for _, s := range stints {
			if name := fmt.Sprint("v", s.Version); s.Member == member && s.Trial {
				c.bar(top, s.From, s.Until, "trial", name+" on trial", name)
			} else if s.Member == member {
				c.bar(top, s.From, s.Until, "final", name)
			}
		}
		for _, f := range c.h.Faults {
			if slices.Contains(f.Members, member) {
				c.bar(top+barHeight+1, f.From, cmp.Or(f.Until, c.h.End), "fault", f.What)
				underline := &c.Bars[len(c.Bars)-1]
				underline.Height, underline.Text = 3, ""
			}
		}
		for _, e := range c.h.Events.Of(harness.Elected) {
			if e.Member == member && e.Group == coordinator.ControlLog {
				c.Marks = append(c.Marks, label{c.x(e.Time), top, member + " becomes the coordinator"})
			}
		}
	}
}

type series struct {
	name   string
	times  []time.Time
	values []float64
}

// plot draws series on one scale from zero.
func (c *chart) plot(name, unit string, all []series) {
	top, peak := c.lane(name, plotHeight+gap), 1.0
	for _, s := range all {
		peak = slices.Max(append([]float64{peak}, s.values...))
	}
	c.Names = append(c.Names, label{Y: top + 31, Text: fmt.Sprintf("0 to %.0f%s", peak, unit)})
	c.Bars = append(c.Bars, bar{X: left, Y: top, Width: width - left - right, Height: plotHeight, Class: "plot", Title: name})
	for i, s := range all {
		var points strings.Builder
		for j, value := range s.values {
			fmt.Fprintf(&points, "%.1f,%.1f ", c.x(s.times[j]), top+plotHeight*(1-value/peak))
		}
		c.Lines = append(c.Lines, line{fmt.Sprint("s", i%5), points.String(), s.name})
	}
}

func (c *chart) drawThroughput() {
	span := c.h.End.Sub(c.h.Start)
	step := max(span/buckets, 200*time.Millisecond)
	for _, stream := range c.h.Streams {
		s := series{name: stream.Name, values: make([]float64, span/step+1)}
		for i := range s.values {
			s.times = append(s.times, c.h.Start.Add(time.Duration(i)*step+step/2))
		}
		for _, a := range stream.FirstArrivals() {
			s.values[min(max(a.At.Sub(c.h.Start), 0), span)/step] += 1 / step.Seconds()
		}
		c.plot("arrivals", "/s", []series{s})
		c.Names = append(c.Names, label{X: left + 6, Y: c.Height - plotHeight + 2, Text: stream.Name})
	}
}

func (c *chart) drawUsage(r checker.Resource) {
	var all []series
	for _, member := range c.h.Members {
		s := series{name: member, values: c.h.Series(member, r)}
		for _, sample := range c.h.Samples {
			if sample.Member == member {
				s.times = append(s.times, sample.At)
			}
		}
		all = append(all, s)
	}
	c.plot(r.Name, r.Unit, all)
}
