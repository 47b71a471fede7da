package tune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// The checks go by so many points of the space, and build a learner for at most so many of them.
const samplePoints, mostRehearsals = 200, 30

// outlook is what a trial would run with.
type outlook struct {
	// values has all its settings. A key that its learner lacks reads as "", and as NaN.
	values map[string]string
	// env is nil if the trials may differ in their env's spaces.
	env *envs.Spec
}

func (o outlook) is(key, value string) bool { return o.values[key] == value }
func (o outlook) has(key string) bool       { return o.values[key] != "" }
func (o outlook) number(key string) float64 { return number(o.values[key]) }

func (o outlook) lacksAction(is func(envs.Leaf) bool) bool {
	return o.env != nil && !slices.ContainsFunc(o.env.Action.Leaves(), is)
}

func (o outlook) lacksObservation(is func(envs.Leaf) bool) bool {
	return o.env != nil && !slices.ContainsFunc(o.env.Observation.Leaves(), is)
}

func isBox(l envs.Leaf) bool    { return l.Kind == envs.KindBox }
func isChoice(l envs.Leaf) bool { return l.Kind != envs.KindBox }
func isGrid(l envs.Leaf) bool   { return len(l.Shape) > 1 }

// idle lists the cases in which settings cannot change a run.
var idle = []struct {
	keys, when string
	holds      func(o outlook) bool
}{
	{"sde_sample_freq use_expln use_sde_at_warmup", "use_sde is false", func(o outlook) bool { return o.is("use_sde", "false") }},
	{"log_std_init", "use_sde is false", func(o outlook) bool { return o.has("ent_coef_init") && o.is("use_sde", "false") }},
	{"log_std_init", "a clone does not sample", func(o outlook) bool { return o.is("algo", "bc") && o.is("eval_stochastic", "false") }},
	{"log_std_init log_std_env_units", "the env has no Box action", func(o outlook) bool { return o.lacksAction(isBox) }},
	{"action_mask mask_source multi_masks", "the env has no discrete action", func(o outlook) bool { return o.lacksAction(isChoice) }},
	{"normalize_obs", "the env has no Box observation", func(o outlook) bool { return o.lacksObservation(isBox) }},
	{"cnn cnn_net_arch find_images scale_images", "the env has no image", func(o outlook) bool { return o.lacksObservation(isGrid) }},
	{"cnn_net_arch", "cnn is none", func(o outlook) bool { return o.is("cnn", "none") }},
	{"lstm_hidden_size sequence_length refresh_states", "recurrent is none", func(o outlook) bool { return o.is("recurrent", "none") }},
	{"prioritized_replay_alpha prioritized_replay_beta", "prioritized_replay is false", func(o outlook) bool { return o.is("prioritized_replay", "false") }},
	{"her n_sampled_goal goal_selection_strategy", "the env has no goals", func(o outlook) bool { return o.env != nil && !o.env.HasGoals() }},
	{"n_sampled_goal goal_selection_strategy", "her is false", func(o outlook) bool { return o.is("her", "false") }},
	{"ent_coef_init target_entropy", "ent_coef is not auto", func(o outlook) bool { return o.number("ent_coef") >= 0 }},
	{"vf_learning_rate n_critic_updates batch_size net_arch.vf", "baseline is linear", func(o outlook) bool { return o.is("baseline", "linear") }},
	{"learning_rate lr_schedule adam_eps max_grad_norm", "trpo's baseline is linear", func(o outlook) bool { return o.is("algo", "trpo") && o.is("baseline", "linear") }},
	{"noise_type", "exploration_noise is 0", func(o outlook) bool { return o.number("exploration_noise") == 0 }},
	{"target_noise_clip", "target_policy_noise is 0", func(o outlook) bool { return o.number("target_policy_noise") == 0 }},
	{"gae_lambda", "gamma is 0", func(o outlook) bool { return o.number("gamma") == 0 }},
	{"exploration_fraction", "the first and the last ε are equal", func(o outlook) bool {
		return o.number("exploration_initial_eps") == o.number("exploration_final_eps")
	}},
	{"buffer_size", "the replay holds all the steps of a trial", func(o outlook) bool {
		return o.number("buffer_size") >= o.number("steps") && o.is("demos", `""`)
	}},
	{"batch_size", "one batch holds the whole rollout", func(o outlook) bool {
		return o.has("gae_lambda") && o.number("batch_size") >= o.number("n_steps")*o.number("envs")
	}},
	{"target_update_interval tau", "a trial ends before the first target update", func(o outlook) bool {
		return o.has("double_q") && o.number("target_update_interval") > o.lastStep()
	}},
	{"schedule_steps", "no schedule is linear", func(o outlook) bool {
		return o.is("lr_schedule", "constant") && !o.is("clip_schedule", "linear") && !o.has("exploration_fraction") && !(o.number("anchor_coef") > 0)
	}},
}

// lastStep returns where an off-policy trial's last round of updates is due.
func (o outlook) lastStep() float64 {
	round := max(o.number("train_freq"), o.number("envs"))
	return math.Ceil(o.number("steps")/round) * round
}

