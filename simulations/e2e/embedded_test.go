package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/child"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

func TestProgramInAnotherModuleAddsItsOwnPlugins(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs(moduleRoot)
	must(t, err)
	example, dir := filepath.Join(root, "examples/embedded"), t.TempDir()
	workspace, program, notes := filepath.Join(dir, "go.work"), filepath.Join(dir, "embedded"), filepath.Join(dir, "notes")
	must(t, os.WriteFile(workspace, fmt.Appendf(nil, "go 1.26.0\nuse %q\nuse %q\n", root, example), 0o600))
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, ".")
	build.Dir, build.Env = example, append(os.Environ(), "GOWORK="+workspace)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	source := brokertest.Start(t, broker.Options{})
	must(t, brokertest.Client(t, source).Publish(t.Context(), &paho.Publish{Topic: "notes/a", QoS: 1, Retain: true, Payload: []byte("hello")}))
	cmd := exec.Command(program, filepath.Join(example, "bridge.yaml"), filepath.Join(dir, "data"))
	cmd.Env, cmd.Stderr = []string{"BROKER_URL=" + source.URL(), "NOTES_FILE=" + notes}, t.Output()
	process, err := child.Start(cmd)
	must(t, err)
	defer process.Kill()
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(10 * time.Millisecond) {
		written, _ := os.ReadFile(notes)
		if strings.Contains(string(written), `"a" "HELLO"`) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("the file has %q", written)
		}
	}
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	if <-process.Exited(); !cmd.ProcessState.Success() {
		t.Errorf("it ended with %s", cmd.ProcessState)
	}
}
