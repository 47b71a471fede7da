package algos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Origin is the run folder or the policy file that a warm start begins from.
type Origin struct {
	Path string
	// Algo is the learner of a run folder, and empty for a policy file.
	Algo string
	// Differs returns the first KEY=VALUE of the origin that this run does not share,
	// among these settings and the inherited ones. It is empty if there is none.
	Differs func(keys ...string) string
	// Load reads an entry of the [State] of the origin's learner into target, if it has
	// that entry. Load is nil for a policy file, and for a run with no checkpoint.
	Load func(name string, target any) (found bool, err error)
	// CriticWarmup is the run's critic_warmup, which is nil for auto.
	CriticWarmup *int
}

const (
	actorEntry = "agent.params"
	// longestWarmUp is the most steps that critic_warmup=auto takes.
	longestWarmUp = 20_000
)

var (
	// criticUnits are the entries of a learner's state, beside the networks, that say what its critics' values mean.
	criticUnits = []string{"alpha.log", "reward_scale", "reward_scaler", "reward_offset", "value_scale", "predictor.frozen", "values.seen", "values.clip"}
	// obsStatistics are the entries of the normaliser. A policy file lacks those of the critic_only keys.
	obsStatistics = []string{"agent.moments", "agent.bulks", "agent.zoom_center", "agent.zoom_scale", "agent.channels", "agent.mean", "agent.scale"}
	// valueAliases pairs PPO's value network with what VPG and TRPO call their baseline.
	valueAliases = map[string]string{"value.params": "baseline.params", "baseline.params": "value.params"}
)

// warmStart gives the learner its origin's critics if they fit, and holds the policy back while they catch up.
func warmStart(config any, run *Run) error {
	if s := embedded[OnPolicySettings](config); s != nil && run.Changed(&s.LogStdInit) {
		resetLogStd(run, s.LogStdInit)
	}
	critics := slices.DeleteFunc(slices.Sorted(maps.Keys(run.Learner.State())), func(name string) bool {
		return name == actorEntry || !strings.HasSuffix(name, ".params")
	})
	if baseline := embedded[BaselineSettings](config); len(critics) == 0 && (baseline == nil || baseline.Baseline != "linear") {
		if run.From.CriticWarmup != nil {
			return fmt.Errorf("%s has no critic apart from its policy; leave out critic_warmup", run.Algo)
		}
		run.Logf("The policy starts from %s", run.From.Path)
		return nil
	}
	units := criticUnits
	if s := embedded[Settings](config); s != nil && len(s.CriticOnly) > 0 || run.Learner.Policy().Design().State != nil {
		units = slices.Concat(obsStatistics, units)
	}
	obstacle, err := takeCritics(run, critics, units)
	if err != nil {
		return fmt.Errorf("init_from: %w; to start from the policy alone, give the run's policy.safetensors", err)
	}
	message := "The policy and the critics start from " + run.From.Path
	if obstacle != "" {
		message = fmt.Sprintf("The policy starts from %s, and the critics anew, since %s", run.From.Path, obstacle)
	}
	offPolicy := embedded[OffPolicySettings](config)
	if holdActor(run, offPolicy, obstacle == ""); run.ActorFreeFrom > 0 {
		message += fmt.Sprintf(". It waits for them until step %d, and learns at its full rate from step %d", run.ActorHeldUntil, run.ActorFreeFrom)
	}
	if offPolicy != nil && offPolicy.AnchorCoef > 0 && !ignoresAnchor(run.Learner) {
		message += fmt.Sprintf(". anchor_coef=%s keeps it near its first actions; lower that if they have far to go", settings.Text(offPolicy.AnchorCoef))
	}
	run.Logf("%s", message)
	return nil
}

// resetLogStd replaces the origin's log σ, which ends the policy's parameters.
func resetLogStd(run *Run, logStd float64) {
	design := run.Learner.Policy().Design()
	if n := policyfile.LogStds(string(design.Head), design.Env.Action); n > 0 {
		actor := run.Learner.State()[actorEntry].([]float32)
		kernel.Fill(actor[len(actor)-n:], float32(logStd))
		run.Logf("The policy's log σ starts again at %s", settings.Text(logStd))
	}
}

// holdActor plans the critics' warm-up. The settings are nil for an on-policy learner.
func holdActor(run *Run, offPolicy *OffPolicySettings, trainedCritics bool) {
	firstUpdate := 0
	if offPolicy != nil {
		firstUpdate = offPolicy.LearningStarts
	}
	steps := min(max(run.Steps-firstUpdate, 0)/10, longestWarmUp)
	if trainedCritics && firstUpdate == 0 { // A replay must fill again, even for critics that have learned.
		steps = 0
	}
	if steps = *cmp.Or(run.From.CriticWarmup, &steps); steps == 0 {
		return
	}
	run.ActorHeldUntil, run.ActorFreeFrom = firstUpdate+steps, firstUpdate+2*steps
	if _, offline := run.Learner.(Limited); run.From.CriticWarmup == nil && offPolicy == nil && !offline { // No anchor holds the policy afterwards.
		run.ActorFreeFrom = run.Steps
	}
}

// takeCritics copies the critics, their targets and their units from the origin, or else says why it cannot.
func takeCritics(run *Run, critics, units []string) (obstacle string, err error) {
	const none = "that run has none for them to take"
	from, state := run.From, run.Learner.State()
	switch {
	case from.Algo == "":
		return "a policy file has none", nil
	case from.Load == nil:
		return "that run has no checkpoint", nil
	case len(critics) == 0:
		return none, nil
	}
	taken := map[string][]float32{}
	for _, name := range critics {
		var params []float32
		found, err := from.Load(name, &params)
		if alias, ok := valueAliases[name]; ok && !found {
			found, err = from.Load(alias, &params)
		}
		if !found || err != nil {
			return none, err
		}
		if differs := from.Differs("gamma"); differs != "" {
			return "that run's have " + differs, nil
		}
		if own, _ := state[name].([]float32); len(own) != len(params) {
			return fmt.Sprintf("those of %s have another shape", from.Algo), nil
		}
		taken[name], taken[strings.TrimSuffix(name, "params")+"target"] = params, params
	}
	for name, params := range taken {
		own, _ := state[name].([]float32) // This is nil for the target of a critic that has none.
		copy(own, params)
	}
	for _, name := range units {
		if state[name] != nil && err == nil {
			_, err = from.Load(name, state[name])
		}
	}
	return "", err
}
