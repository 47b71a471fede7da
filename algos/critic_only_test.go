package algos_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// secretEnv has episodes of one step, and shows two cues of ±1. It pays for an
// action that is near each, and twice the hidden one whatever the action.
type secretEnv struct {
	hidden, seen envs.Space
	// matches, if not nil, gets each action times its cue: first the hidden one's.
	matches *[2][]float64

	cues [2]float64
	rand envs.Rand
}

func (e *secretEnv) Spec() envs.Spec {
	space := envs.Dict(map[string]envs.Space{"hidden": e.hidden, "seen": e.seen})
	return envs.Spec{ID: "Secret", Observation: space, Action: envs.Box([]float64{-1}, []float64{1}, 2)}
}

func (e *secretEnv) Seed(seed uint64) { e.rand.Seed(seed) }

func (e *secretEnv) Reset() (obs envs.Observation, _ error) {
	for i, space := range []envs.Space{e.hidden, e.seen} {
		e.cues[i] = math.Copysign(1, e.rand.Uniform(-1, 1))
		showCue(&obs, space, e.cues[i])
	}
	return obs, nil
}

func (e *secretEnv) Step(action []float64) (step envs.Step, _ error) {
	step.Reward, step.Terminated = 2*e.cues[0], true
	for i, cue := range e.cues {
		if step.Reward -= (action[i] - cue) * (action[i] - cue) / 2; e.matches != nil {
			e.matches[i] = append(e.matches[i], cue*action[i])
		}
	}
	step.Observation, _ = e.Reset()
	return step, nil
}

func TestOnlyTheCriticUsesAHiddenKey(t *testing.T) {
	testenv.Long(t)
	const steps = 3200
	for _, c := range []struct {
		name, changes string
		env           secretEnv
	}{
		{"numbers", "critic_only=[hidden] normalize_obs=true", secretEnv{hidden: cueBox, seen: cueBox}},
		{"a hidden image", "critic_only=[hidden] scale_images=true", secretEnv{hidden: cueImage, seen: cueBox}},
		{"a seen image", "critic_only=[hidden] scale_images=true", secretEnv{hidden: cueBox, seen: cueImage}},
		{"nothing hidden", "", secretEnv{hidden: cueBox, seen: cueBox}},
	} {
		t.Run(c.name, func(t *testing.T) {
			forEach(t, continuous[1:], func(t *testing.T, name string) {
				var matches [2][]float64
				c.env.matches = &matches
				var pace string
				if name == "td3" || name == "td7" { // with no entropy, a tanh that saturates early stays so
					pace = "learning_rate=0.003 policy_delay=4 "
				}
				l := newSmall(t, name, copiesOf(t, c.env, 2), steps, "cnn_net_arch=[32,32] "+pace+c.changes)
				metrics := algotest.Train(t, l, steps).Metrics
				hidden, seen := meanOfLast(500, matches[0]), meanOfLast(500, matches[1])
				if seen < 0.5 || c.changes == "" && hidden < 0.5 || c.changes != "" && math.Abs(hidden) > 0.2 {
					t.Errorf("the actions match the seen cue by %.2f, and the hidden one by %.2f", seen, hidden)
				}
				// A critic that was blind to the cue would have a squared error of 4, and explain nothing.
				if name == "xqc" { // Sharing a value between two atoms costs about 0.5, and blindness would add up to ln 2.
					checkNear(t, "the critics' cross-entropy", meanOfLast(5, metrics["losses/qf_loss"]), 0.5, 0.25)
				} else if slices.Contains(twins, name) {
					checkNear(t, "the critics' loss", meanOfLast(5, metrics["losses/qf_loss"]), 0, 0.5)
				} else {
					checkNear(t, "the explained variance", meanOfLast(5, metrics["losses/explained_variance"]), 1, 0.4)
				}
				if c.changes != "" {
					checkActsWithOrWithoutTheKey(t, policyBytes(t, l), c.env)
				}
			})
		})
	}
}

func checkActsWithOrWithoutTheKey(t *testing.T, file []byte, env secretEnv) {
	policy, err := agent.Parse(file)
	algotest.Must(t, err)
	with, err := policy.ActorFor(env.Spec(), 0)
	algotest.Must(t, err)
	for range 8 {
		var part envs.Observation
		whole, _ := env.Reset()
		showCue(&part, env.seen, env.cues[1])
		want, err := policy.Actor(0).Act(part)
		algotest.Must(t, err)
		got, err := with.Act(whole)
		if algotest.Must(t, err); !slices.Equal(got, want) || got[1]*env.cues[1] < 0.5 {
			t.Errorf("for the cues %v, the action is %v with the key, and %v without", env.cues, got, want)
		}
	}
}
