//go:build unix

package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

// hungUp reports, without writing, whether the other end of a pipe or socket is closed.
func hungUp(file *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
