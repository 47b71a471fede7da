package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func imitateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "imitate [ENV] --data DATA",
		Short: "Clone the behavior in demonstrations",
		Long: `Fit a policy to demonstrations, and report its loss on held-out data. If ENV is
given, also report its return. The run works with eval, export and --init-from.

DATA is an .npz of observations and actions, such as eval --record writes, the
id or folder of a Minari dataset, an online run, or a CSV or Parquet table.
--steps counts the rows that are trained on.
"gymbridge list bc" shows the settings.`,
		Example: `  gymbridge imitate Hopper-v5 --data expert.npz --out runs/clone
  gymbridge imitate Hopper-v5 --data mujoco/hopper/expert-v0 --for sac`,
		Args: expect(cobra.MaximumNArgs(1)),
	}
	learner := cmd.Flags().String("for", "ppo", "`ALGO` that will continue from the clone, which decides the form of its actor")
	out := cmd.Flags().String("out", "", "`DIR` for the run (default runs/bc-ENV-seedN)")
	configPath := cmd.Flags().String("config", "", "YAML `FILE` of settings, such as a run's config.yaml")
	flags := addSettingFlags(cmd, "seed", "steps", "time", "patience", "threads", "device", "eval_every", "eval_episodes", "init_from", "network", "demos", "columns", "spaces").addSet()
	cmd.Flags().Lookup("steps").Usage = "rows to train on, counted over all passes through the data"
	cmd.Flags().Lookup("demos").Hidden = true
	watcher := addWatchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		changes, err := flags.changes()
		if err != nil {
			return err
		}
		if _, hasData := settings.Lookup("demos", nil, changes); !hasData && *configPath == "" {
			return usage.Errorf("name the demonstrations, as in --data expert.npz")
		}
		if cmd.Flags().Changed("for") {
			squash, err := squashes(*learner)
			if err != nil {
				return err
			}
			changes = append([]string{fmt.Sprint("squash=", squash)}, changes...)
		}
		config, err := configure(cmd, append([]string{catalog.Cloning.Name}, args...), *configPath, changes)
		if err != nil {
			return err
		}
		return watcher.watch(*out, func(opts experiment.Options) (*experiment.Result, error) {
			return experiment.Train(cmd.Context(), config, opts)
		})
	}
	return cmd
}

// squashes reports whether a learner's actor ends in tanh, if a cloned one can fit it at all.
func squashes(name string) (bool, error) {
	algo, err := catalog.Find(name)
	switch {
	case err != nil:
		return false, err
	case !algo.TakesClones:
		return false, usage.Errorf("no cloned policy fits the network of %s; give it the data by train --demos", algo.Name)
	}
	return algo.Squashes, nil
}
