package algos_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

var (
	convolutional = []string{"ppo", "dqn", "c51"}
	catches       = []algotest.Catch{
		{Side: 7, Stack: 1}, {Side: 7, Stack: 3}, {Side: 7, Stack: 3, ChannelsLast: true}, {Side: 7, Stack: 2, WithValues: true},
	}
)

func TestLearnersCatchFromPixels(t *testing.T) {
	testenv.Long(t)
	// In half as many steps, about one seed in ten of TRPO and C51 is still short of the bar.
	const steps, replay = 24_000, "learning_rate=0.002 learning_starts=500 train_freq=4 batch_size=32 target_update_interval=100 "
	changes := map[string]string{
		"ppo": "learning_rate=0.002 n_steps=32 n_epochs=4", "trpo": "n_steps=64 target_kl=0.03 n_critic_updates=2 cg_max_steps=5",
		"dqn": replay, "c51": replay + "n_atoms=11 v_min=-1 v_max=1",
	}
	forEach(t, append([]string{"trpo"}, convolutional...), func(t *testing.T, name string) {
		for _, last := range []bool{false, true} {
			env := algotest.Catch{Side: 7, Stack: 2, ChannelsLast: last}.Open(t, 8)
			l := makers[name].New(t, env, "lr_schedule=linear "+changes[name], algos.Options{Steps: steps, Seed: 1, Threads: 1})
			returns := algotest.Train(t, l, steps).Returns
			mean := 0.0
			for _, r := range returns[len(returns)-200:] {
				mean += r / 200
			}
			if t.Log(mean); mean < 0.7 {
				t.Errorf("channels last %v: the return is %.2f, want 0.7; chance gives -0.71", last, mean)
			}
		}
	})
}

// otherSpec makes an env announce something else.
type otherSpec struct {
	envs.Vector
	spec envs.Spec
}

func (o otherSpec) Spec() envs.Spec { return o.spec }

func TestImagesGetTheirNetwork(t *testing.T) {
	const nature, one = "[{32 8 8 4} {64 4 4 2} {64 3 3 1}]", "[{16 3 3 1}]"
	for _, c := range []struct {
		space        envs.Space
		cnn, network string
	}{
		{envs.Image(4, 84, 84), "auto", "[{0 4 84 84 1 " + nature + "}] [512] relu"},
		{envs.Image(210, 160, 3), "auto", "[{0 1 210 160 3 " + nature + "}] [512] relu"},
		{envs.Image(4, 64, 64, 3), "auto", "[{0 4 64 64 3 " + nature + "}] [512] relu"},
		{envs.Image(2, 3, 40, 36), "nature", "[{0 6 40 36 1 " + nature + "}] [512] relu"},
		{envs.Image(4, 44, 44), "auto", "[{0 4 44 44 1 " + nature + "}] [512] relu"},
		{envs.Image(4, 42, 63), "auto", "[{0 4 42 63 1 [{32 6 7 4} {64 4 3 2} {64 3 3 1}]}] [512] relu"},
		{envs.Image(4, 42, 42), "auto, as stored", "[{0 4 42 42 1 [{16 3 3 1} {32 4 4 2} {32 3 3 2} {32 3 3 2}]}] [128] relu"},
		{envs.Image(35, 36), "auto", "[{0 1 35 36 1 [{16 3 3 1} {32 3 4 2} {32 4 4 2}]}] [128] relu"},
		{envs.Image(7, 7, 20), "auto", "[{0 1 7 7 20 " + one + "}] [128] relu"},
		{envs.Image(21, 12), "auto", "[{0 1 21 12 1 [{16 3 3 1} {32 3 4 2} {32 3 4 2}]}] [128] relu"},
		{envs.Tuple(envs.Discrete(3), envs.Image(2, 2), envs.Image(5, 5)), "auto", "[{7 1 5 5 1 " + one + "}] [128] relu"},
		{envs.Image(4, 128), "auto", "[] [4] tanh"},
		{envs.Image(4, 84, 84), "none", "[] [4] tanh"},
		{envs.Image(35, 40), "nature", "at least 36×36, but this one is 35×40; use cnn=small"},
	} {
		settings := algos.DefaultSettings(1, "tanh", 4)
		settings.CNN = strings.TrimSuffix(c.cnn, ", as stored")
		settings.CNNTrim = settings.CNN == c.cnn
		env := otherSpec{catches[0].Open(t, 1), envs.Spec{Observation: c.space, Action: envs.Discrete(2)}}
		collector, err := algos.NewCollector(env, agent.Design{Head: agent.QValues}, settings, algos.Options{Steps: 1, Threads: 1})
		got := fmt.Sprint(err)
		if err == nil {
			arch := collector.Agent.Module.Architecture
			got = fmt.Sprint(arch.Towers, arch.Hidden, " ", arch.Activation)
			collector.Close()
		}
		if !strings.HasSuffix(got, c.network) {
			t.Errorf("%v with cnn=%s: got %s, want %s", c.space, c.cnn, got, c.network)
		}
	}
}

