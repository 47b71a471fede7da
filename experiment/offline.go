package experiment

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/datafile"
	"github.com/gymbridge/gymbridge/internal/format/demos"
	"github.com/gymbridge/gymbridge/internal/format/spacesfile"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// noEnv stands in for the envs of a run that has only data.
type noEnv struct{ spec envs.Spec }

var errNoEnv = errors.New("the run has no env")

func (e noEnv) Spec() envs.Spec                                           { return e.spec }
func (noEnv) Len() int                                                    { return 1 }
func (noEnv) Close() error                                                { return nil }
func (noEnv) Reset(context.Context, []uint64) ([]envs.Observation, error) { return nil, errNoEnv }
func (noEnv) Step(context.Context, []float64) ([]envs.Result, error)      { return nil, errNoEnv }

// Open is [Source.Open]. For a config with data and no env, it returns a vector that has the spaces and cannot step.
func (c Config) Open(ctx context.Context, n int, opts OpenOptions) (envs.Vector, error) {
	if c.Env != "" {
		return c.Source.Open(ctx, n, opts)
	}
	data, err := c.readWithoutEnv(ctx)
	if err != nil {
		return nil, err
	}
	return noEnv{data.Spec()}, nil
}

// subject is what the run trains on: its env, or else the name of its data.
func (c *Config) subject() string {
	if c.Env != "" {
		return c.Env
	}
	return strings.TrimSuffix(filepath.Base(c.Demos), filepath.Ext(c.Demos))
}

func (r *run) backend() string {
	if r.config.Env == "" {
		return "none"
	}
	return vecenv.Backend(r.env)
}

// validateData checks the settings that depend on whether there is an env. Without one, it turns the evaluations off.
func (c *Config) validateData(offline bool) error {
	switch c.Spaces = absolute(c.Spaces); {
	case len(c.Columns) > 0 && c.Demos == "":
		return usage.Errorf("columns names those of a table; give one with --data")
	case c.Env != "" && c.Spaces != "":
		return usage.Errorf("the env has its own spaces; leave out the env or --spaces")
	case c.Env != "":
		return nil
	case !offline && c.Demos != "":
		return usage.Errorf("%s needs an env; name one, or learn from the data alone with iql", c.Algo)
	case !offline:
		return usage.Errorf("no env is named; give one, as in `env: CartPole-v1`")
	case c.Demos == "":
		return usage.Errorf("%s learns from data alone; give some, as in --data log.npz", c.Algo)
	case c.EvalEpisodes != 0 && c.EvalEpisodes != defaultEpisodes || c.StopAtReturn != nil || c.Patience > 0 || c.BestBy != "return":
		return usage.Errorf("eval_episodes, stop_at_return, patience and best_by need an env to evaluate on; name one, or leave them out")
	}
	if c.EvalEpisodes = 0; c.EvalEvery == unset || c.EvalEvery == c.defaultEvalInterval(c.Steps) {
		c.EvalEvery = 0
	}
	return nil
}

// readWithoutEnv returns the data of a config that has no env, in the spaces of its file or else in the data's own.
func (c *Config) readWithoutEnv(ctx context.Context) (*demos.Data, error) {
	if c.Spaces == "" {
		return c.readData(ctx, nil)
	}
	spec, err := spacesfile.Read(c.Spaces)
	if err == nil {
		spec, err = c.Apply(spec)
	}
	if err != nil {
		return nil, usage.Mark(err)
	}
	return c.readData(ctx, &spec)
}

func (c *Config) readData(ctx context.Context, spec *envs.Spec) (*demos.Data, error) {
	data, err := datafile.Open(ctx, c.Demos, demos.Options{Spec: spec, Sets: c.Sets, Columns: c.Columns, Python: c.Python})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, usage.Errorf("%s %w", c.Demos, err)
	}
	return data, nil
}

// openWithoutEnv takes the place of [run.openEnvs].
func (r *run) openWithoutEnv(ctx context.Context) (err error) {
	c := &r.config
	r.unused("the run has no env", &c.EnvArgs, &c.Backend, &c.Remote, &c.Workers, &c.StepTimeout, &c.Wrappers, &c.ResetOptions, &c.FrameStack,
		&c.Isolate, &c.SeedRange, &c.TaskSeed, &c.MaskSource, &c.EvalEnvArgs, &c.EvalEnv, &c.EvalMaxSteps, &c.EvalStochastic, &c.EvalTrainingStep, &c.EvalOpponent, &c.EvalSeed)
	if c.EvalEvery != 0 {
		r.unused("the run has no env", &c.EvalEvery)
	}
	if r.data, err = c.readWithoutEnv(ctx); err != nil {
		return err
	}
	r.spec = r.data.Spec()
	if r.env = (noEnv{r.spec}); c.Spaces == "" && !r.restoring {
		r.logf("By the data, the policy observes %v and acts in %v; --spaces gives other spaces", r.spec.Observation, r.spec.Action)
	}
	return nil
}

// checkOfflineOrigin refuses a policy from logs whose actions would mean something else in this run. The bounds that it
// took from its data are no choice of the user's, unlike those of another env.
func (r *run) checkOfflineOrigin(policy *agent.Policy) error {
	design, own := policy.Design(), r.spec.Action.Leaves()
	if design.Env.ID != "" || design.Algo != "iql" && design.Algo != "bc" {
		return nil
	}
	ours, stored := append(r.spec.Observation.Leaves(), own...), append(design.Env.Observation.Leaves(), design.Env.Action.Leaves()...)
	for i := range min(len(ours), len(stored)) {
		if a, b := stored[i].Names, ours[i].Names; a != nil && b != nil && !slices.Equal(a, b) {
			return usage.Errorf("init_from: the policy has %.200s where this run has %.200s; give --spaces the policy's run too", strings.Join(a, ","), strings.Join(b, ","))
		}
	}
	if theirs := design.Env.Action.Leaves(); slices.EqualFunc(own, theirs, features.SameLayout) && !slices.EqualFunc(own, theirs, features.SameBounds) {
		return usage.Errorf("init_from: the policy acts in %v, but this run in %v; train it again with the env, or with --spaces", design.Env.Action, r.spec.Action)
	}
	return nil
}

// endedBy returns the learner's setting that has ended the run before its last step, or "".
func (r *run) endedBy() string {
	if limited, ok := r.learner.(algos.Limited); ok && r.learner.Steps() < r.length() {
		return limited.EndedBy()
	}
	return ""
}
