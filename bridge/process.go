package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gymbridge/gymbridge/internal/protocol/shim"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// checkEvery is how often a blocked call looks at its context and deadline.
const checkEvery = 20 * time.Millisecond

func findPython(choice string) (string, error) {
	name := shim.Interpreter(choice)
	path, err := exec.LookPath(name)
	if err != nil {
		return "", usage.Errorf("cannot run Python (%w); install Python 3.10 or newer, or name one with --python or $GYMBRIDGE_PYTHON", err)
	}
	return path, nil
}

// process is a link to a Python child, over its standard input and output.
type process struct {
	cmd               *exec.Cmd
	requests, replies *pipe
	reader            *bufio.Reader
	message           []byte
	limit             waitLimit
	output            *stderrTail
	printed           *os.File      // the child's stderr
	drained           chan struct{} // closed once printed is read to its end
	exited            chan struct{}
	group             processGroup
	closed            bool
}

// waitMode is how we begin to wait for a reply.
type waitMode int

const (
	waitBySpinning waitMode = iota // with a core to spare
	waitByPolling                  // with a core for each worker
	waitByBlocking                 // with more workers than cores
)

func chooseWaitMode(workers, cores int) waitMode {
	switch {
	case workers < cores:
		return waitBySpinning
	case workers == cores:
		return waitByPolling
	}
	return waitByBlocking
}

// waitLimit tells a blocked pipe when to give up.
type waitLimit struct {
	ctx      context.Context
	deadline time.Time
	exited   <-chan struct{}
}

func (p *waitLimit) exceeded() error {
	select {
	case <-p.exited: // the env's own children may keep the pipe open
		return io.EOF
	default:
	}
	if time.Now().After(p.deadline) {
		return os.ErrDeadlineExceeded
	}
	return p.ctx.Err()
}

func startProcess(ctx context.Context, python string, output io.Writer, mode waitMode) (link, error) {
	args, program := shim.Worker()
	p := &process{
		cmd: exec.Command(python, args...), output: &stderrTail{next: output},
		drained: make(chan struct{}), exited: make(chan struct{}),
	}
	if err := p.start(); err != nil {
		return nil, usage.Errorf("cannot run %s: %w", python, err)
	}
	p.limit = waitLimit{ctx, time.Now().Add(startAllowance), p.exited}
	_ = p.requests.write(program) // If this fails, the missing greeting gives the better error.
	if err := p.awaitGreeting(); err != nil {
		p.close(0)
		if ctx.Err() != nil || errors.Is(err, ErrSetup) {
			return nil, cmp.Or(ctx.Err(), err)
		}
		return nil, usage.Errorf("%s did not start as Python 3.10 or newer (%v)%s", python, p.cmd.ProcessState, p.output.lastLines())
	}
	p.replies.mode = mode
	return p, nil
}

func (p *process) start() error {
	stdin, requests, err1 := newPipe()
	replies, stdout, err2 := newPipe()
	printed, stderr, err3 := os.Pipe()
	defer closeFiles(stdin, stdout, stderr)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = stdin, stdout, stderr
	// A fixed hash seed gives sets one order in every worker. The user's own
	// setting comes later, and so wins.
	p.cmd.Env = slices.DeleteFunc(append([]string{"PYTHONHASHSEED=0"}, os.Environ()...), func(entry string) bool {
		return strings.HasPrefix(entry, tokenVariable+"=")
	})
	err := cmp.Or(err1, err2, err3)
	if err == nil {
		err = p.group.start(p.cmd, printed)
	}
	if err != nil {
		closeFiles(requests, replies, printed)
		return err
	}
	p.requests, p.replies, p.printed = watchPipe(requests, &p.limit), watchPipe(replies, &p.limit), printed
	p.reader = bufio.NewReaderSize(p.replies, 64<<10)
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
	}()
	go func() {
		defer close(p.drained)
		_, _ = io.Copy(p.output, printed)
	}()
	return nil
}

func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// awaitGreeting passes on what a launcher script or sitecustomize printed
// before the worker could take the channel.
func (p *process) awaitGreeting() error {
	for {
		line, err := p.reader.ReadSlice('\n')
		if _, reason, found := bytes.Cut(line, []byte(wire.Unable)); found {
			return usage.Errorf("%s", bytes.TrimSpace(reason))
		}
		line, ready := bytes.CutSuffix(line, []byte(wire.Ready+"\n"))
		_, _ = p.output.Write(line)
		if ready {
			return nil
		}
		if err == nil || errors.Is(err, bufio.ErrBufferFull) {
			err = cmp.Or(p.limit.ctx.Err(), ignore(p.limit.exceeded(), io.EOF))
		}
		if err != nil {
			return err
		}
	}
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func (p *process) send(ctx context.Context, deadline time.Time, frame []byte) error {
	p.limit.ctx, p.limit.deadline = ctx, deadline
	if err := p.requests.write(frame); gaveUp(ctx, err) {
		return err
	}
	return nil // If the worker has exited, receive reports why.
}

func gaveUp(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded))
}

func (p *process) receive(ctx context.Context, deadline time.Time) (_ []byte, err error) {
	p.limit.ctx, p.limit.deadline = ctx, deadline
	p.replies.expect()
	p.message, err = wire.ReadFrame(p.reader, p.message)
	if err == nil || gaveUp(ctx, err) || errors.Is(err, wire.ErrMalformed) {
		return p.message, err
	}
	p.close(stopGrace)
	return nil, fmt.Errorf("died (%v)%s", p.cmd.ProcessState, p.output.lastLines())
}

func (p *process) interrupt() bool { return p.group.interrupt(p.cmd.Process) }

func (p *process) close(grace time.Duration) {
	if p.closed {
		return
	}
	p.closed = true
	p.requests.close()
	p.replies.close()
	waitFor(p.exited, grace)
	p.group.kill()
	_ = p.cmd.Process.Kill()
	<-p.exited
	waitFor(p.drained, time.Second) // A daemon that left the group may keep stderr open.
	_ = p.printed.Close()
	<-p.drained
}

func waitFor(done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-time.After(limit):
	}
}

// stderrTail passes output on and remembers its end.
type stderrTail struct {
	next io.Writer
	mu   sync.Mutex
	last []byte
}

func (t *stderrTail) Write(text []byte) (int, error) {
	const kept = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, text...)
	t.last = slices.Delete(t.last, 0, max(len(t.last)-kept, 0))
	_, _ = t.next.Write(text) // A broken terminal must not block the env.
	return len(text), nil
}

// lastLines returns the last lines, as the end of an error message.
func (t *stderrTail) lastLines() string {
	const shown = 20
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.last), "?"))
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	return "; the last of its output:\n" + strings.Join(lines[max(len(lines)-shown, 0):], "\n")
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(text)
}
