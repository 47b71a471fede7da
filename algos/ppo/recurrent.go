package ppo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// memory returns the recurrent layer that the settings ask for, and how many
// steps of one env make a sample of a minibatch.
func (cfg Config) memory() (m nn.Memory, length int, err error) {
	switch {
	case cfg.Recurrent == "none":
		return m, 1, nil
	case cfg.ShareFeaturesExtractor != nil && *cfg.ShareFeaturesExtractor:
		return m, 0, errors.New("share_features_extractor is not built for recurrent, whose value function has layers of its own; leave one out")
	}
	if length = cfg.sequenceIn(cfg.NSteps); 2*length < min(cfg.longestSequence(), cfg.NSteps, 16) {
		return m, 0, fmt.Errorf("n_steps=%d divides into sequences of only %d steps; give it a divisor at or just under %d, or set sequence_length=%d",
			cfg.NSteps, length, cfg.longestSequence(), length)
	}
	return nn.Memory{Cell: cfg.Recurrent, Hidden: cfg.LSTMHiddenSize}, length, nil
}

func (cfg Config) longestSequence() int {
	return min(cmp.Or(cfg.SequenceLength, cfg.BatchSize), cfg.BatchSize)
}

// sequenceIn returns the greatest allowed length that divides an env's steps, so that no sequence runs on into another env's.
func (cfg Config) sequenceIn(steps int) int {
	length := min(cfg.longestSequence(), steps)
	for steps%length != 0 {
		length--
	}
	return length
}

// recurrentValue is a value network with a memory of its own. The policy's states
// come with the rollout; this one goes through it once that has been collected.
type recurrentValue struct {
	*algos.Model
	loop   *algos.OnPolicy
	policy *algos.Model
	size   int // A state has this many values.

	// carried is the state of each env after the last rollout.
	carried []float32
	// For each step: the state before it, and 0 if it begins an episode.
	states, keep []float32
	values       []float32

	advance        *algos.Update
	inputs, before []float32 // Advance reads these.
	value, after   ad.Result

	// recall gives the states that follow some rows of the rollout.
	recall                    *algos.Update
	rows                      []int
	nextOfPolicy, nextOfValue ad.Result
}

func newRecurrentValue(loop *algos.OnPolicy, policy *algos.Model, size int) (v *recurrentValue, err error) {
	v = &recurrentValue{loop: loop, policy: policy, size: size, carried: make([]float32, loop.Streams*size)}
	if v.Model, err = loop.NewValue(); err != nil {
		return nil, err
	}
	v.advance, err = loop.Trace(func(u *algos.Update) {
		outputs := v.Of(u.Input(&v.inputs, loop.Width()), u.Input(&v.before, size))
		v.value, v.after = ad.Keep(ad.Columns(outputs, 0, 1)), ad.Keep(ad.Columns(outputs, 1, 1+size))
	})
	if err != nil {
		return nil, err
	}
	v.recall, err = loop.Trace(func(u *algos.Update) {
		next := func(m *algos.Model, states *[]float32) ad.Result {
			outputs := m.Of(u.Gather(&loop.Rollout.Inputs, loop.Width(), &v.rows), u.Gather(states, size, &v.rows))
			return ad.Keep(ad.Columns(outputs, outputs.Cols()-size, outputs.Cols()))
		}
		v.nextOfPolicy, v.nextOfValue = next(policy, &loop.Rollout.States), next(v.Model, &v.states)
	})
	return v, err
}

// Network implements [pg.Predictor].
func (v *recurrentValue) Network() *algos.Model { return v.Model }

// Values implements [pg.Predictor]. An observation that is only bootstrapped from
// gets the state after its step, and leaves no trace in any other.
func (v *recurrentValue) Values() ([]float32, error) {
	r, width, envs := &v.loop.Rollout, v.loop.Width(), v.loop.Streams
	bootstraps := make([]float32, (len(r.Times)-r.Len())*v.size)
	v.states, v.keep, v.values = v.states[:0], v.keep[:0], v.values[:0]
	for first := 0; first < r.Len(); first += envs {
		for i, time := range r.Times[first:][:envs] {
			if v.keep = append(v.keep, float32(min(time, 1))); time == 0 {
				clear(floats.Row(v.carried, i, v.size))
			}
		}
		v.states = append(v.states, v.carried...)
		if err := v.predict(r.Inputs[first*width:][:envs*width], v.carried); err != nil {
			return nil, err
		}
		copy(v.carried, v.after.Floats())
		for i, next := range r.Next[first:][:envs] {
			if next >= r.Len() {
				copy(floats.Row(bootstraps, next-r.Len(), v.size), floats.Row(v.carried, i, v.size))
			}
		}
	}
	err := v.predict(r.Inputs[r.Len()*width:], bootstraps)
	return v.values, err
}

func (v *recurrentValue) predict(inputs, states []float32) error {
	if v.inputs, v.before = inputs, states; len(inputs) == 0 {
		return nil
	}
	err := v.advance.Run()
	v.values = append(v.values, v.value.Floats()...)
	return err
}

// groupByEnv puts each env's steps together, so that a sequence is one stretch of
// rows. The rollout's Next and Times no longer hold.
func (v *recurrentValue) groupByEnv() {
	loop, r, envs := v.loop, &v.loop.Rollout, v.loop.Streams
	for _, rows := range [][]float32{r.Inputs[:r.Len()*loop.Width()], r.Actions, r.States, v.states, v.keep, loop.Values[:r.Len()], loop.Advantages, loop.Returns} {
		transpose(rows, r.Len()/envs, envs)
	}
	transpose(r.Masks, r.Len()/envs, envs)
}

// refresh works out the states of the grouped rollout again, by the networks as they
// now are. From stale ones, a sequence would hide how their memory has drifted.
func (v *recurrentValue) refresh() error {
	r, envs := &v.loop.Rollout, v.loop.Streams
	steps := r.Len() / envs
	for t := range steps - 1 {
		v.rows = v.rows[:0]
		for env := range envs {
			v.rows = append(v.rows, env*steps+t)
		}
		if err := v.recall.Run(); err != nil {
			return err
		}
		for i, row := range v.rows {
			if v.keep[row+1] != 0 {
				copy(floats.Row(r.States, row+1, v.size), floats.Row(v.nextOfPolicy.Floats(), i, v.size))
				copy(floats.Row(v.states, row+1, v.size), floats.Row(v.nextOfValue.Floats(), i, v.size))
			}
		}
	}
	return nil
}

// transpose turns steps × envs rows into envs × steps.
func transpose[T any](rows []T, steps, envs int) {
	old, width := slices.Clone(rows), len(rows)/(steps*envs)
	for i := range steps * envs {
		copy(floats.Row(rows, i%envs*steps+i/envs, width), floats.Row(old, i, width))
	}
}

// unroll applies the policy and the value to a minibatch of sequences. Each begins
// from the state that it had in the rollout, and is cleared where an episode begins.
func (v *recurrentValue) unroll(rows func(*[]float32, int) ad.Value, length int) (outputs, values ad.Value) {
	through := func(m *algos.Model, states *[]float32) ad.Value {
		first := ad.Columns(ad.Reshape(rows(states, v.size), length*v.size), 0, v.size)
		return m.TrainSequences(rows(&v.loop.Rollout.Inputs, v.loop.Width()), first, rows(&v.keep, 1))
	}
	return through(v.policy, &v.loop.Rollout.States), through(v.Model, &v.states)
}
