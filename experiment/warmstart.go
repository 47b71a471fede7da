package experiment

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/checkpoint"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	actorEntry = "agent.params"
	// longestWarmUp is the most steps that critic_warmup=auto takes.
	longestWarmUp = 20_000
)

// criticUnits are the entries of a learner's state, beside the networks, that say what its critics' values mean.
var criticUnits = []string{"alpha.log", "reward_scale", "reward_scaler", "reward_offset", "value_scale", "predictor.frozen", "values.seen", "values.clip"}

// loadOrigin returns what init_from names, and its policy.
func (r *run) loadOrigin() (origin, *agent.Policy, error) {
	o, err := findOrigin(r.config.InitFrom)
	if err != nil {
		return o, nil, err
	}
	policy, err := agent.LoadWith(o.policy, r.opts.Network)
	if err != nil {
		return o, nil, usage.Errorf("init_from: %w", err)
	}
	return o, policy, r.checkWrappers(policy.Design().Env.Wrappers)
}

// warmStart finishes a learner whose agent has begun as the origin's policy.
func (r *run) warmStart(o origin) error {
	c, values := &r.config, r.config.fields().Texts()
	if learner, ok := r.learner.(interface{ Pretrained() bool }); !ok || !learner.Pretrained() {
		return usage.Errorf("%s does not take init_from, since it hands its Options to no algos.Collector", c.Algo)
	}
	r.keepOwnLogStd(values)
	critics := r.criticEntries()
	if len(critics) == 0 && values["baseline"] != "linear" {
		if c.CriticWarmup != nil {
			return usage.Errorf("%s has no critic apart from its policy; leave out critic_warmup", c.Algo)
		}
		r.logf("The policy starts from %s", c.InitFrom)
		return nil
	}
	lack, err := r.takeCritics(o, critics)
	if err != nil {
		return usage.Errorf("init_from: %w; to start from the policy alone, give %s", err, o.policy)
	}
	starts, _ := strconv.Atoi(values["learning_starts"])
	warmUp := min(max(c.Steps-starts, 0)/10, longestWarmUp)
	if lack == "" && starts == 0 { // a replay must fill again, even for critics that have learned
		warmUp = 0
	}
	if warmUp = *cmp.Or(c.CriticWarmup, &warmUp); warmUp > 0 {
		r.state.ActorHeldUntil, r.state.ActorFreeFrom = starts+warmUp, starts+2*warmUp
		if c.CriticWarmup == nil && values["buffer_size"] == "" { // without a replay, no anchor holds it afterwards
			r.state.ActorFreeFrom = c.Steps
		}
	}
	message := fmt.Sprintf("The policy and the critics start from %s", c.InitFrom)
	if lack != "" {
		message = fmt.Sprintf("The policy starts from %s, and the critics anew, since %s", c.InitFrom, lack)
	}
	if warmUp > 0 {
		message += fmt.Sprintf(". It waits for them until step %d, and learns at its full rate from step %d", r.state.ActorHeldUntil, r.state.ActorFreeFrom)
	}
	if anchor := values["anchor_coef"]; anchor != "" && anchor != "0.0" {
		message += fmt.Sprintf(". anchor_coef=%s keeps it near its first actions; lower that if they have far to go", anchor)
	}
	r.logf("%s", message)
	return nil
}

// keepOwnLogStd lets a log_std_init that was changed from the preset replace the origin's log σ.
func (r *run) keepOwnLogStd(values map[string]string) {
	const key = "log_std_init"
	design := r.learner.Policy().Design()
	n := policyfile.LogStds(string(design.Head), design.Env.Action)
	logStd, err := strconv.ParseFloat(values[key], 32)
	switch {
	case err != nil || values[key] == r.presetValues()[key]:
	case values["use_sde"] == "true" || n > 0 && values["log_std_env_units"] == "true":
		r.logf("warning: log_std_init=%s does nothing, since with use_sde or log_std_env_units the policy keeps its own", values[key])
	case n > 0:
		actor := r.learner.State()[actorEntry].([]float32)
		kernel.Fill(actor[len(actor)-n:], float32(logStd))
		r.logf("The policy's log σ starts again at %s", values[key])
	}
}

