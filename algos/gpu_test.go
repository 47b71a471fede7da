//go:build gpu

package algos_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/gpu"
	"github.com/gymbridge/gymbridge/internal/testing/gradcheck"
)

// brief gives each learner a dozen updates or so. Adam's large ε keeps it from
// magnifying a gradient that is all rounding, so that two devices can be compared.
func brief(name, changes string) (settings string, steps int) {
	settings, steps = "learning_starts=12 train_freq=2 batch_size=8 buffer_size=20 ", 40
	if name == "reinforce" {
		settings = ""
	} else if slices.Contains(onPolicy, name) {
		settings, steps = "n_steps=8 batch_size=12 ", 48
	}
	extra := map[string]string{
		"ppo": "n_epochs=2", "vpg": "n_critic_updates=2", "trpo": "n_critic_updates=2 cg_max_steps=3",
		"dqn": "target_update_interval=8", "c51": "target_update_interval=8", "td7": "target_update_interval=3",
	}
	return smallSettings(name, settings+"adam_eps=0.01 "+extra[name]+" "+changes), steps
}

func openBrief(t *testing.T, name, changes, device string, env envs.Vector) (l algos.Learner, steps int) {
	settings, steps := brief(name, changes)
	return makers[name].New(t, env, settings, algos.Options{Steps: steps, Seed: 1, Device: device}), steps
}

func cueTask(name string) func(*testing.T) envs.Vector {
	return func(t *testing.T) envs.Vector {
		return algotest.Task{Action: usualAction(name), Reward: paysTheCue, Limit: 7, Noise: 3}.Open(t, 2)
	}
}

// checkAlike compares all the weights and moments of two learners.
func checkAlike(t *testing.T, got, want algos.Learner) {
	t.Helper()
	state := got.State()
	for name, value := range want.State() {
		if values, ok := value.([]float32); ok {
			// The last number keeps what should be 0, such as the moments of a bias before batch norm, from setting the scale.
			gradcheck.Close(t, name, append(slices.Clone(state[name].([]float32)), 0.01), append(gradcheck.Widen(values), 0.01), 1e-3)
		} else if steps, ok := value.(*int); ok && *steps != *state[name].(*int) {
			t.Errorf("%s is %d, want %d", name, *state[name].(*int), *steps)
		}
	}
}

func TestGPULearnsAsTheCPUDoes(t *testing.T) {
	type variant struct {
		name, changes string
		env           func(*testing.T) envs.Vector
	}
	var variants []variant
	for _, name := range all {
		variants = append(variants, variant{name, "", cueTask(name)})
	}
	catch := func(i int) func(*testing.T) envs.Vector {
		return func(t *testing.T) envs.Vector { return catches[i].Open(t, 2) }
	}
	box, withMasks := cueTask("sac"), func(t *testing.T) envs.Vector { return masked.Open(t, 2) }
	variants = append(variants,
		variant{"ppo", "recurrent=lstm lstm_hidden_size=5 batch_size=8 refresh_states=true", box},
		variant{"ppo", "recurrent=gru lstm_hidden_size=5 batch_size=8", withMasks},
		variant{"ppo", "target_kl=0.0001 use_sde=true", box},
		variant{"ppo", "", catch(3)},
		variant{"trpo", "layer_norm=true", box},
		variant{"sac", "use_sde=true max_grad_norm=0.1", box},
		variant{"sac", "net_arch.pi=[520,520] learning_starts=30", box}, // it acts on the GPU
		variant{"dqn", "dueling=true double_q=true prioritized_replay=true", withMasks},
		variant{"dqn", "n_steps=3", catch(1)},
		variant{"dqn", "scale_images=true", catch(2)},
		variant{"dqn", "scale_images=true robust_obs=true", catch(2)},
		variant{"td7", "normalize_reward=true robust_reward=true", box},
		variant{"xqc", "layer_norm=false", box},
		variant{"tqc", "normalize_reward=true robust_reward=true", box},
		variant{"c51", "normalize_obs=true", catch(3)},
	)
	for _, v := range variants {
		t.Run(v.name+" "+v.changes, func(t *testing.T) {
			want, steps := openBrief(t, v.name, v.changes, "cpu", v.env(t))
			got, _ := openBrief(t, v.name, v.changes, "gpu", v.env(t))
			before := policyBytes(t, got)
			wantLog, gotLog := algotest.Train(t, want, steps), algotest.Train(t, got, steps)
			if bytes.Equal(policyBytes(t, got), before) {
				t.Error("the policy has not moved")
			}
			checkAlike(t, got, want)
			for name, values := range wantLog.Metrics {
				for i, value := range values {
					if x := gotLog.Metrics[name][i]; !(math.Abs(x-value) <= 1e-3*max(1, math.Abs(value))) {
						t.Fatalf("%s[%d] is %g, want %g", name, i, x, value)
					}
				}
			}
		})
	}
}

