package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study"
)

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Train every combination of learners, envs, settings and seeds",
		Long: `Train every learner on every env, at every point of the grid, with every seed.

Run the same command again to skip finished runs and resume the others; a
larger --steps or --time extends the runs. Lists are comma-separated, or the flag
is repeated. A key of --grid or --set applies to the learners that have it.`,
		Example: `  gymbridge sweep --algos ppo,dqn --env-ids CartPole-v1,Acrobot-v1 --seeds 1-10 --out runs/sweep
  gymbridge sweep --algos sac --env-ids Pendulum-v1 --grid 'net_arch=[64,64],[256,256]' --out runs/width`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("%q belongs to no flag; join the items of a list with commas and no spaces, as in --algos ppo,dqn", args[0])
			}
			return nil
		},
	}
	algos := cmd.Flags().StringArray("algos", nil, "`LIST` of learners")
	envIDs := cmd.Flags().StringArray("env-ids", nil, "`LIST` of envs, named as for train")
	seeds := cmd.Flags().StringArray("seeds", []string{"1-5"}, "`LIST` of seeds and ranges, such as 1-5,9")
	grid := cmd.Flags().StringArray("grid", nil, "`KEY=A,B`, the values to try for a setting or for env_args.NAME; repeatable")
	flags := addStudyFlags(cmd, "runs/sweep", "the run folders", "for every run")
	track := addTrackFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		config := study.SweepConfig{Algos: strings.Fields(strings.Join(settings.SplitList(*algos...), " ")), Envs: settings.SplitList(*envIDs...), Grid: map[string][]any{}}
		for _, pair := range *grid {
			key, list, _ := strings.Cut(pair, "=")
			values := config.Grid[settings.Canonical(key)]
			for _, value := range settings.SplitList(list) {
				values = append(values, value)
			}
			config.Grid[settings.Canonical(key)] = values
		}
		if config.Seeds, err = parseSeeds("--seeds", *seeds); err != nil {
			return err
		}
		sendLater := fmt.Sprintf("%s resume RUN --track %s", usage.Program(), track)
		if flags.Ray != "" && len(*track) > 0 {
			return usage.Errorf("--track does not work with --ray, since the nodes lack this machine's logins and stores; leave it out, and afterwards send each run with: %s", sendLater)
		}
		return runStudy(flags, "runs", func(opts study.Options) (*study.SweepResult, error) {
			config.Options = opts
			if len(*track) > 0 {
				config.Worker = append(config.Worker, "--track", track.String())
			}
			result, err := study.Sweep(cmd.Context(), config)
			if result != nil && len(*track) > 0 && slices.ContainsFunc(result.Runs, func(r *study.Run) bool { return r.Status == study.Skipped }) {
				fmt.Fprintln(opts.Log, "note: --track leaves out the skipped runs; send one that a tracker lacks with:", sendLater)
			}
			return result, err
		})
	}
	cmd.AddCommand(jobCommand())
	return cmd
}

// jobCommand is the worker that sweep and tune start for each run.
func jobCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "job", Hidden: true, Args: cobra.NoArgs}
	track := addTrackFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return study.Work(cmd.Context(), func(ctx context.Context, opts experiment.Options, train func(experiment.Options) (*experiment.Result, error)) error {
			cmd.SetContext(ctx)
			_, err := track.around(cmd, train)(opts)
			return err
		})
	}
	return cmd
}
