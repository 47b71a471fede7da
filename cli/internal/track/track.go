// Package track mirrors a run folder to experiment trackers. Each tracker has a
// process of its own, py/gymbridge/_track.py, which training never waits for.
package track

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/protocol/shim"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Names are the trackers.
var Names = []string{"wandb", "mlflow"}

// Status is how a run ended.
type Status string

// The ways in which a run ends.
const (
	Finished Status = "finished"
	Failed   Status = "failed"
	Killed   Status = "killed"
	// Lost means that the folder is no longer the run's, so nothing more is read from it.
	Lost Status = "lost"
)

// order is the first line that a tracker's process reads.
type order struct {
	Tracker string    `json:"tracker"`
	Name    string    `json:"name"`
	Config  envs.Args `json:"config"`
	Metrics string    `json:"metrics"`
	Record  string    `json:"record"`
	// FirstStep is that of the first row that this command logged, or 0 if it logged none.
	FirstStep int `json:"first_step"`
}

// End is the last line that it reads. The files may be empty.
type End struct {
	Status Status `json:"status"`
	Policy string `json:"policy"`
	Video  string `json:"video"`
}

// Mirror copies one run to one tracker. Its failures are warnings in the log.
type Mirror struct {
	end  chan End
	stop context.CancelCauseFunc
	done chan struct{}
}

// Start begins to mirror the run in dir, from the first row that the tracker lacks.
// The rows from firstStep on are new, unless that is 0.
func Start(tracker, dir string, firstStep int, log io.Writer) *Mirror {
	ctx, stop := context.WithCancelCause(context.Background())
	m := &Mirror{end: make(chan End, 1), stop: stop, done: make(chan struct{})}
	go func() {
		defer close(m.done)
		defer stop(nil)
		if err := m.run(ctx, tracker, dir, firstStep, log); err != nil {
			fmt.Fprintf(log, "warning: --track %s has stopped (%v), which costs no training; send what it lacks later with: %s resume %s --track %[1]s\n",
				tracker, err, usage.Program(), usage.Quote(dir))
		}
	}()
	return m
}

func (m *Mirror) run(ctx context.Context, tracker, dir string, firstStep int, log io.Writer) error {
	config, err := experiment.RunConfig(dir)
	if err != nil {
		return err
	}
	first, err := newOrder(tracker, dir, firstStep, *config)
	if err != nil {
		return err
	}
	args, program := shim.Tracker()
	cmd := exec.CommandContext(ctx, shim.Interpreter(config.Python), args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = log, log, 200*time.Millisecond // a client's own children may hold the pipe
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("it needs a Python, from --python or $GYMBRIDGE_PYTHON: %w", err)
	}
	go func() { // Wait tells why a write has failed
		_, _ = fmt.Fprintf(input, "%s%s\n", program, first)
		select {
		case end := <-m.end:
			_ = json.NewEncoder(input).Encode(end)
		case <-ctx.Done():
		}
	}()
	switch err := cmd.Wait(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return err
	}
}

func newOrder(tracker, dir string, firstStep int, config experiment.Config) ([]byte, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	name := runName(dir, config)
	fields := settings.Of(&config, config.Learner)
	fields.Redact()
	var values map[string]any
	if err := fields.Node().Decode(&values); err != nil {
		return nil, err
	}
	for _, key := range []string{settings.VersionKey, "python", "remote"} {
		delete(values, key)
	}
	return json.Marshal(order{
		tracker, name, values, filepath.Join(dir, store.MetricsFile), filepath.Join(dir, store.TrackingFile(tracker)), firstStep,
	})
}

// runName is the name of the folder, without any private value among its KEY=VALUE pairs.
func runName(dir string, config experiment.Config) string {
	name, values, hasValues := strings.Cut(filepath.Base(dir), "=")
	if !hasValues {
		return name
	}
	args := []envs.Args{config.EnvArgs, config.EvalEnvArgs, config.ResetOptions}
	for _, wrapper := range config.Wrappers {
		args = append(args, wrapper.Args)
	}
	return name + "=" + redact.Text(values, args...)
}

// Running reports whether the tracker has yet to finish or fail.
func (m *Mirror) Running() bool {
	select {
	case <-m.done:
		return false
	default:
		return true
	}
}

// Finish sends the last rows and the files, and gives up when ctx ends.
func (m *Mirror) Finish(ctx context.Context, end End) {
	defer context.AfterFunc(ctx, func() { m.stop(context.Cause(ctx)) })()
	m.end <- end
	<-m.done
}
