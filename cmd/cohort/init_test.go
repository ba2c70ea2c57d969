package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/simulations/ports"
)

func (s *shell) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	must(s.t, err)
	return string(text)
}

func TestInitWritesConfigsThatBuild(t *testing.T) {
	t.Parallel()
	const source, destination = "tcp://127.0.0.1:1 ", " tcp://127.0.0.1:2"
	// Each is followed by a part of the config, or by nothing if it is refused.
	for args, says := range map[string]string{
		source + "a/#" + destination:                                        "session_mode: persistent",
		source + "a/#" + destination + " --members x,y,007":                 "session_mode: exclusive",
		source + "$share/g/a/#" + destination + " --members x,y,z":          "session_mode: persistent",
		source + `målt/${x}/"#:/+` + destination:                            "",
		source + `målt/${x}/":/+` + destination:                             `"målt/$${x}/\":/+"`,
		"nats://127.0.0.1:1 a.> amqp://127.0.0.1:2/ --stream A --members x": "transport: amqp091",
		"amqp://127.0.0.1:1/ queue nats://127.0.0.1:2":                      "transport: nats",
		source + "a tcp://me@127.0.0.1:2 --allow-plaintext-credentials":     "allow_plaintext_credentials: true",
		source + "a tcp://me:hunter2@127.0.0.1:2":                           "",
		source + "a tls://me:hunter2/x@127.0.0.1:2":                         "",
		source + "a tls://me:12/hunter2@127.0.0.1:2":                        "",
		source + "a nats+tls://127.0.0.1:2":                                 "transport: nats",
		source + "a nats://hunter2@127.0.0.1:2":                             "",
		source + "a" + destination + " --members x:8083,y:8083":             "",
		source + "a http://me:hunter2@127.0.0.1:2":                          "",
		source + "a mllp://127.0.0.1:2":                                     "",
		source + destination:                                                "",
		"mllp://127.0.0.1:1" + destination + " --members x,y,z":             "port: 1\n",
		"mllp://127.0.0.1:1 a" + destination:                                "",
		"https://127.0.0.1:1/in" + destination:                              "",
		source + "a ftp://127.0.0.1:2":                                      "",
		source + "a " + source:                                              "",
		source + "a" + destination + " --address {match.1}":                 "",
		source + "a" + destination + " --members x,x":                       "",
		"nats://127.0.0.1:1 a" + destination:                                "",
	} {
		s := newShell(t)
		if says != "" {
			s.expect("init "+args, 0)
			s.expect("validate cohort.yaml", 0)
			if !strings.Contains(s.read("cohort.yaml"), says) {
				t.Errorf("init %s wrote no %s", args, says)
			}
			continue
		}
		output := s.expect("init --json "+args, 1)
		if files, _ := os.ReadDir(s.dir); len(files) > 0 || strings.Contains(output, "hunter2") {
			t.Errorf("init %s left %v, and said %s", args, files, output)
		}
	}
}

func TestInitAdvisesASchemeOfTheSameProtocol(t *testing.T) {
	t.Parallel()
	newShell(t).expect("init tcp://me:pw@127.0.0.1:1 a nats://me:pw@127.0.0.1:2", 1, "use tls://", "use nats+tls://")
}

func TestInitKeepsSecretsApart(t *testing.T) {
	t.Parallel()
	const (
		line     = "init tls://me:p%24%7Bw%7D%60%22%27%5C%20x@127.0.0.1:1 a tls://you@127.0.0.1:2 --members a,b,c"
		password = "p${w}`\"'\\ x"
	)
	s, other := newShell(t, "DESTINATION_PASSWORD=second"), newShell(t)
	s.expect(line, 0)
	other.expect(line, 0)
	path := filepath.Join(s.dir, "cohort.env")
	loaded, err := exec.Command("sh", "-c", `. "$0"; printf '%s\n' "$SOURCE_PASSWORD" "$DESTINATION_PASSWORD" "$COHORT_CLUSTER_SECRET" "$COHORT_ADMIN_API_KEY"`, path).Output()
	must(t, err)
	values := strings.Split(strings.TrimSpace(string(loaded)), "\n")
	if len(values) != 4 || values[0] != password || values[1] != "second" || values[2] == values[3] {
		t.Fatalf("a shell reads %q", values)
	}
	for _, value := range values {
		if strings.Contains(s.read("cohort.yaml")+other.read("cohort.env"), value) {
			t.Errorf("%q is in the config, or is not fresh", value)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("cohort.env: %v, %v", info, err)
	}

	secrets := s.read("cohort.env")
	must(t, os.Remove(filepath.Join(s.dir, "cohort.yaml")))
	s.expect(line, 1, "cohort.env exists")
	if files, _ := os.ReadDir(s.dir); len(files) != 1 || s.read("cohort.env") != secrets {
		t.Errorf("a refused init left %v", files)
	}
}

func TestTheExampleCasesPass(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	cases := readFromRepository(t, "examples/alarms.cases.yaml")
	s.write("alarms.yaml", readFromRepository(t, "examples/alarms.yaml"))
	s.write("cases.yaml", cases)
	s.write("wrong.yaml", strings.Replace(cases, "log/7", "log/8", 1))
	s.write("manual.yaml", yamlBlock.FindStringSubmatch(readFromRepository(t, "docs/commands.md"))[1])
	s.expect("test alarms.yaml cases.yaml manual.yaml", 0, "6 passed, 0 failed")
	s.expect("test alarms.yaml wrong.yaml", 1, "FAIL  merely hot", `want "log/8", got "log/7"`, "1 of 4 cases failed")
	s.expect("test cases.yaml alarms.yaml --json", 1, `"code": "invalid"`)
}

func TestInitBridgesPostsToAWebhook(t *testing.T) {
	t.Parallel()
	requests := make(chan string, 8)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r.RequestURI }))
	defer hook.Close()
	s, source := newShell(t), "http://"+ports.MustReserve()+"/in"
	s.expect("init "+source+" "+hook.URL+"/hunter2?to=us", 0)
	if strings.Contains(s.read("cohort.yaml"), "hunter2") {
		t.Error("the webhook's URL is in the config")
	}
	variables := strings.Split(strings.TrimSpace(strings.ReplaceAll(s.read("cohort.env"), `"`, "")), "\n")[1:]
	s.env = append(s.env, variables...)
	s.expect("status --wait 1m --addr "+s.start("run --config cohort.yaml").adminAddr(), 0)

	key := strings.TrimPrefix(variables[len(variables)-1], "SOURCE_API_KEY=")
	for key, want := range map[string]int{"": http.StatusUnauthorized, key: http.StatusOK} {
		post, err := http.NewRequestWithContext(t.Context(), http.MethodPost, source, strings.NewReader(`{"subject": "a", "payload": {}}`))
		must(t, err)
		post.Header = http.Header{"X-Api-Key": {key}, "Content-Type": {"application/json"}}
		answer, err := http.DefaultClient.Do(post)
		must(t, err)
		if must(t, answer.Body.Close()); answer.StatusCode != want {
			t.Fatalf("got %s, want %d", answer.Status, want)
		}
	}
	if got := <-requests; got != "/hunter2?to=us" {
		t.Errorf("the webhook got %s", got)
	}
}
