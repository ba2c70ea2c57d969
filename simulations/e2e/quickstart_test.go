package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/child"
	"github.com/cohort-bridge/cohort/simulations/ports"
)

var (
	shellBlock     = regexp.MustCompile("(?s)```sh\n(.*?)```")
	textBlock      = regexp.MustCompile("(?s)```text\n(.*?)\n```")
	quickStartPort = regexp.MustCompile(`\b(1883|18830|8[0-2]8[013])\b`)
)

// pauses stand for the time that a reader takes before the block that starts so.
var pauses = map[string]string{
	"mosquitto_pub":   `grep -q 'quickstart/out/#' "$SUBSCRIPTIONS"`,
	`sed "s/:$PORT`:   `grep -q '^quickstart/out/kitchen' "$TERMINAL"`,
	"cohort dlq list": `[ -n "$(cohort dlq list --json)" ]`,
	"kill":            `grep -q '^quickstart/out/cellar' "$TERMINAL"`,
}

func TestQuickStart(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"bash", "mosquitto_pub", "mosquitto_sub"} {
		if _, err := exec.LookPath(program); err != nil {
			brokertest.Missing(t, program)
		}
	}
	subscriptions := filepath.Join(t.TempDir(), "subscriptions")
	b := brokertest.Start(t, broker.Options{Kind: broker.Mosquitto, Extra: "log_type subscribe\nlog_dest file " + subscriptions})
	page, err := os.ReadFile(moduleRoot + "/docs/quick-start.md")
	must(t, err)

	script := "trap 'echo \"exit $?: $BASH_COMMAND\"' ERR\n"
	for _, block := range shellBlock.FindAllStringSubmatch(string(page), -1) {
		for start, condition := range pauses {
			if strings.HasPrefix(block[1], start) {
				script += "until " + condition + "; do sleep 0.05; done\n"
			}
		}
		script += block[1]
	}
	free := map[string]string{"1883": b.Addr}
	script = quickStartPort.ReplaceAllStringFunc(script, func(written string) string {
		if free[written] == "" {
			free[written] = ports.MustReserve()
		}
		_, port, _ := net.SplitHostPort(free[written])
		return port
	})

	output := runInBash(t, "SUBSCRIPTIONS='"+subscriptions+"'\n"+script+"wait $a; wait $b; wait $c\n")
	for _, block := range textBlock.FindAllStringSubmatch(string(page), -1) {
		expectWords(t, output, block[1])
	}
	expectWords(t, output, "\nquickstart/out/kitchen 21.5\n", "source reconnects", "c can build it", "confirmed: version 3 is serving",
		`needs header "site"`, "~ binding forward", "confirmed: version 4 is serving", "redriven: 1, failed: 0", "quickstart/out/cellar 12.0\n")
	if failed := regexp.MustCompile(`(?m)^exit .*`).FindAllString(output, -1); !slices.Equal(failed, []string{"exit 1: cohort apply typo.yaml"}) {
		t.Errorf("these commands failed: %q\n%s", failed, output)
	}
}

// runInBash returns what a script printed, which it can also read in $TERMINAL.
func runInBash(t *testing.T, script string) string {
	dir := t.TempDir()
	terminal, err := os.Create(filepath.Join(dir, "terminal"))
	must(t, err)
	defer terminal.Close()
	cmd := exec.Command("bash", "-c", script)
	cmd.Env = []string{"PATH=" + filepath.Dir(binary(t)) + ":" + os.Getenv("PATH"), "HOME=" + dir, "TERMINAL=" + terminal.Name()}
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, terminal, terminal
	shell, err := child.Start(cmd)
	must(t, err)
	select {
	case <-shell.Exited():
	case <-time.After(2 * time.Minute):
		t.Error("the script did not end")
		must(t, syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)) // its group, with the members
	}
	output, err := os.ReadFile(terminal.Name())
	must(t, err)
	return string(output)
}
