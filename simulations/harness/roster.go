package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// The methods here change who is in the cohort. Call them from one goroutine,
// while nothing else uses the cohort.

// Command runs the cohort command as an operator would, in Dir, with the admin
// key and every member's address set. It returns all that it printed.
func (c *Cohort) Command(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.opts.Binary, args...)
	cmd.Env = []string{"COHORT_ADMIN_API_KEY=" + c.AdminKey, "COHORT_ADDR=" + strings.Join(c.AdminAddrs(), ",")}
	cmd.Dir = c.Dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("cohort %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// Newcomer returns a member with new addresses, which Start starts with --join.
// The cohort has yet to be told of it. Its links have no proxies.
func (c *Cohort) Newcomer(id string) (*Member, error) {
	m, err := c.newMember(id)
	if err != nil {
		return nil, err
	}
	m.peers = id + "=" + m.PeerAddr
	m.JoinThrough(c.Members...)
	return m, c.setMembers(append(slices.Clone(c.Members), m))
}

// JoinThrough makes the member's next process join the cohort of the given members.
func (m *Member) JoinThrough(contacts ...*Member) {
	var addrs []string
	for _, contact := range contacts {
		addrs = append(addrs, contact.PeerAddr)
	}
	m.SetEnv("COHORT_JOIN", strings.Join(addrs, ", "))
}

// SetEnv sets a variable for the member's next process.
func (m *Member) SetEnv(name, value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.env = append(m.env, name+"="+value)
}

// Secret is the cluster secret that members start with.
func (c *Cohort) Secret() string { return c.secret }

// Add brings in a new member with the commands of an operator, and waits for it to boot.
func (c *Cohort) Add(ctx context.Context, id string) (*Member, error) {
	m, err := c.Newcomer(id)
	if err != nil {
		return nil, err
	}
	if _, err := c.Command(ctx, "member", "add", id, m.PeerAddr); err != nil {
		return nil, err
	}
	if err := m.Start(); err != nil {
		return nil, err
	}
	_, err = m.AwaitBoot(ctx)
	return m, err
}

// Remove takes a member out with the command of an operator. If it runs, it must
// then exit by itself, with code 0.
func (c *Cohort) Remove(ctx context.Context, m *Member) error {
	running := m.Running()
	m.expectEnd()
	if _, err := c.Command(ctx, "member", "remove", "--yes", m.ID); err != nil {
		return err
	}
	if running {
		if code, words, err := m.awaitExit(ctx); err != nil || code != 0 {
			return errors.Join(err, fmt.Errorf("%s did not stop cleanly once removed: %s", m.ID, words))
		}
	}
	return c.Forget(m)
}

// Forget stops counting a member that is down as one of the cohort's. Its files stay.
func (c *Cohort) Forget(m *Member) error { return c.setMembers(c.Others(m)) }

func (c *Cohort) setMembers(members []*Member) (err error) {
	c.Members, c.opts.Members = members, nil
	for _, m := range members {
		c.opts.Members = append(c.opts.Members, m.ID)
	}
	c.Admin, err = c.client(c.AdminAddrs()...)
	return err
}

// Wipe removes the data directory of a member that is down.
func (m *Member) Wipe() error { return os.RemoveAll(m.DataDir) }

// StartToFail starts a process that must give up with an exit code, and returns its last words.
func (m *Member) StartToFail(ctx context.Context, want int) (string, error) {
	if err := m.Start(); err != nil {
		return "", err
	}
	m.expectEnd()
	code, words, err := m.awaitExit(ctx)
	if err == nil && code != want {
		err = fmt.Errorf("%s exited with code %d, not %d: %s", m.ID, code, want, words)
	}
	return words, err
}

// RunToItsEnd starts a process that must stop by itself, with code 0.
func (m *Member) RunToItsEnd(ctx context.Context) error {
	if err := m.Start(); err != nil {
		return err
	}
	m.expectEnd()
	code, words, err := m.awaitExit(ctx)
	if err == nil && code != 0 {
		err = fmt.Errorf("%s exited with code %d: %s", m.ID, code, words)
	}
	return err
}

func (m *Member) expectEnd() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process != nil {
		m.process.ending = true
	}
}

// awaitExit kills a process that outlasts Patience.
func (m *Member) awaitExit(ctx context.Context) (code int, lastWords string, err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	m.mu.Lock()
	p := m.process
	m.mu.Unlock()
	select {
	case <-p.exited:
	case <-ctx.Done():
		return 0, "", errors.Join(fmt.Errorf("%s did not exit: %w", m.ID, ctx.Err()), m.Kill())
	}
	for _, e := range m.Events().Where(func(e Event) bool { return e.Life == p.life && e.Line != "" }) {
		lastWords = e.Line
	}
	return p.child.ProcessState.ExitCode(), lastWords, nil
}
