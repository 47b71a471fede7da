package bridge

import (
	"bufio"
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// requestPatience is how long a server spins for its parent's next request.
// After a longer pause, the time that it takes to wake matters little.
const requestPatience = 250 * time.Microsecond

// stdioQueue returns the queue of a parent's requests. Its receiver reads them itself, since
// to get one from another goroutine takes several times as long as a step of a small env.
func stdioQueue(ctx context.Context, in *os.File) (*queue, error) {
	stopped, stop, err := newPipe()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = stop.Close() })
	input, reader := &pipe{fd: int(in.Fd())}, bufio.NewReaderSize(in, 64<<10)
	// await blocks until the input has the event or is closed, or until ctx ends.
	await := func(event int16) error {
		fds := [...]unix.PollFd{{Fd: int32(input.fd), Events: event}, {Fd: int32(stopped.Fd()), Events: unix.POLLIN}}
		for ctx.Err() == nil && fds[0].Revents == 0 {
			if _, err := unix.Poll(fds[:], -1); err != nil && !errors.Is(err, unix.EINTR) {
				return err
			}
		}
		return ctx.Err()
	}
	q := &queue{gone: make(chan struct{}), stop: cancel}
	go func() { // This notices that the parent has left, even while an env is stuck.
		defer close(q.gone)
		_ = await(unix.POLLRDHUP)
	}()
	var message []byte
	q.direct = func() (_ []byte, err error) {
		if err = ctx.Err(); err == nil && reader.Buffered() == 0 && !input.spin(requestPatience) {
			err = await(unix.POLLIN)
		}
		if err == nil {
			message, err = wire.ReadFrame(reader, message)
		}
		return message, err
	}
	return q, nil
}