func TestEveryLearnerTakesImages(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		env := catches[3].Open(t, 2)
		spec := env.Spec()
		spec.Action = usualAction(name)
		l := newSmall(t, name, otherSpec{roundsActions{env}, spec}, 150, "")
		before := policyBytes(t, l)
		algotest.Train(t, l, 150)
		after := policyBytes(t, l)
		policy, err := agent.Parse(after)
		algotest.Must(t, err)
		again, err := policy.MarshalBinary()
		algotest.Must(t, err)
		if hasTowers := bytes.Contains(after, []byte("towers.0")) || bytes.Contains(after, []byte("conv.0")); bytes.Equal(before, after) || !bytes.Equal(after, again) || !hasTowers {
			t.Errorf("the policy did not move, changed in its file, or has the wrong network (towers: %v)", hasTowers)
		}
	})
}

// roundsActions lets a continuous learner play a discrete game.
type roundsActions struct{ envs.Vector }

func (r roundsActions) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	whole := make([]float64, len(actions))
	for i, a := range actions {
		whole[i] = float64(min(2, int(a+1)))
	}
	return r.Vector.Step(ctx, whole)
}

func fillReplay(t *testing.T, env envs.Vector, size, steps int, see func(*algos.Replay, *algos.Transition)) {
	c, err := algos.NewCollector(env, agent.Design{Head: agent.QValues}, algos.DefaultSettings(1, "tanh", 4), algos.Options{Steps: 1, Threads: 1})
	algotest.Must(t, err)
	defer c.Close()
	replay, err := algos.NewReplay(c, size)
	algotest.Must(t, err)
	for c.Steps() < steps {
		if c.Rand.IntN(50) == 0 {
			c.Restart()
		}
		step, err := c.Step(t.Context(), func(actions, _ []float32, _ []bool, rng *rand.Rand) {
			for i := range actions {
				actions[i] = float32(rng.IntN(3))
			}
		})
		algotest.Must(t, err)
		algotest.Must(t, replay.Add(step))
		see(replay, step)
	}
}

func TestReplayGivesBackTheImagesItWasGiven(t *testing.T) {
	const copies = 3
	for _, game := range catches {
		for _, size := range []int{copies, 30, 300} {
			var kept [][]float32
			var batch algos.Batch
			fillReplay(t, game.Open(t, copies), size, 900, func(replay *algos.Replay, step *algos.Transition) {
				width := len(step.Features) / copies
				whole := func(features, actions, next []float32, row int) []float32 {
					return slices.Concat(actions[row:row+1], floats.Row(features, row, width), floats.Row(next, row, width))
				}
				for i := range copies {
					kept = append(kept, whole(step.Features, step.Actions, step.NextFeatures, i))
				}
				kept = kept[max(0, len(kept)-size):]
				algotest.Must(t, replay.Sample(&batch, 8, 1, 1))
				for row := range 8 {
					got := whole(batch.Inputs, batch.Actions, batch.NextInputs, row)
					if !slices.ContainsFunc(kept, func(want []float32) bool { return slices.Equal(got, want) }) {
						t.Fatalf("%+v: a sample is none of the last %d steps", game, size)
					}
				}
			})
		}
	}
}

func TestReplayStoresEachFrameOnce(t *testing.T) {
	const size, side, stack = 1000, 30, 4
	for _, last := range []bool{false, true} {
		most := 0
		fillReplay(t, algotest.Catch{Side: side, Stack: stack, ChannelsLast: last}.Open(t, 2), size, 3*size, func(replay *algos.Replay, _ *algos.Transition) {
			stored := 0
			for _, value := range replay.State() {
				if chunks, ok := value.(*[][]byte); ok {
					stored += len(*chunks) * len((*chunks)[0])
				}
			}
			most = max(most, stored)
		})
		// The first stack of an episode adds 4 frames in some 20 steps, and each log has two partial chunks.
		if frames := float64(most) / side / side / size; frames < 1 || frames > 1.5 {
			t.Errorf("channels last %v: a step takes %.2f frames", last, frames)
		}
	}
}

