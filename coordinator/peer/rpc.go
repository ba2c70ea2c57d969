package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

const (
	// DefaultCallTimeout bounds a call whose context has no deadline.
	DefaultCallTimeout = 10 * time.Second
	// maxIdle is how many connections are kept per member; more are closed.
	maxIdle = 8
)

// Error is an error that keeps its identity across a call. Declare sentinels
// of this type; a handler may wrap them, and errors.Is matches them by code.
type Error struct {
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is reports whether the target has the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

var (
	// ErrNotSent marks a failed call whose handler surely did not run. After
	// any other failure it may have.
	ErrNotSent = errors.New("request not sent")
	// ErrTooLarge means that a request or reply is over MaxMessageBytes.
	ErrTooLarge = &Error{"too_large", "the message is too large for the peer port"}
	// ErrNoMethod means that the member has no handler for the call.
	ErrNoMethod = &Error{"no_method", "the member does not serve this call"}
)

type requestHeader struct {
	Method string
	// Timeout is relative, so that clocks need not agree.
	Timeout time.Duration
}

type handler func(ctx context.Context, from string, body *codec.Decoder) (any, error)

// Method names a call and fixes its types, whose exported fields travel as
// MessagePack. Fields that one side does not know are ignored.
//
//	const status peer.Method[StatusRequest, Status] = "status"
type Method[Request, Reply any] string

// Handle serves the method. Handlers run concurrently; from is the caller's
// authenticated id, and ctx ends when the caller gives up.
func (m Method[Request, Reply]) Handle(e *Endpoint, handle func(ctx context.Context, from string, request Request) (Reply, error)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.handlers[string(m)] = func(ctx context.Context, from string, body *codec.Decoder) (any, error) {
		var request Request
		if err := body.Decode(&request); err != nil {
			return nil, fmt.Errorf("decode %s request: %w", m, err)
		}
		return handle(ctx, from, request)
	}
}

// Call runs the method once on a member, which may be this one.
func (m Method[Request, Reply]) Call(ctx context.Context, e *Endpoint, member string, request Request) (Reply, error) {
	var reply Reply
	err := e.call(ctx, member, string(m), request, &reply)
	return reply, err
}

// Endpoint makes and serves calls on one channel.
type Endpoint struct {
	network  Network
	channel  string
	listener *Listener
	life     context.Context
	end      context.CancelFunc
	serving  sync.WaitGroup

	mu       sync.Mutex
	handlers map[string]handler
	idle     map[string][]*link
}

// NewEndpoint claims a channel of the network.
func NewEndpoint(network Network, channel string) (*Endpoint, error) {
	listener, err := network.Listen(channel)
	if err != nil {
		return nil, err
	}
	e := &Endpoint{network: network, channel: channel, listener: listener, handlers: map[string]handler{}, idle: map[string][]*link{}}
	e.life, e.end = context.WithCancel(context.Background())
	e.serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			e.serving.Go(func() { e.serve(conn) })
		}
	})
	return e, nil
}

// Close fails the calls in progress and waits for the handlers of other
// members' calls to return.
func (e *Endpoint) Close() {
	e.listener.Close()
	e.end()
	e.serving.Wait()
}

// link is a connection that carries one call at a time. It is always being
// read, so a hang-up is noticed while it is idle and while a handler runs.
type link struct {
	conn   Conn
	frames chan *codec.Decoder
	life   context.Context
	end    context.CancelCauseFunc
}

func (e *Endpoint) newLink(conn Conn) *link {
	l := &link{conn: conn, frames: make(chan *codec.Decoder)}
	l.life, l.end = context.WithCancelCause(e.life)
	context.AfterFunc(l.life, func() { _ = conn.Close() })
	go func() {
		defer close(l.frames)
		reader := bufio.NewReader(conn)
		for {
			frame, err := readFrame(reader)
			if err != nil {
				l.end(err)
				return
			}
			select {
			case l.frames <- frame:
			case <-l.life.Done():
				return
			}
		}
	}()
	return l
}

func (e *Endpoint) serve(conn Conn) {
	l := e.newLink(conn)
	defer l.end(nil)
	for request := range l.frames {
		if _, err := conn.Write(e.answer(l.life, conn.Member, request)); err != nil {
			return
		}
	}
}

