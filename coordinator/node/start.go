package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"

	"github.com/cohort-bridge/cohort/coordinator"
	"github.com/cohort-bridge/cohort/coordinator/api"
	"github.com/cohort-bridge/cohort/coordinator/peer"
	"github.com/cohort-bridge/cohort/coordinator/replica"
	"github.com/cohort-bridge/cohort/coordinator/store"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/socket"
)

// open does all that can be refused before it writes anything: it reads the
// configs, binds the ports and locks the data directory.
func (n *Node) open() (err error) {
	if n.builder, err = newBuilder(n.opts); err != nil {
		return err
	}
	seed, err := n.readConfigs()
	if err != nil {
		return err
	}
	stored, err := coordinator.OpenStopped(n.opts.DataDir, n.opts.MemberID)
	if err != nil {
		return fmt.Errorf("data directory %s: %w", n.opts.DataDir, err)
	}
	if n.peers, err = n.opts.peers(n.initial.Bridge, !stored.InCohort() && len(n.opts.Join) == 0); err != nil {
		return err
	}

	if n.certificate, err = loadCertificate(n.initial.HTTP, n.log); err != nil {
		return err
	}
	addrs := n.addresses(n.initial)
	adminListener, err := n.listen("admin", addrs.admin)
	if err != nil {
		return err
	}
	monitorListener, err := n.listen("monitor", addrs.monitor)
	if err != nil {
		return err
	}
	n.adminAddr, n.monitorAddr = adminListener.Addr(), monitorListener.Addr()
	network, peerAddr, err := n.openNetwork()
	if err != nil {
		return err
	}
	lock, err := lockDataDir(n.opts.DataDir)
	if err != nil {
		return errors.Join(err, network.Close())
	}
	n.onStop("release the data directory", lock.Close)
	n.onStop("close the peer port", network.Close)

	if err := n.openMember(network, peerAddr, seed); err != nil {
		return err
	}
	if n.file.record.Digest == "" {
		if err := n.file.remember(fileRecord{Digest: seed.Digest}); err != nil {
			return err
		}
	}
	if err := n.keys.follow(n.running.Load().HTTP, false); err != nil {
		return err
	}
	servers := api.Options{Configs: n.file.admission, Rollouts: n.member, Roster: n.member, Backups: n, Observer: observer{n}, Keys: &n.keys, Logger: n.log}
	servers.AllowsOrigin, servers.Tally = n.allowsOrigin, api.NewTally()
	servers.Transactions, servers.Bridge, servers.DeadLetters = transactions{n.file.admission}, bridge{n}, n.store
	if servers.Reporters, err = n.openReporters(network); err != nil {
		return err
	}
	n.serve("monitor", api.NewMonitorServer(servers), monitorListener)
	n.serve("admin", api.NewAdminServer(servers), adminListener)

	n.log.Info("listening", "event", "listening", "member", n.opts.MemberID,
		"admin_addr", n.AdminAddr(), "monitor_addr", n.MonitorAddr(), "peer_addr", peerAddr, "tls", n.certificate != nil)
	if !hasAdminKey(n.opts, n.running.Load().HTTP) {
		n.log.Info("no admin key is set, so the admin API is on loopback with a generated key",
			"key_file", filepath.Join(n.opts.DataDir, adminKeyFile))
	}
	for _, notice := range n.initial.Notices {
		n.log.Info(notice, "event", "notice")
	}
	n.followLogLevel(n.running.Load())
	return nil
}

// readConfigs settles what the member starts with. On a first start that is its
// file. Later it is the confirmed config, and a bad file must not keep it down.
func (n *Node) readConfigs() (seed coordinator.Seed, err error) {
	path, dir := n.opts.ConfigFile, n.opts.DataDir
	if seed.Document, err = ReadConfigFile(path); err != nil {
		return seed, err
	}
	fromFile, fileErr := n.builder.build(path, seed.Document)
	if fileErr == nil {
		seed.Digest, fileErr = n.builder.digest(path, seed.Document)
	}
	stored, err := coordinator.LocalCopy(coordinator.Directory(dir))
	if err != nil {
		return seed, fmt.Errorf("data directory %s: %w", dir, err)
	}
	record, err := loadFileRecord(dir)
	if err != nil {
		return seed, err
	}

	plan, err := fromFile, fileErr
	if stored.Version != 0 {
		// If it no longer builds, booting says so, or finds a way on in the log or the file.
		confirmed, confirmedErr := n.builder.build(versionName(stored.Version), stored.Document)
		if confirmedErr == nil {
			plan, err = confirmed, nil
		}
	}
	if err != nil {
		return seed, err
	}
	n.initial = plan.Config()
	n.running.Store(n.initial)
	clustered := n.initial.Bridge.DeploymentMode == config.Clustered
	n.file.path, n.file.dataDir, n.file.log = path, dir, n.log
	n.file.clustered, n.file.record, n.file.swapped = clustered, record, make(chan struct{}, 1)

	if fileErr != nil {
		return coordinator.Seed{Document: stored.Document, Digest: stored.Digest}, nil
	}
	if was, is := n.initial.Bridge, fromFile.Config().Bridge; was.ID != is.ID || was.DeploymentMode != is.DeploymentMode {
		fix := "give each its own --data-dir"
		if was.ID == is.ID {
			fix += "; or start it with a " + string(was.DeploymentMode) + " file, and change the mode with 'cohort apply --replace'"
		}
		return seed, fmt.Errorf("the data directory %s belongs to the %s bridge %q, and %s is for the %s bridge %q: %s",
			dir, was.DeploymentMode, was.ID, path, is.DeploymentMode, is.ID, fix)
	}
	if !clustered && seed.Digest != record.Digest {
		// The edit is about to be rolled out, and may be what frees a port.
		n.initial = fromFile.Config()
	}
	return seed, nil
}

