package credentials_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestInlineValuesWinOverTheFile(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "a.json"), "\ufeff"+`{"credentials":{"Password":{"Username":"u","Password":"p"},
		"TLS":{"CertPEM":"cert","KeyPEM":"key","CAPEMs":["one","two"],"InsecureSkipVerify":true}}}`)
	own := credentials.TLS{CertFile: "c", KeyFile: "k", CACertFile: "ca"}
	for inline, want := range map[credentials.Set]credentials.Set{
		{}:                         {Username: "u", Password: "p", TLS: credentials.TLS{CertPEM: "cert", KeyPEM: "key", CACertPEM: "one\ntwo", InsecureSkipVerify: true}},
		{Username: "me", TLS: own}: {Username: "me", Password: "p", TLS: own},
	} {
		if got, err := credentials.URI("file://a").Resolve(dir, inline); err != nil || got != want {
			t.Errorf("%+v gives %+v, %v", inline, got, err)
		}
	}
}

func TestFaultsAreNamedAndQuoteNoSecret(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "other.json")
	write(t, outside, `{"credentials":{"Password":{"Password":"hunter2"}}}`)
	write(t, filepath.Join(dir, "broken.json"), `{"credentials":hunter2`)
	write(t, filepath.Join(dir, "flat.json"), `{"password":"hunter2"}`)
	if err := os.Symlink(outside, filepath.Join(dir, "link.json")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ dir, uri, want string }{
		{dir, "pms://prod/mqtt", "not supported"}, {dir, "file://../other", "no .."}, {dir, "file:///other", "no leading slash"},
		{dir, "vault://a", "write file://"}, {dir, "file://link", "escapes"}, {dir, "file://absent", "absent.json"},
		{dir, "file://broken", "write it as"}, {dir, "file://flat", "write it as"}, {"", "file://a", "--credentials-dir"},
	} {
		var uri credentials.URI
		err := uri.UnmarshalText([]byte(c.uri))
		if err == nil {
			_, err = uri.Resolve(c.dir, credentials.Set{})
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", c.uri, err)
		}
	}
}
