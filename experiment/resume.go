package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/envname"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// reopen opens the run of the folder, at its checkpoint if it has one.
func (r *run) reopen(ctx context.Context, changes []string) error {
	stored, err := RunConfig(r.folder.Dir)
	if err != nil {
		return err
	}
	config, err := RunConfig(r.folder.Dir, changes...)
	if err != nil {
		return err
	}
	if err := cmp.Or(r.checkLive(stored), config.follow(stored)); err != nil {
		return err
	}

	r.storedLevel = stored.EvalTrainingStep
	file, err := r.folder.Checkpoint()
	if errors.Is(err, fs.ErrNotExist) {
		r.config = *config
		return r.startOver(ctx)
	} else if err != nil {
		return usage.Mark(err)
	}
	defer file.Close()
	saved := file.Manifest
	if err := config.checkProgress(stored, saved); err != nil {
		return err
	}
	r.config, r.restoring = *config, true
	if err := r.openAsBefore(ctx); err != nil {
		return err
	}
	if config.Demos != stored.Demos && !r.algo.Offline {
		return errNewDemos
	}
	if err := r.restore(file); err != nil {
		return err
	}
	if spent := r.state.EarlierSeconds; config.Time != stored.Time && config.Time > 0 && config.Time.Seconds() <= spent {
		return usage.Errorf("the run has taken %.1f s already; --time is the new total, so give more than that", spent)
	}
	if r.done() && r.state.EvaluatedAt == saved.Steps && config.EvalEpisodes != stored.EvalEpisodes {
		return usage.Errorf("the run has had its final evaluation; for another, use %s eval --episodes", usage.Program())
	}
	return nil
}

var errNewDemos = usage.Errorf("demos fill the replay only when a run begins; leave them out, or train a new run")

// follow makes the config the successor of a run's stored one, if it trains the same learner on the same env.
func (c *Config) follow(stored *Config) error {
	if c.Algo != stored.Algo || envname.Short(c.Env) != envname.Short(stored.Env) {
		return usage.Errorf("the learner and the env cannot change within a run, though an env's file may move; train a new one")
	}
	c.keepUntyped(stored)
	if !slices.EqualFunc(c.Wrappers, stored.Wrappers, sameWrapper) {
		return usage.Errorf("wrappers cannot change within a run, though their files may move; train a new one")
	}
	if c.Steps != stored.Steps && c.Time == 0 {
		c.ScheduleSteps = cmp.Or(c.ScheduleSteps, stored.lengthAt(stored.LastStep))
	}
	return nil
}

// checkProgress refuses a config that the run cannot go on with from where it was saved, and continues the record of a timed run from there.
func (c *Config) checkProgress(stored *Config, saved store.Manifest) error {
	if c.Steps != stored.Steps && c.Steps > 0 && c.Steps <= saved.Steps {
		return usage.Errorf("the run has taken %d steps already; --steps is the new total, so give more than that", saved.Steps)
	}
	c.continueRecord(stored, saved.Steps)
	return c.checkFixed(saved.Settings)
}

func (r *run) checkSpaces(saved store.Manifest) error {
	now, err := r.manifest()
	if err != nil {
		return err
	}
	switch spec := r.spec; {
	case slices.Equal(now.Spaces, saved.Spaces):
		return nil
	case r.live != nil:
		return usage.Errorf("the spec has changed: it now observes %v and takes %v, unlike when %s began; put the spaces back, or choose another folder", spec.Observation, spec.Action, r.folder.Dir)
	default:
		return usage.Errorf("%s has changed: it now observes %v and takes %v, unlike when the run began; restore the env, or train a new run", spec.ID, spec.Observation, spec.Action)
	}
}

func sameWrapper(a, b envs.Wrapper) bool {
	return envname.Short(a.Name) == envname.Short(b.Name) && fmt.Sprint(a.Args) == fmt.Sprint(b.Args)
}

