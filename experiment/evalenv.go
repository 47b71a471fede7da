package experiment

import (
	"context"
	"errors"
	"strings"

	"github.com/gymbridge/gymbridge/internal/settings/usage"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// OpenEval returns the env that a run of this config evaluates on: one more copy,
// with eval_env_args. The config's evaluation seed takes the place of that in opts.
func (c *Config) OpenEval(ctx context.Context, opts OpenOptions) (envs.Vector, error) {
	source := c.source()
	source.EnvArgs, opts.Seed = overlay(c.EnvArgs, c.EvalEnvArgs), c.evalSeed()
	source.FirstIndex = c.evalIndex()
	return source.open(ctx, 1, opening{OpenOptions: opts, evaluation: true})
}

// evalIndex returns what {index} is for the evaluation's env.
func (c *Config) evalIndex() *int {
	if c.FirstIndex == nil || c.EvalEnv == "shared" {
		return c.FirstIndex
	}
	return new(*c.FirstIndex + c.Envs)
}

// openEvalEnv returns an env of the evaluation's own, or else the training envs.
// It warns, and returns nil, if it has neither.
func (r *run) openEvalEnv(ctx context.Context) (envs.Vector, error) {
	c := &r.config
	if r.evalEnv != nil {
		return r.evalEnv, nil
	}
	if r.sharesEnv = r.sharesEnv || c.EvalEnv == "shared"; r.sharesEnv {
		return r.env, nil
	}
	env, err := c.OpenEval(ctx, OpenOptions{Stderr: r.opts.Log})
	switch {
	case err == nil:
		r.evalEnv = env
	case ctx.Err() != nil:
	case errors.Is(err, wire.ErrNoLink): // A failed connection says nothing about the env, and may be temporary.
		r.logf("warning at step %d: opening the evaluation env: %v\nWith eval_env=shared, evaluations need no connection of their own", r.learner.Steps(), err)
	case c.EvalEnv == "auto" && len(c.EvalEnvArgs) == 0:
		r.logf("step %d: another copy of the env cannot be opened (%s), so evaluations use those that train, and cut their episodes off; "+
			"eval_env=shared spares the try", r.learner.Steps(), firstLine(err))
		if len(c.Remote) > 0 {
			r.logf("If the server has an --eval-env-arg, that does not apply to them")
		}
		r.sharesEnv = true
		return r.env, nil
	default:
		r.logf("warning at step %d: opening the evaluation env: %v", r.learner.Steps(), err)
	}
	return r.evalEnv, ctx.Err()
}

// dropEvalEnv lets go of an evaluation env that has failed. Training envs are made anew.
func (r *run) dropEvalEnv(ctx context.Context) error {
	if !r.sharesEnv {
		_ = r.evalEnv.Close() // The env may be dead already.
		r.evalEnv = nil
	} else if bridged := vecenv.As[vecenv.Bridged](r.env); bridged != nil {
		return usage.As(errEnv, bridged.Reopen(ctx))
	}
	return nil
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
