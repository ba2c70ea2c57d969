package node

import (
	"context"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

// fileWatcher says when a file may have changed. It watches directories, since
// editors save by renaming and Kubernetes by swapping a symbolic link.
type fileWatcher struct {
	path string
	log  *slog.Logger
	// target is where the path led before the file was last read.
	target string
	// notify is nil while only polling.
	notify *fsnotify.Watcher
}

// arm starts or stops listening for events. Call it before each read of the
// file, so that no change falls between the read and the wait.
func (w *fileWatcher) arm(mode config.WatchMode) {
	if mode == config.WatchPoll {
		w.close()
		return
	}
	var err error
	if w.notify == nil {
		w.notify, err = fsnotify.NewWatcher()
	}
	if err == nil {
		err = w.notify.Add(filepath.Dir(w.path))
	}
	if w.target, _ = filepath.EvalSymlinks(w.path); err == nil && w.target != "" {
		err = w.notify.Add(filepath.Dir(w.target))
	}
	if err != nil {
		w.log.Warn("cannot watch the config file; changes are noticed at config_watch.poll_interval", "file", w.path, "error", err)
	}
}

// wait returns once events have paused, the poll is due, or wake or ctx fires.
func (w *fileWatcher) wait(ctx context.Context, settings config.ConfigWatch, wake <-chan struct{}) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	if w.notify != nil {
		events, failures = w.notify.Events, w.notify.Errors
	}
	target := w.target
	poll := time.After(settings.PollInterval)
	var quiet <-chan time.Time
	for {
		select {
		case event := <-events:
			// Neighbours, such as a log, must not keep the debounce from ending.
			now, _ := filepath.EvalSymlinks(w.path)
			name := filepath.Base(event.Name)
			if now != target || name == filepath.Base(w.path) || name == filepath.Base(target) {
				// A file in the middle of being written must not be read.
				target, quiet, wake, poll = now, time.After(settings.Debounce), nil, nil
			}
		case <-failures: // events were lost
			return
		case <-quiet:
			return
		case <-poll:
			return
		case <-wake:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (w *fileWatcher) close() {
	if w.notify != nil {
		_ = w.notify.Close() // nothing was written through it
		w.notify = nil
	}
}
