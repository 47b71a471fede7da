package experiment

import (
	"math"
	"slices"
	"strconv"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"gonum.org/v1/gonum/stat"
)

// explainSettings tells of settings that act otherwise than they may seem to.
func (r *run) explainSettings() {
	c := &r.config
	values := c.fields().Texts()
	for _, schedule := range [][2]string{{"lr_schedule", "learning rate"}, {"clip_schedule", "clip range"}} {
		if values[schedule[0]] == "linear" && c.ScheduleSteps > 0 && c.ScheduleSteps < c.Steps {
			r.logf("The schedules end at step %d. From there, the %s is that of a linear schedule over all %d steps", c.ScheduleSteps, schedule[1], c.Steps)
		}
	}
	if starts, err := strconv.Atoi(values["learning_starts"]); err == nil && starts >= c.Steps {
		r.logf("warning: the run ends before its first update, since learning_starts is %d; lower that, or raise --steps", starts)
	}
	if episodes, _ := strconv.Atoi(values["train_episodes"]); episodes > 1 && episodes*r.env.Spec().MaxSteps >= c.Steps {
		r.logf("warning: the run may end before its first update, since train_episodes is %d; lower that, or raise --steps", episodes)
	}
	r.warnOfIdleSettings(values)
}

// presetValues returns the settings that the run would have had without changes, or nil.
func (r *run) presetValues() map[string]string {
	changes := []string{"preset=" + r.config.Preset}
	for key, value := range r.config.fields().Values(append([]string{"wrappers"}, catalog.Features...)...) {
		changes = append(changes, key+"="+value)
	}
	preset, err := NewConfig(r.config.Algo, r.config.Env, changes...)
	if err != nil {
		return nil
	}
	return preset.fields().Texts()
}

// warnOfIdleSettings names those that were changed from the preset, and do nothing in this run.
func (r *run) warnOfIdleSettings(values map[string]string) {
	spec, usual := r.env.Spec(), r.presetValues()
	if usual == nil {
		return
	}
	why := "no image goes through convolutions"
	if len(agent.Grids(spec)) > 0 && values["find_images"] == "false" {
		why += " (find_images=true takes float arrays and boards for images)"
	}
	hasBox := slices.ContainsFunc(spec.Action.Leaves(), func(l envs.Leaf) bool { return l.Kind == envs.KindBox })
	for _, c := range []struct {
		idle bool
		why  string
		keys []string
	}{
		{!r.convolves(), why, []string{"cnn", "cnn_net_arch"}},
		{!hasBox, "the actions are discrete", []string{"log_std_init"}},
		{r.config.EvalEpisodes == 0, "there are no evaluations", []string{"eval_env_args", "eval_env", "eval_stochastic"}},
		{!r.samples(), "the policy has no distribution to sample", []string{"eval_stochastic"}},
		{values["action_mask"] == "false", "action_mask is false", []string{"mask_source"}},
		{values["recurrent"] == "none", "recurrent is none", []string{"lstm_hidden_size", "sequence_length", "refresh_states"}},
		{values["her"] == "false", "her is false", []string{"n_sampled_goal", "goal_selection_strategy"}},
		{values["prioritized_replay"] == "false", "prioritized_replay is false", []string{"prioritized_replay_alpha", "prioritized_replay_beta"}},
		{values["use_sde"] == "false", "use_sde is false", []string{"sde_sample_freq", "use_expln", "use_sde_at_warmup"}},
		{values["use_sde"] == "false" && values["ent_coef_init"] != "", "use_sde is false", []string{"log_std_init"}},
		{values["baseline"] == "linear", "baseline=linear has no network", []string{"n_critic_updates", "batch_size", "vf_learning_rate"}},
	} {
		for _, key := range c.keys {
			if c.idle && !slices.Contains([]string{usual[key], "none", "auto"}, values[key]) {
				r.logf("warning: %s=%s does nothing, since %s", key, values[key], c.why)
			}
		}
	}
}

// convolves reports whether the policy's network has convolutions.
func (r *run) convolves() bool {
	learner, ok := r.learner.(interface{ Convolves() bool })
	return ok && learner.Convolves()
}

func (r *run) samples() bool {
	return !slices.Contains([]agent.Head{agent.QValues, agent.QAtoms, agent.Deterministic}, r.learner.Policy().Design().Head)
}

// explainGap points to sampling where the best actions do far worse than training did.
func (r *run) explainGap() {
	e, recent := r.evaluation(), r.state.Window.Recent
	if e == nil || len(recent) < 10 || r.config.EvalStochastic || len(r.config.EvalEnvArgs) > 0 || !r.samples() {
		return
	}
	mean, std := stat.MeanStdDev(recent, nil)
	noise := math.Sqrt(std*std/float64(len(recent)) + max(std*std, e.Std*e.Std)/float64(e.Episodes))
	if gap := mean - e.Mean; gap > 3*noise && gap > 0.25*math.Abs(mean) {
		r.logf("warning: the evaluation's return, %s, is far below that of training, %s. Training samples its actions, and evaluation takes the best. "+
			"If the task needs chance, judge the policy by eval --stochastic, and train with eval_stochastic=true", digits.Return(e.Mean), digits.Return(mean))
	}
}

func (r *run) adviseRestarts() {
	if n := r.config.EnvRestarts; n > 0 && r.state.EnvRestarts >= n {
		r.logf("The run has used all %d of its --env-restarts; resume it with more", n)
	} else if n == 0 && r.learner.Steps() > 0 {
		r.logf("The env has failed. With --env-restarts N, a run outlives N such failures")
	}
}
