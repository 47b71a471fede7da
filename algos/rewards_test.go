package algos_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// robust returns the settings by which the tuned preset scales an unknown env.
func robust(name string) string {
	changes := "normalize_obs=true robust_obs=true normalize_reward=true robust_reward=true find_action_range=true max_grad_norm=0 "
	return changes + map[string]string{"c51": "v_min=0 v_max=0 n_atoms=51 ", "reinforce": "normalize_advantage=true "}[name]
}

// A step pays 1 but for a loss of 299 once in 100 steps, so it is worth -2. Its median is 1.
func rareLoss(s algotest.Scene, _ []float64) float64 {
	if s.Total%100 == 99 {
		return -299
	}
	return 1
}

func TestCriticsLearnTheMeanOfARareLoss(t *testing.T) {
	testenv.Long(t)
	const steps, unit = 6000, 29.9 // the root mean square of the rewards
	for name, metric := range map[string]string{"dqn": "losses/q_values", "sac": "losses/qf1_values", "tqc": "losses/q_values", "td7": "losses/qf1_values"} {
		task := algotest.Task{Action: usualAction(name), Reward: rareLoss, Length: 1}
		log := algotest.Train(t, newSmall(t, name, task.Open(t, 1), steps, robust(name)+"learning_rate=0.003"), steps)
		// TD7 logs rows that were drawn by priority, which is as good here, since all have one value.
		checkNear(t, name+"'s value", unit*meanOfLast(1000, log.Metrics[metric]), -2, 1)
	}
}

func TestValuesAreInTheEnvsUnits(t *testing.T) {
	const steps = 4000
	for name, c := range map[string]struct {
		task algotest.Task
		want float64 // at γ = 0.5. The best action pays 2 for this cue, and 0 for the other.
	}{
		"a bandit with an offset":  {algotest.Task{Length: 1, Reward: func(s algotest.Scene, a []float64) float64 { return 1000 + paysTheCue(s, a) }}, 1002},
		"an offset without an end": {algotest.Task{Limit: 5, Reward: func(s algotest.Scene, a []float64) float64 { return paysTheCue(s, a) - 1000 }}, -1997},
		"a short time limit":       {algotest.Task{Limit: 1, Reward: paysTheCue}, 3},
	} {
		for _, learner := range qLearners {
			c.task.Action = usualAction(learner)
			l := newSmall(t, learner, c.task.Open(t, 1), steps, robust(learner))
			algotest.Train(t, l, steps)
			policy, err := agent.Parse(policyBytes(t, l))
			algotest.Must(t, err)
			values, err := policy.Actor(0).Values(envs.Observation{Values: []float64{1, 0}})
			algotest.Must(t, err)
			checkNear(t, learner+", "+name, slices.Max(values), c.want, 0.15)
		}
	}
}

// The offset pays for every step, so ending early for a small prize is a mistake.
func TestAnOffsetStaysWhereItMatters(t *testing.T) {
	for _, name := range []string{"ppo", "dqn"} {
		env, err := envs.NewVector(&quitter{})
		algotest.Must(t, err)
		l := newSmall(t, name, env, 4000, robust(name))
		algotest.Train(t, l, 4000)
		if action := act(t, l, algotest.Scene{}, nil); action[0] != 0 {
			t.Errorf("%s quits", name)
		}
	}
}

// quitter pays 100 or 101 a step. After its first 1,000 steps, action 1 pays 102 and ends the episode.
type quitter struct{ steps int }

func (*quitter) Spec() envs.Spec {
	return envs.Spec{ID: "Quitter", Observation: envs.Box([]float64{-1}, []float64{1}, 2), Action: envs.Discrete(2), MaxSteps: 10}
}
func (*quitter) Seed(uint64) {}
func (*quitter) Reset() (envs.Observation, error) {
	return envs.Observation{Values: []float64{-1, 0}}, nil
}

func (q *quitter) Step(action []float64) (envs.Step, error) {
	q.steps++
	obs, err := q.Reset()
	if q.steps > 1000 && action[0] == 1 {
		return envs.Step{Observation: obs, Reward: 102, Terminated: true}, err
	}
	return envs.Step{Observation: obs, Reward: float64(100 + q.steps%2)}, err
}

func aimsAt(size float64) func(algotest.Scene, []float64) float64 {
	return func(s algotest.Scene, action []float64) float64 {
		return -math.Pow(action[0]/size-s.Observation()[0], 2)
	}
}

