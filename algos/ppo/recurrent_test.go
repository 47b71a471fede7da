package ppo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

const copies = 2

// newRecurrent returns a learner whose outputs depend much on its states. What it observes does not depend on its actions.
func newRecurrent(t *testing.T, task algotest.Task, changes string) *learner {
	task.Action, task.Noise = envs.Discrete(3), 2
	task.Reward = func(s algotest.Scene, action []float64) float64 { return s.Observation()[0] * action[0] }
	l := maker.New(t, task.Open(t, copies), "net_arch=[8] lstm_hidden_size=6 init=uniform "+changes, algos.Options{Steps: 1000, Threads: 1}).(*learner)
	for _, params := range [][]float32{l.pi.Params.Values, l.value.Params.Values} {
		for i := range params {
			params[i] *= 3
		}
	}
	return l
}

// collectOnly fills the rollout with that many steps of each env.
func collectOnly(t *testing.T, l *learner, steps int) {
	l.cfg.NSteps = steps
	_, err := l.loop.Iterate(t.Context(), l.pi.Explorer, algotest.NoLearning{})
	algotest.Must(t, err)
}

// collect fills the rollout, and returns the value of each row.
func collect(t *testing.T, l *learner, steps int) []float32 {
	collectOnly(t, l, steps)
	values, err := l.recurrent.Values()
	algotest.Must(t, err)
	return slices.Clone(values)
}

func eachCell(t *testing.T, test func(t *testing.T, cell string)) {
	for _, cell := range []string{"recurrent=lstm ", "recurrent=gru "} {
		t.Run(cell, func(t *testing.T) { test(t, cell) })
	}
}

func TestNoStateLeaksIntoTheNextEpisode(t *testing.T) {
	eachCell(t, func(t *testing.T, cell string) {
		for _, task := range []algotest.Task{{Length: 3}, {Limit: 3}} {
			l := newRecurrent(t, task, cell)
			for range 4 { // some episodes end with a rollout, and some inside one
				collect(t, l, 4)
				for name, states := range map[string][]float32{"policy": l.loop.Rollout.States, "value": l.recurrent.states} {
					for row, time := range l.loop.Rollout.Times[:l.loop.Rollout.Len()] {
						state := floats.Row(states, row, l.recurrent.size)
						if blank := slices.Min(state) == 0 && slices.Max(state) == 0; blank != (time == 0) {
							t.Errorf("at step %d of an episode, the %s has the state %v", time, name, state)
						}
					}
				}
			}
		}
	})
}

// A value's state that went on through the last observation of a rollout would see it twice.
func TestStatesGoOnFromOneRolloutToTheNext(t *testing.T) {
	eachCell(t, func(t *testing.T, cell string) {
		whole, pieces := newRecurrent(t, algotest.Task{Limit: 7}, cell), newRecurrent(t, algotest.Task{Limit: 7}, cell)
		want := collect(t, whole, 12)[:12*copies]
		var values, states []float32
		for range 3 {
			values, states = append(values, collect(t, pieces, 4)[:4*copies]...), append(states, pieces.loop.Rollout.States...)
		}
		if !slices.Equal(values, want) || !slices.Equal(states, whole.loop.Rollout.States) {
			t.Errorf("short rollouts have the values %v, and one long one %v; or their states differ", values, want)
		}
	})
}

func TestABootstrapHasTheValueThatTheEpisodeWouldHaveGoneOnWith(t *testing.T) {
	eachCell(t, func(t *testing.T, cell string) {
		want := collect(t, newRecurrent(t, algotest.Task{}, cell), 5)[3*copies:][:copies]
		for steps, task := range map[int]algotest.Task{3: {}, 5: {Limit: 3}} {
			l := newRecurrent(t, task, cell)
			values := collect(t, l, steps)
			for i, row := range l.loop.Rollout.Next[2*copies:][:copies] {
				if row < l.loop.Rollout.Len() || values[row] != want[i] {
					t.Errorf("with a limit of %d, env %d bootstraps from %g in row %d, want %g", task.Limit, i, values[row], row, want[i])
				}
			}
		}
	})
}

// With one minibatch, the metrics are those before the update's first step.
func TestAnUpdateBeginsFromTheStoredStatesAndAveragesOverRealSteps(t *testing.T) {
	eachCell(t, func(t *testing.T, cell string) {
		for _, length := range []int{1, 4, 12} {
			l := newRecurrent(t, algotest.Task{Limit: 7}, fmt.Sprint(cell, "n_steps=12 n_epochs=1 learning_rate=0.05 clip_range=1e-4 sequence_length=", length))
			for range 3 {
				metrics := algotest.Train(t, l, l.Steps()+1).Metrics
				if moved := metrics["losses/clipfrac"][0]; moved != 0 {
					t.Errorf("in sequences of %d, %g of the ratios are not 1", length, moved)
				}
				want := 0.0
				for _, advantage := range l.loop.Advantages {
					want += float64(advantage*advantage) / (12 * copies)
				}
				if got := metrics["losses/value_loss"][0]; math.Abs(got/want-1) > 1e-5 {
					t.Errorf("in sequences of %d, the value loss is %g, want %g", length, got, want)
				}
			}
		}
	})
}

