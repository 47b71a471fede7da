package search

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// Preview stands for the trials that a search could run, to find out whether they can differ.
type Preview []trial

// trial is the settings and the env of one possible trial.
type trial struct {
	// values has all its settings. A key that its learner lacks reads as "", and as NaN.
	values values.Point
	// env is nil if it is unknown, or if the trials may differ in their env's spaces.
	env *envs.Spec
}

// Preview lays each of the sampled points over all the settings of the start. The env may be nil.
func (s Space) Preview(start values.Point, sample []values.Point, env *envs.Spec) (preview Preview) {
	for _, d := range s {
		if key, _, _ := strings.Cut(d.Key, "."); d.Varies() && slices.Contains([]string{"env_args", "wrappers", "frame_stack"}, key) {
			env = nil
		}
	}
	for _, point := range sample {
		all := maps.Clone(start)
		maps.Copy(all, point)
		preview = append(preview, trial{all, env})
	}
	return preview
}

// WhyNoEffect returns the reason why a key would have no effect in any trial, or "" if it may have one.
func (p Preview) WhyNoEffect(key string) string {
	return p.reasonOfAll(func(t trial) string {
		for _, c := range ineffective {
			if slices.Contains(strings.Fields(c.keys), key) && c.holds(t) {
				return c.when
			}
		}
		return ""
	})
}

// WhyNoUpdate returns the reason why no trial would update its policy, or "" if one may.
func (p Preview) WhyNoUpdate() string {
	return p.reasonOfAll(func(t trial) string {
		switch starts, warmUp := t.number("learning_starts"), t.number("critic_warmup"); {
		case starts >= t.lastStep():
			return fmt.Sprintf("learning_starts is %s, but a trial has %s steps; raise --steps, or lower learning_starts", t.values["learning_starts"], t.values["steps"])
		case warmUp+starts >= t.lastStep(), math.IsNaN(starts) && warmUp >= t.number("steps"):
			return fmt.Sprintf("critic_warmup holds it for all of a trial's %s steps; raise --steps, or lower critic_warmup", t.values["steps"])
		}
		return ""
	})
}

// reasonOfAll returns the first trial's reason, if every trial has one.
func (p Preview) reasonOfAll(reason func(trial) string) string {
	if slices.ContainsFunc(p, func(t trial) bool { return reason(t) == "" }) {
		return ""
	}
	return reason(p[0])
}

func (t trial) is(key, value string) bool { return t.values[key] == value }
func (t trial) has(key string) bool       { return t.values[key] != "" }
func (t trial) number(key string) float64 { return Number(t.values[key]) }

func (t trial) lacksAction(is func(envs.Leaf) bool) bool {
	return t.env != nil && !slices.ContainsFunc(t.env.Action.Leaves(), is)
}

func (t trial) lacksObservation(is func(envs.Leaf) bool) bool {
	return t.env != nil && !slices.ContainsFunc(t.env.Observation.Leaves(), is)
}

func isBox(l envs.Leaf) bool    { return l.Kind == envs.KindBox }
func isChoice(l envs.Leaf) bool { return l.Kind != envs.KindBox }
func isGrid(l envs.Leaf) bool   { return len(l.Shape) > 1 }

// ineffective lists the cases in which settings cannot change a run.
var ineffective = []struct {
	keys, when string
	holds      func(t trial) bool
}{
	{"sde_sample_freq use_expln use_sde_at_warmup", "use_sde is false", func(t trial) bool { return t.is("use_sde", "false") }},
	{"log_std_init", "use_sde is false", func(t trial) bool { return t.has("ent_coef_init") && t.is("use_sde", "false") }},
	{"log_std_init", "a clone does not sample", func(t trial) bool { return t.is("algo", "bc") && t.is("eval_stochastic", "false") }},
	{"log_std_init log_std_env_units", "the env has no Box action", func(t trial) bool { return t.lacksAction(isBox) }},
	{"action_mask mask_source multi_masks", "the env has no discrete action", func(t trial) bool { return t.lacksAction(isChoice) }},
	{"normalize_obs", "the env has no Box observation", func(t trial) bool { return t.lacksObservation(isBox) }},
	{"cnn cnn_trim cnn_net_arch find_images scale_images", "the env has no image", func(t trial) bool { return t.lacksObservation(isGrid) }},
	{"cnn_net_arch", "cnn is none", func(t trial) bool { return t.is("cnn", "none") }},
	{"lstm_hidden_size sequence_length refresh_states", "recurrent is none", func(t trial) bool { return t.is("recurrent", "none") }},
	{"prioritized_replay_alpha prioritized_replay_beta", "prioritized_replay is false", func(t trial) bool { return t.is("prioritized_replay", "false") }},
	{"her n_sampled_goal goal_selection_strategy", "the env has no goals", func(t trial) bool { return t.env != nil && !goalenv.HasGoals(*t.env) }},
	{"n_sampled_goal goal_selection_strategy", "her is false", func(t trial) bool { return t.is("her", "false") }},
	{"ent_coef_init target_entropy entropy_decay", "ent_coef is not auto", func(t trial) bool { return t.number("ent_coef") >= 0 }},
	{"entropy_decay", "target_entropy is not auto", func(t trial) bool { return !t.is("target_entropy", "auto") }},
	{"exploration_repeat", "use_sde is true", func(t trial) bool { return t.is("use_sde", "true") }},
	{"vf_learning_rate n_critic_updates batch_size net_arch.vf", "baseline is linear", func(t trial) bool { return t.is("baseline", "linear") }},
	{"learning_rate lr_schedule adam_eps max_grad_norm", "trpo's baseline is linear", func(t trial) bool { return t.is("algo", "trpo") && t.is("baseline", "linear") }},
	{"noise_type", "exploration_noise is 0", func(t trial) bool { return t.number("exploration_noise") == 0 }},
	{"target_noise_clip", "target_policy_noise is 0", func(t trial) bool { return t.number("target_policy_noise") == 0 }},
	{"n_steps_init", "it is not above n_steps", func(t trial) bool { return t.number("n_steps_init") <= t.number("n_steps") }},
	{"gae_lambda", "gamma is 0", func(t trial) bool { return t.number("gamma") == 0 }},
	{"exploration_fraction", "the first and the last ε are equal", func(t trial) bool {
		return t.number("exploration_initial_eps") == t.number("exploration_final_eps")
	}},
	{"buffer_size", "the replay holds all the steps of a trial", func(t trial) bool {
		return t.number("buffer_size") >= t.number("steps") && t.is("demos", `""`)
	}},
	{"batch_size", "one batch holds the whole rollout", func(t trial) bool {
		return t.has("gae_lambda") && t.number("batch_size") >= t.number("n_steps")*t.number("envs")
	}},
	{"target_update_interval tau", "a trial ends before the first target update", func(t trial) bool {
		return t.has("double_q") && t.number("target_update_interval") > t.lastStep()
	}},
	{"schedule_steps", "no schedule is linear", func(t trial) bool {
		return t.is("lr_schedule", "constant") && !t.is("clip_schedule", "linear") && !t.has("exploration_fraction") && !(t.number("anchor_coef") > 0) &&
			!t.is("exploration_bonus", "true") && !(t.number("entropy_decay") > 0) && !(t.number("n_steps_init") > t.number("n_steps"))
	}},
}

// lastStep returns where an off-policy trial's last round of updates is due.
func (t trial) lastStep() float64 {
	round := max(t.number("train_freq"), t.number("envs"))
	return math.Ceil(t.number("steps")/round) * round
}
