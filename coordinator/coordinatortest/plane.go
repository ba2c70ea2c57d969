// Package coordinatortest holds the simulated parts that tests run a member on: a
// data plane and a disk.
package coordinatortest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator"
)

// Plane is a scripted data plane that fails the test if it is driven wrongly.
type Plane struct {
	t       testing.TB
	changed chan struct{}

	mu      sync.Mutex
	staged  map[uint64]string
	broken  string
	running uint64
	swaps   []string
	verdict coordinator.Convergence
}

// NewPlane returns a plane that builds every document and never converges.
func NewPlane(t testing.TB) *Plane {
	return &Plane{t: t, changed: make(chan struct{}, 1), staged: map[uint64]string{}}
}

// Stage implements coordinator.DataPlane.
func (p *Plane) Stage(version uint64, document []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.broken != "" && bytes.Contains(document, []byte(p.broken)) {
		return errors.New("variable TOKEN is not set")
	}
	p.staged[version] = string(document)
	return nil
}

// Swap implements coordinator.DataPlane.
func (p *Plane) Swap(version uint64, standing coordinator.Standing) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.staged[version]; !ok {
		p.t.Errorf("swap to version %d, which is not staged", version)
	}
	p.running = version
	p.swaps = append(p.swaps, fmt.Sprint(version, " ", standing))
}

// Discard implements coordinator.DataPlane.
func (p *Plane) Discard(version uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if version == p.running {
		p.t.Errorf("discard of version %d, which is running", version)
	}
	delete(p.staged, version)
}

// Convergence implements coordinator.DataPlane.
func (p *Plane) Convergence() coordinator.Convergence {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.verdict
}

// Changed implements coordinator.DataPlane.
func (p *Plane) Changed() <-chan struct{} { return p.changed }

// Break makes documents that contain the text fail to build. "" mends the plane.
func (p *Plane) Break(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broken = text
}

// Become changes the verdict, and leaves the member to find out by asking.
func (p *Plane) Become(c coordinator.Convergence) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.verdict = c
}

// Report changes the verdict and tells the member.
func (p *Plane) Report(c coordinator.Convergence) {
	p.Become(c)
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// Staged returns the documents that the plane holds, by version.
func (p *Plane) Staged() map[uint64]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.staged)
}

// History lists the swaps so far, as in "1 final, 2 trial".
func (p *Plane) History() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.swaps, ", ")
}
