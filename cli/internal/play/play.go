// Package play evaluates a stored policy on the terms of its own run, and can film or record the episodes.
package play

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/cli/internal/video"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// Options say which policy to play, and how the evaluation differs from the run's own.
type Options struct {
	// Target is a run folder or a policy file. Best picks the best policy of a run, in place of its last.
	Target string
	Best   bool
	// Env replaces the policy's env, and Changes are KEY=VALUE settings.
	Env     string
	Changes []string
	// Opponent replaces that of a game's own evaluation. With "self", the policy plays every agent.
	Opponent string
	Log      io.Writer
}

// Player holds a policy in memory, so a run that is still training cannot change it between evaluations.
type Player struct {
	Options
	// Path is the policy's file, and File is its content.
	Path string
	File *policyfile.Policy

	data   []byte
	config *experiment.Config
}

// Open reads the policy. It runs no code, and builds no network.
func Open(opts Options) (p *Player, err error) {
	p = &Player{Options: opts}
	if p.Path, err = store.FindPolicy(opts.Target, opts.Best); err != nil {
		return nil, err
	}
	if p.data, err = os.ReadFile(p.Path); err != nil {
		return nil, usage.Mark(err)
	}
	if p.File, err = policyfile.Parse(p.data); err != nil {
		return nil, usage.Errorf("%s %w", p.Path, err)
	}
	return p, nil
}

func (p *Player) inRun() bool { return p.Path != p.Target }

func (p *Player) logf(format string, args ...any) { fmt.Fprintf(p.Log, format+"\n", args...) }

// Output says how many episodes to play, and where they go. Each field may be zero.
type Output struct {
	// Episodes defaults to the run's number, to that of a match, or to 1 for a video.
	Episodes int
	// Video is a .gif or .mp4 file, whose FPS defaults to the env's.
	Video string
	FPS   int
	// Record is an .npz file for the episodes.
	Record string
}

// Play evaluates the policy.
func (p *Player) Play(ctx context.Context, out Output) (*experiment.Evaluation, error) {
	if err := checkRecording(out.Record); err != nil {
		return nil, err
	}
	policy, err := agent.Parse(p.data)
	if err != nil {
		return nil, usage.Errorf("%s: %w", p.Path, err)
	}
	if err := p.configure(ctx); err != nil {
		return nil, err
	}
	c, design := p.config, policy.Design()
	if head := design.Head; c.EvalStochastic && (head == agent.QValues || head == agent.QAtoms || head == agent.Deterministic) {
		p.logf("warning: a %s policy has no distribution to sample, so --stochastic changes nothing", design.Algo)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	env, err := p.openEnv(ctx, out.Video != "")
	if err != nil {
		return nil, err
	}
	defer env.Close()
	_, seed := c.EvalSeeds()
	opts := experiment.EvalOptions{
		Episodes: cmp.Or(out.Episodes, c.EvalEpisodes), Seed: seed, Stochastic: c.EvalStochastic, MaxSteps: c.EvalMaxSteps, TrainingStep: trainingStep(c),
	}
	if name := cmp.Or(p.Opponent, c.EvalOpponent); name != "" && (name != "self" || !env.Spec().IsGame()) {
		opts.Opponent, opts.Python, opts.Episodes = name, c.Python, out.Episodes
	}
	if out.Record != "" && env.Spec().IsGame() {
		return nil, usage.Errorf("--record is not supported for games, and %s is one; leave it out", c.Env)
	}
	if p.changes("eval_training_step") && opts.TrainingStep != nil && !vecenv.HasCurriculum(env) {
		return nil, usage.Errorf("--eval-training-step picks the level of a curriculum, but %s has no set_training_step; leave it out", c.Env)
	}
	p.logf("Playing %s (%s backend)", env.Spec().ID, vecenv.Backend(env))
	var film *video.Writer
	if out.Video != "" {
		if film, err = video.Create(ctx, out.Video, frameRate(out.FPS, env.Spec())); err != nil {
			return nil, usage.Mark(err)
		}
		opts.Episodes, opts.BeforeStep = cmp.Or(out.Episodes, 1), func() error { return shoot(ctx, film, env) }
	}
	e, err := evaluateAndRecord(ctx, policy, env, opts, out.Record)
	if err != nil {
		cancel() // This abandons the video.
	} else if e.CutOff > 0 {
		p.logf("warning: the env has no step limit, so %d of %d episodes were cut off at %d steps; --eval-max-steps changes that", e.CutOff, e.Episodes, e.CutOffAt)
	}
	if film != nil {
		err = cmp.Or(err, film.Close())
	}
	return e, err
}

// openEnv opens one env. If that fails only with rendering on, the error says
// so, since envs tend to refuse a render mode with a bare assertion.
func (p *Player) openEnv(ctx context.Context, render bool) (envs.Vector, error) {
	c := p.config
	if c.Env == experiment.LiveEnv && len(c.Remote) == 0 {
		return nil, usage.Errorf("%s is from an online run, which has no env; name one with --env, or judge the policy from the run's log with %s estimate", p.Target, usage.Program())
	}
	env, err := c.OpenEval(ctx, experiment.OpenOptions{Render: render})
	switch wrongSetup := errors.Is(err, bridge.ErrSetup); {
	case wrongSetup && p.inRun() && p.Env == "" && len(c.Remote) == 0:
		return nil, cmp.Or(store.At(p.Target).CheckGoEnv(c.Env), err)
	case err == nil || wrongSetup || !render:
		return env, err
	}
	plain, plainErr := c.OpenEval(ctx, experiment.OpenOptions{Stderr: io.Discard})
	if plainErr != nil {
		return nil, err
	}
	defer plain.Close()
	return nil, fmt.Errorf("%s cannot render: it opens, but not with render_mode=\"rgb_array\"; give it that mode to film it\n%w", c.Env, err)
}

func frameRate(given int, env envs.Spec) float64 {
	if given == 0 && env.RenderFPS >= 0.01 && env.RenderFPS <= 1e6 { // No video can hold a rate beyond these.
		return env.RenderFPS
	}
	return float64(cmp.Or(given, 30))
}

func shoot(ctx context.Context, film *video.Writer, env envs.Vector) error {
	picture, err := env.(envs.Renderer).Render(ctx)
	if err != nil {
		return fmt.Errorf("the env cannot render: %w", err)
	}
	return film.Add(picture)
}
