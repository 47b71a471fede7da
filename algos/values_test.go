package algos_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// paysAfterFirstStep has the values 1 and 2 at γ = 0.5, in the first step and
// after it, if it goes on for ever; and 0.5 and 1 if it terminates after two.
func paysAfterFirstStep(s algotest.Scene, _ []float64) float64 { return float64(min(s.Time, 1)) }

// evaluate runs the network that a small learner's State holds under key.
func evaluate(t *testing.T, l algos.Learner, key, activation string, outputs int, inputs ...float32) []float32 {
	t.Helper()
	network, err := nn.Architecture{Hidden: []int{16, 16}, Activation: activation}.Build(len(inputs), outputs)
	algotest.Must(t, err)
	return network.Bind(l.State()[key].([]float32), nil).Forward(inputs)
}

// learnedValues returns all that a learner believes a scene to be worth: one
// figure for each action or critic.
func learnedValues(t *testing.T, name string, l algos.Learner, s algotest.Scene) []float32 {
	t.Helper()
	cue, phase := float32(s.Observation()[0]), float32(s.Observation()[1])
	switch name {
	case "vpg", "trpo":
		return evaluate(t, l, "baseline.params", "tanh", 1, cue, phase)
	case "ppo":
		return evaluate(t, l, "value.params", "tanh", 1, cue, phase)
	case "dqn":
		return evaluate(t, l, "agent.params", "relu", 3, cue, phase)
	case "c51":
		var means []float32
		for p := range slices.Chunk(probabilities(evaluate(t, l, "agent.params", "relu", 3*21, cue, phase)), 21) {
			means = append(means, kernel.Dot(p, atoms))
		}
		return means
	case "xqc": // Its policy's critic undoes the scaling of the rewards.
		critic, err := l.Policy().Critic()
		algotest.Must(t, err)
		q, err := critic.Q(envs.Observation{Values: []float64{float64(cue), float64(phase)}}, []float64{0})
		algotest.Must(t, err)
		return []float32{float32(q)}
	case "tqc":
		return slices.Concat(evaluate(t, l, "q1.params", "relu", 5, cue, phase, 0), evaluate(t, l, "q2.params", "relu", 5, cue, phase, 0))
	}
	return slices.Concat(evaluate(t, l, "q1.params", "relu", 1, cue, phase, 0), evaluate(t, l, "q2.params", "relu", 1, cue, phase, 0))
}

var atoms = dist.NewAtoms(21, -5, 5)

func probabilities(logits []float32) []float32 {
	rows := kernel.Dense(len(logits)/len(atoms), len(atoms), slices.Clone(logits))
	kernel.Softmax(rows, rows)
	return rows.Data
}

func checkNear[T float32 | float64](t *testing.T, what string, got T, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= tolerance) {
		t.Errorf("%s is %.4g, want %g ± %g", what, got, want, tolerance)
	}
}

// checkValues trains on task, and wants the given value at each time.
func checkValues(t *testing.T, name string, task algotest.Task, copies int, changes string, want map[int]float64) {
	t.Helper()
	const steps = 3000
	task.Action, task.Reward = usualAction(name), paysAfterFirstStep
	explore := map[string]string{"dqn": "exploration_final_eps=1 ", "c51": "exploration_final_eps=1 ", "sac": "ent_coef=0.01 ", "td3": "exploration_noise=1 "}
	explore["tqc"], explore["crossq"], explore["td7"] = explore["sac"], explore["sac"], explore["td3"]
	explore["xqc"] = "ent_coef=0.003 "
	l := newSmall(t, name, task.Open(t, copies), steps, explore[name]+changes)
	log := algotest.Train(t, l, steps)
	if name == "crossq" || name == "td7" { // their critics are no plain networks, so compare the mean over the replay
		length := max(task.Length, task.Limit)
		for _, metric := range []string{"losses/qf1_values", "losses/qf2_values"} {
			checkNear(t, metric, meanOfLast(200, log.Metrics[metric]), (want[0]+float64(length-1)*want[1])/float64(length), 0.05)
		}
		return
	}
	for time, value := range want {
		for cue := range 2 {
			for _, got := range learnedValues(t, name, l, algotest.Scene{Cue: cue, Time: time}) {
				checkNear(t, "a value", got, value, 0.05)
			}
		}
	}
}

// Ending the world at the time limit gives about 1.3 in place of 2, and
// bootstrapping from the reset observation 1.6.
func TestTimeLimitBootstrapsFromTheFinalObservation(t *testing.T) {
	forEach(t, all[1:], func(t *testing.T, name string) {
		checkValues(t, name, algotest.Task{Limit: 3}, 2, "", map[int]float64{0: 1, 1: 2})
	})
}

