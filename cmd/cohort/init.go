package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// initialised names the files that init wrote.
type initialised struct {
	Config  string `json:"config"`
	Secrets string `json:"secrets"`
}

func newInitCommand() *cobra.Command {
	var (
		s   starter
		dir string
	)
	cmd := &cobra.Command{
		Use:   "init SOURCE_URL [FILTER] DESTINATION_URL",
		Short: "Write a first config, and fresh secrets",
		Long: `Write cohort.yaml, a small config that forwards what matches a filter from one
broker to another, and cohort.env, which holds fresh secrets. Neither is overwritten.

A URL is MQTT (tcp://, tls://, ws://, wss://), NATS (nats://, nats+tls://) or AMQP
(amqp://, amqps://). A password in it goes to cohort.env. To keep it off the command
line, give only the user, and set SOURCE_PASSWORD or DESTINATION_PASSWORD.

A source may also be a port to listen on, with no filter: http://HOST:PORT/PATH or
mllp://HOST:PORT. A destination may be a webhook: https:// or http://.`,
		Example: `  cohort init tcp://edge:1883 'sensors/#' tls://bridge@central:8883
  cohort init tcp://edge:1883 'sensors/#' tcp://edge:1883 --address 'copy/{match.rest}' --members a,b,c
  cohort init mllp://0.0.0.0:2575 https://records.example.com/hl7`,
		Args: cobra.RangeArgs(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 3 {
				s.Filter = args[1]
			}
			if err := s.connect(args[0], args[len(args)-1]); err != nil {
				return err
			}
			made := initialised{filepath.Join(dir, "cohort.yaml"), filepath.Join(dir, "cohort.env")}
			if err := made.write(&s); err != nil {
				return err
			}
			return printResult(cmd, made, func(out plainText) error { return made.advise(out, s.Members) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&s.Members, "members", nil, "`ids` of a cohort's members, by default also their host names (default: a standalone bridge)")
	flags.StringVar(&s.Address, "address", "", "the `topic` to send to, or a path under a webhook's URL (default: "+sourceTopic+", or for a webhook none)")
	flags.StringVar(&s.ID, "id", "", "the bridge's `name`, which also starts its client ids (default: a random one)")
	flags.StringVar(&s.Stream, "stream", "", "the `name` of the stream, for a NATS source")
	flags.DurationVar(&s.ConfirmWindow, "confirm-window", 30*time.Second, "how long a change has to prove itself")
	flags.BoolVar(&s.allowPlaintext, "allow-plaintext-credentials", false, "let a user name and password travel without TLS")
	flags.StringVar(&dir, "dir", ".", "the `directory` to write to")
	addJSONFlag(cmd)
	cmd.PreRun = func(*cobra.Command, []string) {
		// Two bridges with one name would evict each other from a broker that they share.
		if s.ID == "" {
			s.ID = "bridge-" + strings.ToLower(rand.Text()[:6])
		}
	}
	return cmd
}

// write leaves both files or neither.
func (i initialised) write(s *starter) error {
	document, err := s.render()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(i.Config), 0o755); err != nil {
		return err
	}
	if err := createFile(i.Config, document, 0o644); err != nil {
		return err
	}
	if err := createFile(i.Secrets, freshSecrets(s), 0o600); err != nil {
		return errors.Join(err, os.Remove(i.Config))
	}
	return nil
}

func createFile(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, so nothing was written: move it, or choose another --dir", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// freshSecrets is in the syntax that shells and systemd's EnvironmentFile share.
func freshSecrets(s *starter) []byte {
	text := "# The secrets of cohort.yaml. Keep this file out of version control.\n" + adminKeyVariable + "=" + rand.Text() + "\n"
	if len(s.Members) > 0 {
		text += clusterSecretVariable + "=" + rand.Text() + "\n"
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	secrets := s.secrets()
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		text += name + `="` + escape.Replace(secrets[name]) + "\"\n"
	}
	return []byte(text)
}

func (i initialised) advise(out plainText, members []string) error {
	fmt.Fprintf(out, "Wrote %s, and its secrets to %s.\n", i.Config, i.Secrets)
	where, flags := "In that directory", ""
	if len(members) > 0 {
		where, flags = "Copy both to each of "+strings.Join(members, ", ")+". There", " --member-id ID"
	}
	_, err := fmt.Fprintf(out, "%s, run:\n  set -a; . ./cohort.env; set +a\n  cohort run --config cohort.yaml%s\n", where, flags)
	return err
}