// openAsBefore is open for a run that must find its env and its network again.
func (r *run) openAsBefore(ctx context.Context) error {
	if err := r.useStoredNetworks(); err != nil {
		return err
	}
	c := &r.config
	switch err := r.open(ctx); {
	case !errors.Is(err, ErrSetup) || r.env != nil || c.Env == "":
		return err
	case strings.Contains(c.Env, ".py:"):
		return fmt.Errorf("%w\nIf the env's file has moved, add --set env=FILE:%s", err, envname.Short(c.Env))
	case len(c.Remote) == 0:
		return cmp.Or(r.folder.CheckGoEnv(c.Env), err)
	default:
		return err
	}
}

// finished reports whether the run has ended, and has written all that it had to.
func (r *run) finished() bool {
	has, s := r.folder.Has, &r.state
	return r.done() && s.LoggedAt == r.learner.Steps() && len(s.UnwrittenRows) == 0 && !r.evaluationDue() && !r.finalScoreDue() &&
		has(store.ResultFile) && has(store.PolicyFile) && (s.Best == nil || has(store.BestFile)) &&
		(has(store.CurveFile) || !has(store.MetricsFile))
}

// revisit returns the result of a finished run, and writes only a changed config.
func (r *run) revisit(changed bool) (*Result, error) {
	if changed {
		if err := r.saveDefinition(); err != nil {
			return nil, err
		}
	}
	r.explainStop()
	return r.result(), nil
}

// startOver handles a run that ended before its first checkpoint.
func (r *run) startOver(ctx context.Context) error {
	if r.folder.Has(store.ResultFile) || r.folder.Has(store.PolicyFile) && !r.folder.Has(store.NoCheckpointFile) {
		return usage.Errorf("%s has trained, but its %s is gone; put that back, or train a new run with --config %s",
			r.folder.Dir, store.CheckpointFile, usage.Quote(r.folder.Path(store.ConfigFile)))
	}
	if err := r.openAsBefore(ctx); err != nil {
		return err
	}
	if err := r.checkNetworks(); err != nil {
		return err
	}
	r.logf("The run has no checkpoint, so it starts again from step 0")
	return nil
}

func (r *run) restore(file *store.Checkpoint) error {
	saved := file.Manifest
	if err := r.checkSpaces(saved); err != nil {
		return err
	}
	if err := file.Restore(algos.State{"run": &r.state}); err != nil {
		return usage.Mark(err)
	}
	if err := r.checkNetworks(); err != nil {
		return err
	}
	var snapshot []byte
	if err := file.Restore(r.learnerState(&snapshot)); err != nil {
		return usage.Mark(err)
	}
	r.state.EarlierSeconds = max(r.state.EarlierSeconds, r.state.TrainSeconds) // An older checkpoint has only the latter.
	r.pacedAt = saved.Steps - algos.StatusOf(r.learner).PendingSteps
	exact, err := r.driver.restore(snapshot)
	if err != nil {
		return err
	}
	message := "Resuming at step %d"
	if !exact {
		message += " with fresh episodes, since the envs' own state could not be saved"
	}
	if saved.Steps >= r.length() && r.done() {
		message = "The run has finished, at step %d; give --" + r.limit() + " to extend it"
	}
	r.logf(message, saved.Steps)
	return nil
}

// keepUntyped keeps each argument that a run has stored without type tags, if it is given again with them.
func (c *Config) keepUntyped(stored *Config) {
	keep := func(given, stored envs.Args) {
		for name, value := range given.Plain() {
			if own, ok := stored[name]; ok && reflect.DeepEqual(value, own) {
				given[name] = own
			}
		}
	}
	keep(c.EnvArgs, stored.EnvArgs)
	keep(c.ResetOptions, stored.ResetOptions)
	for i := range min(len(c.Wrappers), len(stored.Wrappers)) {
		keep(c.Wrappers[i].Args, stored.Wrappers[i].Args)
	}
}

// checkFixed refuses a change to the settings that a checkpoint was made with.
func (c *Config) checkFixed(saved map[string]string) error {
	for _, field := range c.fields().FixedOnResume() {
		if then := cmp.Or(saved[field.Key], field.Old()); then != "" && then != field.String() {
			return usage.Errorf("%s cannot change within a run: it is %s, but the checkpoint has %s; put it back, or train a new run", field.Key, field, then)
		}
	}
	return nil
}