func TestTerminationEndsTheValue(t *testing.T) {
	forEach(t, all[1:], func(t *testing.T, name string) {
		checkValues(t, name, algotest.Task{Length: 2}, 1, "", map[int]float64{0: 0.5, 1: 1})
	})
}

func TestTerminationOutranksTruncation(t *testing.T) {
	forEach(t, all[1:], func(t *testing.T, name string) {
		checkValues(t, name, algotest.Task{Length: 2, Limit: 2}, 2, "", map[int]float64{0: 0.5, 1: 1})
	})
}

// Half of all steps are the last of a batch, so no bootstrap there gives 1.25.
func TestEpisodeCutByTheBatchIsBootstrapped(t *testing.T) {
	forEach(t, onPolicy[1:], func(t *testing.T, name string) {
		checkValues(t, name, algotest.Task{}, 16, "n_steps=2", map[int]float64{1: 2})
	})
}

func TestNStepReturnsReachTheSameValues(t *testing.T) {
	forEach(t, offPolicy, func(t *testing.T, name string) {
		changes := "n_steps=3"
		if slices.Contains(qLearners, name) {
			changes += " double_q=true"
		}
		checkValues(t, name, algotest.Task{Limit: 5}, 3, changes, map[int]float64{0: 1, 1: 2})
	})
}

// Undiscounted, the value is the number of steps left, which only the time
// features can tell.
func TestLinearBaselineLearnsTheTimeLeft(t *testing.T) {
	forEach(t, []string{"vpg", "trpo"}, func(t *testing.T, name string) {
		task := algotest.Task{Action: usualAction(name), Length: 50, Reward: func(algotest.Scene, []float64) float64 { return 1 }}
		l := newSmall(t, name, task.Open(t, 2), 4000, "baseline=linear gamma=1 n_steps=100")
		log := algotest.Train(t, l, 4000)
		checkNear(t, "the explained variance", last(log.Metrics["losses/explained_variance"]), 1, 1e-3)
		// In order: each observed value and its square, t/100 to the powers 1 to 3, and 1.
		c := *l.State()["baseline.coefficients"].(*[]float64)
		checkNear(t, "the first step's value", c[0]+c[1]+c[7], 50, 0.05)
		checkNear(t, "the value at step 20", c[0]+c[1]+c[2]+c[3]+0.2*c[4]+0.04*c[5]+0.008*c[6]+c[7], 30, 0.05)
	})
}

func last(values []float64) float64 { return values[len(values)-1] }

func TestC51LearnsTheDistributionOfReturns(t *testing.T) {
	task := algotest.Task{Action: usualAction("c51"), Length: 1, Reward: func(s algotest.Scene, _ []float64) float64 {
		return []float64{-1, 2, 2, 2}[s.Total%4]
	}}
	l := newSmall(t, "c51", task.Open(t, 1), 4000, "exploration_final_eps=1 buffer_size=4000")
	algotest.Train(t, l, 4000)
	for p := range slices.Chunk(probabilities(evaluate(t, l, "agent.params", "relu", 3*21, 1, 0)), 21) {
		checkNear(t, "P(-1)", p[slices.Index(atoms, -1)], 0.25, 0.06)
		checkNear(t, "P(2)", p[slices.Index(atoms, 2)], 0.75, 0.06)
	}
}

// With no rewards, SAC finds the squashed Gaussian of most entropy, 0.684 (a
// uniform has log 2), and that bonus alone is worth γ/(1-γ)·α·0.684.
func TestSACValuesItsEntropy(t *testing.T) {
	l := newSmall(t, "sac", algotest.Task{Action: usualAction("sac")}.Open(t, 1), 3000, "ent_coef=2")
	log := algotest.Train(t, l, 3000)
	checkNear(t, "the entropy", meanOfLast(300, log.Metrics["losses/entropy"]), 0.684, 0.01)
	for _, value := range learnedValues(t, "sac", l, algotest.Scene{Time: 1}) {
		checkNear(t, "the value", value, 2*0.684, 0.05)
	}
}

func aimsAtZero(_ algotest.Scene, action []float64) float64 { return -action[0] * action[0] }

func TestSACTunesAlphaToTheTargetEntropy(t *testing.T) {
	task := algotest.Task{Action: usualAction("sac"), Length: 1, Reward: aimsAtZero}
	log := algotest.Train(t, newSmall(t, "sac", task.Open(t, 1), 4000, "target_entropy=-0.5"), 4000)
	checkNear(t, "the entropy", meanOfLast(500, log.Metrics["losses/entropy"]), -0.5, 0.05)
	// The best policy is N(0, α/2), whose entropy is ½·log(πeα).
	checkNear(t, "α", last(log.Metrics["losses/alpha"]), math.Exp(-2)/math.Pi, 0.005)
}

func meanOfLast(n int, values []float64) (mean float64) {
	for _, value := range values[len(values)-n:] {
		mean += value / float64(n)
	}
	return mean
}
