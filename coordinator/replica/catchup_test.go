package replica

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

func (c *cluster) failWrites(g *Group, err error) { c.storage[g.id].(*Memory).FailWrites(err) }

func TestAFollowerCatchesUpOnceItsDiskHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, trio...)
		leader, others := c.roles()
		want, sick := strings.Split("abcdefghijklmnopqrstuvwxyz", ""), others[0]
		for _, word := range want {
			c.propose(leader, word)
		}
		c.expect(sick, want...)
		c.failWrites(sick, syscall.ENOSPC)
		c.propose(leader, "during")
		time.Sleep(42 * time.Second)
		c.expect(others[1], append(want, "during")...)
		c.failWrites(sick, nil)
		time.Sleep(time.Second)
		if sick.AppliedIndex() != leader.AppliedIndex() {
			t.Fatalf("a second later it is at index %d of %d", sick.AppliedIndex(), leader.AppliedIndex())
		}
	})
}

func TestAnOldSnapshotDoesNotTakeTheStateBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := inMemory(t, trio...)
		leader, others := c.roles()
		want := append(c.overflow(leader), "after")
		c.propose(leader, "after")
		c.expect(others[0], want...)

		latest, err := leader.stores.latestSnapshot()
		must(t, err)
		meta, content, err := leader.stores.snapshots.Open(latest.ID)
		must(t, err)
		var response raft.InstallSnapshotResponse
		must(t, leader.transport.InstallSnapshot(raft.ServerID(others[0].id), "", &raft.InstallSnapshotRequest{
			RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.id), Addr: []byte(leader.id)},
			SnapshotVersion: meta.Version, Term: leader.Term(), LastLogIndex: meta.Index, LastLogTerm: meta.Term, Size: meta.Size,
			Configuration: raft.EncodeConfiguration(meta.Configuration), ConfigurationIndex: meta.ConfigurationIndex,
		}, &response, content))
		synctest.Wait()
		if !response.Success || others[0].AppliedIndex() != leader.AppliedIndex() {
			t.Fatalf("success is %v, and it is at index %d of %d", response.Success, others[0].AppliedIndex(), leader.AppliedIndex())
		}
		c.expect(others[0], want...)
	})
}

func TestAFailedWriteJustAfterATruncationIsRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, network := inMemory(t, trio...)
		old, others := c.roles()
		time.Sleep(time.Second)
		network.Partition(old.id, others[0].id, others[1].id)
		for range 3 {
			go func() { _, _, _ = old.ProposeAsLeader(t.Context(), old.Term(), []byte("lost")) }()
		}
		time.Sleep(10 * time.Second)
		leader, _ := c.roles()
		c.propose(leader, "kept")
		// It learns the new term while it can still save it.
		header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.id), Addr: []byte(leader.id)}
		_, err := callAppend.Call(t.Context(), old.endpoint, old.id, &raft.AppendEntriesRequest{RPCHeader: header, Term: leader.Term()})
		must(t, err)
		c.failWrites(old, syscall.ENOSPC)
		network.Heal()
		eventually(t, "the write to fail", func() bool { return old.Health() != nil })
		c.failWrites(old, nil)
		c.expect(old, "kept")
	})
}

// forgetful loses the first offer of a snapshot, and leaves its connection open.
type forgetful struct {
	peer.Network
	lost *atomic.Bool
}

func (f forgetful) Dial(ctx context.Context, member, channel string) (peer.Conn, error) {
	conn, err := f.Network.Dial(ctx, member, channel)
	conn.Conn = forgetfulConn{conn.Conn, f.lost}
	return conn, err
}

type forgetfulConn struct {
	net.Conn
	lost *atomic.Bool
}

func (c forgetfulConn) Write(call []byte) (int, error) {
	if bytes.Contains(call, []byte(callSnapshot)) && c.lost.CompareAndSwap(false, true) {
		return len(call), nil
	}
	return c.Conn.Write(call)
}

func TestASnapshotWhoseConnectionDiesInSilenceIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		network, lost := peer.NewMemory(), new(atomic.Bool)
		c := &cluster{
			t: t, snapshotBytes: 64 << 10, newStorage: func() Storage { return NewMemory() },
			connect: func(id string) peer.Network { return forgetful{network.Join(id), lost} },
		}
		leader, others := c.found(trio...).roles()
		c.stop(others[0].id)
		want := c.overflow(leader)
		must(t, leader.TransferLeadership(t.Context())) // Ends the retries of its first append.
		time.Sleep(time.Second)
		c.expect(c.start(others[0].id), want...)
		if !lost.Load() {
			t.Fatal("no snapshot was offered")
		}
	})
}
