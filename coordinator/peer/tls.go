package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// protocolPrefix starts each ALPN name and carries the protocol version.
	protocolPrefix   = "cohort/1/"
	handshakeTimeout = 5 * time.Second
	// maxHandshakes bounds what strangers can hold; more are closed at once.
	maxHandshakes = 1024
	acceptPause   = 50 * time.Millisecond
	warnEvery     = 30 * time.Second
)

var errProtocol = errors.New("the other side speaks another peer protocol: check its address and its version of cohort")

// verdicts are what each side tells the other after the handshake, by position.
var verdicts = []error{nil, ErrWrongSecret, ErrWrongBridge, ErrWrongMember, ErrNoChannel, errProtocol, ErrOtherCohort}

// Config describes a member's peer port.
type Config struct {
	BridgeID string
	MemberID string
	// Secrets are all accepted, and the first is presented. To rotate, restart
	// each member with [old, new], then with [new, old], then with [new].
	Secrets []string
	// ListenAddr need not be the address that the others dial.
	ListenAddr string
	// Resolve gives a member's host:port, or "" if it has none. It is asked on
	// every dial, from many goroutines.
	Resolve func(member string) string
	// CohortID, unless nil, gives the id of this member's cohort, or "" while it has
	// none. Only the Lobby connects members whose ids differ, since Raft would
	// merge the logs of a recovered cohort and the one that it came from.
	CohortID func() string
	// Wrap, unless nil, is applied to each TCP connection.
	Wrap   func(net.Conn) net.Conn
	Logger *slog.Logger
}

// TLS is the Network of a real cohort: mutual TLS 1.3 on one TCP port.
type TLS struct {
	*channels
	identity *identity
	resolve  func(string) string
	cohortID func() string
	wrap     func(net.Conn) net.Conn
	port     net.Listener
	log      *slog.Logger
	running  sync.WaitGroup

	warnMu sync.Mutex
	warned map[warning]time.Time
}

// warning is a kind of refusal. Nothing in it is chosen by the other side, so
// there are few of them.
type warning struct {
	dialled string
	verdict byte
}

// ListenTLS opens the peer port.
func ListenTLS(cfg Config) (*TLS, error) {
	identity, err := newIdentity(cfg.BridgeID, cfg.MemberID, cfg.Secrets)
	if err != nil {
		return nil, err
	}
	port, err := net.Listen("tcp", cfg.ListenAddr)
	if err != nil {
		return nil, fmt.Errorf("open the peer port: %w; free it, or choose another with --peer-addr", err)
	}
	n := &TLS{
		channels: newChannels(cfg.MemberID), identity: identity, resolve: cfg.Resolve, wrap: cfg.Wrap, port: port,
		log: cmp.Or(cfg.Logger, slog.Default()), warned: map[warning]time.Time{},
	}
	if n.cohortID = cfg.CohortID; n.cohortID == nil {
		n.cohortID = func() string { return "" }
	}
	n.running.Go(n.accept)
	return n, nil
}

// Addr is the address that the port is bound to.
func (n *TLS) Addr() net.Addr { return n.port.Addr() }

