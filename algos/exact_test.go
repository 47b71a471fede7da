package algos_test

import (
	"bytes"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func policyBytes(t *testing.T, l algos.Learner) []byte {
	t.Helper()
	data, err := l.Policy().MarshalBinary()
	algotest.Must(t, err)
	return data
}

func paysTheCue(s algotest.Scene, action []float64) float64 { return s.Observation()[0] * action[0] }

// The networks and batches are large enough for the pool to split every pass.
// Two threads run a pair of networks side by side, and four split their rows.
func TestThreadsDoNotChangeThePolicy(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	forEach(t, all, func(t *testing.T, name string) {
		changes, steps := "net_arch=[192,176] learning_rate=0.001 batch_size=70 n_steps=3 learning_starts=30", 50
		if name == "reinforce" {
			changes, steps = "net_arch=[192,176]", 500
		} else if slices.Contains(onPolicy, name) {
			changes, steps = "net_arch=[192,176] learning_rate=0.001 batch_size=70 n_steps=70", 280
		}
		train := func(seed uint64, threads int) []byte {
			task := algotest.Task{Action: usualAction(name), Reward: paysTheCue, Limit: 70, Noise: 9}
			l := makers[name].New(t, task.Open(t, 2), smallSettings(name, changes), algos.Options{Steps: steps, Seed: seed, Threads: threads})
			algotest.Train(t, l, steps)
			return policyBytes(t, l)
		}
		want := train(1, 1)
		for _, threads := range []int{2, 4} {
			if !bytes.Equal(train(1, threads), want) {
				t.Errorf("%d threads give another policy than 1", threads)
			}
		}
		if bytes.Equal(train(2, 1), want) {
			t.Error("another seed gives the same policy")
		}
	})
}

// copyState restores as a checkpoint does, sharing no memory and no spare capacity.
func copyState(t *testing.T, dst, src algos.State) {
	t.Helper()
	if to, from := slices.Sorted(maps.Keys(dst)), slices.Sorted(maps.Keys(src)); !slices.Equal(to, from) {
		t.Fatalf("a fresh learner's state has %v, and a trained one's %v", to, from)
	}
	for name, value := range src {
		switch value := value.(type) {
		case []float32:
			copy(dst[name].([]float32), value)
		case *[]float32:
			*dst[name].(*[]float32) = slices.Clip(append([]float32{}, *value...))
		case *[]byte:
			*dst[name].(*[]byte) = slices.Clip(append([]byte{}, *value...))
		default:
			data, err := msgpack.Marshal(value)
			algotest.Must(t, err)
			algotest.Must(t, msgpack.Unmarshal(data, dst[name]))
		}
	}
}

// trainInHops moves to a fresh learner and fresh envs after every hop steps.
func trainInHops(t *testing.T, open func() (algos.Learner, envs.Vector), steps, hop int) (algos.Learner, algotest.Log) {
	t.Helper()
	var log algotest.Log
	l, env := open()
	for moved := 0; l.Steps() < steps; {
		report, err := l.Iterate(t.Context())
		algotest.Must(t, err)
		if log.Add(report); l.Steps() >= moved+hop {
			snapshot, err := env.(envs.Snapshotter).Snapshot()
			algotest.Must(t, err)
			state := l.State()
			l, env = open()
			copyState(t, l.State(), state)
			algotest.Must(t, env.(envs.Snapshotter).Restore(snapshot))
			moved = l.Steps()
		}
	}
	return l, log
}

func TestStateContinuesExactly(t *testing.T) {
	testenv.Long(t)
	const steps = 400
	// Masks begin late, come and go, and then stop for longer than the replay lasts.
	fitful := masked
	fitful.Mask = func(s algotest.Scene) []bool {
		if s.Total < 20 || s.Total%3 == 0 || s.Total > 70 {
			return nil
		}
		return cueMasks[s.Cue]
	}
	options := map[string]string{
		"reinforce": "normalize_reward=true max_episode_length=3",
		"vpg":       "normalize_reward=true n_steps=5 baseline=linear",
		"trpo":      "normalize_reward=true n_steps=5 batch_size=4",
		"ppo":       "normalize_reward=true n_steps=5 batch_size=4 clip_schedule=linear",
	}
	for _, name := range offPolicy {
		options[name] = "n_steps=3 buffer_size=100 learning_starts=40 batch_size=8"
	}
	for _, c := range []struct {
		name     string
		learners []string
		task     algotest.Task
	}{
		{"Discrete", discrete, algotest.Task{Action: envs.Discrete(3), Reward: paysTheCue, Length: 7, Info: map[string]float64{"speed": 2}}},
		{"masked", discrete, masked},
		{"fitfully masked", discrete, fitful},
		{"Box", continuous, algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Limit: 7}},
	} {
		t.Run(c.name, func(t *testing.T) {
			forEach(t, c.learners, func(t *testing.T, name string) {
				open := func() (algos.Learner, envs.Vector) {
					env := c.task.Open(t, 3)
					return newSmall(t, name, env, steps, "normalize_obs=true "+options[name]), env
				}
				straight, _ := open()
				want := algotest.Train(t, straight, steps)
				resumed, got := trainInHops(t, open, steps, 13)
				if !bytes.Equal(policyBytes(t, resumed), policyBytes(t, straight)) {
					t.Error("the policies differ")
				}
				if !reflect.DeepEqual(got, want) {
					t.Error("the reports differ")
				}
			})
		})
	}
}

func TestRestartBeginsNewEpisodes(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		task := algotest.Task{Action: usualAction(name), Reward: paysAfterFirstStep, Length: 7}
		old, l := newSmall(t, name, task.Open(t, 2), 400, ""), newSmall(t, name, task.Open(t, 2), 400, "")
		algotest.Train(t, old, 150)
		copyState(t, l.State(), old.State())
		l.Restart()
		if returns := algotest.Train(t, l, 400).Returns; slices.Min(returns) != 6 || slices.Max(returns) != 6 {
			t.Errorf("the returns are %v, want 6 for each", returns)
		}
	})
}