// criticEntries names the parameters of the learner's other networks.
func (r *run) criticEntries() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.learner.State())), func(name string) bool {
		return name == actorEntry || !strings.HasSuffix(name, ".params")
	})
}

// takeCritics copies them from the origin's checkpoint, or else says why it cannot.
func (r *run) takeCritics(o origin, critics []string) (lack string, err error) {
	if lack := o.lacksCritics(&r.config); lack != "" {
		return lack, nil
	}
	file, err := checkpoint.Open(filepath.Join(o.dir, runfolder.Checkpoint))
	if err != nil {
		return "", err
	}
	defer file.Close()
	state := r.learner.State()
	// PPO's value network is what VPG and TRPO call their baseline.
	stored := func(name string) string {
		if twin, ok := map[string]string{"value.params": "baseline.params", "baseline.params": "value.params"}[name]; ok && !file.Has("learner."+name) {
			name = twin
		}
		return "learner." + name
	}
	if len(critics) == 0 || slices.ContainsFunc(critics, func(name string) bool { return !file.Has(stored(name)) }) {
		return "that run has none for them to take", nil
	}
	taken := map[string][]float32{}
	for _, name := range critics {
		var params []float32
		if err := file.Get(stored(name), &params); err != nil {
			return "", err
		}
		if to, _ := state[name].([]float32); len(to) != len(params) {
			return fmt.Sprintf("those of %s have another shape", o.config.Algo), nil
		}
		taken[name] = params
	}
	for name, params := range taken {
		for _, entry := range []string{name, strings.TrimSuffix(name, "params") + "target"} {
			to, _ := state[entry].([]float32)
			copy(to, params)
		}
	}
	units := criticUnits
	if r.config.fields().Texts()["critic_only"] != "[]" { // the policy's file lacks the statistics of those keys
		units = append([]string{"agent.moments", "agent.bulks", "agent.zoom_center", "agent.zoom_scale", "agent.channels", "agent.mean", "agent.scale"}, units...)
	}
	for _, name := range units {
		if state[name] != nil && file.Has(stored(name)) {
			if err := file.Get(stored(name), state[name]); err != nil {
				return "", err
			}
		}
	}
	return "", nil
}

// held is a part of the learner that waits for the critics, and what it was before the iteration.
type held struct{ live, before []float32 }

// holdActor returns what takes back the share of an iteration's change to the actor that
// it may not yet keep. Undoing it suits every learner, and lets its optimiser warm up meanwhile.
func (r *run) holdActor() (release func()) {
	s, steps := &r.state, r.learner.Steps()
	if steps >= s.ActorFreeFrom {
		return func() {}
	}
	if r.held == nil {
		state := r.learner.State()
		for _, name := range []string{actorEntry, "alpha.log"} { // α would chase an entropy that cannot move
			live, _ := state[name].([]float32)
			r.held = append(r.held, held{live, slices.Clone(live)})
		}
	}
	r.fetch()
	for _, h := range r.held {
		copy(h.before, h.live)
	}
	kept := float32(max(0, steps-s.ActorHeldUntil)) / float32(s.ActorFreeFrom-s.ActorHeldUntil)
	return func() {
		r.fetch()
		for _, h := range r.held {
			if kept > 0 && len(h.live) > 0 {
				kernel.Polyak(h.before, h.live, kept)
			}
			copy(h.live, h.before)
		}
	}
}

// fetch is [algos.Collector.Fetch] for any learner.
func (r *run) fetch() {
	if collector, ok := r.learner.(interface{ Fetch() }); ok {
		collector.Fetch()
	}
}
