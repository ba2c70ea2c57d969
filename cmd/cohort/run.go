package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/node"
)

func newRunCommand() *cobra.Command {
	opts := node.Options{Plugins: plugins(), Peers: map[string]string{}, LogLevel: new(slog.LevelVar)}
	format := logFormat("text")
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Run a standalone bridge, or one member of a cohort",
		Long: `Run a standalone bridge, or one member of a cohort, until SIGTERM or SIGINT.
A flag wins over its variable, and both win over the config. Secrets have no flags:

  ` + clusterSecretVariable + `   shared by the members of a cohort; 16 characters or more
  ` + acceptedSecretVariable + `  also accepted from peers, while the secret is rotated
  ` + adminKeyVariable + `    opens the admin API; without one, that API is on loopback
                          with a key generated into the data directory
  ` + monitorKeyVariable + `  opens the monitor API only`,
		Example: `  cohort run --config bridge.yaml
  cohort run --config bridge.yaml --member-id a --peers a=10.0.0.1:8083,b=10.0.0.2:8083,c=10.0.0.3:8083`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Getenv("GOGC") == "" {
				tendHeap(cmd.Context())
			}
			opts.ClusterSecret, opts.AcceptedSecret = os.Getenv(clusterSecretVariable), os.Getenv(acceptedSecretVariable)
			opts.AdminAPIKey, opts.MonitorAPIKey = os.Getenv(adminKeyVariable), os.Getenv(monitorKeyVariable)
			opts.Logger = format.logger(plainText{cmd.ErrOrStderr()}, opts.LogLevel)
			member, err := node.Start(cmd.Context(), opts)
			if err != nil {
				return err
			}
			return member.Wait()
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.ConfigFile, "config", "", "the config `file`, YAML or JSON")
	flags.StringVar(&opts.DataDir, "data-dir", defaultDataDir, "`directory` of this member's log and dead letters")
	flags.StringVar(&opts.MemberID, "member-id", "", "this member's `id` (default: the host name)")
	flags.Var(peerList(opts.Peers), "peers", "every member as `ID=HOST:PORT,...` (default: each id at port 8083)")
	flags.StringSliceVar(&opts.Join, "join", nil, "peer `addresses` of a running cohort to enter, after 'cohort member add'")
	flags.StringVar(&opts.AdminAddr, "admin-addr", "", "admin listener's `address` (default: http.admin_addr, :8080)")
	flags.StringVar(&opts.MonitorAddr, "monitor-addr", "", "monitor listener's `address` (default: http.monitor_addr, :8081)")
	flags.StringVar(&opts.TransportAddr, "transport-addr", "", "`address` of HTTP receivers and senders, if there are any (default: http.transport_addr, :8082)")
	flags.StringVar(&opts.PeerAddr, "peer-addr", "", "peer listener's `address` (default: this member's entry in --peers, or :8083)")
	addCredentialsFlag(cmd, &opts)
	flags.Var(&format, "log-format", "log as `text` or json, to standard error")
	bindEnvironment(flags)
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}

func addCredentialsFlag(cmd *cobra.Command, opts *node.Options) {
	cmd.Flags().StringVar(&opts.CredentialsDir, "credentials-dir", "", "`directory` of the files that credentials_uri names")
}

// peerList is the value of --peers.
type peerList map[string]string

func (p peerList) Set(text string) error {
	for entry := range strings.SplitSeq(text, ",") {
		id, addr, _ := strings.Cut(strings.TrimSpace(entry), "=")
		_, port, _ := net.SplitHostPort(addr) // an error leaves the port empty
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || id == "" {
			return fmt.Errorf("%q is not ID=HOST:PORT", entry)
		}
		if _, repeated := p[id]; repeated {
			return fmt.Errorf("%q is listed twice", id)
		}
		p[id] = addr
	}
	return nil
}

func (peerList) String() string { return "" }
func (peerList) Type() string   { return "peers" }

// logFormat is the value of --log-format.
type logFormat string

func (f *logFormat) Set(text string) error {
	if text != "text" && text != "json" {
		return errors.New("write text or json")
	}
	*f = logFormat(text)
	return nil
}

func (f *logFormat) String() string { return string(*f) }
func (*logFormat) Type() string     { return "format" }

func (f *logFormat) logger(to io.Writer, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if *f == "json" {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}
