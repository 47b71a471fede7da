package algos_test

import (
	"bytes"
	"math"
	"reflect"
	"runtime"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

var softLearners = []string{"sac", "tqc", "crossq"}

// Nothing is learned here, so an action changes only with the scene or the matrix.
func TestSDEKeepsItsNoiseUntilTheNextDraw(t *testing.T) {
	for changes, period := range map[string]int{"sde_sample_freq=8": 8, "train_freq=16": 16} {
		forEach(t, softLearners, func(t *testing.T, name string) {
			actions, distinct := map[algotest.Scene]float64{}, map[float64]bool{}
			task := algotest.Task{Action: usualAction(name), Length: 1, Reward: func(s algotest.Scene, action []float64) float64 {
				s.Total /= period
				if before, ok := actions[s]; ok && before != action[0] {
					t.Errorf("with %s, the action in %+v went from %g to %g", changes, s, before, action[0])
				}
				actions[s], distinct[action[0]] = action[0], true
				return 0
			}}
			still := "use_sde=true learning_starts=0 learning_rate=1e-30 "
			if name == "crossq" { // its actor's statistics would move
				still += "policy_delay=1000 "
			}
			algotest.Train(t, newSmall(t, name, task.Open(t, 1), 96, still+changes), 96)
			if len(distinct) != len(actions) {
				t.Errorf("with %s, %d scenes and draws gave %d actions", changes, len(actions), len(distinct))
			}
		})
	}
}

// The entropy that an update finds must be that of the noise with which the agent explores.
func TestSDEExploresWithTheEntropyThatItTrains(t *testing.T) {
	const steps = 4000
	var sum, squares, count [2]float64
	task := algotest.Task{Action: usualAction("sac"), Length: 1, Reward: func(s algotest.Scene, action []float64) float64 {
		sum[s.Cue], squares[s.Cue], count[s.Cue] = sum[s.Cue]+action[0], squares[s.Cue]+action[0]*action[0], count[s.Cue]+1
		return 0
	}}
	log := algotest.Train(t, newSmall(t, "sac", task.Open(t, 1), steps, "use_sde=true learning_starts=0 learning_rate=1e-30 train_freq=1"), steps)
	want := 0.0
	for cue, n := range count { // the noise is so small that tanh leaves it Gaussian
		want += math.Log(2*math.Pi*math.E*(squares[cue]/n-sum[cue]*sum[cue]/n/n)) / 4
	}
	checkNear(t, "the entropy", meanOfLast(steps-100, log.Metrics["losses/entropy"]), want, 0.06)
}

func TestSDEAndImagesDependOnNeitherThreadsNorCheckpoints(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const steps, common = 80, "normalize_obs=true normalize_reward=true n_steps=3 buffer_size=50 learning_starts=20 "
	check := func(t *testing.T, name, changes string, openEnv func() envs.Vector) {
		opener := func(threads int) func() (algos.Learner, envs.Vector) {
			return func() (algos.Learner, envs.Vector) {
				env := openEnv()
				return makers[name].New(t, env, smallSettings(name, common+changes), algos.Options{Steps: steps, Threads: threads}), env
			}
		}
		straight, _ := opener(1)()
		want := algotest.Train(t, straight, steps)
		resumed, got := trainInHops(t, opener(2), steps, 27)
		if !bytes.Equal(policyBytes(t, resumed), policyBytes(t, straight)) || !reflect.DeepEqual(got, want) {
			t.Error("resuming on two threads gives another run")
		}
	}
	forEach(t, softLearners, func(t *testing.T, name string) {
		check(t, name, "use_sde=true sde_sample_freq=5 net_arch=[192,176] batch_size=70 learning_rate=0.001", func() envs.Vector {
			return algotest.Task{Action: usualAction(name), Reward: paysTheCue, Limit: 7}.Open(t, 2)
		})
	})
	forEach(t, []string{"crossq", "td7", "xqc"}, func(t *testing.T, name string) {
		check(t, name, "cnn_net_arch=[16]", func() envs.Vector {
			env := catches[3].Open(t, 2)
			spec := env.Spec()
			spec.Action = usualAction(name)
			return struct {
				otherSpec
				envs.Snapshotter
			}{otherSpec{roundsActions{env}, spec}, env.(envs.Snapshotter)}
		})
	})
}
