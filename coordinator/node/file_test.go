package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
)

// slowPoll leaves only events to notice a change in time.
const slowPoll = "config_watch: {poll_interval: 1h, debounce: 10ms}\n"

func TestEveryKindOfSaveIsARollout(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("first")+slowPoll).start().booted()
	m.save(named("renamed") + slowPoll)
	if r := m.untilNamed("renamed").ConfigWatch.Rollout; r.PostedBy != "file" {
		t.Errorf("posted by %q", r.PostedBy)
	}
	must(t, os.WriteFile(m.opts.ConfigFile, []byte(named("rewritten")+slowPoll), 0o600))
	m.untilNamed("rewritten")
	must(t, os.Remove(m.opts.ConfigFile))
	m.untilReported("no such file")
	m.save(named("polling") + "config_watch: {mode: poll, poll_interval: 10ms}")
	m.untilNamed("polling")
	m.save(named("polled"))
	m.untilNamed("polled")
}

// Kubernetes mounts bridge.yaml -> ..data/bridge.yaml, and swaps the link ..data.
func TestSwappedLinkIsARollout(t *testing.T) {
	t.Parallel()
	m := newMember(t, "")
	dir := filepath.Dir(m.opts.ConfigFile)
	publish := func(name string) {
		must(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name, "bridge.yaml"), []byte(named(name)+slowPoll), 0o600))
		must(t, os.Symlink(name, filepath.Join(dir, "..next")))
		must(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	}
	publish("first")
	must(t, os.Remove(m.opts.ConfigFile))
	must(t, os.Symlink("..data/bridge.yaml", m.opts.ConfigFile))
	m.start().booted()
	for _, name := range []string{"second", "third"} {
		publish(name)
		m.untilNamed(name)
	}
	must(t, os.WriteFile(filepath.Join(dir, "third", "bridge.yaml"), []byte(named("edited")), 0o600))
	m.untilNamed("edited")
}

func TestOnlyAChangedFileUndoesAPost(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("first")).start().booted()
	m.apply(named("posted"))
	must(t, m.Stop())

	// A broken file does not keep the bridge down, and mending it is no change.
	m.save("bridge: [")
	m.start().booted().untilReported("bridge.yaml:1")
	m.save("# mended\n" + named("first"))
	if r := m.untilNamed("posted").ConfigWatch.Rollout; r.Generation != 2 {
		t.Errorf("the unchanged file started %+v", r)
	}
	must(t, m.Stop())

	m.save(named("edited-while-down"))
	m.start().booted().untilNamed("edited-while-down")
}

func TestRevertedFileIsReportedAndNotRetried(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("first")).start().booted()
	m.save(routed("cluster: {confirm_window: 100ms}", silentBroker(t)))
	m.untilReported("rollout 2 reverted")
	must(t, m.Stop())
	m.start().booted().untilReported("rollout 2 reverted")
	m.save(named("mended"))
	if r := m.untilNamed("mended").ConfigWatch.Rollout; r.Generation != 3 {
		t.Errorf("the reverted file was tried again before %+v", r)
	}
}

func TestFileWaitsForARolloutInProgress(t *testing.T) {
	t.Parallel()
	m := newMember(t, named("first")).start().booted()
	_, err := m.post(routed("cluster: {confirm_window: 1s}", silentBroker(t)), client.PostOptions{})
	must(t, err)
	m.save(named("edited"))
	m.untilNamed("edited")
}
