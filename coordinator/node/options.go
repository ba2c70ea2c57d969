package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

const defaultPeerPort = "8083"

// Options describe one member. What is set here wins over the config.
type Options struct {
	// ConfigFile and DataDir are required.
	ConfigFile, DataDir string
	// CredentialsDir holds the files that credentials_uri names.
	CredentialsDir string
	// MemberID defaults to the host name.
	MemberID string
	// Peers maps each member, this one too, to its HOST:PORT. By default a
	// member is reached at its id, on port 8083. Once the cohort has formed, it only
	// overrides the founders' addresses.
	Peers map[string]string
	// Join holds peer addresses of a running cohort that has added this member. It
	// is not used once the data directory belongs to a cohort.
	Join []string

	// AdminAddr, MonitorAddr and TransportAddr default to the config's.
	AdminAddr, MonitorAddr, TransportAddr string
	// PeerAddr defaults to this member's entry in Peers, or else to :8083.
	PeerAddr string

	// ClusterSecret is required in a cohort.
	ClusterSecret string
	// AcceptedSecret, unless empty, is accepted from peers too, while the secret is rotated.
	AcceptedSecret             string
	AdminAPIKey, MonitorAPIKey string

	Plugins []dataplane.Plugin
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// LogLevel, unless nil, is kept at the running config's log_level.
	LogLevel *slog.LevelVar
}

func (o Options) withDefaults() (Options, error) {
	if o.ConfigFile == "" || o.DataDir == "" {
		return o, errors.New("a member needs a config file and a data directory")
	}
	for _, key := range []struct{ variable, value string }{
		{"COHORT_ADMIN_API_KEY", o.AdminAPIKey}, {"COHORT_MONITOR_API_KEY", o.MonitorAPIKey},
	} {
		if key.value != "" && (len(key.value) < config.MinAPIKeyLength || key.value != strings.TrimSpace(key.value)) {
			return o, fmt.Errorf("%s needs %d characters or more, with no space or line break at either end: "+
				"make one with 'openssl rand -hex 24'", key.variable, config.MinAPIKeyLength)
		}
	}
	if _, err := net.ResolveTCPAddr("tcp", o.TransportAddr); err != nil {
		return o, explainListen("transport", o.TransportAddr, err) // now, since the port is opened only once a config uses it
	}
	o.Logger, o.LogLevel = cmp.Or(o.Logger, slog.Default()), cmp.Or(o.LogLevel, new(slog.LevelVar))
	o.Join = slices.Clone(o.Join)
	for i, address := range o.Join {
		o.Join[i] = strings.TrimSpace(address)
	}
	var err error
	o.MemberID, err = memberIDOrHostName(o.MemberID)
	return o, err
}

func memberIDOrHostName(id string) (string, error) {
	if id != "" {
		return id, nil
	}
	name, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("read the host name: %w: set --member-id", err)
	}
	return name, nil
}

// peers gives the addresses that the member starts with: the whole first roster
// if it is to found a cohort, and otherwise those that the operator has set.
func (o Options) peers(bridge config.Bridge, founding bool) (map[string]string, error) {
	if bridge.DeploymentMode != config.Clustered {
		if len(o.Peers) > 0 || len(o.Join) > 0 {
			flag := "--peers"
			if len(o.Join) > 0 {
				flag = "--join"
			}
			return nil, fmt.Errorf("%s is given, but the config is for a standalone bridge: set bridge.deployment_mode to clustered, or drop %[1]s", flag)
		}
		return nil, nil
	}
	peers := o.Peers
	if founding {
		var err error
		if peers, err = o.firstRoster(bridge.Cluster.Members); err != nil {
			return nil, err
		}
	}
	for _, address := range o.Join {
		if err := api.CheckPeerAddress(address); err != nil {
			return nil, fmt.Errorf("--join: %w", err)
		}
	}
	switch {
	case len(o.ClusterSecret) < peer.MinSecretLength:
		return nil, fmt.Errorf("a cohort needs COHORT_CLUSTER_SECRET, of %d characters or more and the same on every member: "+
			"make one with 'openssl rand -hex 24'", peer.MinSecretLength)
	case o.AcceptedSecret != "" && len(o.AcceptedSecret) < peer.MinSecretLength:
		return nil, fmt.Errorf("COHORT_ACCEPTED_SECRET needs %d characters or more, like the cluster secret that it is or will be", peer.MinSecretLength)
	}
	return peers, config.CheckMemberID(o.MemberID)
}

func (o Options) firstRoster(members []string) (map[string]string, error) {
	given := slices.Sorted(maps.Keys(o.Peers))
	if len(members) == 0 {
		members = given
	}
	switch {
	case len(members) == 0:
		return nil, errors.New("a cohort needs its roster: list the member ids in bridge.cluster.members")
	case len(given) > 0 && !slices.Equal(given, members):
		return nil, fmt.Errorf("--peers names %q, but bridge.cluster.members lists %q: give every member an address, and no others; "+
			"to enter a running cohort, add --join", given, members)
	case !slices.Contains(members, o.MemberID):
		return nil, fmt.Errorf("member id %q is not among the members %q: set --member-id to one of them; to enter a running cohort, add --join", o.MemberID, members)
	}
	roster := map[string]string{}
	for _, id := range members {
		roster[id] = cmp.Or(o.Peers[id], net.JoinHostPort(id, defaultPeerPort))
	}
	return roster, nil
}

func (o Options) secrets() []string {
	if o.AcceptedSecret == "" {
		return []string{o.ClusterSecret}
	}
	return []string{o.ClusterSecret, o.AcceptedSecret}
}

// fallbackAddress is where others would find a member that listens at bound.
func (o Options) fallbackAddress(bound string) string {
	if _, port, err := net.SplitHostPort(bound); err == nil && api.CheckPeerAddress(bound) != nil {
		return net.JoinHostPort(o.MemberID, port)
	}
	return bound
}
