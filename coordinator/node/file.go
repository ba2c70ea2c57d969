package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/fsm"
)

const (
	fileRecordFormat = 1
	// fileRetry spaces out attempts while the member cannot take a rollout.
	fileRetry = 250 * time.Millisecond
)

// fileRecord remembers which contents of the config file have been dealt with,
// so that a restart neither undoes a posted config nor repeats a failed one.
type fileRecord struct {
	Digest string `json:"digest"`
	// Generation is the rollout that the contents started, if any.
	Generation uint64 `json:"generation,omitzero"`
}

func loadFileRecord(dataDir string) (fileRecord, error) {
	text, err := coordinator.Directory(dataDir).Read(fileRecordFile)
	if errors.Is(err, fs.ErrNotExist) {
		return fileRecord{}, nil
	}
	var record fileRecord
	if err == nil {
		record, err = fsm.Unmarshal[fileRecord](fileRecordFormat, text)
	}
	if err != nil {
		return record, fmt.Errorf("data directory %s: %s is corrupt or too new (%w): delete it, and the config file as it is now counts as applied", dataDir, fileRecordFile, err)
	}
	return record, nil
}

// configFile follows the member's file: a standalone bridge rolls a change
// out, and a cohort, whose log is the truth, only reports it.
type configFile struct {
	path, dataDir string
	clustered     bool
	admission     admission
	log           *slog.Logger
	record        fileRecord
	// text is what the file last held that had a digest. It is read again at every swap and poll.
	text   []byte
	digest string
	// swapped is signalled when another config runs.
	swapped chan struct{}
	// problem says why the file is not what runs.
	problem atomic.Pointer[string]
}

func (f *configFile) follow(ctx context.Context, running func() *config.Config) {
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		<-ctx.Done() // a pipe cannot be read twice
		return
	}
	watcher := fileWatcher{path: f.path, log: f.log}
	defer watcher.close()
	for ctx.Err() == nil {
		settings := running().ConfigWatch
		watcher.arm(settings.Mode)
		err := f.reconcile(ctx)
		refusal, _ := errors.AsType[*wire.Error](err)
		switch {
		case ctx.Err() != nil:
		case refusal != nil && (refusal.Code == wire.CodeBusy || refusal.Code == wire.CodeStale || refusal.Code == wire.CodeNoQuorum):
			settings.PollInterval = fileRetry
		default:
			f.report(err)
		}
		watcher.wait(ctx, settings, f.swapped)
	}
}

// reconcile returns why the file is not what runs, unless it is or has been.
func (f *configFile) reconcile(ctx context.Context) error {
	member := f.admission.member
	confirmed := member.Confirmed(ctx)
	text, err := ReadConfigFile(f.path)
	if err != nil {
		return err
	}
	digest, err := f.digestOf(text)
	switch {
	case err != nil:
		return err
	case digest == confirmed.Digest:
		return f.remember(fileRecord{Digest: digest})
	case digest == f.record.Digest:
		return f.outcome(ctx)
	case f.clustered:
		return fmt.Errorf("it has been edited, and a cohort changes only by a rollout: run 'cohort apply %s'", f.path)
	}
	if latest := member.Status().Rollout; latest.Generation != 0 && !latest.Final() {
		return api.Refusal(coordinator.ErrBusy) // a refused proposal would cost a write to the log
	}
	posted, err := f.admission.Submit(ctx, api.Submission{Name: f.path, Document: text, Actor: coordinator.FileActor})
	if err != nil {
		return err
	}
	f.log.Info("the config file changed", "event", "file_changed", "file", f.path, "generation", posted.Generation, "changes", posted.Changes)
	if err := f.remember(fileRecord{Digest: digest, Generation: posted.Generation}); err != nil {
		return err
	}
	return f.outcome(ctx)
}

func (f *configFile) digestOf(text []byte) (string, error) {
	if f.digest == "" || !bytes.Equal(text, f.text) {
		digest, err := f.admission.builder.digest(f.path, text)
		if err != nil {
			return "", err
		}
		f.text, f.digest = text, digest
	}
	return f.digest, nil
}

// outcome waits for the rollout that the file started, and returns its failure.
func (f *configFile) outcome(ctx context.Context) error {
	if f.record.Generation == 0 {
		return nil
	}
	r, err := f.admission.member.AwaitOutcome(ctx, f.record.Generation)
	if err != nil || r.Succeeded() {
		return nil // a rollout too old to be kept is no longer news
	}
	return fmt.Errorf("rollout %d %s: %s; edit the file, or try it again with 'cohort apply %s'", r.Generation, r.State, r.Reason, f.path)
}

func (f *configFile) remember(record fileRecord) error {
	if record == f.record {
		return nil
	}
	// Set first: a disk that fails must not turn one edit into many rollouts.
	f.record = record
	text, err := fsm.Marshal(fileRecordFormat, record)
	if err != nil {
		return err
	}
	return coordinator.Directory(f.dataDir).Write(fileRecordFile, text)
}

// report logs each new problem once.
func (f *configFile) report(err error) {
	if err == nil {
		f.problem.Store(nil)
		return
	}
	problem := fmt.Sprintf("the config file %s is not applied: %v", f.path, err)
	if last := f.problem.Swap(&problem); last == nil || *last != problem {
		f.log.Warn("the config file is not applied", "event", "file_not_applied", "file", f.path, "reason", err.Error())
	}
}
