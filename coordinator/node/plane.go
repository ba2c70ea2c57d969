package node

import (
	"fmt"
	"sync"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

var standings = map[coordinator.Standing]dataplane.Standing{
	coordinator.Final:       dataplane.Final,
	coordinator.Trial:       dataplane.Trial,
	coordinator.Provisional: dataplane.Provisional,
}

// versionedPlane is a dataplane.Plane as a coordinator.DataPlane: the one
// speaks of plans, the other of versions.
type versionedPlane struct {
	plane   *dataplane.Plane
	builder *builder
	// follow is told of each swap, for the settings that are not the plane's.
	follow func(*config.Config, coordinator.Standing)

	mu     sync.Mutex
	staged map[uint64]*dataplane.Plan
}

func (v *versionedPlane) Stage(version uint64, document []byte) error {
	plan, err := v.builder.build(versionName(version), document)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.staged[version] = plan
	return nil
}

func (v *versionedPlane) Swap(version uint64, standing coordinator.Standing) {
	v.mu.Lock()
	plan := v.staged[version]
	v.mu.Unlock()
	v.plane.Swap(plan, standings[standing])
	v.follow(plan.Config(), standing)
}

func (v *versionedPlane) Convergence() coordinator.Convergence {
	c := v.plane.Convergence()
	v.mu.Lock()
	defer v.mu.Unlock()
	for version, plan := range v.staged {
		if plan == c.Plan {
			return coordinator.Convergence{
				Version: version, Converged: c.Converged, Abstains: c.Abstains, Doomed: c.Doomed, Reason: c.Reason, Unproven: c.Unproven,
			}
		}
	}
	return coordinator.Convergence{}
}

func (v *versionedPlane) Changed() <-chan struct{} { return v.plane.Changed() }

func (v *versionedPlane) Discard(version uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.staged, version)
}

// versionName is what errors call a document that came from the log.
func versionName(version uint64) string { return fmt.Sprintf("version %d", version) }
