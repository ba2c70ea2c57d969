package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/config/reference"
)

var updateManual = flag.Bool("update-manual", false, "rewrite the config reference")

const repository = "../.."

func catalog(t *testing.T) config.Catalog {
	t.Helper()
	registry, err := dataplane.NewRegistry(plugins()...)
	if err != nil {
		t.Fatal(err)
	}
	return registry.Catalog()
}

func readFromRepository(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func inRepository(t *testing.T, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, _ := fs.Glob(os.DirFS(repository), pattern)
		if len(found) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		paths = append(paths, found...)
	}
	return paths
}

func TestConfigReferenceIsCurrent(t *testing.T) {
	const page = "docs/reference.md"
	want := reference.Markdown(catalog(t))
	if *updateManual {
		if err := os.WriteFile(filepath.Join(repository, page), []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readFromRepository(t, page) != want {
		t.Errorf("%s is stale: run make docs", page)
	}
	for line := range strings.Lines(want) {
		if strings.HasSuffix(line, "|  |\n") {
			t.Errorf("this key needs a doc tag: %s", line)
		}
	}
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// sampleConfigs gives every config that the repository shows, by where it is.
func sampleConfigs(t *testing.T) map[string]string {
	samples := map[string]string{}
	for _, path := range inRepository(t, "examples/*.yaml", "deploy/compose/bridge.yaml", "deploy/kubernetes/bridge.yaml") {
		samples[path] = readFromRepository(t, path)
	}
	for _, path := range inRepository(t, "*.md", "docs/*.md") {
		for i, block := range yamlBlock.FindAllStringSubmatch(readFromRepository(t, path), -1) {
			samples[fmt.Sprintf("%s#%d", path, i+1)] = block[1]
		}
	}
	for name, text := range samples {
		if regexp.MustCompile(`(?m)^cases:`).MatchString(text) {
			delete(samples, name) // the input of cohort test
		}
	}
	return samples
}

func TestEverySampleConfigLoads(t *testing.T) {
	schema := resolvedSchema(t)
	for name, text := range sampleConfigs(t) {
		t.Run(name, func(t *testing.T) {
			excerpt := !regexp.MustCompile(`(?m)^bridge:`).MatchString(text)
			if excerpt {
				text += "\nbridge: {id: excerpt}\n"
			}
			document, err := config.Parse(name, []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			_, err = document.Check(catalog(t))
			problems, _ := errors.AsType[config.Problems](err)
			for _, problem := range problems {
				// An excerpt may name entries that it leaves out.
				if !excerpt || !strings.Contains(problem.Message, "has the id") {
					t.Error(problem)
				}
			}
			if err := validateWithSchema(t, schema, text); err != nil {
				t.Errorf("the JSON Schema refuses it: %v", err)
			}
		})
	}
}

func TestSchemaJudgesKeysAndValues(t *testing.T) {
	schema, sample := resolvedSchema(t), readFromRepository(t, "examples/cohort.yaml")
	for _, edit := range []struct {
		old, new string
		valid    bool
	}{
		{"qos: 1", `qos: "1"`, true},
		{"qos: 1", `qos: "${QOS:-1}"`, true},
		{"confirm_window: 30s", "confirm_window: 1m30s", true},
		{"client_id: orders-in", "client_id: 7", true},
		{"qos: 1", "qos: 3", false},
		{"qos: 1", "qos: high", false},
		{"confirm_window: 30s", "confirm_window: 30", false},
		{"rollout: coordinated", "rollout: gradual", false},
		{"client_id: orders-in", "clientid: orders-in", false},
		{"transport: mqtt", "transport: nats", false},
		{"transport: mqtt", "transport: kafka", false},
		{"receiver_id: orders, ", "", false},
		{"session_id: warehouse }", "session_id: warehouse, options: {sender: {qoss: 1}} }", false},
	} {
		if !strings.Contains(sample, edit.old) {
			t.Fatalf("the example no longer has %q", edit.old)
		}
		if err := validateWithSchema(t, schema, strings.Replace(sample, edit.old, edit.new, 1)); (err == nil) != edit.valid {
			t.Errorf("with %q: got %v, want valid=%t", edit.new, err, edit.valid)
		}
	}
}

// resolvedSchema reads the schema back from what the command prints.
func resolvedSchema(t *testing.T) *jsonschema.Resolved {
	var printed strings.Builder
	cmd := newSchemaCommand()
	cmd.SetArgs([]string{})
	cmd.SetOut(&printed)
	var schema jsonschema.Schema
	if err := errors.Join(cmd.Execute(), json.Unmarshal([]byte(printed.String()), &schema)); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	if err != nil {
		t.Fatal(err)
	}
	return resolved
}

func validateWithSchema(t *testing.T, schema *jsonschema.Resolved, text string) error {
	var document map[string]any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(document)
}

var (
	markdownLink    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor     = regexp.MustCompile(`[^a-z0-9_ -]`)
)

func TestManualLinksLeadSomewhere(t *testing.T) {
	readme := readFromRepository(t, "README.md")
	for _, page := range inRepository(t, "*.md", "docs/*.md") {
		if strings.HasPrefix(page, "docs/") && !strings.Contains(readme, "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range markdownLink.FindAllStringSubmatch(readFromRepository(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if link[2] != "" && !hasAnchor(readFromRepository(t, target), link[2]) {
				t.Errorf("%s links to %s#%s, which is no heading", page, target, link[2])
			}
		}
	}
}

func hasAnchor(page, anchor string) bool {
	for _, heading := range markdownHeading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
