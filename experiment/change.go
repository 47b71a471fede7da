package experiment

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// The run's loop reads these settings each time that it needs them.
var loopSettings = strings.Fields("stop_at_return patience eval_every eval_max_steps checkpoint_every log_every aux_coef")

// change applies KEY=VALUE pairs between two iterations, as stopping the run and resuming it
// with them would. After an error, the run is as it was.
func (r *run) change(ctx context.Context, pairs []string) (err error) {
	live, inPlace := r.liveFields(), true
	var keys []string
	for _, pair := range pairs {
		key, _, _ := strings.Cut(pair, "=")
		key = settings.Canonical(key)
		keys, inPlace = append(keys, key), inPlace && (slices.Contains(loopSettings, key) || len(live.Values(key)) > 0)
	}
	before := r.config.fields().Values(keys...)
	if inPlace {
		err = r.changeInPlace(pairs, live)
	} else {
		err = r.changeByRebuilding(ctx, pairs)
	}
	after := r.config.fields().Values(keys...)
	if maps.DeleteFunc(after, func(key, value string) bool { return before[key] == value }); err != nil || len(after) == 0 {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		r.logf("step %d: the callback set %s=%s", r.learner.Steps(), key, after[key])
	}
	r.warn(r.saveConfig())
	return nil
}

// liveFields returns the learner's own copies of the settings that can change while it runs.
func (r *run) liveFields() settings.Fields {
	config, keys := algos.Adjustable(r.learner)
	if !r.algo.BuiltIn || reflect.TypeOf(config) != reflect.TypeOf(r.config.Learner) {
		return nil
	}
	return slices.DeleteFunc(settings.Of(config), func(f settings.Field) bool { return !slices.Contains(keys, f.Key) })
}

func (r *run) changeInPlace(pairs []string, live settings.Fields) error {
	config, learner := r.config, reflect.New(reflect.TypeOf(r.config.Learner).Elem())
	learner.Elem().Set(reflect.ValueOf(config.Learner).Elem()) // The caller of Train has the first config's Learner too.
	config.Learner = learner.Interface()
	if err := cmp.Or(config.fields().Change(pairs), config.validate()); err != nil {
		return usage.Mark(err)
	}
	r.config = config
	for _, pair := range pairs {
		_ = live.Change([]string{pair}) // This fails only for a setting of the loop.
	}
	return nil
}

// changeByRebuilding reads and checks the changes as [Resume] does.
func (r *run) changeByRebuilding(ctx context.Context, pairs []string) error {
	now := &r.config
	file, err := store.ParseConfig(store.ConfigFile, now.fields().YAML())
	if err != nil {
		return err
	}
	config, err := storedConfig(file, pairs)
	if err != nil {
		return err
	}
	saved, err := r.manifest()
	if err = cmp.Or(err, config.follow(now), config.checkProgress(now, saved)); err != nil {
		return err
	} else if config.Demos != now.Demos && !r.algo.Offline {
		return errNewDemos
	}
	before, after := now.fields().Texts(), config.fields().Texts()
	if maps.DeleteFunc(after, func(key, value string) bool { return before[key] == value }); len(after) == 0 {
		return nil
	}
	config.FramePadding = now.FramePadding
	return r.rebuild(ctx, config, slices.Collect(maps.Keys(after)), saved)
}

// rebuild makes a learner for the config, and hands it the state of the present one. It keeps
// the envs, unless one of the changed keys says how they are opened.
func (r *run) rebuild(ctx context.Context, config *Config, keys []string, before store.Manifest) (err error) {
	among := func(config any) bool { return len(settings.Of(config).Values(keys...)) > 0 }
	newEnvs := among(&config.Source) || r.config.EnvRestarts == 0 && config.EnvRestarts > 0
	newEvalEnv := among(config) // A setting of the run, and not of its learner, may concern the evaluations.
	old := *r
	defer func() {
		if err != nil {
			old, *r = *r, old
		}
		replaced := run{opts: r.opts, learner: old.learner}
		if newEnvs {
			replaced.env = old.env
		}
		if newEvalEnv {
			replaced.evalEnv = old.evalEnv
		}
		_ = replaced.close() // Only a folder can fail to close.
	}()
	r.config, r.learner, r.restoring, r.refusals = *config, nil, true, nil
	if newEvalEnv {
		r.evalEnv, r.sharesEnv = nil, r.sharesEnv && config.EvalEnv == old.config.EvalEnv
	}
	if newEnvs {
		if err := r.openEnvs(ctx); err != nil {
			return err
		}
	}
	if err := r.bindHooks(nil); err != nil {
		return err
	} else if err := r.openLearner(ctx, nil); err != nil {
		return err
	} else if err := r.checkSpaces(before); err != nil {
		return err
	}
	if newEvalEnv {
		if err := r.prepareEvaluation(ctx); err != nil {
			return err
		}
	}
	return r.takeOver(&old, newEnvs)
}

// takeOver gives the new learner, and any new envs, the state of the old ones.
func (r *run) takeOver(old *run, newEnvs bool) error {
	state := old.learner.State()
	if err := algos.StatusOf(old.learner).GPUErr; err != nil { // The state lacks what the GPU held.
		return err
	}
	if err := store.Transfer(r.learner.State(), state); err != nil || !newEnvs && !r.algo.Offline {
		return usage.Mark(err)
	}
	snapshot, _ := envDriver{old}.snapshot() // Without one, the new envs begin fresh episodes.
	_, err := r.driver.restore(snapshot)
	return err
}