// whyIdle returns "" if the key may have an effect.
func (o outlook) whyIdle(key string) string {
	for _, c := range idle {
		if slices.Contains(strings.Fields(c.keys), key) && c.holds(o) {
			return c.when
		}
	}
	return ""
}

// whyNoUpdate returns "" if the policy may learn.
func (o outlook) whyNoUpdate() string {
	starts, warmUp := o.number("learning_starts"), o.number("critic_warmup")
	switch {
	case starts >= o.lastStep():
		return fmt.Sprintf("learning_starts is %s, but a trial has %s steps; raise --steps, or lower learning_starts", o.values["learning_starts"], o.values["steps"])
	case warmUp+starts >= o.lastStep(), math.IsNaN(starts) && warmUp >= o.number("steps"):
		return fmt.Sprintf("critic_warmup holds it for all of a trial's %s steps; raise --steps, or lower critic_warmup", o.values["steps"])
	}
	return ""
}

// forAll returns the reason that the first outlook gives, if every one gives a reason.
func forAll(outlooks []outlook, why func(outlook) string) string {
	if slices.ContainsFunc(outlooks, func(o outlook) bool { return why(o) == "" }) {
		return ""
	}
	return why(outlooks[0])
}

// sample returns the start, and then points drawn evenly from the space.
func (s *study) sample() []point {
	points, random := []point{s.space.pointOf(s.start.Config)}, rand.New(rand.NewPCG(0, 0))
	for range samplePoints {
		points = append(points, s.space.point(s.space.uniform(random)))
	}
	return points
}

func (s *study) outlooks() (all []outlook) {
	var env *envs.Spec
	if spec, known := s.start.Spec(); known && !slices.ContainsFunc(s.space, changesSpaces) {
		env = &spec
	}
	start := fieldsOf(s.start.Config).Texts()
	for _, p := range s.sample() {
		values := maps.Clone(start)
		maps.Copy(values, p)
		all = append(all, outlook{values, env})
	}
	return all
}

func changesSpaces(d dimension) bool {
	key, _, _ := strings.Cut(d.key, ".")
	return len(d.choices) != 1 && slices.Contains([]string{"env_args", "wrappers", "frame_stack"}, key)
}

// checkEffects refuses a new study whose trials could not differ. It takes the settings
// that would have no effect out of the learner's own space, and refuses those that the user named.
func (s *study) checkEffects(ctx context.Context) error {
	outlooks := s.outlooks()
	if why := forAll(outlooks, outlook.whyNoUpdate); why != "" {
		return usage.Errorf("no trial would update its policy: %s", why)
	}
	for _, d := range s.space {
		why := forAll(outlooks, func(o outlook) string { return o.whyIdle(d.key) })
		isKey := func(pair string) bool { return keyOf(pair) == d.key }
		switch {
		case why == "" || len(d.choices) == 1:
		case slices.ContainsFunc(s.Search, isKey):
			return usage.Errorf("%s would have no effect, since %s; change that, or leave %[1]s out of the search", d.key, why)
		default:
			fmt.Fprintf(s.Log, "note: %s is not searched, since %s\n", d.key, why)
			s.record.OwnSpace = slices.DeleteFunc(s.record.OwnSpace, isKey)
		}
	}
	if err := s.planSpace(ctx); err != nil {
		return err
	}
	return s.checkAnyFits(ctx)
}

// checkAnyFits refuses a space in which the learner or the env takes nothing but the start.
func (s *study) checkAnyFits(ctx context.Context) (refusal error) {
	points := s.sample()
	tried := map[string]bool{points[0].String(): true}
	for _, p := range points {
		if tried[p.String()] || len(tried) > mostRehearsals {
			continue
		}
		tried[p.String()] = true
		_, err := s.prepare(ctx, &Trial{Settings: p})
		if !errors.Is(err, usage.Err) { // any other failure is that trial's own
			return context.Cause(ctx)
		}
		refusal = cmp.Or(refusal, usage.Errorf("the search has no other settings than the start that can run; with %s: %w", s.shownPoint(p), err))
	}
	return refusal
}

// checkTrialsDiffer finds what the cases above cannot foresee, such as an argument that the env ignores.
func (s *study) checkTrialsDiffer(finished []*Trial) error {
	var first *policyfile.Policy
	for _, t := range finished {
		policy, err := readPolicy(filepath.Join(s.folder(filepath.Join(trialsFolder, t.name()), s.seeds[0]), runfolder.Policy))
		if first = cmp.Or(first, policy); err != nil || !slices.Equal(policy.Params, first.Params) || !sameScore(t.Score, finished[0].Score) {
			return nil //nolint:nilerr // a user may have deleted a trial's policy
		}
	}
	if len(finished) < 2 || len(finished) < len(s.record.Trials) {
		return nil
	}
	return usage.Errorf("all %d trials trained the same policy, so %s had no effect; search other settings, or give more --steps",
		len(finished), strings.Join(slices.Sorted(maps.Keys(s.record.Search)), " and "))
}

func sameScore(a, b *float64) bool { return a == b || a != nil && b != nil && *a == *b }

func readPolicy(path string) (*policyfile.Policy, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return policyfile.Read(bytes.NewReader(data), int64(len(data)))
}
