package api_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/fsm"
	"github.com/cohort-bridge/cohort/rollout"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
)

const (
	alerts     = "../../deploy/prometheus/alerts.yaml"
	alertTests = "../../deploy/prometheus/alerts_test.yaml"
	manual     = "../../docs/monitoring.md"
)

// everyMetric scrapes a member that has a series of each.
func everyMetric(t *testing.T) string {
	_, metrics := monitorOf(t, api.Snapshot{
		Phase: api.Running, Plane: exclusive(dataplane.Active, "other"), CertificateExpiry: time.Now(),
		Member: coordinator.Status{Outcomes: []fsm.Outcome{{State: rollout.Aborted, Count: 1}}},
	})("/metrics")
	return metrics
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAlertsAndTheManualMatchTheMetrics(t *testing.T) {
	metrics, rules, tests, documented := everyMetric(t), readFile(t, alerts), readFile(t, alertTests), readFile(t, manual)
	for _, name := range regexp.MustCompile(`cohort_\w+`).FindAllString(rules, -1) {
		if !strings.Contains(metrics, "# TYPE "+name+" ") {
			t.Errorf("an alert reads %s, which is not exported", name)
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		if !strings.Contains(tests, alert[1]) || !strings.Contains(documented, alert[1]) {
			t.Errorf("%s is not in both %s and %s", alert[1], alertTests, manual)
		}
	}
	for _, metric := range regexp.MustCompile(`# TYPE cohort_(\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(documented, "`"+metric[1]+"`") {
			t.Errorf("%s lacks %s", manual, metric[1])
		}
	}
}

func TestDashboardQueriesAreSound(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(readFile(t, "../../deploy/grafana/cohort.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	metrics, rules := everyMetric(t), "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			for _, name := range regexp.MustCompile(`(cohort|process|go)_\w+`).FindAllString(target.Expr, -1) {
				if !strings.Contains(metrics, "\n"+name+"{") && !strings.Contains(metrics, "\n"+name+" ") {
					t.Errorf("a panel reads %s, which is not exported", name)
				}
			}
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if !strings.Contains(rules, "record") {
		t.Fatal("the dashboard has no query")
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", file)
}

func TestPromtool(t *testing.T) {
	promtool(t, "check", "rules", alerts)
	promtool(t, "test", "rules", alertTests)
	promtool(t, "check", "metrics")
}

func promtool(t *testing.T, args ...string) {
	if _, err := exec.LookPath("promtool"); err != nil {
		brokertest.Missing(t, "promtool")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(everyMetric(t))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}
