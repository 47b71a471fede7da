//go:build unix && !linux

package bridge

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func yield() { runtime.Gosched() }

func rawPoll(*unix.PollFd) {}
