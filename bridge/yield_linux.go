package bridge

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// yield offers the core to another process, such as the worker that we await.
func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// rawPoll blocks briefly without telling Go's scheduler. If all its threads blocked
// in the usual way, it would interrupt the workers every 20 µs to check on them.
func rawPoll(fd *unix.PollFd) {
	limit := unix.NsecToTimespec(int64(5 * time.Millisecond))
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(fd)), 1, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
}
