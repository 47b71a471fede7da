package bridge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

const (
	// closeGrace is how long envs may take to close.
	closeGrace = 10 * time.Second
	// stopGrace is how long an interrupted worker has before it is killed.
	stopGrace = 3 * time.Second
)

// link carries messages to one worker. A call that outlasts its deadline
// returns [os.ErrDeadlineExceeded].
type link interface {
	send(ctx context.Context, deadline time.Time, frame []byte) error
	// receive returns a message that is valid until its next call.
	receive(ctx context.Context, deadline time.Time) ([]byte, error)
	// interrupt asks a busy worker to give up, and reports whether it could ask.
	interrupt() bool
	// close waits up to grace for the worker to leave, then ends it. It may be repeated.
	close(grace time.Duration)
}

// worker is the client's view of a process or connection, which holds the
// envs from ≤ i < to.
type worker struct {
	link     link
	url      string // empty for a local process
	from, to int
	encoder  *wire.Encoder
	decoder  *wire.Decoder
	requests []wire.Type    // the optional ones that its envs have a use for
	pairs    wire.GoalPairs // memory for a request

	tried    bool      // a trial has played its envs
	pending  wire.Type // the request that awaits its reply, if any
	timeout  time.Duration
	deadline time.Time
	finished bool // it has sent its last message
	broken   error
	failure  error // a failure that the next reply is to report
}

func (w *worker) String() string {
	held := fmt.Sprintf("envs %d to %d", w.from, w.to-1)
	if w.to == w.from+1 {
		held = fmt.Sprintf("env %d", w.from)
	}
	if w.url != "" {
		return fmt.Sprintf("%s (%s)", w.url, held)
	}
	return "the Python worker of " + held
}

// takes reports whether the worker's envs have a use for an optional request.
func (w *worker) takes(t wire.Type) bool { return slices.Contains(w.requests, t) }

// origin is the prefix of an error about one of the worker's envs.
func (w *worker) origin() string {
	if w.url == "" {
		return ""
	}
	return w.url + ": "
}

// call makes a request that is off the hot path, and decodes its reply.
func (w *worker) call(ctx context.Context, t wire.Type, body, reply any, timeout time.Duration) error {
	if err := w.ask(ctx, t, body, timeout); err != nil {
		return err
	}
	if err := w.await(ctx); err != nil {
		return err
	}
	return w.explain(ctx, w.decoder.Body(reply))
}

func (w *worker) ask(ctx context.Context, t wire.Type, body any, timeout time.Duration) error {
	frame, err := w.encoder.Message(t, body)
	if err != nil {
		return usage.Mark(err)
	}
	return w.send(ctx, t, frame, timeout)
}

func (w *worker) send(ctx context.Context, t wire.Type, frame []byte, timeout time.Duration) error {
	if w.failure != nil {
		return w.failure
	}
	w.pending, w.timeout, w.deadline = t, timeout, time.Now().Add(timeout)
	return w.explain(ctx, w.link.send(ctx, w.deadline, frame))
}

// await leaves the decoder at the body of the pending reply.
func (w *worker) await(ctx context.Context) error {
	if w.failure != nil {
		return w.failure
	}
	err := w.explain(ctx, w.receive(ctx, w.deadline))
	if err == nil {
		w.pending = ""
	}
	return err
}

func (w *worker) receive(ctx context.Context, deadline time.Time) error {
	message, err := w.link.receive(ctx, deadline)
	if err != nil {
		return err
	}
	return w.decoder.Reply(message, w.pending)
}

// explain words a failure for the user.
func (w *worker) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		w.finished = true
		return w.report(refusal)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return w.timedOut(ctx)
	case errors.Is(err, wire.ErrMalformed):
		return fmt.Errorf("%s sent a %w", w, err)
	}
	w.finished = true
	return fmt.Errorf("%s %w", w, err)
}

func (w *worker) report(e *wire.Error) error {
	text := strings.TrimSpace(e.Message + "\n" + e.Traceback)
	switch {
	case e.Kind == wire.KindSetup:
		return usage.Errorf("%s%s", w.origin(), text)
	case e.Env != nil:
		err := fmt.Errorf("%senv %d, %s: %s", w.origin(), w.from+*e.Env, e.During, text)
		if e.Drew {
			return fmt.Errorf("%w\n%w. If they name a file or a port, set task_seed=none", err, vecenv.ErrSameDraws)
		}
		return err
	}
	return fmt.Errorf("%s: %s", w, text)
}

// timedOut ends a worker that missed its deadline, having asked where it is stuck.
func (w *worker) timedOut(ctx context.Context) error {
	what := fmt.Sprintf("no answer to %s within %v, so the worker was stopped; if the env is just slow, raise --step-timeout", w.pending, w.timeout)
	if w.pending == wire.TypeClose {
		what = fmt.Sprintf("close took more than %v, so the worker was killed", w.timeout)
	}
	report, grace := &wire.Error{}, time.Duration(0)
	if w.pending != wire.TypeClose && w.link.interrupt() {
		if stopped, ok := errors.AsType[*wire.Error](w.receive(ctx, time.Now().Add(stopGrace))); ok {
			report, grace = stopped, stopGrace
		}
	}
	w.finished = true
	w.link.close(grace)
	report.Kind, report.Message = wire.KindStopped, what
	if w.pending == wire.TypeOpen && report.Env != nil && *report.Env > 0 {
		report.Message += "; if it cannot open beside another copy, set isolate=always"
		return w.report(report)
	}
	return usage.As(errHangsAlone, w.report(report))
}

func (w *worker) close() (err error) {
	grace := closeGrace
	switch {
	case w.link == nil:
		return nil
	case w.finished:
	case w.pending == "":
		err = w.call(context.Background(), wire.TypeClose, nil, new(any), closeGrace)
		grace = stopGrace
	case w.url != "":
		grace = 0 // A server stops the envs itself when the link drops.
	default:
		w.link.interrupt()
		grace = stopGrace
	}
	w.link.close(grace)
	w.link = nil
	return err
}
