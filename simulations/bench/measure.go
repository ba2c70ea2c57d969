package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cohort-bridge/cohort/simulations/bench/rig"
	"github.com/cohort-bridge/cohort/simulations/broker"
)

const (
	// roundPatience is what a round may take beyond its traffic, to start and to drain.
	roundPatience = time.Minute
	// drainPatience is how long nothing may move before what is missing counts as lost.
	drainPatience = 10 * time.Second
)

// stage is one round: the rig, and what has been started around it.
type stage struct {
	Options
	Workload
	rig *rig.Rig
	dir string
	// source and destination are the brokers' addresses.
	source, destination string
	// authority is the file to trust under TLS.
	authority string

	// bridge holds the ids of the processes being measured.
	bridge []int
	// logs return what those processes have logged.
	logs     []func() string
	cleanups []func()
}

// onRig makes a Subject's Measure from a function that puts a bridge on the stage.
func onRig(startBridge func(*stage) error) func(context.Context, Options, Workload) (Sample, error) {
	return func(ctx context.Context, opts Options, w Workload) (_ Sample, err error) {
		s := &stage{Options: opts, Workload: w}
		defer s.close()
		if s.dir, err = os.MkdirTemp("", "cohort-bench-"); err != nil {
			return Sample{}, err
		}
		s.onClose(func() { _ = os.RemoveAll(s.dir) })
		if s.rig, err = rig.New(w.Load); err != nil {
			return Sample{}, err
		}
		s.onClose(s.rig.Close)
		if err := startBridge(s); err != nil {
			return Sample{}, err
		}
		sample, err := s.measure(ctx)
		if err != nil {
			const tail = 1500
			for _, log := range s.logs {
				text := log()
				err = fmt.Errorf("%w\nits log ends:\n%s", err, text[max(len(text)-tail, 0):])
			}
		}
		return sample, err
	}
}

var noBridge = Subject{Name: "no bridge", Measure: onRig(func(s *stage) error { return s.rig.Loop() })}

func (s *stage) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) close() {
	for _, cleanup := range s.cleanups {
		defer cleanup()
	}
}

// startBrokers sets source and destination.
func (s *stage) startBrokers() (err error) {
	if s.RealBrokers {
		return s.startRealBrokers()
	}
	var secure *tls.Config
	if s.TLS {
		files, err := broker.NewCertificates(s.dir)
		if err != nil {
			return err
		}
		pair, err := tls.LoadX509KeyPair(files.Server.Cert, files.Server.Key)
		if err != nil {
			return err
		}
		s.authority, secure = files.Authority, &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	s.source, s.destination, err = s.rig.Listen(secure)
	return err
}

func (s *stage) startRealBrokers() error {
	if s.TLS || s.RoundTrip > 0 || s.Members > 1 {
		return errors.New("real brokers go with neither TLS, a round trip nor several members")
	}
	for _, addr := range []*string{&s.source, &s.destination} {
		b, err := s.startMosquitto(s.Window, "")
		if err != nil {
			return err
		}
		*addr = b.Addr
	}
	return s.rig.Dial(s.source, s.destination)
}

func (s *stage) measure(ctx context.Context) (Sample, error) {
	warmUp := s.Duration / 4
	ctx, cancel := context.WithTimeout(ctx, warmUp+s.Duration+roundPatience)
	defer cancel()
	subscribers := max(len(s.bridge), 1)
	if s.Exclusive {
		subscribers = 1
	}
	if err := s.rig.Start(ctx, subscribers); err != nil {
		return Sample{}, err
	}
	if err := s.rig.Wait(ctx, warmUp); err != nil {
		return Sample{}, err
	}
	before, beforeErr := s.usage()
	phase, err := s.rig.Measure(ctx, s.Duration)
	after, afterErr := s.usage()
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return Sample{}, err
	}
	if err := s.rig.Drain(ctx, drainPatience); err != nil {
		return Sample{}, err
	}
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	sample := Sample{
		Rate:   float64(phase.Messages) / phase.Elapsed.Seconds(),
		CPU:    micros(after.bridgeCPU-before.bridgeCPU) / float64(phase.Messages),
		RigCPU: micros(after.rigCPU-before.rigCPU) / float64(phase.Messages),
		P50:    micros(phase.P50), P99: micros(phase.P99),
		PeakRSS: float64(after.peakRSS) / (1 << 20), IdleRoutes: phase.IdleRoutes,
		Tally: s.rig.Tally(),
	}
	if s.RealBrokers {
		sample.AckedEarly = 0 // those acks were the source broker's, and the bridge's are out of sight
	}
	return sample, nil
}

type usage struct {
	bridgeCPU, rigCPU time.Duration
	// peakRSS is that of the bridge's largest process.
	peakRSS uint64
}

func (s *stage) usage() (u usage, err error) {
	for _, pid := range s.bridge {
		cpu, peakRSS, err := processUsage(pid)
		if err != nil {
			return u, fmt.Errorf("read the bridge's CPU time and memory: %w", err)
		}
		u.bridgeCPU, u.peakRSS = u.bridgeCPU+cpu, max(u.peakRSS, peakRSS)
	}
	u.rigCPU, _, err = processUsage(os.Getpid())
	return u, err
}
