// Package harness runs a cohort as real processes on loopback, does to them what
// goes wrong in production, and records what they log.
package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/simulations/ports"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// Options describe a cohort.
type Options struct {
	// Binary is the absolute path of the cohort command.
	Binary string
	// Members must match the roster of Config.
	Members []string
	Config  []byte
	// Env holds NAME=VALUE entries by member id. Members inherit no variable.
	Env map[string][]string
	// Standalone leaves out --peers, which a standalone Config would refuse.
	Standalone bool
	// ProxyPeers puts a proxy on every directed link between members.
	ProxyPeers bool
	// ExtraPatience lengthens each wait, for a config with long timeouts.
	ExtraPatience time.Duration
	// Observe, unless nil, is called with each event in turn. It must not call the harness.
	Observe func(Event)
}

// Cohort is a set of members and their files.
type Cohort struct {
	Members []*Member
	// Dir holds ConfigFile and each member's data and log. Close removes it.
	Dir, ConfigFile string
	AdminKey        string
	// Admin calls whichever member answers.
	Admin *client.Admin

	opts      Options
	secret    string
	links     map[link]*proxy.Proxy
	transport *http.Transport
	journal   journal
}

// link carries the connections that one member makes to another.
type link struct{ from, to *Member }

// Start starts every member and returns once all are ready. The context covers
// only the call. On Linux, members die with this process even without Close.
func Start(ctx context.Context, opts Options) (*Cohort, error) {
	dir, err := os.MkdirTemp("", "cohort-")
	if err != nil {
		return nil, err
	}
	c := &Cohort{
		Dir: dir, ConfigFile: filepath.Join(dir, "bridge.yaml"), AdminKey: rand.Text(),
		opts: opts, secret: rand.Text(), links: map[link]*proxy.Proxy{},
		transport: &http.Transport{}, journal: journal{observe: opts.Observe},
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cohort) start(ctx context.Context) (err error) {
	if err := os.WriteFile(c.ConfigFile, c.opts.Config, 0o600); err != nil {
		return err
	}
	for _, id := range c.opts.Members {
		m, err := c.newMember(id)
		if err != nil {
			return err
		}
		c.Members = append(c.Members, m)
	}
	if c.Admin, err = c.client(c.AdminAddrs()...); err != nil {
		return err
	}
	for _, m := range c.Members {
		if m.peers, err = c.peersOf(m); err != nil {
			return err
		}
		if err := m.Start(); err != nil {
			return err
		}
	}
	if err := c.AwaitServing(ctx, 1); err != nil {
		return err
	}
	_, err = c.Coordinator(ctx)
	return err
}

func (c *Cohort) newMember(id string) (m *Member, err error) {
	m = &Member{ID: id, cohort: c, DataDir: filepath.Join(c.Dir, id), LogFile: filepath.Join(c.Dir, id+".log")}
	for _, addr := range []*string{&m.AdminAddr, &m.MonitorAddr, &m.PeerAddr, &m.TransportAddr} {
		if *addr, err = ports.Reserve(); err != nil {
			return nil, err
		}
	}
	m.Admin, err = c.client(m.AdminAddr)
	return m, err
}

func (c *Cohort) client(addrs ...string) (*client.Admin, error) {
	return client.NewAdmin(client.Options{Addrs: addrs, APIKey: c.AdminKey, Transport: c.transport})
}

// peersOf returns a member's --peers, starting the proxies that it names.
func (c *Cohort) peersOf(from *Member) (string, error) {
	var entries []string
	for _, to := range c.Members {
		addr := to.PeerAddr
		if c.opts.ProxyPeers && to != from {
			p, err := proxy.Start(addr)
			if err != nil {
				return "", fmt.Errorf("proxy from %s to %s: %w", from.ID, to.ID, err)
			}
			c.links[link{from, to}], addr = p, p.Addr
		}
		entries = append(entries, to.ID+"="+addr)
	}
	return strings.Join(entries, ","), nil
}

// Close kills the members and removes their files. It reports any member that
// ended without being asked to.
func (c *Cohort) Close() error {
	c.journal.mute()
	crashes := c.crashes()
	_ = Kill(c.Members...) // fails only for those that are already gone
	for _, p := range c.links {
		p.Close()
	}
	c.transport.CloseIdleConnections()
	return errors.Join(crashes, os.RemoveAll(c.Dir))
}

func (c *Cohort) crashes() error {
	var crashes []error
	for _, m := range c.Members {
		crashes = append(crashes, m.crash())
	}
	return errors.Join(crashes...)
}

// Member returns the member with an id, or nil.
func (c *Cohort) Member(id string) *Member {
	if i := slices.Index(c.opts.Members, id); i >= 0 {
		return c.Members[i]
	}
	return nil
}

// Running returns the members whose process is alive and not frozen.
func (c *Cohort) Running() []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return !m.Running() })
}

// Others returns every member but one.
func (c *Cohort) Others(except *Member) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return m == except })
}

// AdminAddrs returns every member's admin address.
func (c *Cohort) AdminAddrs() []string {
	var addrs []string
	for _, m := range c.Members {
		addrs = append(addrs, m.AdminAddr)
	}
	return addrs
}

// Link returns the proxy of the connections that one member makes to another,
// or nil without Options.ProxyPeers.
func (c *Cohort) Link(from, to *Member) *proxy.Proxy { return c.links[link{from, to}] }

// Events returns the history so far.
func (c *Cohort) Events() Events { return c.journal.all() }
