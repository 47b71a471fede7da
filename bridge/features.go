package bridge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// request returns what opens the copies of one worker.
func (v *vector) request(w *worker) wire.Open {
	o := &v.opts
	request := wire.Open{
		Protocol: wire.Version, Env: o.Env, Args: o.Args, Envs: w.to - w.from, Render: o.Render, Poll: v.poll,
		ResetOptions: o.ResetOptions, MaskSource: o.MaskSource, MultiMasks: o.MultiMasks, Batch: true, GoalInfo: true, Evaluation: o.Evaluation,
		Wrappers: o.Wrappers, TaskSeed: o.TaskSeed, SeedRange: o.SeedRange, Games: true,
		ActionOver: o.Sets.ActionOver, ActionOptions: o.Sets.ActionOptions,
	}
	if o.FirstIndex != nil {
		request.FirstIndex = new(*o.FirstIndex + w.from)
	}
	if v.opened.Batch > 0 { // A restarted worker gets the same request as the first one.
		request.Envs = o.Envs
	}
	if o.Seeds != nil {
		request.Seeds = o.Seeds[w.from:][:request.Envs]
	}
	return request
}

// checkFeatures refuses a worker that has ignored a part of the request.
func (v *vector) checkFeatures(w *worker, reply wire.Opened) error {
	o, isPython := &v.opts, reply.Versions["python"] != ""
	for _, feature := range []struct {
		needed            bool
		key, name, remedy string
	}{
		{len(o.Wrappers) > 0, "wrappers", "wrappers", "leave it out"},
		{len(o.ResetOptions) > 0, "reset_options", "reset_options", "leave it out"},
		{o.FirstIndex != nil && o.Args.Numbered(), "first_index", "{index} in an env argument", "leave it out"},
		{o.SeedRange > 0, "seed_range", "seed_range", "leave it out"},
		{o.MaskSource == envs.MaskFromMethod || o.MaskSource == "auto" && isPython, "mask_source", "mask_source=" + o.MaskSource, "set mask_source=info"},
		{o.TaskSeed != nil && isPython, "task_seed", "task_seed", "set task_seed=none"},
	} {
		if feature.needed && !slices.Contains(reply.Features, feature.key) {
			cause := "upgrade gymbridge there"
			if reply.Versions["go"] != "" && !slices.Contains(features, feature.key) {
				cause = "that is for Python envs"
			}
			return usage.Errorf("%s does not take %s; %s, or %s", w, feature.name, cause, feature.remedy)
		}
	}
	return nil
}

// checkNormalizers objects to wrappers whose statistics differ between copies, and are stored nowhere.
func (v *vector) checkNormalizers() error {
	if len(v.opened.Normalizers) == 0 {
		return nil
	}
	problem := fmt.Sprintf("%s is wrapped in %s. Running statistics in the env distort the reported returns, and no policy file holds them. "+
		"Remove that, and any clipping that follows it; normalize_obs=true and normalize_reward=true do the same in the learner",
		v.opts.Env, strings.Join(v.opened.Normalizers, " and "))
	if v.opts.RefuseNormalizers {
		return usage.Errorf("%s. If the statistics never change, add --set refuse_normalizers=false", problem)
	}
	v.warn(problem)
	return nil
}

func (v *vector) warn(warning string) {
	if !slices.Contains(v.warnings, warning) {
		v.warnings = append(v.warnings, warning)
	}
}

// Warnings implements [vecenv.Bridged].
func (v *vector) Warnings() []string { return slices.Clone(v.warnings) }
