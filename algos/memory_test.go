package algos_test

import (
	"bytes"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// recallEnv shows a cue, 1 or 2, on the first of three steps, and pays 1 for
// that action on the last. Its exported fields are its snapshot.
type recallEnv struct {
	Cue, Time int
	Rand      envs.Rand

	space  envs.Space
	masked bool // a mask forbids action 0, and on the second step also the cue's
}

var (
	cueBox   = envs.Box([]float64{-1}, []float64{1})
	cueImage = envs.Image(1, 5, 5)
	cueDict  = envs.Dict(map[string]envs.Space{"cue": cueBox, "time": envs.Discrete(4)})
)

func copiesOf[E any, P interface {
	*E
	envs.Env
}](t *testing.T, env E, n int) envs.Vector {
	var copies []envs.Env
	for range n {
		own := env
		copies = append(copies, P(&own))
	}
	vector, err := envs.NewVector(copies...)
	algotest.Must(t, err)
	return vector
}

// showCue appends a cue of -1, 0 or 1, as a number or as the shade of an image.
func showCue(obs *envs.Observation, space envs.Space, cue float64) {
	if space.IsImage() {
		obs.Pixels = append(obs.Pixels, bytes.Repeat([]byte{byte(127 + 127*cue)}, space.Size())...)
	} else {
		obs.Values = append(obs.Values, cue)
	}
}

func (e *recallEnv) Spec() envs.Spec {
	return envs.Spec{ID: "Recall", Observation: e.space, Action: envs.Discrete(3)}
}

func (e *recallEnv) Seed(seed uint64) { e.Rand.Seed(seed) }

func (e *recallEnv) Reset() (envs.Observation, error) {
	e.Cue, e.Time = 1+int(e.Rand.Uint64()>>63), 0
	return e.observe(float64(2*e.Cue - 3)), nil
}

func (e *recallEnv) Step(action []float64) (step envs.Step, _ error) {
	if e.masked && !e.observe(0).Mask[int(action[0])] {
		return step, errors.New("the action is forbidden")
	}
	e.Time++
	if step.Observation, step.Terminated = e.observe(0), e.Time == 3; step.Terminated && int(action[0]) == e.Cue {
		step.Reward = 1
	}
	return step, nil
}

func (e *recallEnv) observe(cue float64) (obs envs.Observation) {
	if showCue(&obs, e.space, cue); e.space.Kind == envs.KindDict {
		obs.Values = append(obs.Values, float64(e.Time))
	}
	if e.masked {
		obs.Mask = []bool{false, e.Time != 1 || e.Cue != 1, e.Time != 1 || e.Cue != 2}
	}
	return obs
}

func (e *recallEnv) Snapshot() ([]byte, error)     { return msgpack.Marshal(e) }
func (e *recallEnv) Restore(snapshot []byte) error { return msgpack.Unmarshal(snapshot, e) }

func TestMemoryRecallsACue(t *testing.T) {
	for _, c := range []struct {
		name, cell string
		env        recallEnv
		want       float64
	}{
		{"vector", "lstm", recallEnv{space: cueBox}, 1},
		{"vector", "gru", recallEnv{space: cueBox}, 1},
		{"Dict", "lstm", recallEnv{space: cueDict}, 1},
		{"image", "gru", recallEnv{space: cueImage}, 1},
		{"masked", "lstm", recallEnv{space: cueBox, masked: true}, 1},
		{"vector", "none", recallEnv{space: cueBox}, 0.5},
	} {
		t.Run(c.name+" "+c.cell, func(t *testing.T) {
			const steps = 6400
			l := newSmall(t, "ppo", copiesOf(t, c.env, 4), steps, "gamma=0.9 sequence_length=8 lstm_hidden_size=16 cnn_net_arch=[16] learning_rate=0.005 recurrent="+c.cell)
			checkNear(t, "the training return", meanOfLast(400, algotest.Train(t, l, steps).Returns), c.want, 0.1)

			actor, total := l.Policy().Actor(0), 0.0
			c.env.Seed(1)
			for range 400 {
				var step envs.Step
				step.Observation, _ = c.env.Reset()
				for actor.Reset(); !step.Terminated; total += step.Reward {
					action, err := actor.Act(step.Observation)
					algotest.Must(t, err)
					step, err = c.env.Step(action)
					algotest.Must(t, err)
				}
			}
			checkNear(t, "the actor's return", total/400, c.want, 0.1)
		})
	}
}

// ppoVariants each have a state or a network of their own.
var ppoVariants = []struct {
	changes string
	open    func(*testing.T) envs.Vector
}{
	{"recurrent=lstm", func(t *testing.T) envs.Vector { return copiesOf(t, recallEnv{space: cueImage, masked: true}, 5) }},
	{"recurrent=gru", openPaidCue},
	{"use_sde=true", openPaidCue},
	{"use_sde=true sde_sample_freq=3", openPaidCue},
	{"recurrent=lstm critic_only=[time]", func(t *testing.T) envs.Vector { return copiesOf(t, recallEnv{space: cueDict}, 5) }},
}

func openPaidCue(t *testing.T) envs.Vector {
	return algotest.Task{Action: cueBox, Reward: paysTheCue, Limit: 7, Noise: 3}.Open(t, 5)
}

func TestThreadsDoNotChangeAVariantOfPPO(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for _, v := range ppoVariants {
		train := func(threads int) []byte {
			changes := "net_arch=[192,176] lstm_hidden_size=96 learning_rate=0.001 n_epochs=2 batch_size=140 sequence_length=4 " + v.changes
			l := makers["ppo"].New(t, v.open(t), smallSettings("ppo", changes), algos.Options{Steps: 320, Seed: 1, Threads: threads})
			algotest.Train(t, l, 320)
			return policyBytes(t, l)
		}
		if want := train(1); !bytes.Equal(train(2), want) || !bytes.Equal(train(4), want) {
			t.Errorf("%s: more threads give another policy than 1", v.changes)
		}
	}
}

func TestAVariantOfPPOContinuesExactly(t *testing.T) {
	const steps = 200
	for _, v := range ppoVariants {
		t.Run(v.changes, func(t *testing.T) {
			build := func(env envs.Vector) algos.Learner {
				return newSmall(t, "ppo", env, steps, "normalize_obs=true normalize_reward=true lstm_hidden_size=5 cnn_net_arch=[8] n_steps=8 batch_size=12 sequence_length=4 "+v.changes)
			}
			straight := build(v.open(t))
			want := algotest.Train(t, straight, steps)
			resumed, got := trainInHops(t, func() (algos.Learner, envs.Vector) { env := v.open(t); return build(env), env }, steps, 13)
			if !bytes.Equal(policyBytes(t, resumed), policyBytes(t, straight)) || !reflect.DeepEqual(got, want) {
				t.Error("moving the state between iterations changes the policy or the reports")
			}

			// No rollout survives. The envs go on after it, or are restarted.
			for _, restart := range []bool{false, true} {
				train := func(move bool) []byte {
					env := &flaky{Vector: v.open(t), fails: func(call int) bool { return call%7 == 0 }}
					l := build(env)
					for brokenOff := false; brokenOff || l.Steps() < steps; {
						_, err := l.Iterate(t.Context())
						if brokenOff = errors.Is(err, errHiccup); !brokenOff {
							algotest.Must(t, err)
						} else if saved := l.State(); move {
							l = build(env)
							copyState(t, l.State(), saved)
						}
						if brokenOff && restart {
							l.Restart()
						}
					}
					return policyBytes(t, l)
				}
				if !bytes.Equal(train(true), train(false)) {
					t.Errorf("moving the state of a broken-off rollout changes the policy; with restarts: %t", restart)
				}
			}
		})
	}
}

func TestEveryRatioIsOneAfterABrokenOffRollout(t *testing.T) {
	for _, restart := range []bool{false, true} {
		env := &flaky{Vector: openPaidCue(t), fails: func(call int) bool { return call%6 == 0 }}
		l := newSmall(t, "ppo", env, 400, "recurrent=lstm lstm_hidden_size=5 init=uniform n_steps=8 batch_size=40 n_epochs=1 clip_range=1e-4")
		for l.Steps() < 400 {
			report, err := l.Iterate(t.Context())
			if errors.Is(err, errHiccup) {
				if restart {
					l.Restart()
				}
				continue
			}
			algotest.Must(t, err)
			var log algotest.Log
			if log.Add(report); log.Metrics["losses/clipfrac"][0] != 0 {
				t.Fatalf("at step %d, the update does not replay the rollout; with restarts: %t", l.Steps(), restart)
			}
		}
	}
}

func TestActingLeavesTheMemoryOfTrainingAlone(t *testing.T) {
	train := func(between func(algos.Learner)) []byte {
		l := newSmall(t, "ppo", openPaidCue(t), 400, "recurrent=lstm lstm_hidden_size=5 n_steps=8")
		for ; l.Steps() < 400; between(l) {
			algotest.Train(t, l, l.Steps()+1)
		}
		return policyBytes(t, l)
	}
	evaluated := train(func(l algos.Learner) {
		_, err := l.Policy().Actor(0).ActBatch(slices.Repeat([]envs.Observation{{Values: []float64{1, 1, 1, 1, 1}}}, 5))
		algotest.Must(t, err)
	})
	if !bytes.Equal(evaluated, train(func(algos.Learner) {})) {
		t.Error("the policies differ")
	}
}

func TestCombinationsThatAreNotBuiltAreRefusedByName(t *testing.T) {
	numbers, choices := algotest.Task{Action: cueBox}.Open(t, 1), copiesOf(t, recallEnv{space: cueDict}, 1)
	dict := copiesOf(t, secretEnv{seen: cueBox, hidden: cueBox}, 1)
	own := nn.Architecture{Hidden: []int{4}, Activation: "tanh"}.Build
	for _, c := range []struct {
		learner, changes string
		env              envs.Vector
		network          nn.Builder
		want             string
	}{
		{"ppo", "recurrent=rnn", numbers, nil, "lstm"},
		{"trpo", "recurrent=lstm", numbers, nil, "recurrent"},
		{"ppo", "recurrent=gru lstm_hidden_size=0", numbers, nil, "lstm_hidden_size is 0; it must be a whole number ≥ 1"},
		{"ppo", "recurrent=gru n_steps=74 sequence_length=32", numbers, nil, "only 2 steps; give it a divisor at or just under 32"},
		{"ppo", "recurrent=gru use_sde=true", numbers, nil, "recurrent and use_sde are not supported together"},
		{"ppo", "recurrent=gru share_features_extractor=true", numbers, nil, "share_features_extractor is not supported for recurrent"},
		{"ppo", "recurrent=gru", numbers, own, "recurrent changes the built-in network"},
		{"ppo", "use_sde=true", numbers, own, "use_sde changes the built-in network"},
		{"ppo", "use_sde=true", choices, nil, "use_sde needs Box actions"},
		{"ppo", "use_sde=true net_arch=[]", numbers, nil, "use_sde needs a hidden layer"},
		{"ppo", "use_sde=true share_features_extractor=true", numbers, nil, "not supported for critic_only, use_sde or"},
		{"ppo", "critic_only=[hidden] share_features_extractor=true", dict, nil, "not supported for critic_only, use_sde or"},
		{"sac", "critic_only=[hidden]", numbers, nil, "critic_only names keys of a Dict"},
		{"td3", "critic_only=[hiden]", dict, nil, `"hiden", but the observation's keys are: hidden, seen`},
		{"trpo", "critic_only=[hidden,seen]", dict, nil, "nothing to see"},
		{"reinforce", "critic_only=[hidden]", dict, nil, "critic_only needs a value function"},
		{"dqn", "critic_only=[time]", choices, nil, "critic_only needs a learner with a critic"},
		{"c51", "critic_only=[time]", choices, nil, "critic_only needs a learner with a critic"},
	} {
		t.Run(c.learner+" "+c.changes, func(t *testing.T) {
			_, err := makers[c.learner](c.env, c.changes, algos.Options{Steps: 1, Threads: 1, Network: c.network})
			checkError(t, err, c.want)
		})
	}
}