func TestGPURunsRepeatAndMoveBetweenDevices(t *testing.T) {
	forEach(t, []string{"ppo", "trpo", "dqn", "crossq", "td7"}, func(t *testing.T, name string) {
		_, steps := brief(name, "")
		train := func(hop int, devices ...string) algos.Learner {
			opened := 0
			l, _ := trainInHops(t, func() (algos.Learner, envs.Vector) {
				env := cueTask(name)(t)
				if name == "dqn" {
					env = catches[1].Open(t, 2)
				}
				l, _ := openBrief(t, name, "", devices[opened%len(devices)], env)
				opened++
				return l, env
			}, steps, hop)
			return l
		}
		straight := train(2*steps, "gpu")
		if !bytes.Equal(policyBytes(t, train(steps/2+1, "gpu")), policyBytes(t, straight)) {
			t.Error("a second run, which was resumed, gives other bytes")
		}
		checkAlike(t, train(steps/3, "gpu", "cpu"), straight)
	})
}

func TestGPUKeepsTheWeightsAndTheFrames(t *testing.T) {
	const side, batch = 12, 4
	env := algotest.Catch{Side: side, Stack: 4}.Open(t, 1)
	l, _ := openBrief(t, "dqn", "cnn_net_arch=[600] batch_size=4 train_freq=1 learning_starts=4 exploration_final_eps=1 target_update_interval=1000", "gpu", env)
	traffic := l.(interface{ Traffic() gpu.Traffic }).Traffic
	algotest.Train(t, l, 8)
	before := traffic()
	algotest.Train(t, l, 18)
	// All actions are random, so the GPU only updates. Each step adds one frame.
	if got := traffic(); got.Submissions-before.Submissions != 10 || got.Bytes-before.Bytes > 10*(2*side*side+200*batch) {
		t.Errorf("10 updates took %d submissions and %d bytes", got.Submissions-before.Submissions, got.Bytes-before.Bytes)
	}
}

// A learner may touch its models by hand: at any time, or after KeepOnGPU once it has fetched them.
func TestGPULeavesAnyLearnerItsParameters(t *testing.T) {
	train := func(device string, keep bool) (weights []float32, err error) {
		c, err := algos.NewCollector(cueTask("dqn")(t), agent.Design{Head: agent.QValues}, algos.DefaultSettings(1, "tanh", 4), algos.Options{Steps: 1, Device: device})
		algotest.Must(t, err)
		defer c.Close()
		if keep {
			c.KeepOnGPU()
		}
		m, rate, x := c.NewActor("network"), 0.01, gradcheck.Normal(rand.New(rand.NewPCG(1, 2)), 3*c.Width(), 1)
		update, err := c.Trace(func(u *algos.Update) {
			for range 2 {
				u.Minimize(ad.Mean(ad.Square(m.Train(u.Input(&x, c.Width())))), &rate, m)
			}
		})
		algotest.Must(t, err)
		for range 3 {
			if algotest.Must(t, update.Run()); keep {
				c.Fetch()
			}
			m.Params.Values[0] += m.Params.Grads[1] + 1
			m.Adam.M[2] -= m.Adam.V[3] + 1
		}
		x[0] = float32(math.NaN())
		err = update.Run()
		c.Fetch()
		return append(slices.Clone(m.Params.Values), float32(m.Adam.Steps)), err
	}
	want, _ := train("cpu", false)
	for _, keep := range []bool{false, true} {
		got, err := train("gpu", keep)
		if gradcheck.Close(t, "the weights", got, gradcheck.Widen(want), 1e-5); !errors.Is(err, algos.ErrNotFinite) {
			t.Errorf("a NaN gives %v", err)
		}
	}
}

func TestGPUThatIsNotThereIsRefused(t *testing.T) {
	t.Setenv("GYMBRIDGE_GPU", "no such card")
	_, err := makers["ppo"](cueTask("ppo")(t), "", algos.Options{Steps: 1, Device: "gpu"})
	if !errors.Is(err, algos.ErrGPU) || !strings.Contains(err.Error(), "names no GPU; give a number or a part of a name: 0 is ") {
		t.Errorf("got %v", err)
	}
}
