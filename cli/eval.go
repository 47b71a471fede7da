package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/cli/internal/video"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

type evalCall struct {
	flags              *settingFlags
	env, video, record string
	episodes, fps      count
	best, stochastic   bool
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval RUN|POLICY",
		Short: "Play a trained policy, and report its return",
		Long: `Play a trained policy with its best actions, and report its return.

For a run folder, the env, the seed and the episodes are those of the run's own
evaluation. A policy file holds all of that but the seed. Where its env is a
Python module or file, --env must confirm it, and --wrapper each of its
wrappers: opening a policy never runs code by itself.`,
		Example: "  gymbridge eval runs/first --episodes 100\n  gymbridge eval runs/first --best --video best.gif",
		Args:    expect(cobra.ExactArgs(1)),
	}
	var call evalCall
	cmd.Flags().StringVar(&call.env, "env", "", "`ENV` to play in, in place of the policy's own")
	cmd.Flags().Var(&call.episodes, "episodes", "episodes to play (default the run's, or 10; 1 with --video)")
	cmd.Flags().BoolVar(&call.stochastic, "stochastic", false, "sample actions, in place of taking the best")
	addBestFlag(cmd, &call.best)
	cmd.Flags().StringVar(&call.video, "video", "", "`FILE` to film the episodes in: .gif, or .mp4 with ffmpeg")
	cmd.Flags().StringVar(&call.record, "record", "", "`FILE` (.npz) to store the episodes in, for imitate or train --demos")
	cmd.Flags().Var(&call.fps, "fps", "steps in a second of video (default the env's render_fps, or 30)")
	call.flags = addSettingFlags(cmd, "seed", "eval_max_steps", "eval_training_step")
	cmd.Flags().Lookup("seed").Usage = "seed of the episodes (default the run's, or 0)"
	cmd.Flags().Lookup("eval-max-steps").Usage = "where to cut off an episode of an env with no step limit (default the run's, or 30000)"
	cmd.Flags().Lookup("eval-training-step").Usage = "the step to tell an env with a curriculum, or -1 for none (default the run's)"
	report := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e, err := call.run(cmd, args[0])
		if err != nil {
			return err
		}
		success := ""
		if e.SuccessRate != nil {
			success = fmt.Sprintf(", success: %.0f%%", 100**e.SuccessRate)
		}
		return report(e, printf("Return on %s: %s (episodes: %d%s)\n", e.Env, digits.Spread(e.Mean, e.Std), e.Episodes, success))
	}
	return cmd
}

func addBestFlag(cmd *cobra.Command, best *bool) {
	cmd.Flags().BoolVar(best, "best", false, "take the run's best policy, in place of its last")
}

// policyPath returns the file that RUN|POLICY stands for.
func policyPath(target string, best bool) (path string, isRun bool, err error) {
	info, err := os.Stat(target)
	switch {
	case err != nil:
		return "", false, usage.Errorf("%w; give a run folder or a policy file", err)
	case !info.IsDir() && best:
		return "", false, usage.Errorf("--best picks from a run folder, but %s is a file; give its folder", target)
	case !info.IsDir():
		return target, false, nil
	}
	path, hint := filepath.Join(target, store.PolicyFile), "the run has not saved one yet, so resume it or try --best"
	if best {
		path, hint = filepath.Join(target, store.BestFile), "the run has had no evaluation, so leave out --best"
	}
	if _, err := os.Stat(path); err != nil {
		return "", true, cmp.Or(store.At(target).Check(), usage.Errorf("there is no %s; %s", path, hint))
	}
	return path, true, nil
}

