package dataplane

import (
	"context"
	"errors"
	"sync"

	"github.com/gammazero/deque"
)

const (
	// A reader holds this many records at first, and more as they are delivered,
	// so that a thousand queues behind an outage cost little memory.
	minReadAhead = 64
	// maxReadAhead also bounds what a crash can cause to be sent twice.
	maxReadAhead = 4096
	readBytes    = 1 << 20
	readerBudget = 16 << 20
)

// queueReader is the source that drains one queue of the outbox.
type queueReader struct {
	outboxSide
	store Outbox
	queue string
}

func (*queueReader) Traits() Traits {
	return Traits{Redelivers: true, Overflow: OverflowWait, MemoryBudget: readerBudget, patient: true}
}

// cursor is a reader's place in its queue. It outlives a connection for as long as the lease's token does.
type cursor struct {
	token uint64
	// advanced wakes the completer, and room the reader.
	advanced, room signal
	// Records up to suspect may have been sent by an earlier owner.
	suspect uint64

	mu sync.Mutex
	// open holds the records that have been read, back to the oldest that is not settled.
	open deque.Deque[*bookmark]
	// Records have been read up to read, settled up to settled, and removed up to completed.
	read, settled, completed uint64
	ahead                    int
	declined                 bool
}

// bookmark stands for a record without keeping it in memory.
type bookmark struct {
	cursor         *cursor
	number         uint64
	done, declined bool
}

func (b *bookmark) Settle(err error) {
	c := b.cursor
	c.mu.Lock()
	defer c.mu.Unlock()
	b.done, b.declined, c.declined = err == nil, err != nil, c.declined || err != nil
	if c.open.Front() != b || !b.done {
		return
	}
	for c.open.Len() > 0 && c.open.Front().done {
		c.settled, c.ahead = c.open.PopFront().number, min(c.ahead+1, maxReadAhead)
	}
	c.advanced.raise()
}

func (r *queueReader) Connect(ctx context.Context, link Link) (Conn, error) {
	if r.store == nil {
		return nil, errNoOutbox
	}
	c := &readerConn{queueReader: r, inlet: link.Inlet, lost: make(chan error, 2)}
	if previous, ok := link.Previous.(*readerConn); ok && previous.resumable(link.Token) {
		c.cursor = previous.cursor
	} else {
		claim, err := r.store.Claim(ctx, r.queue, link.Token)
		if err != nil {
			return nil, err
		}
		at := claim.Completed
		c.cursor = &cursor{token: link.Token, advanced: newSignal(), room: newSignal(), read: at, settled: at, completed: at, ahead: minReadAhead}
		if claim.Interrupted {
			c.suspect = min(claim.Last, at+maxReadAhead)
		}
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.advanced.raise()
	c.work(c.complete)
	return c, nil
}

type readerConn struct {
	*queueReader
	*cursor
	inlet   Inlet
	lost    chan error
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	// starting guards reading, and orders its start with Close.
	starting sync.Mutex
	reading  bool
	// finished is true once the store has been told that this claim is over.
	finished bool
}

func (c *readerConn) resumable(token uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.token == token && !c.declined && !c.finished
}

func (c *readerConn) work(step func() error) {
	c.workers.Go(func() {
		for c.life.Err() == nil {
			if err := step(); err != nil {
				c.lost <- err
				return
			}
		}
	})
}

func (c *readerConn) await(s signal) {
	select {
	case <-s:
	case <-c.life.Done():
	}
}

// storedArrival keeps all that a record needs in one allocation.
type storedArrival struct {
	Arrival
	from     origin
	captured storedCaptures
}

func (c *readerConn) readBatch() error {
	c.mu.Lock()
	after, room := c.read, c.ahead-int(c.read-c.completed)
	c.mu.Unlock()
	if room <= 0 {
		c.await(c.room)
		return nil
	}
	records, err := c.store.Read(c.life, c.queue, after, room, readBytes)
	if err != nil {
		return err
	}
	via, batch := []uint32{TagOf(c.queue)}, make([]*Arrival, len(records))
	for i, record := range records {
		a := &storedArrival{}
		switch a.Message, a.captured, err = decodeRecord(record.Data); {
		case err == nil:
			a.Via = via
		case errors.Is(err, errDamagedMessage):
			a.Payload = record.Data // with no tag, it is dead-lettered as it is
		default:
			return err
		}
		if record.Number <= c.suspect {
			a.Message = *a.with(possibleDuplicate)
		}
		a.from = origin{filter: &a.captured, queue: c.queue}
		a.origin, a.Settler = &a.from, &bookmark{cursor: c.cursor, number: record.Number}
		batch[i] = &a.Arrival
	}
	c.mu.Lock()
	for _, a := range batch {
		c.open.PushBack(a.Settler.(*bookmark))
	}
	c.read = records[len(records)-1].Number
	c.mu.Unlock()
	c.inlet.Deliver(batch...)
	return nil
}

func (c *readerConn) complete() error {
	c.await(c.advanced)
	c.mu.Lock()
	through, due := c.settled, c.settled > c.completed
	c.mu.Unlock()
	if !due {
		return nil
	}
	if err := c.store.Complete(c.life, c.queue, c.token, through, false); err != nil {
		return err
	}
	c.mu.Lock()
	c.completed = through
	c.mu.Unlock()
	c.room.raise()
	return nil
}

func (c *readerConn) Subscribe(_ context.Context, subs []Subscription) []error {
	c.starting.Lock()
	defer c.starting.Unlock()
	if !c.reading && c.life.Err() == nil {
		c.reading = true
		c.work(c.readBatch)
	}
	return make([]error, len(subs))
}

// Unsubscribe reads on, since the whole queue is the backlog of a route that is being removed.
func (c *readerConn) Unsubscribe(ctx context.Context, _ []string) error {
	c.Subscribe(ctx, nil)
	return nil
}

func (c *readerConn) Close(ctx context.Context, _ Farewell) {
	c.starting.Lock()
	c.end()
	c.starting.Unlock()
	c.workers.Wait()
	c.mu.Lock()
	through := c.settled
	c.finished = ctx.Err() == nil && c.open.Index(func(b *bookmark) bool { return !b.declined }) < 0
	c.mu.Unlock()
	if ctx.Err() == nil {
		_ = c.store.Complete(ctx, c.queue, c.token, through, c.finished) // failing only causes duplicates
	}
}

func (c *readerConn) Lost() <-chan error   { return c.lost }
func (*readerConn) SendWindow() int        { return 0 }
func (*readerConn) Send([]*Dispatch) error { return errors.ErrUnsupported }
