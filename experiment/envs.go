package experiment

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// openEnvs opens those that train, and puts into the config what opens the same
// ones again: from any folder, and in later Gymnasiums.
func (r *run) openEnvs(ctx context.Context) (err error) {
	c := &r.config
	if c.Env == "" {
		return r.openWithoutEnv(ctx)
	}
	how := opening{OpenOptions: OpenOptions{Stderr: r.opts.Log, Seed: c.Seed}, noExtraCopy: c.EvalEnv == "shared"}
	if c.EnvRestarts > 0 {
		how.restart = r.mayRestart
	}
	r.env, err = c.source().open(ctx, c.Envs, how)
	if r.needsOwnDraws(ctx, err) {
		if err == nil {
			_ = r.env.Close() // Its copies may have overwritten each other's files.
		}
		apart := c.source()
		apart.TaskSeed = nil
		var apartErr error
		if r.env, apartErr = apart.open(ctx, c.Envs, how); apartErr != nil {
			err = cmp.Or(err, apartErr)
		} else {
			r.logf("warning: copies of the env work together only if their constructors draw different random numbers, so the run has task_seed=none")
			c.TaskSeed, err = nil, nil
		}
	}
	if c.auto.choseEnvs && c.Envs > 1 && r.folder == nil && errors.Is(err, vecenv.ErrOneCopy) {
		r.logf("Only one copy of the env opens, so the run has envs=1")
		c.Envs = 1
		return r.openEnvs(ctx)
	}
	if err != nil {
		return err
	}
	if bridged := vecenv.As[vecenv.Bridged](r.env); bridged != nil {
		for _, warning := range bridged.Warnings() {
			r.logf("warning: %s", warning)
		}
		if bridged.Drew() && c.TaskSeed != nil {
			r.logf("The env's constructor draws random numbers, and all copies get those of task_seed=%d; "+
				"for copies that differ, as in domain randomization, start a run with task_seed=none", *c.TaskSeed)
		}
	}
	spec := r.env.Spec()
	r.spec = spec
	if n := r.env.Len(); n != c.Envs {
		if r.folder != nil {
			return usage.Errorf("%s is now a vector of %d envs, but the run began with %d; restore it, or train a new run", spec.ID, n, c.Envs)
		}
		r.logf("%s is a vector of %d envs, so the run has envs=%[2]d, and not %d; a factory that takes num_envs is told the number", spec.ID, n, c.Envs)
		c.Envs = n
	}
	if c.Env = spec.ID; len(c.Remote) == 0 {
		c.Wrappers = spec.Wrappers
	}
	if filepath.Base(c.Python) != c.Python && c.Python != "" {
		c.Python, err = filepath.Abs(c.Python)
	}
	return err
}

// needsOwnDraws reports whether a new run, whose envs opened with openErr, is to try task_seed=none.
// A constructor may draw a port or a file name, which its copies cannot share.
func (r *run) needsOwnDraws(ctx context.Context, openErr error) bool {
	c := &r.config
	if c.TaskSeed == nil || r.folder != nil {
		return false
	}
	if openErr != nil {
		return errors.Is(openErr, vecenv.ErrOneCopy) || errors.Is(openErr, vecenv.ErrSameDraws)
	}
	bridged, alone := vecenv.As[vecenv.Bridged](r.env), c.Envs == 1 && (c.EvalEpisodes == 0 || c.EvalEnv == "shared")
	return bridged != nil && !alone && bridged.NeedsOwnDraws(ctx)
}

// source does not go looking for masks that the learner would ignore, since they may not fit.
func (c *Config) source() Source {
	source := c.Source
	if algo, err := c.algo(); err == nil && source.MaskSource == "auto" && hooksOf(algo, c).ignoresMasks {
		source.MaskSource, source.MultiMasks = "info", false
	}
	return source
}

// mayRestart is asked by the envs, from any goroutine, while an iteration runs.
func (r *run) mayRestart(failure error) bool {
	r.restarting.Lock()
	defer r.restarting.Unlock()
	s := &r.state
	if s.EnvRestarts >= r.config.EnvRestarts {
		return false
	}
	s.EnvRestarts++
	r.logf("warning after step %d: %v\nRestart %d of %d: the episodes that this broke are cut off, and training goes on",
		r.iterationFrom, failure, s.EnvRestarts, r.config.EnvRestarts)
	return true
}
