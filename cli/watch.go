package cli

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
)

// watcher shows the progress of a run, and then its result.
type watcher struct {
	cmd    *cobra.Command
	report reporter
	events *eventStream
	track  *trackers
}

func addWatchFlags(cmd *cobra.Command) *watcher {
	w := &watcher{cmd, addJSONFlag(cmd), addEventFlags(cmd), addTrackFlag(cmd)}
	cmd.MarkFlagsMutuallyExclusive("json", "events")
	cmd.MarkFlagsMutuallyExclusive("json", "await")
	return w
}

func (w *watcher) watch(dir string, run runFunc) error {
	display := newDisplay(w.cmd)
	opts := experiment.Options{Dir: dir, Log: display, Progress: display.showRun}
	if w.events.wanted() {
		w.events.attach(&opts)
	}
	result, err := w.track.around(w.cmd, run)(opts)
	display.finish()
	switch {
	case err != nil:
		return err
	case w.events.wanted():
		return w.events.result(result)
	}
	return w.report(result, func(out io.Writer) error { return printResult(out, result) })
}

func printResult(w io.Writer, r *experiment.Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Run\t%s\n", r.Run)
	fmt.Fprintf(table, "Steps\t%d in %.1f s (%.0f a second)\n", r.Steps, r.TrainSeconds, r.StepsPerSecond)
	switch {
	case r.SelfPlay: // The training return measures nothing.
	case r.TrainReturn != nil:
		fmt.Fprintf(table, "Training return\t%s\n", digits.Return(*r.TrainReturn))
	case r.RewardPerStep != nil:
		fmt.Fprintf(table, "Reward per step\t%.4g\n", *r.RewardPerStep)
	}
	if r.HeldOutLoss != nil {
		fmt.Fprintf(table, "Held-out loss\t%.4g\n", *r.HeldOutLoss)
	}
	if r.DemoReturn != nil {
		fmt.Fprintf(table, "Demonstrations' return\t%s\n", digits.Return(*r.DemoReturn))
	}
	if r.BestStep > 0 {
		fmt.Fprintf(table, "Policy\tthe best, from step %d, scored on fresh episodes\n", r.BestStep)
	}
	if r.EvalReturnMean != nil {
		fmt.Fprintf(table, "Evaluation return\t%s\n", digits.Spread(*r.EvalReturnMean, *r.EvalReturnStd))
	}
	for _, p := range r.EvalPolicyReturns {
		fmt.Fprintf(table, "  of %s\t%s\n", p.Policy, digits.Return(p.Return))
	}
	if r.EvalMatch != nil && r.EvalRating != nil {
		fmt.Fprintf(table, "Score\t%s\nRating\t%.0f (random play has 0)\n", describeMatch(r.EvalMatch), *r.EvalRating)
	}
	if r.EvalFailedEpisodes > 0 {
		fmt.Fprintf(table, "Evaluation return\tnone, since the env failed in %d of the episodes\n", r.EvalFailedEpisodes)
	}
	if r.EvalSuccessRate != nil {
		fmt.Fprintf(table, "Evaluation success\t%.0f%%\n", 100**r.EvalSuccessRate)
	}
	if r.EnvRestarts > 0 {
		fmt.Fprintf(table, "Env restarts\t%d\n", r.EnvRestarts)
	}
	return table.Flush()
}
