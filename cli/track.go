package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/track"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/atomicfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/store"
)

// How long the trackers may take once the run has ended, and once it is interrupted.
const trackWait, trackGrace = time.Minute, 2 * time.Second

// trackers is the value of --track.
type trackers []string

func addTrackFlag(cmd *cobra.Command) *trackers {
	t := &trackers{}
	cmd.Flags().Var(t, "track", "mirror each run to "+strings.Join(track.Names, " or ")+"; repeatable")
	return t
}

func (t *trackers) String() string { return strings.Join(*t, ",") }

func (t *trackers) Type() string { return "NAME" }

func (t *trackers) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(track.Names, name) {
			return fmt.Errorf("the trackers are %s", strings.Join(track.Names, " and "))
		}
		if !slices.Contains(*t, name) {
			*t = append(*t, name)
		}
	}
	return nil
}

// runFunc trains or resumes a run.
type runFunc func(experiment.Options) (*experiment.Result, error)

// around returns run, mirrored to the trackers.
func (t *trackers) around(cmd *cobra.Command, run runFunc) runFunc {
	return func(opts experiment.Options) (*experiment.Result, error) {
		s := &tracking{cmd: cmd, names: *t, log: opts.Log}
		next := opts.Hook
		opts.Hook = func(e experiment.Event) error {
			s.start(e.Run, e.Step) // by its first row, a run has a folder, with no rows left over from past its checkpoint
			if next == nil {
				return nil
			}
			return next(e)
		}
		result, err := run(opts)
		if err == nil {
			s.start(result.Run, 0) // a run that had finished already logs no row
		}
		s.finish(err)
		return result, err
	}
}

// tracking is the trackers of one run.
type tracking struct {
	cmd   *cobra.Command
	names []string
	log   io.Writer

	dir     string // empty until they have started
	mirrors []*track.Mirror
}

func (s *tracking) start(dir string, firstStep int) {
	if s.dir != "" {
		return
	}
	s.dir = dir
	for _, name := range track.Names {
		if slices.Contains(s.names, name) {
			s.mirrors = append(s.mirrors, track.Start(name, dir, firstStep, s.log))
		} else if _, err := os.Stat(filepath.Join(dir, store.TrackingFile(name))); err == nil {
			fmt.Fprintf(s.log, "note: %s has part of this run, and gets the rest only from a resume with --track %[1]s\n", name)
		}
	}
}

// finish tells the trackers how the run ended, and waits a while for them.
func (s *tracking) finish(runErr error) {
	if !slices.ContainsFunc(s.mirrors, (*track.Mirror).Running) {
		return
	}
	call := evalCall{flags: &settingFlags{cmd: s.cmd}, best: true}
	policy, _, err := policyPath(s.dir, call.best)
	if err != nil { // the run has had no evaluation
		call.best = false
		policy, _, _ = policyPath(s.dir, call.best)
	}
	end := track.End{Status: track.Failed}
	scratch, err := os.MkdirTemp("", "gymbridge-track-")
	if err == nil {
		defer os.RemoveAll(scratch)
		end.Policy, err = publishPolicy(policy, scratch)
	}
	if err != nil {
		fmt.Fprintf(s.log, "note: the trackers get no policy: %v\n", err)
	}
	switch {
	case runErr == nil:
		end.Status = track.Finished
		if err == nil {
			end.Video, err = replay(s.cmd, call, s.dir, scratch, usualVideoFormat())
		}
		if err != nil {
			fmt.Fprintf(s.log, "note: the trackers get no video: %v\n", err)
		}
	case errors.Is(runErr, store.ErrLost):
		end.Status = track.Lost
	case s.cmd.Context().Err() != nil || errors.Is(runErr, errInterrupted):
		end.Status = track.Killed
	}
	ctx, cancel := patience(s.cmd.Context())
	defer cancel()
	var all sync.WaitGroup
	for _, m := range s.mirrors {
		all.Go(func() { m.Finish(ctx, end) })
	}
	all.Wait()
}

// publishPolicy writes a policy again in dir, since an earlier release stored private values in it.
// It returns the new path, which is empty if the given one is.
func publishPolicy(path, dir string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	policy, err := policyfile.Read(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	public := filepath.Join(dir, filepath.Base(path))
	if err := atomicfile.Write(public, policy.Write); err != nil {
		return "", err
	}
	return public, nil
}

// patience returns a context that ends after trackWait, or trackGrace after the command's.
func patience(command context.Context) (context.Context, context.CancelFunc) {
	graced, interrupt := context.WithCancelCause(context.WithoutCancel(command))
	context.AfterFunc(command, func() { time.AfterFunc(trackGrace, func() { interrupt(errInterrupted) }) })
	return context.WithTimeoutCause(graced, trackWait, fmt.Errorf("it was still busy %v after the run", trackWait))
}
