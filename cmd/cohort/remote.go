package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/node"
)

// remote holds the flags of a command that calls the admin API.
type remote struct {
	addrs   []string
	dataDir string
	trust   trust
}

// attach gives cmd the shared flags, and makes it run with a client.
func (r *remote) attach(cmd *cobra.Command, run func(admin *client.Admin, args []string) error) {
	flags := cmd.Flags()
	flags.StringSliceVar(&r.addrs, "addr", []string{"127.0.0.1:8080"}, "admin `addresses` of one or more members, tried in turn")
	flags.StringVar(&r.dataDir, "data-dir", defaultDataDir, "`directory` that holds a generated admin key, when $"+adminKeyVariable+" is not set")
	r.trust.addFlags(flags)
	bindEnvironment(flags)
	addJSONFlag(cmd)

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		admin, source, err := r.connect(r.addrs)
		if err != nil {
			return err
		}
		err = run(admin, args)
		refusal, refused := errors.AsType[*client.Error](err)
		switch {
		case refused && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusTooManyRequests):
			return fmt.Errorf("%s refused the admin key from %s: set %s to a key that the member has", refusal.Addr, source, adminKeyVariable)
		case errors.Is(err, client.ErrUnavailable) && refused && refusal.Body.Code != "":
			return unavailableError{err} // a member has said what to do
		case errors.Is(err, client.ErrUnavailable):
			return unavailableError{fmt.Errorf("%w\nsee that the members are running, and that --addr names their admin listeners", err)}
		}
		return err
	}
}

// connect returns a client, and where its key came from.
func (r *remote) connect(addrs []string) (_ *client.Admin, keySource string, _ error) {
	key, keySource, err := r.key()
	if err != nil {
		return nil, "", err
	}
	transport, err := r.trust.transport()
	if err != nil {
		return nil, "", err
	}
	admin, err := client.NewAdmin(client.Options{Addrs: addrs, APIKey: key, Transport: transport})
	if err != nil {
		return nil, "", fmt.Errorf("--addr: %w", err)
	}
	return admin, keySource, nil
}

func (r *remote) key() (key, source string, err error) {
	if key := os.Getenv(adminKeyVariable); key != strings.TrimSpace(key) {
		return "", "", fmt.Errorf("%s has a space or line break at one end, as a file with CRLF line ends would leave", adminKeyVariable)
	} else if key != "" {
		return key, adminKeyVariable, nil
	}
	key, err = node.GeneratedAdminKey(r.dataDir)
	if err != nil {
		return "", "", fmt.Errorf("no admin key: set %s, or point --data-dir at the member's data directory (%w)", adminKeyVariable, err)
	}
	return key, r.dataDir, nil
}
