package demo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cohort-bridge/cohort/coordinator/api/console"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

const (
	// keepRate is low, since every arrival stays in memory.
	keepRate = 10
	// reviveInterval is how often members that the user killed are started again.
	reviveInterval = 5 * time.Second
)

// keep leaves the cohort to the user until the context ends.
func (d *demo) keep(ctx context.Context, binary string) error {
	rig := d.rig
	next := d.good
	next.Address = harness.DestinationLevel + "/yours"
	// The key goes in a file, so that it stays out of the terminal's history.
	env := fmt.Sprintf("export COHORT_ADDR=%s\nexport COHORT_ADMIN_API_KEY=%s\n", strings.Join(rig.AdminAddrs(), ","), rig.AdminKey)
	for name, content := range map[string][]byte{"env": []byte(env), "good.yaml": next.YAML(), "bad.yaml": d.bad.YAML()} {
		if err := os.WriteFile(filepath.Join(rig.Dir, name), content, 0o600); err != nil {
			return err
		}
	}
	rig.SetRate(keepRate)
	first := rig.Members[0]
	d.tell.Chapter("Your turn: the cohort runs, with %d messages a second, until Ctrl-C", keepRate)
	// Not on the first member, which the user is invited to kill.
	d.tell.Print("The console is at http://%s%s and its key is in %s\n", rig.Members[1].AdminAddr, console.Path, filepath.Join(rig.Dir, "env"))
	d.tell.Print(`The broker is at %s. In another terminal:

   cd %s && . ./env
   %[3]s status
   %[3]s apply good.yaml
   %[3]s apply bad.yaml
   curl -s http://%s/metrics | grep ^cohort_
   tail %s
   kill -9 %d   # %s; the demo starts it again within %s

`, rig.Broker.URL(), shellWord(rig.Dir), shellWord(binary), first.MonitorAddr, filepath.Base(first.LogFile), first.PID(), first.ID, reviveInterval)

	for tick := time.Tick(reviveInterval); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		// Also on the way out, since a member that the user killed is not a crash to report.
		if err := d.revive(); err != nil {
			return err
		}
	}
	d.tell.Print("\nStopping the cohort and removing %s\n", rig.Dir)
	return nil
}

func (d *demo) revive() error {
	for _, m := range d.rig.Members {
		if m.PID() != 0 {
			continue
		}
		if err := m.Start(); err != nil {
			return err
		}
		d.tell.Say(m.ID, "is started again, as process %d", m.PID())
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes a path, if it needs it, for a command that the user will paste.
func shellWord(path string) string {
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
