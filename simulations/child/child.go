// Package child starts processes that must not outlive ours.
package child

import (
	"net"
	"os/exec"
	"time"
)

// Process is a running command.
type Process struct {
	*exec.Cmd
	exited chan struct{}
}

// Start runs a command in its own process group, so that Ctrl-C reaches only
// us and we can clean up in order. On Linux it is killed if we die.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = attributes()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	return p, nil
}

// Exited is closed once the process has ended and ProcessState is set.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the process at once and waits for it.
func (p *Process) Kill() {
	_ = p.Process.Kill() // it may have ended already
	<-p.exited
}

// AwaitListener reports whether the process came to accept connections at an address.
func (p *Process) AwaitListener(address string, patience time.Duration) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if probe, err := net.Dial("tcp", address); err == nil {
			return probe.Close() == nil
		}
		select {
		case <-p.exited:
			return false
		case <-time.After(5 * time.Millisecond):
		}
	}
	return false
}
