package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/track"
	"github.com/gymbridge/gymbridge/experiment"
)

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
		mirror := &track.Mirror{Trackers: *t, Log: opts.Log}
		next := opts.Hook
		opts.Hook = func(e experiment.Event) error {
			mirror.Start(e.Run, e.Step) // By its first row, a run has a folder, with no rows left over from past its checkpoint.
			if next == nil {
				return nil
			}
			return next(e)
		}
		result, err := run(opts)
		if err == nil {
			mirror.Start(result.Run, 0) // A run that had finished already logs no row.
		}
		mirror.Finish(cmd.Context(), err, cmd.Context().Err() != nil || errors.Is(err, errInterrupted))
		return result, err
	}
}
