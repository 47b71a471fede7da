package algos

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/algos/internal/replay"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// oneHots locates the code of each Discrete or MultiDiscrete element in a row of features.
func oneHots(observation envs.Space) (codes []replay.Span) {
	at := 0
	for _, leaf := range observation.Leaves() {
		if leaf.Kind != envs.KindDiscrete && leaf.Kind != envs.KindMultiDiscrete {
			at += leaf.Size()
			continue
		}
		for _, choices := range leaf.Options() {
			codes, at = append(codes, replay.Span{Lo: at, Hi: at + choices}), at+choices
		}
	}
	return codes
}

// check returns an error that names the first field of t that the replay cannot store.
func (r *Replay) check(t *Transition) error {
	if t == nil {
		return errors.New("it is nil")
	}
	c, n := r.c, r.store.Envs
	for _, field := range []struct {
		name       string
		got, width int
	}{
		{"Results", len(t.Results), 1}, {"Times", len(t.Times), 1}, {"Actions", len(t.Actions), c.actionSize},
		{"Features", len(t.Features), c.width}, {"NextFeatures", len(t.NextFeatures), c.width},
	} {
		if field.got != n*field.width {
			return fmt.Errorf("%s has %d values; it needs %d for each of %d envs", field.name, field.got, field.width, n)
		}
	}
	if got := len(t.NextMasks); got != 0 && got != n*c.maskSize {
		return fmt.Errorf("NextMasks has %d values; it needs none, or %d for each of %d envs", got, c.maskSize, n)
	}
	for i := range t.Results {
		if t.Results[i].Skipped {
			continue
		}
		if reward := t.Results[i].Reward; !floats.Finite(float32(reward)) {
			return fmt.Errorf("Results[%d].Reward is %v; it must be finite in float32", i, reward)
		}
		if err := r.checkAction(floats.Row(t.Actions, i, c.actionSize)); err != nil {
			return fmt.Errorf("row %d of Actions %w", i, err)
		}
		if err := r.checkFeatures(floats.Row(t.Features, i, c.width)); err != nil {
			return fmt.Errorf("row %d of Features %w", i, err)
		}
		if err := r.checkFeatures(floats.Row(t.NextFeatures, i, c.width)); err != nil {
			return fmt.Errorf("row %d of NextFeatures %w", i, err)
		}
	}
	return nil
}

func (r *Replay) checkAction(action []float32) error {
	for i, choices := range r.choices { // the discrete elements come first
		if x := action[i]; !(x >= 0 && x < float32(choices)) || x != float32(int(x)) {
			return fmt.Errorf("has %v at %d; it must be an index from 0 to %d", x, i, choices-1)
		}
	}
	return checkFinite(action)
}

func (r *Replay) checkFeatures(features []float32) error {
	for _, span := range r.store.OneHots {
		code, nonZero := features[span.Lo:span.Hi], 0
		for _, x := range code {
			if x != 0 {
				nonZero++
			}
		}
		if nonZero != 1 || !slices.Contains(code, 1) {
			return fmt.Errorf("is not one-hot from %d to %d; write it with Agent.Encode", span.Lo, span.Hi-1)
		}
	}
	return checkFinite(features)
}

func checkFinite(row []float32) error {
	if floats.AllFinite(row) {
		return nil
	}
	i := slices.IndexFunc(row, func(x float32) bool { return !floats.Finite(x) })
	return fmt.Errorf("has %v at %d; it must be finite", row[i], i)
}