func TestASequenceIsAsLongAsTheRolloutAndTheMinibatchAllow(t *testing.T) {
	for changes, want := range map[string]int{
		"n_steps=128 batch_size=256": 128, "n_steps=1000 batch_size=64": 50, "n_steps=32 sequence_length=8": 8,
		"n_steps=100 sequence_length=32": 25, "n_steps=128 batch_size=16 sequence_length=32": 16, "n_steps=5 sequence_length=32": 5,
	} {
		if got := newRecurrent(t, algotest.Task{}, "recurrent=gru "+changes).length; got != want {
			t.Errorf("%s gives sequences of %d, want %d", changes, got, want)
		}
	}
}

// failing fails its nth step.
type failing struct {
	envs.Vector
	n int
}

func (f *failing) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	if f.n--; f.n == 0 {
		return nil, errors.New("failed")
	}
	return f.Vector.Step(ctx, actions)
}

// A sequence that ran on into another env's steps would not give the ratios 1.
func TestABrokenRolloutIsCutIntoSequencesOfItsOwn(t *testing.T) {
	env := &failing{algotest.Task{Action: envs.Discrete(3), Noise: 2}.Open(t, copies), 3}
	const changes = "recurrent=gru net_arch=[8] lstm_hidden_size=6 init=uniform n_epochs=1 clip_range=1e-4 n_steps=6 sequence_length=4"
	l := maker.New(t, env, changes, algos.Options{Steps: 1000, Threads: 1}).(*learner)
	if _, err := l.Iterate(t.Context()); err == nil {
		t.Fatal("the rollout was not broken off")
	}
	l.Restart()
	var err error
	l.cfg.NSteps, l.length = 8, 4 // as a resumed learner would have them
	l.update, err = l.Trace(l.step)
	algotest.Must(t, err)
	for _, want := range []int{3, 4} {
		if moved := algotest.Train(t, l, l.Steps()+1).Metrics["losses/clipfrac"][0]; moved != 0 || l.length != want {
			t.Errorf("sequences have %d steps, want %d, and %g of the ratios are not 1", l.length, want, moved)
		}
	}
}

func TestRefreshedStatesAreThoseOfAReplayFromTheRolloutsStart(t *testing.T) {
	const steps = 9
	eachCell(t, func(t *testing.T, cell string) {
		l := newRecurrent(t, algotest.Task{Limit: 7}, cell)
		collect(t, l, 2) // so that the next begins from states other than 0
		collectOnly(t, l, steps)
		v, size := l.recurrent, l.recurrent.size
		algotest.Must(t, l.pi.Estimate(v, 1))
		v.groupByStream(steps)
		models, states := []*algos.Model{l.pi.Model, v.Model}, [][]float32{l.loop.Rollout.States, v.states}
		stored := [][]float32{slices.Clone(states[0]), slices.Clone(states[1])}
		near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }

		algotest.Must(t, v.refresh())
		for i, m := range models {
			if !slices.EqualFunc(states[i], stored[i], near) {
				t.Errorf("network %d has the same weights, but other states", i)
			}
			for j := range m.Params.Values {
				m.Params.Values[j] *= -0.7
			}
		}

		algotest.Must(t, v.refresh())
		for i, m := range models {
			var input, state []float32
			var outputs ad.Result
			step, err := l.Trace(func(u *algos.Update) { outputs = ad.Keep(m.Of(u.Input(&input, l.Width()), u.Input(&state, size))) })
			algotest.Must(t, err)
			for row := range steps * copies {
				got := floats.Row(states[i], row, size)
				if row%steps == 0 {
					state = floats.Row(stored[i], row, size)
				} else if (2+row%steps)%7 == 0 {
					if state = make([]float32, size); !slices.Equal(got, state) {
						t.Errorf("network %d begins an episode from %v", i, got)
					}
				}
				if !slices.EqualFunc(got, state, near) {
					t.Errorf("network %d has the state %v in row %d, want %v", i, got, row, state)
				}
				input = floats.Row(l.loop.Rollout.Inputs, row, l.Width())
				algotest.Must(t, step.Run())
				state = slices.Clone(outputs.Floats()[len(outputs.Floats())-size:])
			}
		}
	})
}

func TestRefreshStatesActsAndIsExact(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	train := func(refresh bool, threads int) []float32 {
		task := algotest.Task{Action: envs.Discrete(3), Noise: 2, Limit: 7, Reward: func(_ algotest.Scene, action []float64) float64 { return action[0] }}
		changes := fmt.Sprint("recurrent=lstm net_arch=[192] lstm_hidden_size=96 n_steps=4 sequence_length=2 batch_size=128 n_epochs=2 refresh_states=", refresh)
		l := maker.New(t, task.Open(t, 64), changes, algos.Options{Steps: 512, Threads: threads}).(*learner)
		algotest.Train(t, l, 512)
		return slices.Concat(l.pi.Params.Values, l.value.Params.Values)
	}
	want := train(true, 1)
	if !slices.Equal(train(true, 2), want) {
		t.Error("two threads give other weights")
	}
	if slices.Equal(train(false, 1), want) {
		t.Error("refresh_states changes nothing")
	}
}
