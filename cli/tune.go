package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/study"
)

func tuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune ALGO ENV",
		Short: "Search for good settings, and check them on new seeds",
		Long: `Search the learner's settings with TPE, and stop poor trials early. Then retrain
the best trials and the tuned preset on new seeds, report whether the search
gained anything, and write best.yaml for train --config.

The search starts from the settings that train would use. --search changes the
learner's search space. A range is log(A,B), uniform(A,B), int(A,B), or
horizon(A,B) for a discount factor. A,B,C lists choices, and keep holds a key
fixed. Run the same command again to continue, or raise --trials to extend.`,
		Example: `  gymbridge tune ppo Acrobot-v1 --trials 40 --steps 100k --out runs/acrobot
  gymbridge tune sac Pendulum-v1 --search 'learning_rate=log(1e-5,1e-2)' --search gamma=keep --by auc`,
		Args: expect(cobra.MaximumNArgs(2)),
	}
	var config study.TuneConfig
	var budget count
	trials := count{text{value: "40"}}
	cmd.Flags().Var(&trials, "trials", "number of trials")
	cmd.Flags().Var(&budget, "budget", "start no new trial once all trials together have used this many env steps")
	search := cmd.Flags().StringArray("search", nil, "`KEY=VALUES`, a range or the choices for a setting; repeatable")
	cmd.Flags().BoolVar(&config.SearchOnly, "search-only", false, "search only the keys given by --search, and not the learner's default space")
	addMeasureFlags(cmd, &config.Measure)
	seeds := cmd.Flags().StringArray("seeds", []string{"1"}, "`LIST` of the seeds that each trial averages, such as 1-3")
	cmd.Flags().IntVar(&config.Finalists, "finalists", 3, "retrain the best `N` trials in the final check; 0 skips the check")
	finalSeeds := cmd.Flags().StringArray("final-seeds", []string{"1001-1005"}, "`LIST` of new seeds for the final check")
	cmd.Flags().StringVar(&config.Sampler, "sampler", "tpe", "`NAME` of the sampler: tpe or random")
	cmd.Flags().Uint64Var(&config.SearchSeed, "search-seed", 0, "`SEED` of the sampler")
	cmd.Flags().BoolVar(&config.NoPrune, "no-prune", false, "train every trial to its end")
	flags := addStudyFlags(cmd, "runs/tune", "the study", "to start from, and under search: those to search")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		args = append(args, "", "") // The config file may name the learner and the env.
		config.Algo, config.Env, config.Trials, config.Budget, config.Search = args[0], args[1], trials.or(0), budget.or(0), map[string]string{}
		for _, pair := range *search {
			key, values, _ := strings.Cut(pair, "=")
			config.Search[settings.Canonical(key)] = values
		}
		if config.Seeds, err = parseSeeds("--seeds", *seeds); err == nil && cmd.Flags().Changed("final-seeds") {
			config.FinalSeeds, err = parseSeeds("--final-seeds", *finalSeeds)
		}
		if err != nil {
			return err
		}
		return runStudy(flags, "trials", func(opts study.Options) (*study.TuneResult, error) {
			config.Options = opts
			return study.Tune(cmd.Context(), config)
		})
	}
	return cmd
}
