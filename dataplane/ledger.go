package dataplane

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

const (
	ledgerFileName = "subscriptions.json"
	ledgerFormat   = 1
)

// ledger records the subscriptions that peers may hold for this member. No
// protocol lets us ask, so after a restart it is the only way to find those
// that the config has dropped, or that a trial added.
type ledger struct {
	path string
	// current lists what should be recorded now.
	current func() []ledgerEntry
	// leftovers are the entries read at start that no session has claimed. Plane.mu guards them.
	leftovers leftovers

	mu      sync.Mutex
	written []ledgerEntry
}

type ledgerEntry struct {
	Identity string   `json:"identity"`
	Keys     []string `json:"subscriptions"`
	// Document is the index of a config that says how to reach the session.
	Document int `json:"document"`

	document []byte
	// endpoint is nil for a leftover.
	endpoint *endpoint
}

type ledgerFile struct {
	Format    int           `json:"format"`
	Sessions  []ledgerEntry `json:"sessions"`
	Documents [][]byte      `json:"documents"`
}

type leftovers []ledgerEntry

func (l *leftovers) claim(identity string) (keys []string) {
	if at := slices.IndexFunc(*l, func(e ledgerEntry) bool { return e.Identity == identity }); at >= 0 {
		keys = (*l)[at].Keys
		*l = slices.Delete(*l, at, at+1)
	}
	return keys
}

func openLedger(dir string, current func() []ledgerEntry) (*ledger, error) {
	l := &ledger{current: current}
	if dir == "" {
		return l, nil
	}
	l.path = filepath.Join(dir, ledgerFileName)
	text, err := os.ReadFile(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the record of subscriptions: %w", err)
	}
	var file ledgerFile
	err = json.Unmarshal(text, &file)
	if file.Format > ledgerFormat {
		return nil, fmt.Errorf("%s has format %d and this release reads up to %d: upgrade cohort", l.path, file.Format, ledgerFormat)
	}
	dangling := func(e ledgerEntry) bool { return e.Document < 0 || e.Document >= len(file.Documents) }
	if err != nil || file.Format < 1 || slices.ContainsFunc(file.Sessions, dangling) {
		return nil, fmt.Errorf("%s is damaged: delete it to start, at the cost that brokers may keep subscriptions which the config has dropped", l.path)
	}
	for i := range file.Sessions {
		file.Sessions[i].document = file.Documents[file.Sessions[i].Document]
	}
	l.written, l.leftovers = file.Sessions, slices.Clone(file.Sessions)
	return l, nil
}

// flushFor makes sure that subscriptions about to be made are on disk.
func (l *ledger) flushFor(identity string, subs []Subscription) error {
	l.mu.Lock()
	at := slices.IndexFunc(l.written, func(e ledgerEntry) bool { return e.Identity == identity })
	recorded := at >= 0 && !slices.ContainsFunc(subs, func(sub Subscription) bool {
		_, found := slices.BinarySearch(l.written[at].Keys, sub.Key)
		return !found
	})
	l.mu.Unlock()
	if recorded {
		return nil
	}
	return l.flush()
}

func (l *ledger) flush() error {
	if l.path == "" {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := l.current()
	if slices.EqualFunc(entries, l.written, sameEntry) {
		l.written = entries
		return nil
	}
	file := ledgerFile{Format: ledgerFormat, Sessions: entries}
	for i, e := range entries {
		at := slices.IndexFunc(file.Documents, func(d []byte) bool { return bytes.Equal(d, e.document) })
		if at < 0 {
			at, file.Documents = len(file.Documents), append(file.Documents, e.document)
		}
		entries[i].Document = at
	}
	text, err := json.Marshal(file)
	if err == nil {
		err = renameio.WriteFile(l.path, text, 0o600, renameio.WithTempDir(filepath.Dir(l.path)))
	}
	if err != nil {
		return fmt.Errorf("record subscriptions: %w", err)
	}
	l.written = entries
	return nil
}

func sameEntry(a, b ledgerEntry) bool {
	return a.Identity == b.Identity && slices.Equal(a.Keys, b.Keys) &&
		(a.endpoint != nil && b.endpoint != nil && a.endpoint.sameSettings(b.endpoint) || bytes.Equal(a.document, b.document))
}

func (p *Plane) ledgerEntries() []ledgerEntry {
	p.mu.Lock()
	defer p.mu.Unlock()
	entries := slices.Clone(p.ledger.leftovers)
	for _, s := range p.sessions {
		e, _ := s.state()
		if e.traits.Retention == 0 || e.adoptedFrom != "" {
			continue
		}
		entry := ledgerEntry{Identity: s.identity, document: e.document, endpoint: e}
		s.intake.mu.Lock()
		for _, f := range s.intake.feeds {
			entry.Keys = append(entry.Keys, f.sub.Key)
		}
		s.intake.mu.Unlock()
		if slices.Sort(entry.Keys); len(entry.Keys) > 0 {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b ledgerEntry) int { return cmp.Compare(a.Identity, b.Identity) })
	return entries
}

// reviveLeftovers makes a session for each recorded identity that the config no longer has, so that it can be ended.
func (p *Plane) reviveLeftovers() (sessions []*session) {
	plans := map[int]*Plan{}
	for len(p.ledger.leftovers) > 0 {
		entry := p.ledger.leftovers[0]
		e, err := p.rebuild(entry, plans)
		if err != nil {
			p.log.Warn("cannot end a removed session; its broker keeps it until it expires", "identity", entry.Identity, "error", err)
			p.ledger.leftovers.claim(entry.Identity)
			continue
		}
		sessions = append(sessions, p.addSession(e))
	}
	return sessions
}

func (p *Plane) rebuild(entry ledgerEntry, plans map[int]*Plan) (*endpoint, error) {
	if plans[entry.Document] == nil {
		document, err := config.Parse(ledgerFileName, entry.document)
		if err != nil {
			return nil, err
		}
		if plans[entry.Document], err = p.Stage(document); err != nil {
			return nil, err
		}
	}
	for _, e := range plans[entry.Document].endpoints {
		if e.traits.Identity == entry.Identity {
			return e, nil
		}
	}
	return nil, errors.New("its references now resolve to another broker or client id")
}
