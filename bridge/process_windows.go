package bridge

import (
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

func newPipe() (r, w *os.File, err error) { return os.Pipe() }

// pipe is our end of a pipe to a child. Anonymous pipes have no deadlines, so
// each call runs in a goroutine, which ends at the latest with the child.
type pipe struct {
	file  *os.File
	limit *waitLimit
	mode  waitMode
}

func watchPipe(file *os.File, p *waitLimit) *pipe { return &pipe{file: file, limit: p} }

func (p *pipe) expect() {}

func (p *pipe) Read(buf []byte) (int, error) { return p.await(p.file.Read, buf) }

func (p *pipe) write(data []byte) error {
	_, err := p.await(p.file.Write, data)
	return err
}

func (p *pipe) await(call func([]byte) (int, error), buf []byte) (int, error) {
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = call(buf)
		done <- err
	}()
	for {
		spent := p.limit.exceeded()
		select {
		case err := <-done:
			return n, err
		case <-time.After(checkEvery):
			if spent != nil {
				return 0, spent
			}
		}
	}
}

func (p *pipe) close() { _ = p.file.Close() }

// processGroup is a worker and all that it starts: a job, which the system ends when
// its handle closes, and so also when we die.
type processGroup struct{ job windows.Handle }

func (f *processGroup) start(worker *exec.Cmd, _ *os.File) (err error) {
	if f.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(f.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		worker.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
		err = worker.Start()
	}
	if err != nil {
		f.kill()
		return err
	}
	// Outside the job, a worker still leaves when it next reads or writes.
	_ = worker.Process.WithHandle(func(handle uintptr) {
		_ = windows.AssignProcessToJobObject(f.job, windows.Handle(handle))
	})
	return nil
}

// interrupt has no signal to send. Closing the pipes stops a worker after its step.
func (f *processGroup) interrupt(*os.Process) bool { return false }

func (f *processGroup) kill() { _ = windows.CloseHandle(f.job) }

// takeStdio returns standard input and output, and points the process's own
// printing at stderr.
func takeStdio() (in, out *os.File, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	in, out, os.Stdin, os.Stdout = os.Stdin, os.Stdout, null, os.Stderr
	return in, out, windows.SetStdHandle(windows.STD_OUTPUT_HANDLE, windows.Handle(os.Stderr.Fd()))
}
