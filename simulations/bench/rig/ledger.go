package rig

import (
	"math"
	"math/bits"
	"time"
)

// ledger follows the messages of one stream, which are numbered from 1.
type ledger struct {
	Tally
	// arrived messages have been read by the destination; accepted ones, acknowledged too.
	arrived, accepted bitset
	highestAccepted   uint64
	routes            []routeRecord
	latency           histogram
}

type routeRecord struct {
	highest  uint64
	measured bool
}

func (l *ledger) send(qos byte) (number uint64) {
	l.Sent++
	l.Lost++
	if qos > 0 {
		l.Unacked++
	}
	return uint64(l.Sent)
}

// backlog counts from the highest accepted message, so that losses do not add up to a stall.
func (l *ledger) backlog() int { return int(uint64(l.Sent) - l.highestAccepted) }

func (l *ledger) arrive(m label, now time.Duration, measuring bool) (wasSent bool) {
	if m.number > uint64(l.Sent) {
		return false
	}
	if l.arrived.has(m.number) {
		l.Duplicate++
		return true
	}
	l.arrived.add(m.number)
	l.Lost--
	route := &l.routes[m.route]
	if m.number < route.highest {
		l.Reordered++
	}
	route.highest = max(route.highest, m.number)
	if measuring {
		route.measured = true
		l.latency.add(now - m.sentAt)
	}
	return true
}

func (l *ledger) accept(number uint64) {
	l.accepted.add(number)
	l.highestAccepted = max(l.highestAccepted, number)
}

func (l *ledger) ack(number uint64) {
	l.Unacked--
	if !l.accepted.has(number) {
		l.AckedEarly++
	}
}

type bitset []uint64

func (b bitset) has(n uint64) bool { return n/64 < uint64(len(b)) && b[n/64]&(1<<(n%64)) != 0 }

func (b *bitset) add(n uint64) {
	for n/64 >= uint64(len(*b)) {
		*b = append(*b, 0)
	}
	(*b)[n/64] |= 1 << (n % 64)
}

// histogram keeps the leading bits of each duration, which is exact to within 1%.
type histogram struct {
	total int64
	// counts is indexed by the number of bits dropped, and then by those kept.
	counts [64 - keptBits][1 << keptBits]uint32
}

const keptBits = 7

func (h *histogram) add(d time.Duration) {
	n := uint64(max(d, 0))
	dropped := max(bits.Len64(n)-keptBits, 0)
	h.counts[dropped][n>>dropped]++
	h.total++
}

func (h *histogram) merge(other *histogram) {
	h.total += other.total
	for dropped := range other.counts {
		for kept, n := range &other.counts[dropped] {
			h.counts[dropped][kept] += n
		}
	}
}

func (h *histogram) quantile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(h.total)))
	for dropped := range h.counts {
		for kept, n := range &h.counts[dropped] {
			if rank -= int64(n); rank <= 0 {
				return time.Duration(kept)<<dropped + time.Duration(1)<<dropped/2
			}
		}
	}
	return 0
}
