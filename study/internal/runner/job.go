package runner

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/traced"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// orphanGrace is how long a worker may take to save once its pool has died.
const orphanGrace = 10 * time.Second

// job is a run whose turn has come, with its own copy of the config.
type job struct {
	Run
	config *experiment.Config
}

// request is a job as a worker reads it, on its first line of input. A second line asks it to save and stop.
type request struct {
	Dir string `json:"dir"`
	// Config is a whole config.yaml.
	Config string `json:"config"`
	Until  int    `json:"until,omitempty"`
}

func (j job) request() request {
	return request{j.Folder.Dir, string(values.Of(j.config).YAML()), j.Until}
}

// Wrapper is called in place of training a run, and calls train.
type Wrapper = func(ctx context.Context, opts experiment.Options, train func(experiment.Options) (*experiment.Result, error)) error

// do begins or resumes the run, through wrap unless that is nil. Its error has no advice on resuming,
// since a sweep resumes by itself, and resume would take a trial past the step at which it is judged.
func (r request) do(ctx context.Context, wrap Wrapper, log io.Writer, progress func(steps int)) (err error) {
	opts := experiment.Options{Dir: r.Dir, Log: log, Progress: func(p experiment.Progress) { progress(p.Steps) }}
	opts.Hook = func(e experiment.Event) error {
		if r.Until > 0 && e.Step >= r.Until {
			return experiment.ErrStop
		}
		return nil
	}
	if wrap == nil {
		_, err = r.train(ctx, opts)
	} else {
		err = wrap(ctx, opts, func(opts experiment.Options) (*experiment.Result, error) { return r.train(ctx, opts) })
	}
	if failure, ok := errors.AsType[*experiment.RunError](err); ok {
		if err = failure.Err; store.At(r.Dir).Has(store.CheckpointFile) {
			fmt.Fprintln(log, "The run is saved at step", failure.SavedAt)
		}
	}
	return err
}

func (r request) train(ctx context.Context, opts experiment.Options) (*experiment.Result, error) {
	config, err := experiment.ParseConfig([]byte(r.Config))
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	if !store.At(r.Dir).Has(store.ConfigFile) {
		if hasModules(config) {
			config.Traced = traced.NewLibrary(nil, opts.Log)
			if err := config.Traced.Read(store.At(r.Dir).Path(traced.File)); err != nil {
				return nil, err
			}
		}
		return experiment.Train(ctx, config, opts)
	}
	changes := []string{fmt.Sprint("steps=", config.Steps), fmt.Sprint("time=", config.Time), fmt.Sprint("eval_every=", config.EvalEvery)}
	for _, field := range values.Of(config).FreeInSweep() {
		changes = append(changes, field.Key+"="+values.Typed(field))
	}
	return experiment.Resume(ctx, opts, changes...)
}

// share returns the number of this machine's cores that each run gets.
func (p *Pool) share() int { return max(runtime.GOMAXPROCS(0)/p.Jobs, 1) }

// Recover calls f, which runs a user's code, and returns a panic as an error. The stack goes to log.
func Recover(log io.Writer, f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			firstLine, _, _ := strings.Cut(fmt.Sprint(cause), "\n")
			err = fmt.Errorf("%w: %s", errPanicked, firstLine)
			fmt.Fprintf(log, "%v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}

var errPanicked = errors.New("it panicked")

// trainHere trains a run in this process.
func (p *Pool) trainHere(ctx context.Context, j job, log *os.File, progress func(steps int)) error {
	if c := j.config; p.Jobs > 1 { // By default a run would take all the cores.
		c.Threads = cmp.Or(c.Threads, p.share())
		if len(c.Remote) == 0 {
			c.Workers = cmp.Or(c.Workers, p.share())
		}
	}
	err := Recover(log, func() error { return j.request().do(ctx, nil, log, progress) })
	if err != nil {
		fmt.Fprintln(log, err)
	}
	return err
}

// event is a line that a worker writes. Any other line comes from a user's main, and goes to the log.
type event struct {
	Steps int    `json:"steps,omitempty"`
	Error string `json:"error,omitempty"`
	// Diverged and DiskFull give the kind of the error.
	Diverged bool `json:"diverged,omitempty"`
	DiskFull bool `json:"disk_full,omitempty"`
}

// IsDiskFull reports whether a run failed because there was no room for its files.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// handle passes on the event's progress, and returns its error, if it has one.
func (e event) handle(progress func(steps int)) error {
	if e.Steps > 0 {
		progress(e.Steps)
	}
	switch err := errors.New(e.Error); {
	case e.Error == "":
		return nil
	case e.Diverged:
		return usage.As(algos.ErrNotFinite, err)
	case e.DiskFull:
		return usage.As(syscall.ENOSPC, err)
	default:
		return err
	}
}

// trainInWorker trains a run in a child process, which calls [Work].
func (p *Pool) trainInWorker(ctx context.Context, j job, log *os.File, progress func(steps int)) error {
	cmd := exec.Command(p.Worker[0], p.Worker[1:]...)
	cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", max(p.share(), j.config.Threads))) // Threads and Python workers both follow it.
	cmd.Stderr = log
	input, err1 := cmd.StdinPipe()
	output, err2 := cmd.StdoutPipe()
	if err := cmp.Or(err1, err2, cmd.Start()); err != nil {
		return err
	}
	_ = json.NewEncoder(input).Encode(j.request()) // If the worker has left, Wait tells why.
	defer context.AfterFunc(ctx, func() { _, _ = io.WriteString(input, "stop\n") })()
	var failure error
	for lines := bufio.NewReader(output); ; {
		var e event
		if line, _ := lines.ReadBytes('\n'); len(line) == 0 {
			break
		} else if json.Unmarshal(line, &e) != nil {
			_, _ = log.Write(line)
		}
		failure = cmp.Or(e.handle(progress), failure)
	}
	if err := cmd.Wait(); err != nil {
		return cmp.Or(failure, fmt.Errorf("its process died (%w)", err))
	}
	return failure
}

// Work is the other side of trainInWorker. It saves and stops if its input ends, as it does when the pool dies.
func Work(ctx context.Context, wrap Wrapper) error {
	input := bufio.NewReader(os.Stdin)
	var r request
	if line, _ := input.ReadBytes('\n'); json.Unmarshal(line, &r) != nil {
		return fmt.Errorf("a worker takes its run from a sweep or a study; start one, as with `%s sweep`", usage.Program())
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		_, _ = input.ReadByte()
		stop(errors.New("stopped with the sweep"))
		_, _ = io.Copy(io.Discard, input)
		time.Sleep(orphanGrace)
		os.Exit(1)
	}()
	events := json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // What a user's env or learner prints belongs in the log.
	lock := newLock(filepath.Dir(r.Dir), jobsLock)
	defer lock.Close()
	_, _ = lock.TryRLockContext(ctx, lockPoll) // The pool has warned of a folder without locks.
	err := r.do(ctx, wrap, os.Stderr, func(steps int) { _ = events.Encode(event{Steps: steps}) })
	if err != nil {
		_ = events.Encode(event{Error: err.Error(), Diverged: errors.Is(err, algos.ErrNotFinite), DiskFull: IsDiskFull(err)})
	}
	return err
}
