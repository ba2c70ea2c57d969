package replica

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const repeatAfter = time.Minute

// routine starts the errors that raft logs over and over while a member is
// down. The transport reports each outage once instead.
var routine = []string{"failed to heartbeat", "failed to appendEntries", "failed to make request", "peer has newer term"}

// raftLog passes raft's log to slog: faults as warnings, each at most once in
// repeatAfter, and the rest at debug level.
type raftLog struct {
	log *slog.Logger

	mu     sync.Mutex
	warned map[string]time.Time
}

func newRaftLog(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftLog{log: log, warned: map[string]time.Time{}})
	return logger
}

func (l *raftLog) Accept(_ string, severity hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if severity >= hclog.Error && l.newsworthy(message) {
		level = slog.LevelWarn
	}
	if !l.log.Enabled(context.Background(), level) {
		return
	}
	texts := make([]any, len(args))
	for i, arg := range args {
		if format, ok := arg.(hclog.Format); ok {
			arg = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
		texts[i] = fmt.Sprint(arg)
	}
	l.log.Log(context.Background(), level, "raft: "+message, texts...)
}

func (l *raftLog) newsworthy(message string) bool {
	for _, prefix := range routine {
		if strings.HasPrefix(message, prefix) {
			return false
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.warned[message]) < repeatAfter {
		return false
	}
	l.warned[message] = time.Now()
	return true
}
