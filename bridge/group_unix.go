//go:build unix

package bridge

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript ends its process group once its input closes, which happens only
// if we die. It must be a process of its own: no thread of the worker can run
// while an env is stuck in C with the interpreter's lock.
const guardScript = `trap '' HUP INT TERM; read -r _; kill -TERM 0; sleep 3; kill -KILL 0`

// processGroup holds a worker and all the processes that it starts. It also keeps
// a terminal's Ctrl-C from them.
type processGroup struct {
	group int
	guard *exec.Cmd
}

// start runs the worker. The guard holds its output open, so that an env that
// prints while it closes is not cut short by our death.
func (f *processGroup) start(worker *exec.Cmd, output *os.File) error {
	worker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := worker.Start(); err != nil {
		return err
	}
	f.group = worker.Process.Pid
	guard := exec.Command("/bin/sh", "-c", guardScript, "gymbridge-guard")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: f.group}
	guard.ExtraFiles = []*os.File{output}
	// Without a shell, a worker still leaves when it next reads or writes.
	if _, err := guard.StdinPipe(); err == nil && guard.Start() == nil {
		f.guard = guard
	}
	// Handing a file to a child makes it blocking, and so deaf to Close.
	if conn, err := output.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.SetNonblock(int(fd), true) })
	}
	return nil
}

func (f *processGroup) interrupt(worker *os.Process) bool { return worker.Signal(unix.SIGTERM) == nil }

func (f *processGroup) kill() {
	if f.guard != nil { // Until the guard is reaped, no other group can get this id.
		_ = unix.Kill(-f.group, unix.SIGKILL)
		_ = f.guard.Wait()
	}
}

// takeStdio moves standard input and output to files of their own. From then
// on the process prints to stderr and reads nothing.
func takeStdio() (in, out *os.File, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	var files [2]*os.File
	for fd, replacement := range []int{int(null.Fd()), unix.Stderr} {
		moved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		if err == nil {
			err = unix.Dup2(replacement, fd)
		}
		if err != nil {
			return nil, nil, err
		}
		files[fd] = os.NewFile(uintptr(moved), "channel")
	}
	return files[0], files[1], nil
}
