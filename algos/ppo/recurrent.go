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
		return m, 0, errors.New("share_features_extractor is not supported for recurrent, whose value function has layers of its own; leave one out")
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

	// carried is the state of each stream after the last rollout.
	carried []float32
	// For each step: the state before it, and 0 if it begins an episode.
	states, keep []float32
	values       []float32

	// byStream lists each stream's rows of the rollout. Once that has been grouped, order
	// has the old row of each new one, and moved the first new row of each old one.
	byStream     [][]int
	order, moved []int

	// For some rows of the rollout, advance gives the values and the states
	// that follow them, and recall gives the policy's states too.
	rows                      []int
	advance, recall           *algos.Update
	value, after              ad.Result
	nextOfPolicy, nextOfValue ad.Result
}

func newRecurrentValue(loop *algos.OnPolicy, policy *algos.Model, size int) (v *recurrentValue, err error) {
	v = &recurrentValue{loop: loop, policy: policy, size: size, carried: make([]float32, loop.Streams*size)}
	if v.Model, err = loop.NewValue(); err != nil {
		return nil, err
	}
	v.advance, err = loop.Trace(func(u *algos.Update) {
		outputs := v.Of(u.Gather(&loop.Rollout.Inputs, loop.Width(), &v.rows), u.Gather(&v.states, size, &v.rows))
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

// Values implements [pg.Predictor]. It goes through all the streams together, a step at a time. An
// observation that is only bootstrapped from gets the state after its step, and leaves no trace in any other.
func (v *recurrentValue) Values() ([]float32, error) {
	r := &v.loop.Rollout
	floats.Resize(&v.states, len(r.Times)*v.size)
	floats.Resize(&v.values, len(r.Times))
	v.keep = v.keep[:0]
	for _, time := range r.Times[:r.Len()] {
		v.keep = append(v.keep, float32(min(time, 1)))
	}
	v.byStream = make([][]int, v.loop.Streams)
	for row, stream := range r.Streams {
		v.byStream[stream] = append(v.byStream[stream], row)
	}
	for t := 0; v.selectStep(t); t++ {
		for _, row := range v.rows {
			carried := floats.Row(v.carried, r.Streams[row], v.size)
			if v.keep[row] == 0 {
				clear(carried)
			}
			copy(floats.Row(v.states, row, v.size), carried)
		}
		if err := v.predict(); err != nil {
			return nil, err
		}
		for i, row := range v.rows {
			after := floats.Row(v.after.Floats(), i, v.size)
			copy(floats.Row(v.carried, r.Streams[row], v.size), after)
			if next := r.Next[row]; next >= r.Len() {
				copy(floats.Row(v.states, next, v.size), after)
			}
		}
	}
	for row := r.Len(); row < len(r.Times); row++ {
		v.rows = append(v.rows, row)
	}
	return v.values, v.predict()
}

// selectStep makes rows those of step t of each stream, and reports whether there are any.
func (v *recurrentValue) selectStep(t int) bool {
	v.rows = v.rows[:0]
	for _, rows := range v.byStream {
		if t < len(rows) {
			v.rows = append(v.rows, rows[t])
		}
	}
	return len(v.rows) > 0
}

func (v *recurrentValue) predict() error {
	if len(v.rows) == 0 {
		return nil
	}
	if err := v.advance.Run(); err != nil {
		return err
	}
	for i, value := range v.value.Floats() {
		v.values[v.rows[i]] = value
	}
	return nil
}

// groupByStream reorders the rollout into sequences of a length, each of which is one stretch
// of one stream's steps. The rollout's Next, Times and Streams no longer hold.
//
// The agents of a game take uneven numbers of steps. A stream's last sequence then overlaps the one
// before. A stream that is shorter than a sequence is repeated, from a cleared memory.
func (v *recurrentValue) groupByStream(length int) {
	loop, r := v.loop, &v.loop.Rollout
	var repeats []int
	v.order = v.order[:0]
	for _, rows := range v.byStream {
		for first := 0; first < len(rows); first += length {
			for i := range length {
				if i > 0 && i%len(rows) == 0 {
					repeats = append(repeats, len(v.order))
				}
				v.order = append(v.order, rows[(max(min(first, len(rows)-length), 0)+i)%len(rows)])
			}
		}
	}
	steps := r.Len()
	r.Inputs, v.states, loop.Values = r.Inputs[:steps*loop.Width()], v.states[:steps*v.size], loop.Values[:steps]
	for _, rows := range []*[]float32{&r.Inputs, &r.Actions, &r.States, &r.Rewards, &v.states, &v.keep, &loop.Values, &loop.Advantages, &loop.Returns} {
		reorder(rows, steps, v.order)
	}
	reorder(&r.Masks, steps, v.order)
	for _, row := range repeats {
		v.keep[row] = 0
	}
	floats.Resize(&v.moved, steps)
	for row, old := range slices.Backward(v.order) {
		v.moved[old] = row
	}
	for _, rows := range v.byStream {
		for t, old := range rows {
			rows[t] = v.moved[old]
		}
	}
}

// reorder replaces a matrix of n rows with those of its rows that order lists.
func reorder[T any](matrix *[]T, n int, order []int) {
	old, width := slices.Clone(*matrix), len(*matrix)/n
	*matrix = (*matrix)[:0]
	for _, row := range order {
		*matrix = append(*matrix, floats.Row(old, row, width)...)
	}
}

// refresh works out the states of the grouped rollout again, by the networks as they
// now are. From stale ones, a sequence would hide how their memory has drifted.
func (v *recurrentValue) refresh() error {
	r := &v.loop.Rollout
	for t := 0; v.selectStep(t + 1); t++ {
		v.selectStep(t)
		if err := v.recall.Run(); err != nil {
			return err
		}
		i := 0
		for _, rows := range v.byStream {
			if t+1 < len(rows) && v.keep[rows[t+1]] != 0 {
				copy(floats.Row(r.States, rows[t+1], v.size), floats.Row(v.nextOfPolicy.Floats(), i, v.size))
				copy(floats.Row(v.states, rows[t+1], v.size), floats.Row(v.nextOfValue.Floats(), i, v.size))
			}
			if t < len(rows) {
				i++
			}
		}
	}
	for row, old := range v.order { // Overlapping sequences have further copies of some steps.
		copy(floats.Row(r.States, row, v.size), floats.Row(r.States, v.moved[old], v.size))
		copy(floats.Row(v.states, row, v.size), floats.Row(v.states, v.moved[old], v.size))
	}
	return nil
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
