package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/cli/internal/tune"
	"github.com/gymbridge/gymbridge/internal/runs/program"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func tuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune ALGO ENV",
		Short: "Search for good settings, and check them on fresh seeds",
		Long: `Search the learner's settings with TPE, and stop poor trials early. Then train
the best few and the tuned preset on fresh seeds, tell whether anything was
gained, and write best.yaml for train --config.

The search starts from the settings that train would have. --search changes the
learner's space. A range is log(A,B), uniform(A,B), int(A,B), or for a discount
horizon(A,B); A,B,C are choices; and keep takes a key out of the search.
Give the same command again to continue a study, or with more --trials.`,
		Example: `  gymbridge tune ppo Acrobot-v1 --trials 40 --steps 100k --out runs/acrobot
  gymbridge tune sac Pendulum-v1 --search 'learning_rate=log(1e-5,1e-2)' --search gamma=keep --by auc`,
		Args: expect(cobra.MaximumNArgs(2)),
	}
	var opts tune.Options
	var budget, jobs count
	trials := count{text{value: "40"}}
	cmd.Flags().Var(&trials, "trials", "sets of settings to try")
	cmd.Flags().Var(&budget, "budget", "env steps of all the trials, after which no other begins")
	cmd.Flags().StringArrayVar(&opts.Search, "search", nil, "`KEY=VALUES`, a range or the choices for a setting; repeatable")
	cmd.Flags().BoolVar(&opts.SearchOnly, "search-only", false, "search just the keys given, without the learner's own space")
	measure := addMeasureFlags(cmd)
	cmd.Flags().StringArrayVar(&opts.Seeds, "seeds", []string{"1"}, "`LIST` of the seeds that each trial averages, such as 1-3")
	cmd.Flags().IntVar(&opts.Finalists, "finalists", 3, "the best `N` trials go to the final check; 0 for no check")
	cmd.Flags().StringArrayVar(&opts.FinalSeeds, "final-seeds", []string{"1001-1005"}, "`LIST` of fresh seeds for the final check")
	cmd.Flags().StringVar(&opts.Sampler, "sampler", "tpe", "`NAME` of the way to pick trials: tpe or random")
	cmd.Flags().Uint64Var(&opts.SearchSeed, "search-seed", 0, "`SEED` of the sampler")
	cmd.Flags().BoolVar(&opts.NoPrune, "no-prune", false, "train every trial to its end")
	cmd.Flags().StringVar(&opts.Out, "out", "runs/tune", "`DIR` for the study")
	addJobFlags(cmd, &jobs, &opts.Ray)
	cmd.Flags().StringVar(&opts.Config, "config", "", "YAML `FILE` of settings to start from, and under search: those to search")
	flags := addSettingFlags(cmd, trainingKeys...).addSet()
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if opts.Changes, err = flags.changes(); err != nil {
			return err
		}
		if err := errors.Join(checkPlaces(cmd, opts.Options), nameSubjects(&opts.Options, args)); err != nil {
			return err
		}
		if opts.Finalists == 0 && cmd.Flags().Changed("final-seeds") {
			return usage.Errorf("--finalists 0 leaves out the final check, so --final-seeds would do nothing; give one")
		}
		display := newDisplay(cmd)
		opts.Trials, opts.Budget, opts.Jobs, opts.Measure, opts.Log = trials.or(0), budget.or(0), jobs.or(0), measure(), display
		opts.Progress = func(p sweep.Progress) {
			display.show(p.Steps, p.Total, p.StepsPerSecond, fmt.Sprintf("%d of %d trials", p.Ended, p.Runs))
		}
		done, err := tune.Do(cmd.Context(), opts)
		display.finish()
		if done == nil {
			return err
		}
		if errors.Is(err, errInterrupted) {
			err = fmt.Errorf("%w; give the same command again to continue", err)
		}
		return errors.Join(report(done, done.Print), err)
	}
	return cmd
}

// nameSubjects takes ALGO and ENV from the arguments, or else leaves them to the config.
func nameSubjects(opts *sweep.Options, args []string) error {
	if len(args) < 2 && opts.Config == "" {
		return usage.Errorf("name a learner and an env, as in: %s tune ppo CartPole-v1", program.Name())
	}
	opts.Algos, opts.Envs = args[:min(len(args), 1)], args[min(len(args), 1):]
	for _, key := range []string{"algo", "env"} {
		if pair, ok := disagreeing(opts.Changes, key, ""); ok {
			return usage.Errorf("a study takes its learner and env as arguments, or from --config; leave out --set %s", pair)
		}
	}
	return nil
}
