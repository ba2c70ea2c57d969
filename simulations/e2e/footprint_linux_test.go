package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

var soakFor = flag.Duration("soak", 0, "how long TestSoakStaysFlat takes for its 1,000 rollouts")

// footprint is what a member's process has used so far.
type footprint struct {
	cpuSeconds, residentMiB, diskMiB float64
	writtenBytes                     uint64
	openFiles                        int
}

func footprintOf(t testing.TB, m *harness.Member) (f footprint) {
	process, err := procfs.NewProc(m.PID())
	must(t, err)
	stat, err := process.Stat()
	must(t, err)
	io, err := process.IO()
	must(t, err)
	f.openFiles, err = process.FileDescriptorsLen()
	must(t, err)
	f.cpuSeconds, f.residentMiB, f.writtenBytes = stat.CPUTime(), float64(stat.ResidentMemory())/(1<<20), io.WriteBytes
	// A snapshot may be removed during the walk.
	_ = filepath.Walk(m.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			f.diskMiB += float64(info.Size()) / (1 << 20)
		}
		return nil
	})
	return f
}

// BenchmarkIdle watches a cohort with no traffic, and reports its costliest member.
func BenchmarkIdle(b *testing.B) {
	const settling, watch = 3 * time.Second, 10 * time.Second
	for name, exclusive := range map[string]bool{"shared": false, "exclusive": true} {
		b.Run(name, func(b *testing.B) {
			s := site{members: 3, routes: 1, exclusive: exclusive}.start(b)
			time.Sleep(settling)
			var before []footprint
			for _, m := range s.Members {
				before = append(before, footprintOf(b, m))
			}
			for b.Loop() {
				time.Sleep(watch)
			}
			var cpu, resident, written float64
			for i, m := range s.Members {
				after := footprintOf(b, m)
				cpu, resident = max(cpu, after.cpuSeconds-before[i].cpuSeconds), max(resident, after.residentMiB)
				written = max(written, float64(after.writtenBytes-before[i].writtenBytes))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*cpu/b.Elapsed().Seconds(), "%-of-a-core")
			b.ReportMetric(resident, "resident-MiB")
			b.ReportMetric(written, "bytes-written")
		})
	}
}

// BenchmarkHistory repeats what could slow down or grow as a cohort gets a past.
func BenchmarkHistory(b *testing.B) {
	s := site{members: 3, routes: 10}.start(b)
	for _, past := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint("rollouts=", past), func(b *testing.B) {
			for s.revision < past {
				s.revision++
				admin := s.Members[0].Admin
				generation, err := harness.Post(b.Context(), admin, s.config(s.revision))
				must(b, err)
				_, err = admin.Rollout(b.Context(), generation, time.Minute)
				must(b, err)
			}
			b.Run("rollout", func(b *testing.B) {
				reportMedian(b, func() time.Duration { return s.rollOut(b) })
				f := footprintOf(b, s.Members[1])
				b.ReportMetric(f.residentMiB, "resident-MiB")
				b.ReportMetric(f.diskMiB, "disk-MiB")
			})
			b.Run("history", func(b *testing.B) { s.command(b, "history") })
			b.Run("start", func(b *testing.B) { reportMedian(b, func() time.Duration { return s.restart(b) }) })
		})
	}
}

// Of every ten rollouts, one adds a connection, the next removes it, and one is reverted.
func TestSoakStaysFlat(t *testing.T) {
	const rollouts, samples, allowedGrowth = 1000, 10, 1.15
	if *soakFor == 0 {
		t.Skip("takes long; run it with -soak=30m")
	}
	r := start(t, harness.RigOptions{})
	pace := time.NewTicker(*soakFor / rollouts)
	defer pace.Stop()
	var worst []footprint
	for i := 1; i <= rollouts; i++ {
		<-pace.C
		change, want := r.Bridge, wire.Confirmed
		change.Address, change.Hold = fmt.Sprint("processed/", i), 100*time.Millisecond
		switch i % 10 {
		case 5:
			change.DestinationURL = r.Broker.URL()
		case 0:
			change.DestinationURL, change.Window, want = "tcp://127.0.0.1:1", 500*time.Millisecond, wire.Reverted
		}
		r.rollOut(r.Members[i%3], change.YAML(), want)
		if i%(rollouts/samples) == 0 {
			var most footprint
			for _, m := range r.Members {
				f := footprintOf(t, m)
				most.residentMiB, most.diskMiB, most.openFiles = max(most.residentMiB, f.residentMiB), max(most.diskMiB, f.diskMiB), max(most.openFiles, f.openFiles)
			}
			t.Logf("after %d rollouts: %.1f MiB resident, %.1f MiB on disk, %d open files", i, most.residentMiB, most.diskMiB, most.openFiles)
			worst = append(worst, most)
		}
	}
	if middle, last := worst[samples/2-1], worst[samples-1]; last.residentMiB > middle.residentMiB*allowedGrowth || last.openFiles > middle.openFiles+5 || last.diskMiB > 2*middle.diskMiB {
		t.Errorf("a member grew in the second half: from %+v to %+v", middle, last)
	}
	r.expectAtLeastOnce()
}
