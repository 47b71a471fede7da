package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// open makes the envs, the learner and its driver. It writes nothing.
func (r *run) open(ctx context.Context) (err error) {
	c := &r.config
	var from *origin
	if c.InitFrom != "" && !r.restoring {
		if from, err = openOrigin(c.InitFrom); err != nil {
			return err
		}
	}
	if err := r.bindHooks(from); err != nil {
		return err
	}
	if !r.restoring {
		for _, line := range slices.Concat(c.auto.log, c.adjustLog) {
			r.logf("%s", line)
		}
	}
	if r.live != nil {
		return r.live.open(ctx, from)
	}
	if err := r.openTracer(ctx); err != nil {
		return err
	}
	if err := r.openEnvs(ctx); err != nil {
		return err
	}
	if err := r.openGame(ctx, from); err != nil {
		return err
	}
	r.explainEnvs()
	if err := r.openLearner(ctx, from); err != nil {
		return err
	}
	return r.prepareEvaluation(ctx)
}

// openLearner makes the learner for the open envs, and its driver.
func (r *run) openLearner(ctx context.Context, from *origin) (err error) {
	c := &r.config
	opts := algos.Options{
		Seed: c.Seed, Threads: c.Threads, Device: c.Device,
		Network: r.networks.record(r.opts.Network), ActorRate: r.actorRate, Experience: r.experience,
	}
	if opts.Steps, opts.TotalSteps = r.lengths(); c.Time > 0 {
		opts.Lengths = r.lengths
	}
	if from != nil {
		if opts.From, err = r.loadPolicy(from); err != nil {
			return err
		}
	}
	if err := r.buildLearner(ctx, opts); err != nil {
		return err
	}
	if from != nil {
		if err := r.warmStart(from, opts.From); err != nil {
			return err
		}
	}
	if r.driver = (envDriver{r}); r.algo.Offline {
		r.driver = datasetDriver{r}
	}
	if !r.restoring || r.algo.Offline { // A replay's demonstrations are in the checkpoint.
		return r.addDemos(ctx)
	}
	return nil
}

// Rehearse builds the config's learner for env, checks its settings as [Train] does, and closes it again.
// It takes no step, so a vector that has only the right spec and length will do.
func (c *Config) Rehearse(env envs.Vector) error {
	r := newRun(*c, Options{})
	r.env, r.spec = env, env.Spec()
	r.config.Device, r.config.lenient = "cpu", true // Only the run itself opens the GPU, and names the settings that do nothing.
	if err := r.bindHooks(nil); err != nil {
		return err
	}
	err := r.buildLearner(context.Background(), algos.Options{Steps: r.length(), Threads: 1})
	if r.learner != nil {
		r.learner.Close()
	}
	return err
}

// bindHooks finds the learner, and prepares what its hooks see of the run.
func (r *run) bindHooks(from *origin) (err error) {
	c := &r.config
	if r.algo, err = c.algo(); err != nil {
		return err
	}
	if r.preset, err = c.presetValues(r.algo, from); err != nil {
		return err
	}
	if !r.restoring && (r.opts.Network != nil || hooksOf(r.algo, c).hasNetwork) {
		if err := r.dropPresetLayers(); err != nil {
			return err
		}
	}
	r.hooks, r.view = hooksOf(r.algo, c), c.view(r.algo, from)
	r.view.Logf, r.view.Changed, r.view.Unused = r.logf, r.changed, r.unused
	r.findUnusedRunSettings()
	return nil
}

// dropPresetLayers turns off the settings that a Go network would refuse, if only the preset has set them.
func (r *run) dropPresetLayers() (err error) {
	r.config.Learner = r.config.copyLearner()
	for _, field := range r.config.fields() {
		if text, ok := catalog.WithoutLayers[field.Key]; ok && !r.differs(field) {
			err = cmp.Or(err, field.SetAsShown(text))
		}
	}
	return err
}

// buildLearner makes the learner, and checks that it heeds every setting.
func (r *run) buildLearner(ctx context.Context, opts algos.Options) (err error) {
	if err := r.checkFit(); err != nil {
		return err
	}
	build := r.constructor(ctx)
	if r.learner, err = abandonOnCancel(ctx, func() (algos.Learner, error) { return r.withModules(ctx, opts, build) }); err != nil {
		return err
	}
	if r.config.Device == "gpu" && algos.StatusOf(r.learner).GPU == "" {
		return usage.Errorf("%s does not use a GPU, since it does not embed an algos.Collector made with its Options; use --device cpu", r.algo.Name)
	}
	r.findUnusedGameSettings()
	if r.config.EvalStochastic && !r.samples() {
		r.unused("the policy has no distribution to sample", &r.config.EvalStochastic)
	}
	if err := r.checkPolicies(); err != nil {
		return usage.Mark(err)
	}
	if len(r.refusals) > 0 {
		return usage.Errorf("%s", strings.Join(r.refusals, "\n"))
	}
	return nil
}

// changed is [algos.Run.Changed]. A setting that has been reported as unused counts as unchanged.
func (r *run) changed(setting any) bool {
	field, ok := r.config.fields().At(setting)
	return ok && r.differs(field)
}

func (r *run) differs(field settings.Field) bool {
	return field.String() != r.preset[field.Key] && field.String() != r.config.baseline[field.Key]
}

// unused is [algos.Run.Unused].
func (r *run) unused(reason string, settings ...any) {
	for _, setting := range settings {
		field, _ := r.config.fields().At(setting)
		if !r.changed(setting) || slices.Contains([]string{"none", "auto", "false"}, field.String()) {
			continue
		}
		r.preset[field.Key] = field.String()
		if complaint := fmt.Sprintf("%s=%s does nothing, since %s", field.Key, field, reason); r.config.lenient {
			r.logf("warning: %s", complaint)
		} else {
			r.refusals = append(r.refusals, complaint+"; leave it out")
		}
	}
}

// findUnusedRunSettings is the Check of the settings that every run has.
func (r *run) findUnusedRunSettings() {
	c := &r.config
	if r.hooks.ignoresMasks {
		r.unused("the learner is set to ignore masks", &c.MaskSource)
	}
	if r.algo.Offline {
		if r.unused("the learner collects no steps", &c.EnvRestarts); c.EvalEnv != "shared" {
			r.unused("the learner collects no steps", &c.Envs)
		}
	}
}

// abandonOnCancel does not wait for build once ctx has ended, since the initial
// weights of a large network take seconds.
func abandonOnCancel(ctx context.Context, build func() (algos.Learner, error)) (algos.Learner, error) {
	var learner algos.Learner
	var err error
	var panicked string
	done := make(chan struct{})
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				panicked = fmt.Sprintf("%v\n\n%s", cause, debug.Stack())
			}
			select {
			case done <- struct{}{}:
			case <-ctx.Done():
				if learner != nil {
					learner.Close()
				}
			}
		}()
		learner, err = build()
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-done:
	}
	if panicked != "" {
		panic(panicked) // This is the caller's goroutine, where the panic can be recovered.
	}
	if errors.Is(err, algos.ErrGPU) {
		return nil, err
	}
	return learner, usage.Mark(err)
}
