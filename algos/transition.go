package algos

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/algos/internal/replay"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
)

// Transition is one step of some streams, a row for each. The masks are empty unless a stream has given one.
type Transition struct {
	// Streams tells whose step each row is. [Replay.Add] takes nil for every stream in order.
	Streams []int
	// Times counts the steps that each episode had taken before.
	Times []int
	// Features are what was observed, and Inputs those as the network got them.
	Features, Inputs []float32
	Masks            []bool
	// States are those of a recurrent agent before the step.
	States  []float32
	Actions []float32
	// Results has the rewards and end flags, after an [envs.Atari] recipe has
	// clipped the first and made a lost life terminal, and with any exploration_bonus. Learn nothing from one that is Skipped.
	Results []envs.Result
	// NextFeatures follow the action, also where that ended an episode.
	NextFeatures []float32
	NextMasks    []bool
}

func (t *Transition) stream(row int) int {
	if t.Streams == nil {
		return row
	}
	return t.Streams[row]
}

// oneHots locates the code of each Discrete or MultiDiscrete element in a row of features.
func oneHots(encoder features.Encoder) (codes []replay.Span) {
	for _, leaf := range encoder.Leaves {
		for element, at := 0, leaf.Lo; leaf.Encoding == features.OneHot && at < leaf.Hi; element++ {
			codes = append(codes, replay.Span{Lo: at, Hi: at + leaf.Choices(element)})
			at += leaf.Choices(element)
		}
	}
	return codes
}

// check returns an error that names the first field of t that the replay cannot store.
func (r *Replay) check(t *Transition) error {
	if t == nil {
		return errors.New("it is nil")
	}
	m, n := r.m, r.m.Streams
	if t.Streams != nil {
		n = len(t.Streams)
	}
	for _, stream := range t.Streams {
		if stream < 0 || stream >= m.Streams {
			return fmt.Errorf("its Streams has %d; they are numbered from 0 to %d", stream, m.Streams-1)
		}
	}
	for _, field := range []struct {
		name       string
		got, width int
	}{
		{"Results", len(t.Results), 1}, {"Times", len(t.Times), 1}, {"Actions", len(t.Actions), m.actionSize},
		{"Features", len(t.Features), m.width}, {"NextFeatures", len(t.NextFeatures), m.width},
	} {
		if field.got != n*field.width {
			return fmt.Errorf("%s has %d values; it needs %d for each of %d streams", field.name, field.got, field.width, n)
		}
	}
	if got := len(t.NextMasks); got != 0 && got != n*m.maskSize {
		return fmt.Errorf("NextMasks has %d values; it needs none, or %d for each of %d streams", got, m.maskSize, n)
	}
	for i := range t.Results {
		if t.Results[i].Skipped {
			continue
		}
		if reward := t.Results[i].Reward; !floats.Finite(float32(reward)) {
			return fmt.Errorf("Results[%d].Reward is %v; it must be finite in float32", i, reward)
		}
		if err := r.checkAction(floats.Row(t.Actions, i, m.actionSize)); err != nil {
			return fmt.Errorf("row %d of Actions %w", i, err)
		}
		if err := r.checkFeatures(floats.Row(t.Features, i, m.width)); err != nil {
			return fmt.Errorf("row %d of Features %w", i, err)
		}
		if err := r.checkFeatures(floats.Row(t.NextFeatures, i, m.width)); err != nil {
			return fmt.Errorf("row %d of NextFeatures %w", i, err)
		}
	}
	return nil
}

func (r *Replay) checkAction(action []float32) error {
	for i, choices := range r.choices { // The discrete elements come first.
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
