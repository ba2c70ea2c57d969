package node

import (
	"fmt"
	"io"
	"os"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// maxChangesShown bounds a list of changes that must fit in one error.
const maxChangesShown = 10

// ReadConfigFile reads a config file, and gives up on one that is over the limit.
func ReadConfigFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, config.MaxDocumentBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	if len(text) > config.MaxDocumentBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB: move large values out with ${file:/path}", path, config.MaxDocumentBytes>>20)
	}
	return text, nil
}

// Build builds opts.ConfigFile as the member opts.MemberID would, with this
// process's variables and files. It touches no network and no data directory.
func Build(opts Options) (*dataplane.Plan, error) {
	text, err := ReadConfigFile(opts.ConfigFile)
	if err != nil {
		return nil, err
	}
	b, err := newBuilder(opts)
	if err != nil {
		return nil, err
	}
	return b.build(opts.ConfigFile, text)
}

// builder reads and builds documents for one member, and runs nothing.
type builder struct {
	plugins *dataplane.Registry
	catalog config.Catalog
	plane   *dataplane.Plane
	// parsed holds the confirmed document and a candidate, by their text. Parsing is most of the cost of a large rollout.
	parsed *lru.Cache[string, *config.Document]
}

func (b *builder) parse(name string, text []byte) (*config.Document, error) {
	if document, known := b.parsed.Get(string(text)); known {
		return document.Named(name), nil
	}
	document, err := config.Parse(name, text)
	if err == nil {
		b.parsed.Add(string(text), document)
	}
	return document, err
}

func newBuilder(opts Options) (*builder, error) {
	plugins, err := dataplane.NewRegistry(opts.Plugins...)
	if err != nil {
		return nil, err
	}
	id, err := memberIDOrHostName(opts.MemberID)
	if err != nil {
		return nil, err
	}
	plane, err := dataplane.New(dataplane.Options{MemberID: id, CredentialsDir: opts.CredentialsDir, Plugins: plugins, Logger: opts.Logger})
	parsed, _ := lru.New[string, *config.Document](2) // fails only for a size of zero
	return &builder{plugins, plugins.Catalog(), plane, parsed}, err
}

// build returns config.Problems for a document that this member cannot run.
func (b *builder) build(name string, text []byte) (*dataplane.Plan, error) {
	document, err := b.parse(name, text)
	if err != nil {
		return nil, err
	}
	return b.stage(document)
}

func (b *builder) stage(document *config.Document) (*dataplane.Plan, error) {
	plan, err := b.plane.Stage(document)
	if err != nil {
		return nil, err
	}
	// Checked now, or the fault would wait for the next restart.
	if _, err := loadCertificate(plan.Config().HTTP, nil); err != nil {
		problem := plan.Config().Problem("http.tls_cert_file", "%v", err)
		problem.Local = true
		return nil, config.Problems{problem}
	}
	return plan, nil
}

// digest is equal for documents that are equal in meaning.
func (b *builder) digest(name string, text []byte) (string, error) {
	document, err := b.parse(name, text)
	if err != nil {
		return "", err
	}
	return document.Digest(b.catalog)
}

func describeChanges(changes []config.Change) []string {
	lines := make([]string, len(changes))
	for i, change := range changes {
		lines[i] = change.String()
	}
	return lines
}

// describeDifference says, without secrets, how two members' files differ.
func (b *builder) describeDifference(ourText, theirText []byte) string {
	ours, ourErr := config.Parse("this member's file", ourText)
	theirs, theirErr := config.Parse("the other member's file", theirText)
	if ourErr != nil || theirErr != nil {
		return "this release cannot read the other file"
	}
	diff, err := config.Diff(b.catalog, ours, theirs)
	if err != nil {
		return err.Error()
	}
	changes := describeChanges(diff)
	if more := len(changes) - maxChangesShown; more > 0 {
		changes = append(changes[:maxChangesShown], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(changes, "; ")
}
