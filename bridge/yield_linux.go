package bridge

import "golang.org/x/sys/unix"

// yield offers the core to another process, such as the worker that we await.
func yield() { _, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
