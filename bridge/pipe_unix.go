//go:build unix

package bridge

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pollFor    = time.Millisecond
	maxBackoff = 512
)

// newPipe keeps clear of Go's poller, which would wake a thread for every frame.
func newPipe() (r, w *os.File, err error) {
	var fds [2]int
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(fds[:]); err != nil {
		return nil, nil, err
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "pipe"), os.NewFile(uintptr(fds[1]), "pipe"), nil
}

// pipe is our end of a pipe to a child. It blocks only until its limit is exceeded.
type pipe struct {
	file    *os.File
	fd      int
	limit   *waitLimit
	watched [1]unix.PollFd

	mode    waitMode
	backoff float64
	skips   int
}

func watchPipe(file *os.File, p *waitLimit) *pipe {
	fd := int(file.Fd())
	_ = unix.SetNonblock(fd, true) // This cannot fail on an open pipe.
	return &pipe{file: file, fd: fd, limit: p}
}

// expect waits briefly for a reply, in the cheapest way that the cores allow.
func (p *pipe) expect() {
	switch p.mode {
	case waitBySpinning:
		p.spin(pollFor)
	case waitByPolling:
		p.watched[0] = unix.PollFd{Fd: int32(p.fd), Events: unix.POLLIN}
		rawPoll(&p.watched[0])
	case waitByBlocking:
	}
}

// spin reports whether a message comes within the patience, since waking a thread costs
// more than a step. Each miss doubles the number of messages for which it does not try,
// so slow envs and busy machines cost next to no spinning.
func (p *pipe) spin(patience time.Duration) bool {
	if p.skips > 0 {
		p.skips--
		return false
	}
	for start := time.Now(); !p.ready(unix.POLLIN, 0); {
		yield()
		if time.Since(start) > patience {
			p.backoff = min(2*p.backoff+1, maxBackoff)
			p.skips = int(p.backoff) - 1
			return false
		}
	}
	p.backoff *= 0.9
	return true
}

func (p *pipe) ready(event int16, limit time.Duration) bool {
	p.watched[0] = unix.PollFd{Fd: int32(p.fd), Events: event}
	n, _ := unix.Poll(p.watched[:], int(limit.Milliseconds()))
	return n > 0
}

// await looks once more before it gives up: what a worker wrote before it
// exited, or while this process was suspended, still counts.
func (p *pipe) await(event int16) error {
	for !p.ready(event, checkEvery) {
		if err := p.limit.exceeded(); err != nil && !p.ready(event, 0) {
			return err
		}
	}
	return nil
}

func (p *pipe) Read(buf []byte) (int, error) {
	for {
		n, err := unix.Read(p.fd, buf)
		switch {
		case n > 0:
			return n, nil
		case err == nil:
			return 0, io.EOF
		case errors.Is(err, unix.EAGAIN):
			err = p.await(unix.POLLIN)
		}
		if ignore(err, unix.EINTR) != nil {
			return 0, err
		}
	}
}

func (p *pipe) write(data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(p.fd, data)
		data = data[max(n, 0):]
		if errors.Is(err, unix.EAGAIN) {
			err = p.await(unix.POLLOUT)
		}
		if ignore(err, unix.EINTR) != nil {
			return err
		}
	}
	return nil
}

func (p *pipe) close() { _ = p.file.Close() }
