package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/child"
)

// Member is one member of a cohort. Its addresses and its data directory
// outlive its processes. It is safe for concurrent use.
type Member struct {
	ID                               string
	AdminAddr, MonitorAddr, PeerAddr string
	TransportAddr                    string
	DataDir, LogFile                 string
	// Admin calls this member alone.
	Admin *client.Admin

	cohort *Cohort
	// peers is the value of --peers.
	peers string

	mu      sync.Mutex
	process *process
	// env wins over the cohort's variables, and its later entries over earlier ones.
	env []string
}

// process is one life of a member.
type process struct {
	life  int
	child *child.Process
	// ending is set once the harness has asked for the process to end.
	ending, frozen bool
	// exited is closed once the whole log is in the journal.
	exited chan struct{}
}

func (p *process) alive() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Start starts a process for the member, and does not wait for it to boot.
func (m *Member) Start() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process.alive() {
		return fmt.Errorf("start %s: it is already running", m.ID)
	}
	log, err := os.OpenFile(m.LogFile, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	p := &process{life: len(m.Events().Of(Started)) + 1, exited: make(chan struct{})}
	output, input := io.Pipe()
	cmd := m.command()
	cmd.Stderr = input
	if p.child, err = child.Start(cmd); err != nil {
		return errors.Join(fmt.Errorf("start %s: %w", m.ID, err), log.Close())
	}
	m.process = p
	m.record(p, Started, "")
	go func() {
		<-p.child.Exited()
		_ = input.Close() // cannot fail
	}()
	go func() {
		defer close(p.exited)
		defer log.Close()
		m.capture(p, output, log)
		m.record(p, Exited, p.child.ProcessState.String())
	}()
	return nil
}

func (m *Member) command() *exec.Cmd {
	c := m.cohort
	cmd := exec.Command(c.opts.Binary, "run", "--log-format", "json",
		"--config", c.ConfigFile, "--data-dir", m.DataDir, "--member-id", m.ID,
		"--admin-addr", m.AdminAddr, "--monitor-addr", m.MonitorAddr, "--peer-addr", m.PeerAddr, "--transport-addr", m.TransportAddr)
	// Nothing is inherited, so the shell's settings for a real cohort cannot reach this one.
	cmd.Env = append([]string{"COHORT_CLUSTER_SECRET=" + c.secret, "COHORT_ADMIN_API_KEY=" + c.AdminKey}, c.opts.Env[m.ID]...)
	if !c.opts.Standalone {
		cmd.Env = append(cmd.Env, "COHORT_PEERS="+m.peers)
	}
	cmd.Env = append(cmd.Env, m.env...)
	cmd.Dir = filepath.Dir(m.DataDir)
	return cmd
}

func (m *Member) capture(p *process, output io.Reader, log io.Writer) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(log, line)
			event := parseEvent(line)
			event.Member, event.Life = m.ID, p.life
			m.cohort.journal.add(event)
		}
		if err != nil {
			return
		}
	}
}

func (m *Member) record(p *process, kind Kind, reason string) {
	m.cohort.journal.add(Event{Member: m.ID, Life: p.life, Time: time.Now(), Kind: kind, Reason: reason})
}

// signal sends sig to the member's process and records it as kind.
func (m *Member) signal(sig syscall.Signal, kind Kind) (*process, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.process
	if !p.alive() {
		return nil, fmt.Errorf("signal %s: it is not running", m.ID)
	}
	switch kind {
	case Frozen, Thawed:
		p.frozen = kind == Frozen
	default:
		p.ending = true
	}
	m.record(p, kind, "")
	if err := p.child.Process.Signal(sig); err != nil {
		return nil, fmt.Errorf("signal %s: %w", m.ID, err)
	}
	return p, nil
}

// Kill is kill -9. It returns once the process is gone.
func (m *Member) Kill() error { return Kill(m) }

// Kill sends every signal before it waits, so that no member outlives another
// long enough to act on it.
func Kill(members ...*Member) error {
	var failures []error
	for _, m := range members {
		p, err := m.signal(syscall.SIGKILL, Killed)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		defer func() { <-p.exited }()
	}
	return errors.Join(failures...)
}

// Stop sends SIGTERM and waits. An exit code other than 0 is an *exec.ExitError.
func (m *Member) Stop(ctx context.Context) error {
	p, err := m.signal(syscall.SIGTERM, Terminated)
	if err != nil {
		return err
	}
	select {
	case <-p.exited:
	case <-ctx.Done():
		return fmt.Errorf("stop %s: %w", m.ID, context.Cause(ctx))
	}
	if state := p.child.ProcessState; !state.Success() {
		return fmt.Errorf("stop %s: %w", m.ID, &exec.ExitError{ProcessState: state})
	}
	return nil
}

// Freeze is SIGSTOP.
func (m *Member) Freeze() error {
	_, err := m.signal(syscall.SIGSTOP, Frozen)
	return err
}

// Thaw is SIGCONT.
func (m *Member) Thaw() error {
	_, err := m.signal(syscall.SIGCONT, Thawed)
	return err
}

// Restart kills the member if it runs, and starts it again.
func (m *Member) Restart() error {
	if m.PID() != 0 {
		if err := m.Kill(); err != nil {
			return err
		}
	}
	return m.Start()
}

// PID is the id of the member's process, or 0 if it has none.
func (m *Member) PID() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.process.alive() {
		return 0
	}
	return m.process.child.Process.Pid
}

// Running reports whether the member has a process that is not frozen.
func (m *Member) Running() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.process.alive() && !m.process.frozen
}

// crash explains a process that ended without being asked to.
func (m *Member) crash() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.process
	if p == nil || p.alive() || p.ending {
		return nil
	}
	var lastWords strings.Builder
	for _, e := range m.Events().Where(func(e Event) bool { return e.Life == p.life && e.Kind == "" }) {
		lastWords.WriteString("\n  " + e.Line)
	}
	return fmt.Errorf("%s ended by itself (%s):%s", m.ID, p.child.ProcessState, &lastWords)
}

// Events returns the member's history, over all its lives.
func (m *Member) Events() Events {
	return m.cohort.Events().Where(func(e Event) bool { return e.Member == m.ID })
}

// Health returns the member's deep health.
func (m *Member) Health(ctx context.Context) (wire.DeepHealth, error) {
	status, err := m.Admin.Status(ctx)
	return status.Health, err
}
