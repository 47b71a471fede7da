package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"
)

// readerPatience is how long an interrupted command waits for the reader of its output.
const readerPatience = time.Second

var errStalled = errors.New("its reader has stalled")

// output is stdout or stderr. Once ctx has ended, it gives up on a reader that
// has stalled, so that the command can still save its work and exit.
type output struct {
	ctx  context.Context
	file *os.File

	mu      sync.Mutex
	stalled bool
}

func (o *output) Fd() uintptr { return o.file.Fd() }

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stalled {
		return 0, errStalled
	}
	var n int
	done, text := make(chan error, 1), slices.Clone(p) // the write may outlast this call
	go func() {
		var err error
		n, err = o.file.Write(text)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-o.ctx.Done():
	}
	select {
	case err := <-done:
		return n, err
	case <-time.After(readerPatience):
		o.stalled = true
		return 0, errStalled
	}
}

// hasReader is false for a pipe whose reader has left, and for the null device,
// which also stands in for an output that was closed when the command began.
func (o *output) hasReader() bool {
	own, err := o.file.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && (nullErr != nil || !os.SameFile(own, null)) && !hungUp(o.file)
}
