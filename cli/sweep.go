package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Train learners × envs × settings × seeds, side by side",
		Long: `Train every learner on every env, at every point of the grid, with every seed.

Give the same command again to skip what is finished and resume the rest; a
larger --steps extends the runs. Lists are comma-separated, or the flag is
repeated. A key of --grid or --set applies to the learners that have it.`,
		Example: `  gymbridge sweep --algos ppo,dqn --env-ids CartPole-v1,Acrobot-v1 --seeds 1-10 --out runs/sweep
  gymbridge sweep --algos sac --env-ids Pendulum-v1 --grid 'net_arch=[64,64],[256,256]' --out runs/width`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("%q belongs to no flag; join the items of a list with commas and no spaces, as in --algos ppo,dqn", args[0])
			}
			return nil
		},
	}
	var opts sweep.Options
	var jobs count
	cmd.Flags().StringArrayVar(&opts.Algos, "algos", nil, "`LIST` of learners")
	cmd.Flags().StringArrayVar(&opts.Envs, "env-ids", nil, "`LIST` of envs, each as for train")
	cmd.Flags().StringArrayVar(&opts.Seeds, "seeds", []string{"1-5"}, "`LIST` of seeds and ranges, such as 1-5,9")
	cmd.Flags().StringArrayVar(&opts.Grid, "grid", nil, "`KEY=A,B`, the values to try for a setting or for env_args.NAME; repeatable")
	cmd.Flags().StringVar(&opts.Out, "out", "runs/sweep", "`DIR` for the run folders")
	addJobFlags(cmd, &jobs, &opts.Ray)
	cmd.Flags().StringVar(&opts.Config, "config", "", "YAML `FILE` of settings for every run")
	flags := addSettingFlags(cmd, trainingKeys...).addSet()
	track := addTrackFlag(cmd)
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if opts.Changes, err = flags.changes(); err != nil {
			return err
		}
		if err := checkPlaces(cmd, opts); err != nil {
			return err
		}
		display := newDisplay(cmd)
		opts.Jobs, opts.Track, opts.Log, opts.Progress = jobs.or(0), *track, display, display.showSweep
		done, err := sweep.Do(cmd.Context(), opts)
		display.finish()
		if err != nil {
			return err
		}
		if done.Count(sweep.Unfinished) > 0 {
			err = fmt.Errorf("%w; give the same command again to continue", errInterrupted)
		}
		return errors.Join(report(done, done.Print), err, done.Err())
	}
	cmd.AddCommand(&cobra.Command{
		Use: sweep.JobArgs[1], Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return sweep.Job(cmd.Context(), func(ctx context.Context, names []string, run sweep.RunFunc) sweep.RunFunc {
				cmd.SetContext(ctx)
				return (*trackers)(&names).around(cmd, run)
			})
		},
	})
	return cmd
}

func addJobFlags(cmd *cobra.Command, jobs *count, ray *string) {
	cmd.Flags().Var(jobs, "jobs", "runs at a time (default one a core)")
	cmd.Flags().StringVar(ray, "ray", "", "`ADDRESS` of a Ray cluster to run on, such as auto or ray://head:10001")
}

func checkPlaces(cmd *cobra.Command, opts sweep.Options) error {
	if opts.Out == "" || opts.Ray == "" && cmd.Flags().Changed("ray") {
		return usage.Errorf("--out and --ray cannot be empty; give a value, or leave the flag out")
	}
	return nil
}