func TestWideBoundsAreNarrowedOnlyIfTheyStandForNoLimit(t *testing.T) {
	const steps = 8000
	wide := envs.Box([]float64{-1000}, []float64{1000})
	forEach(t, []string{"ppo", "sac"}, func(t *testing.T, name string) {
		for _, size := range []float64{0.5, 500} {
			l := newSmall(t, name, algotest.Task{Action: wide, Reward: aimsAt(size), Length: 4}.Open(t, 2), steps, robust(name))
			notes := strings.Join(algotest.Train(t, l, steps).Notes, "")
			if narrowed := strings.Contains(notes, "find_action_range"); narrowed != (size < 1) {
				t.Errorf("with best actions of ±%v, the notes are %q", size, notes)
			}
			checkNear(t, "the action", act(t, l, algotest.Scene{Cue: 1}, nil)[0], size, size/4)
		}
		// Where an action only costs, the trial shows nothing, and large actions may yet find a reward.
		l := newSmall(t, name, algotest.Task{Action: wide, Reward: aimsAtZero, Length: 4}.Open(t, 2), steps, robust(name))
		if notes := algotest.Train(t, l, 1).Notes; len(notes) > 0 {
			t.Errorf("got the notes %q", notes)
		}
	})
}

func TestRobustScalingSurvivesCheckpoints(t *testing.T) {
	const steps = 1200
	forEach(t, all, func(t *testing.T, name string) {
		task := algotest.Task{Action: usualAction(name), Length: 4, Noise: 1}
		task.Reward = func(s algotest.Scene, a []float64) float64 { return 100 + aimsAt(1)(s, a) }
		if slices.Contains(continuous, name) {
			task.Action = envs.Box([]float64{-100}, []float64{100})
		}
		open := func() (algos.Learner, envs.Vector) {
			env := task.Open(t, 2)
			return newSmall(t, name, env, steps, robust(name)), env
		}
		whole, _ := open()
		algotest.Train(t, whole, steps)
		resumed, _ := trainInHops(t, open, steps, steps/6)
		if !slices.Equal(policyBytes(t, resumed), policyBytes(t, whole)) {
			t.Error("the resumed policy differs")
		}
	})
}

func TestOnlyRealStepsCount(t *testing.T) {
	forEach(t, []string{"ppo", "dqn"}, func(t *testing.T, name string) {
		env, err := envs.MakeVectorWith("CartPole-v1", envs.Args{"max_episode_steps": 1}, 3, envs.VectorOptions{NextStepReset: true})
		algotest.Must(t, err)
		l := newSmall(t, name, env, 600, "")
		log := algotest.Train(t, l, 600)
		if len(log.Returns) != l.Steps() {
			t.Errorf("%d episodes of one step count as %d steps", len(log.Returns), l.Steps())
		}
		if updates := len(log.Metrics["losses/td_loss"]); name == "dqn" && updates != (l.Steps()-100)/2 {
			t.Errorf("%d steps made %d updates", l.Steps(), updates)
		}
	})
}

func TestAHugeActionSpaceIsRefusedBeforeAnyWeightIsDrawn(t *testing.T) {
	for name, changes := range map[string]string{"ppo": "n_steps=1e6", "dqn": "batch_size=1e6"} {
		network := func(int, int) (nn.Network, error) { return nil, errors.New("a network was built") }
		_, err := makers[name](algotest.Task{Action: envs.Discrete(3_000_000)}.Open(t, 1), changes, algos.Options{Steps: 1, Network: network})
		checkError(t, err, "of memory")
	}
}

// The trial takes under 10,000 steps, and so sees only the small target.
func TestANarrowedRangeGrowsWhenTheTaskNeedsIt(t *testing.T) {
	const steps = 60_000
	grows := func(s algotest.Scene, action []float64) float64 {
		if s.Total < 10_000 {
			return -math.Abs(action[0] - 0.5*s.Observation()[0])
		}
		return -math.Abs(action[0]-40*s.Observation()[0]) / 10
	}
	task := algotest.Task{Action: envs.Box([]float64{-100}, []float64{100}), Reward: grows, Length: 4}
	for _, name := range []string{"ppo", "sac"} { // ppo needs no wider range
		l := newSmall(t, name, task.Open(t, 1), steps, robust(name)+"learning_rate=0.003")
		if notes := strings.Join(algotest.Train(t, l, steps).Notes, ""); strings.Contains(notes, "range grows") != (name == "sac") {
			t.Errorf("%s has the notes %q", name, notes)
		}
		checkNear(t, name+"'s action", act(t, l, algotest.Scene{Cue: 1}, nil)[0], 40, 5)
	}
}
