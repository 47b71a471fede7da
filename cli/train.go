package cli

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

func trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train [ALGO] [ENV]",
		Short: "Train an agent",
		Long: `Train an agent, and save it in a run folder.

ALGO is a learner that "gymbridge list" shows. ENV is a Gymnasium id, module:Id,
or path/file.py:ClassOrFactory. A config file may name both instead.
Without ALGO, gymbridge looks at the env, chooses the learner and its settings,
and keeps the policy with the best evaluation.
iql learns from --data alone, and uses an ENV only for evaluation.
--config overrides the preset, and --set and the other flags override both.
"gymbridge list ALGO ENV" shows the settings. Steps are counted over all envs.`,
		Example: `  gymbridge train Hopper-v5 --time 10m
  gymbridge train ppo CartPole-v1
  gymbridge train sac HalfCheetah-v5 --steps 1e6 --set learning_rate=1e-3
  gymbridge train dqn maze.py:Maze --env-arg size=9
  gymbridge train iql --data log.csv --column observation=load,queue --column action=server
  gymbridge train --config runs/first/config.yaml --seed 2`,
		Args: expect(cobra.MaximumNArgs(2)),
	}
	out := cmd.Flags().String("out", "", "`DIR` for the run (default runs/ALGO-ENV-seedN)")
	configPath := cmd.Flags().String("config", "", "YAML `FILE` of settings, such as a run's config.yaml or one of the RL Zoo")
	flags := addSettingFlags(cmd, append([]string{"seed"}, trainingKeys...)...).addSet()
	watcher := addWatchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		changes, err := flags.changes()
		if err != nil {
			return err
		}
		config, err := configure(cmd, args, *configPath, changes)
		if err != nil {
			return err
		}
		return watcher.watch(*out, func(opts experiment.Options) (*experiment.Result, error) {
			return experiment.Train(cmd.Context(), config, opts)
		})
	}
	return cmd
}

// withNames adds the ALGO and ENV of the arguments to the changes. An empty ALGO names no learner.
func withNames(args, changes []string) ([]string, error) {
	for i, arg := range args {
		if i == 0 && arg == "" {
			continue
		}
		key := []string{"algo", "env"}[i]
		if pair, ok := disagreeing(changes, key, arg); ok {
			return nil, usage.Errorf("%s and --set %s disagree; give one", arg, pair)
		}
		changes = append(changes, key+"="+arg)
	}
	return changes, nil
}

// keyValue matches KEY=VALUE, but not an env in a folder such as lr=3/maze.py:Maze.
var keyValue = regexp.MustCompile(`^[\w.]+=[^:]*$`)

// configure takes ALGO and ENV from the arguments, or else from the file. A single argument is ALGO if it names a learner.
func configure(cmd *cobra.Command, args []string, path string, changes []string) (*experiment.Config, error) {
	isLearner := func(name string) bool { _, err := catalog.Find(name); return err == nil }
	if i := slices.IndexFunc(args, keyValue.MatchString); i >= 0 {
		return nil, usage.Errorf("%s needs --set or --env-arg before it", usage.Quote(args[i]))
	}
	loneEnv := len(args) == 1 && !isLearner(args[0])
	if loneEnv {
		args = []string{"", args[0]}
	} else if len(args) == 2 && args[0] != "" && !isLearner(args[0]) && isLearner(args[1]) {
		return nil, usage.Errorf("the learner comes before the env: %s train %s %s", usage.Program(), args[1], usage.Quote(args[0]))
	}
	changes, err := withNames(args, changes)
	if err != nil {
		return nil, err
	}
	if _, hasEnv := settings.Lookup("env", nil, changes); path == "" && !hasEnv && !needsNoEnv(changes) {
		return nil, usage.Errorf("name a learner and an env, as in: %s train ppo CartPole-v1; or name only the env, to have the learner chosen", usage.Program())
	}
	loader, err := experiment.NewLoader(path)
	if err != nil {
		return nil, err
	}
	loader.Log = cmd.ErrOrStderr()
	config, err := loader.AutoConfig(cmd.Context(), changes...)
	if err != nil && loneEnv {
		err = hintAtLearner(err, args[1])
	}
	return config, err
}

// hintAtLearner adds to the error of a lone argument that was taken for an env, if it may have been meant as ALGO.
func hintAtLearner(err error, word string) error {
	const shortWord = 6 // One slip in a name as short as ppo is too much for suggest.Close.
	var names []string
	for _, algo := range catalog.All {
		names = append(names, algo.Name)
	}
	if _, near := suggest.Close(word, names); !near && len(word) > shortWord {
		return err
	}
	return fmt.Errorf("%w\nNo learner is called %s either; the nearest is %s", err, word, suggest.Nearest(word, names))
}

// needsNoEnv reports whether a command means to learn from data alone. If the learner cannot, its config says so.
func needsNoEnv(changes []string) bool {
	learner, _ := settings.Lookup("algo", nil, changes)
	algo, _ := catalog.Find(learner)
	_, hasData := settings.Lookup("demos", nil, changes)
	return algo.Offline || hasData
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume RUN",
		Short: "Continue or extend a run",
		Long: `Continue a run from its last checkpoint. On native envs, the result is the same
as that of an uninterrupted run. Python envs start new episodes.

--steps is the new total. Exploration stays at its final value. A linear
schedule continues as if the run had always had the new length.
--time is a new total too, and includes the time that the run has taken.`,
		Example: "  gymbridge resume runs/first\n  gymbridge resume runs/first --steps 2e6",
		Args:    expect(cobra.ExactArgs(1)),
	}
	flags := addSettingFlags(cmd, pacingKeys...).addSet()
	watcher := addWatchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		changes, err := flags.changes()
		if err != nil {
			return err
		}
		return watcher.watch(args[0], func(opts experiment.Options) (*experiment.Result, error) {
			return experiment.Resume(cmd.Context(), opts, changes...)
		})
	}
	return cmd
}
