package replica

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

// A snapshot travels in chunks that the follower pulls while the leader's call
// stays open, so neither holds more than one and a stall is soon noticed.
const (
	chunkBytes   = 1 << 20
	chunkTimeout = promptTimeout + chunkBytes*slowestByte
	// installTimeout is on top of the transfer, for the follower's restore.
	installTimeout = time.Minute
)

type snapshotOffer struct {
	Request  raft.InstallSnapshotRequest
	Transfer uint64
}

const (
	callSnapshot peer.Method[snapshotOffer, raft.InstallSnapshotResponse] = "snapshot"
	callChunk    peer.Method[uint64, []byte]                              = "snapshot_chunk"
)

var (
	errTransferOver = errors.New("the snapshot is no longer on offer")
	errOutdated     = errors.New("this member already has all that the snapshot holds")
)

// transfers are the snapshots that followers are pulling from this member.
type transfers struct {
	mu      sync.Mutex
	sources map[uint64]io.Reader
}

func (s *transfers) offer(content io.Reader) (id uint64, withdraw func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sources == nil {
		s.sources = map[uint64]io.Reader{}
	}
	id = rand.Uint64()
	s.sources[id] = content
	return id, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sources, id)
	}
}

func (s *transfers) serveChunk(_ context.Context, _ string, id uint64) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sources[id] == nil {
		return nil, errTransferOver
	}
	return io.ReadAll(io.LimitReader(s.sources[id], chunkBytes))
}

func (t *transport) sendSnapshot(f *follower, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, content io.Reader) (err error) {
	// As with entries, failing while the follower is away would earn a backoff.
	if !t.awaitContact(f, request.Term) {
		return errTransferOver
	}
	id, withdraw := t.transfers.offer(content)
	defer withdraw()
	ctx, cancel := context.WithTimeout(t.group.life, installTimeout+time.Duration(request.Size)*slowestByte)
	defer cancel()
	go func() { // The call is long; heartbeats tell sooner that it is in vain.
		for offered := time.Now(); pause(ctx, electionTimeout, nil); {
			p := f.current()
			// The offer or its answer is lost, if the follower talks but not of a snapshot.
			lost := min(p.contact.Sub(offered), p.contact.Sub(p.installing)) > promptTimeout
			if lost || p.silent || !t.group.leadsIn(request.Term) {
				cancel()
			}
		}
	}()
	*response, err = callSnapshot.Call(ctx, t.group.endpoint, f.id, snapshotOffer{*request, id})
	return err
}

func (t *transport) receiveSnapshot(ctx context.Context, leader string, offer snapshotOffer) (raft.InstallSnapshotResponse, error) {
	t.installing.Add(1)
	defer t.installing.Add(-1)
	content := &chunkReader{next: func() ([]byte, error) {
		// Raft would install any snapshot, and so take the state back in time. It reads
		// in its main loop, where nothing more can be applied meanwhile.
		if offer.Request.LastLogIndex <= t.group.raft.AppliedIndex() {
			return nil, errOutdated
		}
		ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
		defer cancel()
		return callChunk.Call(ctx, t.group.endpoint, leader, offer.Transfer)
	}}
	response, err := deliver[raft.InstallSnapshotResponse](ctx, t, raft.RPC{Command: &offer.Request, Reader: content})
	if errors.Is(err, errOutdated) {
		return raft.InstallSnapshotResponse{Term: offer.Request.Term, Success: true}, t.group.mayAnswer()
	}
	return response, err
}

// chunkReader reads chunks up to an empty one. Its first error is final.
type chunkReader struct {
	next  func() ([]byte, error)
	chunk []byte
	err   error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	if len(r.chunk) == 0 && r.err == nil {
		if r.chunk, r.err = r.next(); r.err == nil && len(r.chunk) == 0 {
			r.err = io.EOF
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.chunk)
	r.chunk = r.chunk[n:]
	return n, nil
}
