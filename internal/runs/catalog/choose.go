package catalog

import (
	"fmt"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// CostlyStep is the time from which an env's step costs more than a small update. Only longer timings
// enter the choice, and it lies far above the steps of classic control, Box2D, MuJoCo and Atari.
const CostlyStep = 2 * time.Millisecond

// shortEpisode is the length up to which PPO, with its many episodes, is more reliable than XQC on cheap steps.
const shortEpisode = 200

// Task is what the choice of a learner goes by, for a run that names none.
type Task struct {
	// Spec is the env's. It is nil if the run has no env, or starts from a policy.
	Spec *envs.Spec
	// Native means that the env is written in Go.
	Native bool
	// StepTime is how long a step of one env takes.
	StepTime time.Duration
	// Ends means that an episode of random play ended within a short trial.
	Ends bool
	// Images also covers boards and other grids. Goals means that the env can compute the rewards of other goals.
	Images, Masks, Goals bool
	// Steps and Time are the user's limits, or 0.
	Steps int
	Time  time.Duration
	// Headless means that the user's module is the whole network.
	Headless bool
	// Data means that the run has demonstrations or logs.
	Data bool
	// From is the learner of the policy that the run starts from, and Squashed means that this policy ends in tanh.
	From     string
	Squashed bool
}

// Candidate is a learner for a task.
type Candidate struct {
	Algo string
	// Settings is a YAML map. It overrides the general tuned preset, and the entries for an env or a feature override it.
	Settings string
	// Reason completes the words "Chose ALGO, since".
	Reason string
}

// Ambiguous has the keys that mean different things to different learners, so that a run must name its learner to set them.
var Ambiguous = []string{"n_steps"}

// Choose returns the learners that fit a task, best first. A run takes the first that has all of the user's settings.
func Choose(t Task) []Candidate {
	const fewSteps, manySteps, shortTime = 100_000, 10_000_000, 30 * time.Second
	hasEnv := t.Spec != nil
	game, sets := hasEnv && t.Spec.IsGame(), hasEnv && len(t.Spec.Observation.Sets()) > 0
	// A falling robot also ends its episodes soon, so a declared limit counts first.
	short := hasEnv && (t.Spec.MaxSteps > 0 && t.Spec.MaxSteps <= shortEpisode || t.Spec.MaxSteps == 0 && t.Ends)
	// In these cases PPO's many steps beat XQC's better use of few.
	plenty := t.Native || t.Time > 0 && t.Time < shortTime || t.Steps >= manySteps
	everyStep := fmt.Sprintf("train_freq: 1, learning_starts: %d", t.early(1000))
	thorough := fmt.Sprintf("{envs: 4, steps: 100_000, train_freq: 1, gradient_steps: 4, target_update_interval: 50, layer_norm: %t, learning_starts: %d}", !t.Headless, t.early(300))
	costly, shortRollouts := t.StepTime >= CostlyStep, fmt.Sprintf("{steps: 200_000, n_steps: %d}", t.early(512)/8)
	from, _ := Find(t.From)
	rules := []struct {
		applies bool
		Candidate
	}{
		{from.Name != "" && !from.Offline, Candidate{t.From, "", "the policy from init_from is that learner's"}},
		{t.From != "" && t.Squashed, Candidate{"sac", "", "the policy from init_from ends in tanh, as SAC's does"}},
		{t.From != "", Candidate{"ppo", "", "it can start from a policy that was learned from data"}},
		{!hasEnv && t.Data, Candidate{"iql", "", "there is data and no env"}},

		{game, Candidate{"ppo", "", "the env is a game of several agents, which PPO has presets for"}},
		{t.Goals, Candidate{"sac", fmt.Sprintf("{envs: 4, steps: 200_000, net_arch: [128, 128], batch_size: 128, learning_rate: 1e-3, learning_starts: %d}", t.early(1000)), "the env has goals, and an off-policy learner can use hindsight"}},
		{t.Goals, Candidate{"dqn", "", "the env has goals, and an off-policy learner can use hindsight"}},
		{costly && (t.Images || sets), Candidate{"ppo", shortRollouts, "images and sets make a replay's many updates slow, and short rollouts suit an env whose steps are costly"}},
		{t.Images, Candidate{"ppo", "", "the observation has images, and PPO passes each through the convolutions only a few times"}},
		{sets, Candidate{"ppo", "", "the observation has sets of entities, which PPO has presets for"}},
		{costly, Candidate{"xqc", "{steps: 100_000, " + everyStep + "}", "the actions are continuous and env steps are costly, so each step gets an update"}},
		{costly, Candidate{"dqn", thorough, "the actions are discrete and env steps are costly, so each step gets several updates"}},
		{costly, Candidate{"ppo", shortRollouts, "it takes any action space, and short rollouts suit an env whose steps are costly"}},
		{t.Steps > 0 && t.Steps <= fewSteps, Candidate{"xqc", "{" + everyStep + "}", "the actions are continuous and the run has few steps, so each step gets an update"}},
		{!plenty && !short, Candidate{"xqc", "", "the actions are continuous and the episodes can be long, where a replay's updates reach higher returns"}},
		{t.Masks, Candidate{"ppo", "", "env steps are cheap, and PPO takes the most of them in a given time; it follows the env's action masks"}},
		{hasEnv, Candidate{"ppo", "", "env steps are cheap, and PPO takes the most of them in a given time"}},
	}
	var candidates []Candidate
	for _, rule := range rules {
		if rule.applies {
			candidates = append(candidates, rule.Candidate)
		}
	}
	if hasEnv {
		for _, name := range []string{"xqc", "td7", "sac", "tqc", "crossq", "td3", "dqn", "c51", "trpo", "vpg", "reinforce", "iql"} {
			candidates = append(candidates, Candidate{Algo: name, Reason: "it fits the env's actions and has all the settings that you gave"})
		}
	}
	return slices.DeleteFunc(candidates, func(c Candidate) bool { return !t.fits(c.Algo) })
}

// early returns the steps to collect before the first update: the usual number, or about a tenth of a run that is too short for that.
func (t Task) early(steps int) int {
	const fewest = 64
	if t.Steps > 0 {
		steps = min(steps, t.Steps/10)
	}
	if t.Time > 0 && t.StepTime >= CostlyStep {
		steps = int(min(int64(steps), int64(t.Time/t.StepTime/10)))
	}
	return max(steps, fewest)
}

func (t Task) fits(name string) bool {
	algo, err := Find(name)
	switch {
	case err != nil || algo.Offline && !t.Data:
		return false
	case t.Spec == nil:
		return true
	case t.Spec.IsGame():
		return !slices.ContainsFunc(t.Spec.Agents, func(a envs.Agent) bool { return algo.Fits(a.Action) != nil })
	}
	return algo.Fits(t.Spec.Action) == nil
}