// answer returns the reply frame, whose header is an *Error or nil.
func (e *Endpoint) answer(ctx context.Context, from string, request *codec.Decoder) []byte {
	var frame []byte
	reply, err := e.dispatch(ctx, from, request)
	if err == nil {
		frame, err = encodeFrame(nil, reply)
	}
	if err != nil {
		failure := Error{Code: "failed", Message: fmt.Sprintf("%.65536s", err)}
		if coded, ok := errors.AsType[*Error](err); ok {
			failure.Code = coded.Code
		}
		frame, _ = encodeFrame(failure, nil) // Two short strings always encode.
	}
	return frame
}

func (e *Endpoint) dispatch(ctx context.Context, from string, request *codec.Decoder) (any, error) {
	var header requestHeader
	if err := request.Decode(&header); err != nil {
		return nil, fmt.Errorf("decode request: %w", err)
	}
	e.mu.Lock()
	handle := e.handlers[header.Method]
	e.mu.Unlock()
	if handle == nil {
		return nil, ErrNoMethod
	}
	ctx, cancel := context.WithTimeout(ctx, header.Timeout)
	defer cancel()
	return handle(ctx, from, request)
}

func (e *Endpoint) call(ctx context.Context, member, method string, request, reply any) error {
	timeout := DefaultCallTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	buffer := requestBuffers.Get().(*[]byte)
	defer requestBuffers.Put(buffer)
	frame, err := encodeFrameInto(buffer, requestHeader{method, timeout}, request)
	if err != nil {
		return notSent(err)
	}
	answer, err := e.exchange(ctx, member, frame)
	if err != nil {
		return fmt.Errorf("call %s on %q: %w", method, member, err)
	}
	var failure *Error
	if err := answer.Decode(&failure); err != nil {
		return fmt.Errorf("decode %s reply: %w", method, err)
	}
	switch {
	case failure == nil:
		return answer.Decode(reply)
	case failure.Is(ErrNoMethod):
		return notSent(failure)
	default:
		return failure
	}
}

func notSent(err error) error { return fmt.Errorf("%w: %w", ErrNotSent, err) }

func (e *Endpoint) exchange(ctx context.Context, member string, frame []byte) (*codec.Decoder, error) {
	switch {
	case e.life.Err() != nil:
		return nil, notSent(net.ErrClosed)
	case ctx.Err() != nil:
		return nil, notSent(ctx.Err())
	case member == e.network.ID():
		ctx, cancel := e.whileOpen(ctx)
		defer cancel()
		return decoderOf(e.answer(ctx, member, decoderOf(frame))), nil
	}
	l, err := e.take(ctx, member)
	if err != nil {
		return nil, notSent(err)
	}
	stop := context.AfterFunc(ctx, func() { l.end(ctx.Err()) })
	defer stop()
	if _, err := l.conn.Write(frame); err != nil {
		l.end(err)
	}
	answer, ok := <-l.frames
	if !ok {
		return nil, context.Cause(l.life)
	}
	if stop() {
		e.keep(l)
	}
	return answer, nil
}

func decoderOf(frame []byte) *codec.Decoder { return decoderFor(frame[lengthBytes:]) }

func (e *Endpoint) whileOpen(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(e.life, cancel)
	return ctx, func() { stop(); cancel() }
}

// take returns a live idle link, or a new one.
func (e *Endpoint) take(ctx context.Context, member string) (*link, error) {
	e.mu.Lock()
	for len(e.idle[member]) > 0 {
		last := len(e.idle[member]) - 1
		l := e.idle[member][last]
		e.idle[member] = e.idle[member][:last]
		if l.life.Err() == nil {
			e.mu.Unlock()
			return l, nil
		}
	}
	e.mu.Unlock()
	ctx, cancel := e.whileOpen(ctx)
	defer cancel()
	conn, err := e.network.Dial(ctx, member, e.channel)
	if err != nil {
		return nil, err
	}
	return e.newLink(conn), nil
}

func (e *Endpoint) keep(l *link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if member := l.conn.Member; len(e.idle[member]) < maxIdle {
		e.idle[member] = append(e.idle[member], l)
	} else {
		l.end(nil)
	}
}