// Close implements Network.
func (n *TLS) Close() error {
	n.end()
	err := n.port.Close()
	n.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// Dial implements Network.
func (n *TLS) Dial(ctx context.Context, member, channel string) (Conn, error) {
	address, anyone := strings.CutPrefix(member, addressPrefix)
	if !anyone {
		address = n.resolve(member)
	}
	if address == "" {
		return Conn{}, fmt.Errorf("dial %q: %w", member, ErrUnknownMember)
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return Conn{}, fmt.Errorf("dial %q: %w", member, err)
	}
	config := n.identity.tlsConfig(protocolPrefix + channel)
	config.ServerName = n.cohortID()
	conn := tls.Client(n.own(raw), config)
	found, err := n.greet(ctx, conn, func(found string) error {
		if !anyone && found != member {
			return fmt.Errorf("%w (found %q)", ErrWrongMember, found)
		}
		return nil
	})
	if err != nil {
		n.warn(member, address, err)
		if anyone {
			return Conn{}, fmt.Errorf("dial the peer port %s: %w", address, err)
		}
		return Conn{}, fmt.Errorf("dial %q at %s: %w", member, address, err)
	}
	return Conn{Conn: secured{conn}, Member: found}, nil
}

func (n *TLS) accept() {
	handshakes := make(chan struct{}, maxHandshakes)
	for n.life.Err() == nil {
		raw, err := n.port.Accept()
		if err != nil { // Closed, or out of descriptors for the moment.
			select {
			case <-n.life.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		select {
		case handshakes <- struct{}{}:
			n.running.Go(func() {
				n.admit(raw)
				<-handshakes
			})
		default:
			_ = raw.Close()
		}
	}
}

func (n *TLS) admit(raw net.Conn) {
	ctx, cancel := context.WithTimeout(n.life, handshakeTimeout)
	defer cancel()
	conn := tls.Server(n.own(raw), &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return n.identity.tlsConfig(hello.SupportedProtos...), nil
		},
	})
	var listener *Listener
	member, err := n.greet(ctx, conn, func(string) error {
		channel, ok := strings.CutPrefix(conn.ConnectionState().NegotiatedProtocol, protocolPrefix)
		if !ok {
			return errProtocol
		}
		if err := admitCohort(channel, n.cohortID(), conn.ConnectionState().ServerName); err != nil {
			return err
		}
		if listener = n.listener(channel); listener == nil {
			return ErrNoChannel
		}
		return nil
	})
	if err != nil {
		n.warn("", raw.RemoteAddr().String(), err)
	} else if listener.deliver(ctx, Conn{Conn: secured{conn}, Member: member}) != nil {
		_ = conn.NetConn().Close()
	}
}

// greet shakes hands, judges the other side and trades verdicts with it, so
// that both know the cause of a refusal. It closes a connection that fails.
func (n *TLS) greet(ctx context.Context, conn *tls.Conn, check func(member string) error) (member string, err error) {
	raw := conn.NetConn()
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	defer func() {
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			_ = raw.Close()
		}
	}()
	if err := conn.Handshake(); err != nil {
		return "", err
	}
	member, refusal := n.identity.verify(conn.ConnectionState())
	if refusal == nil {
		refusal = check(member)
	}
	verdict := []byte{verdictOf(refusal)}
	if _, err = conn.Write(verdict); err == nil {
		_, err = io.ReadFull(conn, verdict)
	}
	if err = cmp.Or(refusal, err); err != nil {
		return "", err
	}
	return member, verdicts[min(int(verdict[0]), len(verdicts)-1)]
}

// verdictOf gives 0 both for success and for a failure of the network.
func verdictOf(err error) byte {
	return byte(max(0, slices.IndexFunc(verdicts, func(v error) bool { return errors.Is(err, v) })))
}

// warn logs the refusals that an operator has to fix.
func (n *TLS) warn(dialled, address string, err error) {
	kind := warning{dialled, verdictOf(err)}
	if kind.verdict == 0 || errors.Is(err, ErrNoChannel) {
		return
	}
	n.warnMu.Lock()
	defer n.warnMu.Unlock()
	if time.Since(n.warned[kind]) >= warnEvery {
		n.warned[kind] = time.Now()
		n.log.Warn("peer connection refused", "address", address, "error", err)
	}
}

// own ties a connection to the life of the network.
func (n *TLS) own(raw net.Conn) net.Conn {
	if n.wrap != nil {
		raw = n.wrap(raw)
	}
	return owned{raw, context.AfterFunc(n.life, func() { _ = raw.Close() })}
}

type owned struct {
	net.Conn
	disown func() bool
}

func (c owned) Close() error {
	c.disown()
	return c.Conn.Close()
}

// secured closes without TLS's farewell, which waits up to five seconds on a
// frozen member. Everything sent here states its length, so a cut is noticed.
type secured struct{ *tls.Conn }

func (c secured) Close() error { return c.NetConn().Close() }
