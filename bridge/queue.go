package bridge

import (
	"context"
	"net"
	"os"
	"time"
)

// queue reads a peer's messages in a goroutine. It thus answers pings, and notices
// that the peer has left, however long its owner computes.
type queue struct {
	messages chan []byte
	gone     chan struct{} // It is closed when reading has ended, after err is set.
	err      error
	stop     context.CancelFunc
	timer    *time.Timer
	// direct, if set, reads in the receiver's own goroutine. It has no deadline.
	direct func() ([]byte, error)
}

// newQueue calls read until it fails. Read may reuse the buffer that it is given.
func newQueue(read func(buf []byte) ([]byte, error)) *queue {
	ctx, stop := context.WithCancel(context.Background())
	q := &queue{messages: make(chan []byte), gone: make(chan struct{}), stop: stop, timer: time.NewTimer(time.Hour)}
	go func() {
		defer close(q.gone)
		var buffers [2][]byte // One fills while the receiver still holds the other.
		for turn := 0; q.err == nil; turn = 1 - turn {
			if buffers[turn], q.err = read(buffers[turn]); q.err != nil {
				return
			}
			select {
			case q.messages <- buffers[turn]:
			case <-ctx.Done():
				q.err = lostLink(net.ErrClosed)
			}
		}
	}()
	return q
}

func (q *queue) receive(ctx context.Context, deadline time.Time) ([]byte, error) {
	if q.direct != nil {
		return q.direct()
	}
	q.timer.Reset(time.Until(deadline))
	for late := false; ; late = true {
		select {
		case message := <-q.messages:
			return message, nil
		case <-q.gone:
			return nil, q.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.timer.C:
			if late {
				return nil, os.ErrDeadlineExceeded
			}
			q.timer.Reset(checkEvery) // A reply may have come while this process was suspended.
		}
	}
}
