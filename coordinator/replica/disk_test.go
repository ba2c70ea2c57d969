package replica

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
)

// flakyLog fails its first write.
type flakyLog struct {
	raft.LogStore
	tried bool
}

func (l *flakyLog) StoreLogs(entries []*raft.Log) error {
	if !l.tried {
		l.tried = true
		return errors.New("no space")
	}
	return l.LogStore.StoreLogs(entries)
}

func TestAChangeOfVotersWaitsForTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for kind, waits := range map[raft.LogType]bool{raft.LogConfiguration: true, raft.LogCommand: false} {
			d := &disk{LogStore: &flakyLog{LogStore: raft.NewInmemStore()}, life: t.Context()}
			err := d.StoreLogs([]*raft.Log{{Index: 1, Type: kind}})
			if last, _ := d.LastIndex(); (err == nil) != waits || (last == 1) != waits {
				t.Errorf("%s: %v, and the log ends at %d", kind, err, last)
			}
		}
	})
}
