package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/estimate"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/format/table"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

func estimateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "estimate RUN|POLICY --data DATA",
		Short: "Estimate a policy's return from logs, with no env",
		Long: `Estimate a policy's mean return and its 95% interval from logs of other
policies, and compare it with the logged return. The command uses fitted Q
evaluation, and the doubly robust estimator if the log has the probabilities of
discrete actions.

If the log does not cover the policy's actions, the command prints "cannot tell"
and the reason. The exit status is still 0, and "estimate" is null in --json.

DATA is an .npz, a Minari dataset, the folder of an online run, or a CSV or
Parquet table.`,
		Example: "  gymbridge estimate runs/offline --data log.npz\n  gymbridge estimate policy.safetensors --data runs/live --gamma 0.9 --json",
		Args:    expect(cobra.ExactArgs(1)),
	}
	var opts estimate.Options
	var best bool
	var columns []string
	flags := cmd.Flags()
	data := flags.String("data", "", "logged `DATA` to estimate from")
	addColumnFlag(cmd, &columns)
	flags.Float64Var(&opts.Gamma, "gamma", 0, "`DISCOUNT` of the return (default 1 if the log's episodes end within 250 steps, or else 0.99)")
	flags.BoolVar(&opts.Stochastic, "stochastic", false, "sample actions instead of taking the best action")
	addBestFlag(cmd, &best)
	flags.Uint64Var(&opts.Seed, "seed", 0, "seed `N` of the folds, the networks and the sampled actions")
	flags.IntVar(&opts.Threads, "threads", 0, "use `N` cores (default all)")
	flags.StringVar(&opts.Python, "python", "", "`PATH` of the interpreter that reads a Minari dataset")
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *data == "" {
			return usage.Errorf("--data is missing; name the log, as in --data log.npz")
		} else if flags.Changed("gamma") && opts.Gamma == 0 {
			return usage.Errorf("gamma is 0; give a discount above 0 and at most 1")
		} else if opts.Columns, err = parseColumns(columns); err != nil {
			return usage.Mark(err)
		}
		path, err := store.FindPolicy(args[0], best)
		if err != nil {
			return err
		}
		policy, err := agent.Load(path)
		if err != nil {
			return usage.Mark(err)
		}
		if len(columns) == 0 && table.Is(*data) {
			if config, err := experiment.RunConfig(filepath.Dir(path)); err == nil { // A policy need not be in a run's folder.
				opts.Columns = config.Columns
			}
		}
		result, err := estimate.Run(cmd.Context(), policy, *data, opts)
		if err != nil {
			return err
		}
		for _, note := range result.Notes {
			cmd.PrintErrln(note)
		}
		return report(result, printf("%s", describeEstimate(result)))
	}
	return cmd
}

func describeEstimate(r *estimate.Result) string {
	var text strings.Builder
	line := func(name, format string, args ...any) {
		fmt.Fprintf(&text, "%-17s%s\n", name+":", fmt.Sprintf(format, args...))
	}
	figure := func(x *estimate.Interval, reason string) string {
		if x == nil {
			return "cannot tell: " + reason
		}
		return fmt.Sprintf("%s (95%% interval %s to %s)", digits.Return(x.Value), digits.Return(x.Low), digits.Return(x.High))
	}
	estimator := func(name string, e estimate.Estimator) {
		if e.Estimate != nil {
			line(name, "%s, from %.0f effective episodes", figure(e.Estimate, ""), e.EffectiveEpisodes)
		} else if r.Estimate != nil {
			line(name, "%s", figure(nil, e.Reason))
		}
	}
	kind, actions := "undiscounted", "best actions"
	if r.Gamma < 1 {
		kind = fmt.Sprint("discounted by ", r.Gamma)
	}
	if r.StepLimit > 0 {
		kind += fmt.Sprintf(", up to step %d", r.StepLimit)
	}
	if r.Stochastic {
		actions = "sampled actions"
	}
	fmt.Fprintf(&text, "Mean return of an episode, %s, with the policy's %s\n", kind, actions)
	line("Policy", "%s", figure(r.Estimate, r.Reason))
	estimator("  fitted Q", r.FQE)
	if r.DoublyRobust != nil {
		estimator("  doubly robust", *r.DoublyRobust)
	}
	line("Logged", "%s", figure(r.Logged, "too few episodes are complete"))
	line("Coverage", "%.1f%% of the policy's steps, by %d logged steps in %d episodes", 100*r.Coverage, r.Steps, r.Episodes)
	return text.String()
}