func (n *Node) openNetwork() (network peer.Network, addr string, err error) {
	id := n.opts.MemberID
	if n.initial.Bridge.DeploymentMode != config.Clustered {
		return peer.Standalone(id), "", nil
	}
	addr = cmp.Or(n.opts.PeerAddr, n.opts.Peers[id], ":"+defaultPeerPort)
	port, err := peer.ListenTLS(peer.Config{
		Wrap:     func(conn net.Conn) net.Conn { return socket.Prompt(conn) },
		BridgeID: n.initial.Bridge.ID, MemberID: id, Secrets: n.opts.secrets(), ListenAddr: addr, Logger: n.log,
		Resolve: func(id string) string {
			return n.askMember(func(m *coordinator.Member) string { return m.Address(id) })
		},
		CohortID: func() string { return n.askMember((*coordinator.Member).CohortID) },
	})
	if err != nil {
		return nil, "", explainListen("peer", addr, err)
	}
	return port, port.Addr().String(), nil
}

// askMember serves the peer port, which is open before there is a member.
func (n *Node) askMember(ask func(*coordinator.Member) string) string {
	if member := n.opened.Load(); member != nil {
		return ask(member)
	}
	return ""
}

func (n *Node) openMember(network peer.Network, peerAddr string, seed coordinator.Seed) (err error) {
	if err := n.openStore(network); err != nil {
		return err
	}
	versions := &versionedPlane{builder: n.builder, follow: n.follow, staged: map[uint64]*dataplane.Plan{}}
	n.member, err = coordinator.New(coordinator.Config{
		Network: network, Peers: n.peers, Seed: seed, Describe: n.builder.describeDifference, Dir: n.opts.DataDir, Logger: n.log,
		DataPlane: versions, Join: n.opts.Join, FallbackAddress: n.opts.fallbackAddress(peerAddr),
		Logs: map[string]*replica.Group{store.Log: n.store.Group()},
	})
	if err != nil {
		return err
	}
	n.opened.Store(n.member)
	n.onStop("close the log", n.member.Close)
	n.plane, err = dataplane.New(dataplane.Options{
		TransportAddr: cmp.Or(n.opts.TransportAddr, n.initial.HTTP.TransportAddr), TransportTLS: n.transportTLS(),
		CredentialsDir: n.opts.CredentialsDir,
		MemberID:       n.opts.MemberID, DataDir: n.opts.DataDir, Plugins: n.builder.plugins, DeadLetters: deadLetters{n.store}, Logger: n.log,
		Outbox:    outbox{n.store.Outbox()},
		Ownership: ownership{n.member.Holder()},
		CohortID:  func() string { return n.member.Status().CohortID },
		UpToDate: func() bool {
			s := n.member.Status()
			return s.Quorum && s.CaughtUp && s.Rollout.Final() && s.RunningVersion == s.ConfirmedVersion
		},
	})
	if err != nil {
		return err
	}
	// Plans that will run must come from the plane that has the stores.
	versions.plane, n.builder.plane = n.plane, n.plane
	rehearsals, err := n.openRehearsals(network)
	if err != nil {
		return err
	}
	n.file.admission = admission{n.builder, n.member, n.store.Outbox(), rehearsals}
	return n.openCourier(network)
}

// serve runs a server until the member stops. Requests that are being held are
// cut short then, so that their clients move on to another member.
func (n *Node) serve(name string, server *http.Server, listener net.Listener) {
	requests, cancel := context.WithCancel(context.Background())
	server.BaseContext = func(net.Listener) context.Context { return requests }
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.log.Error("a listener failed", "listener", name, "error", err)
		}
	}()
	n.onStop("close the "+name+" listener", func() error {
		cancel()
		ctx, cancel := context.WithTimeout(context.Background(), replyGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
}
