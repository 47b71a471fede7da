package sweep

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/program"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// JobArgs are the arguments for which the command must call [Job].
var JobArgs = []string{"sweep", "job"}

// orphanGrace is how long a job may take to save once its sweep has died.
const orphanGrace = 10 * time.Second

// order is the first line that a job reads. A second line asks it to save and stop.
type order struct {
	Dir  string `json:"dir"`
	Algo string `json:"algo"`
	// Config is a whole config.yaml.
	Config string   `json:"config"`
	Track  []string `json:"track,omitempty"`
	// Until, unless it is 0, pauses the run at its first row of metrics from that step on.
	Until int `json:"until,omitempty"`
}

// RunFunc trains or resumes a run.
type RunFunc = func(experiment.Options) (*experiment.Result, error)

// Mirror returns run, mirrored to the trackers named. The end of ctx is an interrupt.
type Mirror func(ctx context.Context, trackers []string, run RunFunc) RunFunc

// event is a line that a job writes. Any other line is from a user's main, and goes to the log.
type event struct {
	Steps int    `json:"steps,omitempty"`
	Error string `json:"error,omitempty"`
	// Diverged means that the Error is a NaN or an infinity in the learner.
	Diverged bool `json:"diverged,omitempty"`
	DiskFull bool `json:"disk_full,omitempty"`
}

// ErrDiskFull matches the error of a run that had no room for its files.
var ErrDiskFull = errors.New("the disk is full")

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

var savedAt = regexp.MustCompile(`\nThe run is saved at step \d+`)

// failure describes a run's error, without its advice on resuming. A sweep does that by
// itself, and resume would take a study's trial past the step at which it is judged.
func failure(err error) event {
	lines := strings.Split(err.Error(), "\n")
	causes := slices.DeleteFunc(lines[1:], func(line string) bool {
		return strings.Contains(line, program.Name()+" resume ") || strings.HasPrefix(line, "The checkpoint from")
	})
	return event{Error: strings.Join(slices.Concat(lines[:1], causes), "\n"), Diverged: errors.Is(err, algos.ErrNotFinite), DiskFull: isDiskFull(err)}
}

func (e event) cause() error {
	switch err := errors.New(e.Error); {
	case e.Diverged:
		return usage.As(algos.ErrNotFinite, err)
	case e.DiskFull:
		return usage.As(ErrDiskFull, err)
	default:
		return err
	}
}

func newOrder(dir string, config experiment.Config, track []string) order {
	return order{Dir: dir, Algo: config.Algo, Config: string(fieldsOf(&config).YAML()), Track: track}
}

// Job is the whole of a child process: it trains or resumes the run that
// standard input orders. It saves and stops if the input ends, as it does when
// the sweep dies.
func Job(ctx context.Context, mirror Mirror) error {
	input := bufio.NewReader(os.Stdin)
	var o order
	if line, _ := input.ReadBytes('\n'); json.Unmarshal(line, &o) != nil {
		return fmt.Errorf("a job takes its order from `%s sweep`; run that", program.Name())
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
	os.Stdout = os.Stderr // what a user's env or learner prints belongs in the log
	err := o.carryOut(ctx, mirror, func(p experiment.Progress) { _ = events.Encode(event{Steps: p.Steps}) })
	if err == nil {
		return nil
	}
	failed := failure(err)
	_ = events.Encode(failed)
	// The log keeps the step at which the run was saved.
	return usage.As(err, errors.New(failed.Error+savedAt.FindString(err.Error())))
}

func (o order) carryOut(ctx context.Context, mirror Mirror, progress func(experiment.Progress)) error {
	config, err := o.config()
	if err != nil {
		return err
	}
	lock := newLock(filepath.Dir(o.Dir), jobsLock)
	defer lock.Close()
	if _, err := lock.TryRLockContext(ctx, lockPoll); err != nil && ctx.Err() != nil { // the sweep has warned of a folder without locks
		return err
	}
	run := mirror(ctx, o.Track, func(opts experiment.Options) (*experiment.Result, error) { return trainOrResume(ctx, config, opts) })
	opts := experiment.Options{Dir: o.Dir, Log: os.Stderr, Progress: progress}
	if o.Until > 0 {
		opts.Hook = o.pause
	}
	_, err = run(opts)
	return err
}

func (o order) pause(e experiment.Event) error {
	if e.Step >= o.Until {
		return experiment.ErrStop
	}
	return nil
}

func trainOrResume(ctx context.Context, config *experiment.Config, opts experiment.Options) (*experiment.Result, error) {
	if runfolder.Check(opts.Dir) != nil {
		return experiment.Train(ctx, config, opts)
	}
	changes := []string{fmt.Sprint("steps=", config.Steps), fmt.Sprint("eval_every=", config.EvalEvery)}
	for _, field := range fieldsOf(config).FreeInSweep() {
		changes = append(changes, field.Key+"="+Typed(field))
	}
	return experiment.Resume(ctx, opts, changes...)
}

// Typed returns a setting's value as a change takes it: text is as it is, without YAML's quotes.
func Typed(field settings.Field) string {
	text := field.String()
	if strings.IndexAny(text, `"'`) == 0 {
		_ = yaml.Unmarshal([]byte(text), &text)
	}
	return text
}

func (o order) config() (*experiment.Config, error) {
	algo, err := catalog.Find(o.Algo)
	if err != nil {
		return nil, err
	}
	config := &experiment.Config{Learner: algo.Default()}
	entries, err := settings.ReadYAML(strings.NewReader(o.Config))
	if err = errors.Join(err, fieldsOf(config).Apply(entries)); err != nil {
		return nil, fmt.Errorf("reading the order: %w", err)
	}
	return config, nil
}
