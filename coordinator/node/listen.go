package node

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/cohort-bridge/cohort/dataplane/config"
)

type addresses struct{ admin, monitor string }

// addresses says where a member that starts with cfg listens.
func (n *Node) addresses(cfg *config.Config) addresses {
	addrs := addresses{cmp.Or(n.opts.AdminAddr, cfg.HTTP.AdminAddr), cmp.Or(n.opts.MonitorAddr, cfg.HTTP.MonitorAddr)}
	if !hasAdminKey(n.opts, cfg.HTTP) {
		addrs.admin = onLoopback(addrs.admin)
	}
	return addrs
}

func (n *Node) listen(name, addr string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, explainListen(name, addr, err)
	}
	n.onStop("free the "+name+" port", func() error {
		_ = listener.Close() // its server has done so, if it got one
		return nil
	})
	if n.certificate != nil {
		return tls.NewListener(listener, n.certificate.tlsConfig()), nil
	}
	return listener, nil
}

// transportTLS is nil unless the transport listener is to be encrypted.
func (n *Node) transportTLS() *tls.Config {
	if !n.initial.HTTP.TransportTLS {
		return nil
	}
	return n.certificate.tlsConfig()
}

// allowsOrigin follows the running config.
func (n *Node) allowsOrigin(origin string) bool {
	return origin != "" && slices.ContainsFunc(strings.Split(n.running.Load().HTTP.CORSOrigins, ","), func(allowed string) bool {
		return strings.EqualFold(strings.TrimSpace(allowed), origin)
	})
}

// explainListen adds the fix to the failure to open a listener.
func explainListen(name, addr string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("the %s address %s is already in use: stop the process that has it, or choose another with --%[1]s-addr", name, addr)
	}
	return fmt.Errorf("open the %s listener: %w: set --%[1]s-addr to HOST:PORT or :PORT of this host", name, err)
}

// onLoopback returns addr with its host replaced, unless it is loopback already.
func onLoopback(addr string) string {
	host, port, err := net.SplitHostPort(addr)
	if ip, _ := netip.ParseAddr(host); err != nil || ip.IsLoopback() {
		return addr // listening reports a malformed address
	}
	return net.JoinHostPort("127.0.0.1", port)
}
