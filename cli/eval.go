package cli

import (
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/cli/internal/play"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
)

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval RUN|POLICY",
		Short: "Evaluate a trained policy, and report its return",
		Long: `Evaluate a trained policy with its best actions, and report its return.

For a run folder, the command repeats the run's own evaluation. A policy file
records the same settings, except for the seed. Opening a policy file never runs
code, so if its env is a Python module or file, confirm the env with --env and
each wrapper with --wrapper.

In a game, --opponent plays a match from each side, and reports the wins, draws
and losses. By default, a self-play policy plays its run's evaluation opponent.`,
		Example: "  gymbridge eval runs/first --episodes 100\n  gymbridge eval runs/first --best --video best.gif\n  gymbridge eval runs/second --opponent runs/first",
		Args:    expect(cobra.ExactArgs(1)),
	}
	var opts play.Options
	var out play.Output
	var episodes, fps count
	cmd.Flags().StringVar(&opts.Env, "env", "", "`ENV` to evaluate on, instead of the one that the policy trained on")
	cmd.Flags().StringVar(&opts.Opponent, "opponent", "", "`OPPONENT` in a game: a run, a policy file, file.py:Function, random, a registered name, or self for none")
	cmd.Flags().Var(&episodes, "episodes", "episodes to play (default the run's, or 10; 200 in a match; 1 from each seat with --video)")
	stochastic := cmd.Flags().Bool("stochastic", false, "sample actions instead of taking the best action")
	addBestFlag(cmd, &opts.Best)
	cmd.Flags().StringVar(&out.Video, "video", "", "`FILE` to write a video to: .gif, or .mp4 with ffmpeg")
	cmd.Flags().StringVar(&out.Record, "record", "", "`FILE` (.npz) to store the episodes in, for imitate or train --demos")
	cmd.Flags().Var(&fps, "fps", "frames per second of the video (default the env's render_fps, or 30)")
	flags := addSettingFlags(cmd, "seed", "eval_max_steps", "eval_training_step", "max_entities")
	cmd.Flags().Lookup("seed").Usage = "seed of the episodes (default the run's, or 0)"
	cmd.Flags().Lookup("eval-max-steps").Usage = "step limit for episodes, if the env has none (default the run's, or 30000)"
	cmd.Flags().Lookup("eval-training-step").Usage = "step to pass to the env's set_training_step, or -1 for none (default the run's)"
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if opts.Changes, err = flags.changes(); err != nil {
			return err
		}
		if cmd.Flags().Changed("stochastic") {
			opts.Changes = append(opts.Changes, fmt.Sprint("eval_stochastic=", *stochastic))
		}
		if out.Video == "" && cmd.Flags().Changed("fps") {
			cmd.PrintErrln("warning: --fps changes nothing without --video")
		}
		opts.Target, opts.Log, out.Episodes, out.FPS = args[0], cmd.ErrOrStderr(), episodes.or(0), fps.or(0)
		player, err := play.Open(opts)
		if err != nil {
			return err
		}
		e, err := player.Play(cmd.Context(), out)
		if err != nil {
			return err
		}
		return report(e, printf("%s", describeEvaluation(e)))
	}
	return cmd
}

func describeEvaluation(e *experiment.Evaluation) string {
	success := ""
	if e.SuccessRate != nil {
		success = fmt.Sprintf(", success: %.0f%%", 100**e.SuccessRate)
	}
	text := fmt.Sprintf("Return on %s: %s (episodes: %d%s)\n", e.Env, digits.Spread(e.Mean, e.Std), e.Episodes, success)
	for _, p := range e.PolicyReturns {
		text += fmt.Sprintf("  of %s: %s\n", p.Policy, digits.Return(p.Return))
	}
	m := e.Match
	if m == nil {
		return text
	}
	text += "Score " + describeMatch(m) + "\n"
	for _, seat := range m.Seats {
		text += fmt.Sprintf("  as %s: %s\n", seat.Agent, describeTally(seat.Tally))
	}
	if math.Abs(m.WeightedScore-m.Score) > 0.001 {
		text += fmt.Sprintf("With each game weighted by its margin, the score is %.1f%%.\n", 100*m.WeightedScore)
	}
	if m.RandomOpenings {
		text += fmt.Sprintf("The players only repeat one game, so the games began with random actions; %d of them differed.\n", m.DistinctGames)
	}
	return text
}

func describeMatch(m *experiment.Match) string {
	return fmt.Sprintf("%.1f%% against %s (95%% interval %.1f%% to %.1f%%): %s", 100*m.Score, m.Opponent, 100*m.Low, 100*m.High, describeTally(m.Tally))
}

func describeTally(t experiment.Tally) string {
	return fmt.Sprintf("won %d, drew %d, lost %d", t.Wins, t.Draws, t.Losses)
}

func addBestFlag(cmd *cobra.Command, best *bool) {
	cmd.Flags().BoolVar(best, "best", false, "use the run's best policy instead of its last")
}
