// Package track mirrors a run folder to experiment trackers. Each tracker has a
// process of its own, py/gymbridge/_track.py, which training never waits for.
package track

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gymbridge/gymbridge/cli/internal/play"
	"github.com/gymbridge/gymbridge/cli/internal/video"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/protocol/shim"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Names are the trackers.
var Names = []string{"wandb", "mlflow"}

// The trackers may take this long once the run has ended, and once it is interrupted.
const finishTimeout, interruptTimeout = time.Minute, 2 * time.Second

// request is the first line that a tracker's process reads.
type request struct {
	Tracker string    `json:"tracker"`
	Name    string    `json:"name"`
	Config  envs.Args `json:"config"`
	Metrics string    `json:"metrics"`
	Record  string    `json:"record"`
	// FirstStep is that of the first row that this command logged, or 0 if it logged none.
	FirstStep int `json:"first_step"`
}

// outcome is the last line that a tracker's process reads. The files may be empty.
type outcome struct {
	// Status is finished, failed, killed, or lost if the folder is no longer the run's.
	Status string `json:"status"`
	Policy string `json:"policy"`
	Video  string `json:"video"`
}

// Mirror copies one run to trackers. Their failures are warnings in the log.
type Mirror struct {
	Trackers []string
	Log      io.Writer

	run       store.Run // empty until Start
	stop      context.CancelCauseFunc
	processes sync.WaitGroup
	running   atomic.Int32
	outcome   outcome
	ended     chan struct{} // closed once the outcome is set
}

// Start begins to mirror the run in dir, from the first row that each tracker lacks.
// The rows from firstStep on are new, unless that is 0. Only the first call has an effect.
func (m *Mirror) Start(dir string, firstStep int) {
	if m.run.Dir != "" {
		return
	}
	ctx, stop := context.WithCancelCause(context.Background())
	m.run, m.stop, m.ended = store.At(dir), stop, make(chan struct{})
	for _, tracker := range Names {
		if slices.Contains(m.Trackers, tracker) {
			m.running.Add(1)
			m.processes.Go(func() {
				defer m.running.Add(-1)
				if err := m.runProcess(ctx, tracker, firstStep); err != nil {
					fmt.Fprintf(m.Log, "warning: --track %s has stopped (%v), which costs no training; send what it lacks later with: %s resume %s --track %[1]s\n",
						tracker, err, usage.Program(), usage.Quote(dir))
				}
			})
		} else if m.run.Has(store.TrackingFile(tracker)) {
			fmt.Fprintf(m.Log, "note: %s has part of this run, and gets the rest only from a resume with --track %[1]s\n", tracker)
		}
	}
}

func (m *Mirror) runProcess(ctx context.Context, tracker string, firstStep int) error {
	config, err := experiment.RunConfig(m.run.Dir)
	if err != nil {
		return err
	}
	first, err := newRequest(tracker, m.run.Dir, firstStep, *config)
	if err != nil {
		return err
	}
	args, program := shim.Tracker()
	cmd := exec.CommandContext(ctx, shim.Interpreter(config.Python), args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = m.Log, m.Log, 200*time.Millisecond // A client's own children may hold the pipe.
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("it needs a Python, from --python or $GYMBRIDGE_PYTHON: %w", err)
	}
	go func() { // If a write fails, Wait tells why.
		_, _ = fmt.Fprintf(input, "%s%s\n", program, first)
		<-m.ended
		_ = json.NewEncoder(input).Encode(m.outcome)
	}()
	if err = cmd.Wait(); err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

// newRequest leaves out all that is private, in the settings and in the KEY=VALUE pairs of the folder's name.
func newRequest(tracker, dir string, firstStep int, config experiment.Config) ([]byte, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	name := filepath.Base(dir)
	if before, values, hasValues := strings.Cut(name, "="); hasValues {
		name = before + "=" + settings.Of(&config).Scrub(values)
	}
	fields := settings.Of(&config, config.Learner)
	fields.Redact()
	var values map[string]any
	if err := fields.Node().Decode(&values); err != nil {
		return nil, err
	}
	for _, key := range []string{settings.VersionKey, "python", "remote"} {
		delete(values, key)
	}
	run := store.At(dir)
	return json.Marshal(request{tracker, name, values, run.Path(store.MetricsFile), run.Path(store.TrackingFile(tracker)), firstStep})
}

// Finish tells the trackers how the run ended, and waits a while for them to send the last rows and the files.
func (m *Mirror) Finish(ctx context.Context, runErr error, interrupted bool) {
	if m.run.Dir == "" {
		return
	}
	switch {
	case runErr == nil:
		m.outcome.Status = "finished"
	case errors.Is(runErr, store.ErrLost):
		m.outcome.Status = "lost"
	case interrupted:
		m.outcome.Status = "killed"
	default:
		m.outcome.Status = "failed"
	}
	if m.running.Load() > 0 {
		scratch, err := os.MkdirTemp("", "gymbridge-track-")
		defer os.RemoveAll(scratch)
		if err == nil {
			err = m.makeFiles(ctx, scratch, runErr == nil)
		}
		if err != nil {
			fmt.Fprintf(m.Log, "note: the trackers get no policy: %v\n", err)
		}
	}
	close(m.ended)
	defer time.AfterFunc(finishTimeout, func() { m.stop(fmt.Errorf("it was still busy %v after the run", finishTimeout)) }).Stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptTimeout, func() { m.stop(errors.New("interrupted")) }) })()
	m.processes.Wait()
}

// makeFiles writes the best policy in dir without its private values, and a video of it if asked.
func (m *Mirror) makeFiles(ctx context.Context, dir string, film bool) error {
	best := m.run.Has(store.BestFile)
	if !best && !m.run.Has(store.PolicyFile) {
		return nil
	}
	player, err := play.Open(play.Options{Target: m.run.Dir, Best: best, Log: m.Log})
	if err != nil {
		return err
	}
	policy, replay := filepath.Join(dir, filepath.Base(player.Path)), filepath.Join(dir, "replay."+video.UsualFormat())
	if err := atomicfile.Write(policy, player.File.Write); err != nil {
		return err
	}
	if m.outcome.Policy = policy; !film {
		return nil
	}
	if _, err := player.Play(ctx, play.Output{Video: replay}); err != nil {
		fmt.Fprintf(m.Log, "note: the trackers get no video: %v\n", err)
	} else {
		m.outcome.Video = replay
	}
	return nil
}
