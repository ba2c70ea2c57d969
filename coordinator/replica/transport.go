package replica

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cohort-bridge/cohort/coordinator/peer"
)

const (
	// promptTimeout bounds calls that carry no entries. It is short, so that a
	// connection that died in silence is soon replaced.
	promptTimeout = time.Second
	beat          = electionTimeout / 4
	// slowestByte gives larger calls more time: it allows for 1 MB/s.
	slowestByte = time.Microsecond
	// appendBytes bounds one call, unless its first entry alone is larger.
	appendBytes = 8 << 20
)

var (
	errNotAdmitted = errors.New("the member has no state and has not been told to join")
	errCannotWrite = &peer.Error{Code: "cannot_write", Message: "the member cannot write its log"}
)

type appendReply struct {
	Response raft.AppendEntriesResponse
	// Commit is the follower's commit index, which a restart sets back to 0.
	Commit uint64
	// Installing is set while the follower is busy with a snapshot.
	Installing bool
}

const (
	callAppend     peer.Method[*raft.AppendEntriesRequest, appendReply]                  = "append"
	callVote       peer.Method[*raft.RequestVoteRequest, raft.RequestVoteResponse]       = "vote"
	callPreVote    peer.Method[*raft.RequestPreVoteRequest, raft.RequestPreVoteResponse] = "pre_vote"
	callTimeoutNow peer.Method[*raft.TimeoutNowRequest, raft.TimeoutNowResponse]         = "timeout_now"
)

// transport carries raft's calls over the group's endpoint. Raft's own
// transport has one timeout for a heartbeat and for megabytes of entries, no
// bound on a message, and no way to end a call. Addresses are member ids.
type transport struct {
	group *Group
	// started is closed once group.raft is set; raft may call before that.
	started   chan struct{}
	inbox     chan raft.RPC
	heartbeat atomic.Pointer[func(raft.RPC)]
	transfers transfers
	// installing counts the snapshots that this member is receiving.
	installing atomic.Int32

	mu        sync.Mutex
	followers map[string]*follower
}

var _ raft.WithPreVote = (*transport)(nil)

func newTransport(g *Group) *transport {
	return &transport{group: g, started: make(chan struct{}), inbox: make(chan raft.RPC), followers: map[string]*follower{}}
}

func (t *transport) start() {
	close(t.started)
	e := t.group.endpoint
	callAppend.Handle(e, func(ctx context.Context, _ string, request *raft.AppendEntriesRequest) (appendReply, error) {
		if request == nil {
			return appendReply{}, errors.New("empty request")
		}
		if len(request.Entries) > 0 {
			t.group.keepPaceWithFSM(ctx)
		}
		t.group.skipApplied(request)
		response, err := deliver[raft.AppendEntriesResponse](ctx, t, raft.RPC{Command: request})
		// Raft would take a refusal for logs that differ: it would step back an entry at a
		// time, to the snapshot, and wait up to ten seconds between tries.
		if err == nil && !response.Success && !response.NoRetryBackoff && response.Term == request.Term && t.group.Health() != nil {
			err = errCannotWrite
		}
		return appendReply{response, t.group.raft.CommitIndex(), t.installing.Load() > 0}, err
	})
	relay(t, callVote, func(r *raft.RequestVoteRequest) { t.group.vouchFor(&r.RPCHeader, r.LastLogTerm, r.LastLogIndex) })
	relay(t, callPreVote, func(r *raft.RequestPreVoteRequest) { t.group.vouchFor(&r.RPCHeader, r.LastLogTerm, r.LastLogIndex) })
	relay(t, callTimeoutNow, func(*raft.TimeoutNowRequest) {})
	callSnapshot.Handle(e, t.receiveSnapshot)
	callChunk.Handle(e, t.transfers.serveChunk)
}

func relay[Request, Response any](t *transport, method peer.Method[*Request, Response], prepare func(*Request)) {
	method.Handle(t.group.endpoint, func(ctx context.Context, _ string, request *Request) (none Response, _ error) {
		if request == nil {
			return none, errors.New("empty request")
		}
		prepare(request)
		return deliver[Response](ctx, t, raft.RPC{Command: request})
	})
}