func TestPixelRunsDependOnNeitherThreadsNorCheckpoints(t *testing.T) {
	const steps = 300
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	forEach(t, convolutional, func(t *testing.T, name string) {
		open := func(threads int) (algos.Learner, envs.Vector) {
			changes := "normalize_obs=true n_steps=3 buffer_size=100 learning_starts=40 train_freq=20 cnn_net_arch=[8]"
			if name == "ppo" {
				changes = "normalize_obs=true n_steps=16 n_epochs=1 cnn_net_arch=[8]"
			}
			env := algotest.Catch{Side: 12, Stack: 3, WithValues: true}.Open(t, 2)
			return makers[name].New(t, env, smallSettings(name, changes), algos.Options{Steps: steps, Seed: 1, Threads: threads}), env
		}
		straight, _ := open(1)
		algotest.Train(t, straight, steps)

		first, env := open(2)
		algotest.Train(t, first, steps/2)
		path := filepath.Join(t.TempDir(), "checkpoint")
		algotest.Must(t, store.SaveCheckpoint(path, store.Manifest{}, first.State()))
		snapshot, err := env.(envs.Snapshotter).Snapshot()
		algotest.Must(t, err)

		second, env := open(4)
		file, err := store.OpenCheckpoint(path)
		algotest.Must(t, err)
		defer file.Close()
		algotest.Must(t, file.Restore(second.State()))
		algotest.Must(t, env.(envs.Snapshotter).Restore(snapshot))
		if algotest.Train(t, second, steps); !bytes.Equal(policyBytes(t, second), policyBytes(t, straight)) {
			t.Error("the policies differ")
		}
	})
}

func TestPixelStepsAllocateNothing(t *testing.T) {
	forEach(t, qLearners, func(t *testing.T, name string) {
		l := newSmall(t, name, catches[1].Open(t, 1), 1000, "buffer_size=50 batch_size=4 cnn_net_arch=[8]")
		algotest.Train(t, l, 400)
		ctx := t.Context()
		if n := testing.AllocsPerRun(50, func() {
			_, err := l.Iterate(ctx)
			algotest.Must(t, err)
		}); n > 0 {
			t.Errorf("an iteration allocates %v times", n)
		}
	})
}

func TestAtariRecipeShapesLearningButNotScores(t *testing.T) {
	lives := map[string]float64{}
	task := algotest.Task{Action: envs.Discrete(2), Length: 5, Info: lives, Reward: func(s algotest.Scene, _ []float64) float64 {
		lives["lives"] = []float64{3, 2, 3, 3, 0}[s.Time]
		return []float64{200, 0, -0.5, 0, 7}[s.Time]
	}}
	for recipe, want := range map[envs.Atari]algos.Rollout{
		{}:                         {Rewards: []float32{200, 0, -0.5, 0, 7}, Next: []int{1, 2, 3, 4, -1}},
		{ClipReward: true}:         {Rewards: []float32{1, 0, -1, 0, 1}, Next: []int{1, 2, 3, 4, -1}},
		{TerminalOnLifeLoss: true}: {Rewards: []float32{200, 0, -0.5, 0, 7}, Next: []int{1, -1, 3, 4, -1}},
	} {
		env := task.Open(t, 1)
		spec := env.Spec()
		spec.Atari = &recipe
		c, err := algos.NewCollector(otherSpec{env, spec}, agent.Design{Head: agent.Categorical}, algos.DefaultSettings(1, "tanh", 4), algos.Options{Steps: 1, Threads: 1})
		algotest.Must(t, err)
		var got algos.Rollout
		algotest.Must(t, got.Collect(t.Context(), c, 5))
		c.Close()
		if !reflect.DeepEqual(algos.Rollout{Rewards: got.Rewards, Next: got.Next}, want) {
			t.Errorf("%+v: the rewards are %v and the successors %v", recipe, got.Rewards, got.Next)
		}
		if e := c.Report.Episodes; len(e) != 1 || e[0].Return != 206.5 || e[0].Length != 5 {
			t.Errorf("%+v: the episodes are %v, want one whole game at its raw score", recipe, e)
		}
	}
}