func (c *evalCall) run(cmd *cobra.Command, target string) (*experiment.Evaluation, error) {
	path, isRun, err := policyPath(target, c.best)
	if err != nil {
		return nil, err
	}
	if c.record != "" {
		if err := checkRecording(c.record); err != nil {
			return nil, err
		}
	}
	policy, err := agent.Load(path)
	if err != nil {
		return nil, usage.Mark(err)
	}
	design := policy.Design()
	config, err := c.configure(cmd, target, path, isRun)
	if err != nil {
		return nil, err
	}
	c.stochastic = c.stochastic || config.EvalStochastic && !cmd.Flags().Changed("stochastic")
	if head := design.Head; c.stochastic && (head == agent.QValues || head == agent.QAtoms || head == agent.Deterministic) {
		cmd.PrintErrf("warning: a %s policy has no distribution to sample, so --stochastic changes nothing\n", design.Algo)
	}
	if c.video == "" && cmd.Flags().Changed("fps") {
		cmd.PrintErrln("warning: --fps changes nothing without --video")
	}
	e, err := c.play(cmd, policy, config)
	if isRun && c.env == "" && len(config.Remote) == 0 && errors.Is(err, bridge.ErrSetup) {
		err = cmp.Or(store.At(target).CheckGoEnv(config.Env), err)
	}
	return e, err
}

func (c *evalCall) play(cmd *cobra.Command, policy *agent.Policy, config *experiment.Config) (*experiment.Evaluation, error) {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	env, err := openToPlay(ctx, config, c.video != "")
	if err != nil {
		return nil, err
	}
	defer env.Close()
	if cmd.Flags().Changed("eval-training-step") && trainingStep(config) != nil && !catalog.HasCurriculum(env) {
		return nil, usage.Errorf("--eval-training-step picks the level of a curriculum, but %s has no set_training_step; leave it out", config.Env)
	}
	cmd.PrintErrf("Playing %s (%s backend)\n", env.Spec().ID, catalog.Backend(env))
	opts := experiment.EvalOptions{
		Episodes: c.episodes.or(config.EvalEpisodes), Seed: config.Seed, Stochastic: c.stochastic, MaxSteps: config.EvalMaxSteps,
		TrainingStep: trainingStep(config),
	}
	var film *video.Writer
	if c.video != "" {
		if film, err = video.Create(ctx, c.video, c.frameRate(env.Spec())); err != nil {
			return nil, usage.Mark(err)
		}
		opts.Episodes = c.episodes.or(1)
		opts.BeforeStep = func() error { return shoot(ctx, film, env) }
	}
	played, recording := env, &recorder{Vector: env}
	if c.record != "" {
		played = recording
	}
	e, err := experiment.Evaluate(ctx, policy, played, opts)
	if err == nil && c.record != "" {
		err = recording.save(c.record, e.Episodes)
	}
	if err != nil {
		cancel() // abandons the video
	} else if e.CutOff > 0 {
		cmd.PrintErrf("warning: the env has no step limit, so %d of %d episodes were cut off at %d steps; --eval-max-steps changes that\n", e.CutOff, e.Episodes, e.CutOffAt)
	}
	if film != nil {
		err = cmp.Or(err, film.Close())
	}
	return e, err
}

// openToPlay opens one env. If that fails only with rendering on, it says so,
// since envs tend to refuse a render mode with a bare assertion.
func openToPlay(ctx context.Context, config *experiment.Config, render bool) (envs.Vector, error) {
	env, err := config.OpenEval(ctx, experiment.OpenOptions{Render: render})
	if err == nil || !render || errors.Is(err, bridge.ErrSetup) {
		return env, err
	}
	plain, plainErr := config.OpenEval(ctx, experiment.OpenOptions{Stderr: io.Discard})
	if plainErr != nil {
		return nil, err
	}
	defer plain.Close()
	return nil, fmt.Errorf("%s cannot render: it opens, but not with render_mode=\"rgb_array\"; give it that mode to film it\n%w",
		config.Env, err)
}

func (c *evalCall) frameRate(env envs.Spec) float64 {
	if c.fps.or(0) == 0 && env.RenderFPS >= 0.01 && env.RenderFPS <= 1e6 { // no video can hold a rate beyond these
		return env.RenderFPS
	}
	return float64(c.fps.or(30))
}

func shoot(ctx context.Context, film *video.Writer, env envs.Vector) error {
	picture, err := env.(envs.Renderer).Render(ctx)
	if err != nil {
		return fmt.Errorf("the env cannot render: %w", err)
	}
	return film.Add(picture)
}