// deliver hands a call to the local raft and waits for its response.
func deliver[Response any](ctx context.Context, t *transport, rpc raft.RPC) (none Response, _ error) {
	if err := t.group.mayAnswer(); err != nil {
		return none, err
	}
	responses := make(chan raft.RPCResponse, 1)
	rpc.RespChan = responses
	if request, ok := rpc.Command.(*raft.AppendEntriesRequest); ok && isHeartbeat(request) && t.group.followsIn(request.Term) {
		(*t.heartbeat.Load())(rpc) // Not behind the disk writes of raft's main loop.
	} else {
		select {
		case t.inbox <- rpc:
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
	select {
	case response := <-responses:
		if response.Error != nil {
			return none, response.Error
		}
		return *response.Response.(*Response), t.group.mayAnswer()
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// keepPaceWithFSM holds new entries back while committed ones wait for the FSM. Raft queues
// thousands in memory, and a member that catches up stores them far faster than it applies them.
// The wait is bounded, since entries that the FSM never sees also count as waiting.
func (g *Group) keepPaceWithFSM(ctx context.Context) {
	if queued := g.raft.AppliedIndex(); queued > g.AppliedIndex()+entriesInMemory {
		ctx, cancel := context.WithTimeout(ctx, promptTimeout/2)
		defer cancel()
		_ = g.WaitApplied(ctx, queued-entriesInMemory) // The entries are taken either way.
	}
}

// followsIn is whether a heartbeat of that term changes neither term nor role.
// One that does must go through raft's main loop: handled beside it, a leader
// in mid-append would stamp its entries with the term of its successor.
func (g *Group) followsIn(term uint64) bool {
	return g.raft.State() == raft.Follower && g.Term() == term
}

func (g *Group) mayAnswer() error {
	switch {
	case !g.admitted.Load():
		return errNotAdmitted
	case g.disk.stalled.Load() > 0:
		return errStalled
	}
	return nil
}

func isHeartbeat(r *raft.AppendEntriesRequest) bool {
	return r.PrevLogEntry == 0 && len(r.Entries) == 0 && r.LeaderCommitIndex == 0
}

func send[Request, Reply any](t *transport, method peer.Method[Request, Reply], to raft.ServerID, timeout time.Duration, request Request, reply *Reply) (err error) {
	ctx, cancel := context.WithTimeout(t.group.life, timeout)
	defer cancel()
	*reply, err = method.Call(ctx, t.group.endpoint, string(to), request)
	return err
}

// AppendEntries keeps trying while this member leads, because after a run of
// failures raft would leave a returning follower stale for ten seconds.
func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	<-t.started
	f := t.follower(string(id))
	if isHeartbeat(request) {
		pause(t.group.life, untilBeat(time.Now(), f.current().contact), nil)
	}
	timeout := promptTimeout + time.Duration(trim(request))*slowestByte
	for {
		var reply appendReply
		err := send(t, callAppend, id, timeout, request, &reply)
		f.record(request, reply, err)
		if err == nil {
			*response = reply.Response
			t.announceTo(f)
			return nil
		}
		if errors.Is(err, errCannotWrite) {
			pause(t.group.life, electionTimeout, nil)
		}
		if isHeartbeat(request) || !t.awaitContact(f, request.Term) {
			return err
		}
	}
}

// untilBeat is how long a heartbeat may wait to leave together with those of every
// other follower and group. Raft sends each on a random timer of its own, and waking
// for them is most of an idle leader's work. None leaves over a beat after the last answer.
func untilBeat(now, answered time.Time) time.Duration {
	wait := beat - time.Duration(now.UnixNano())%beat
	if now.Sub(answered)+wait > beat {
		return 0
	}
	return wait
}

// trim cuts a request down to appendBytes and returns its size. Raft reads the
// request back to learn what was sent, and follows up with the rest.
func trim(request *raft.AppendEntriesRequest) (size int) {
	for i, entry := range request.Entries {
		if i > 0 && size+len(entry.Data) > appendBytes {
			request.Entries = request.Entries[:i]
			break
		}
		size += len(entry.Data)
	}
	// A follower would otherwise commit stale entries of its own beyond these.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(request.Entries)))
	return size
}

// awaitContact waits for the follower's next answer to a heartbeat. It is false
// once raft has no more reason to reach it.
func (t *transport) awaitContact(f *follower, term uint64) bool {
	g := t.group
	answered := f.answered.wait()
	for g.leadsIn(term) && g.replicatesTo(raft.ServerID(f.id)) && pause(g.life, electionTimeout, answered) {
		select {
		case <-answered:
			return true
		default:
		}
	}
	return false
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return send(t, callVote, id, promptTimeout, request, response)
}

func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return send(t, callPreVote, id, promptTimeout, request, response)
}

func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return send(t, callTimeoutNow, id, promptTimeout, request, response)
}

func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, content io.Reader) error {
	<-t.started
	return t.sendSnapshot(t.follower(string(id)), request, response, content)
}

// AppendEntriesPipeline declines: a follower writes one batch at a time anyway.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) Consumer() <-chan raft.RPC                    { return t.inbox }
func (t *transport) LocalAddr() raft.ServerAddress                { return raft.ServerAddress(t.group.id) }
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC))    { t.heartbeat.Store(&handle) }
func (t *transport) DecodePeer(address []byte) raft.ServerAddress { return raft.ServerAddress(address) }

func (t *transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}
