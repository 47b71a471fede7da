package algos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// ErrNeedsSteps is what Iterate returns when a learner without an env has taken all the
// complete steps of its [Experience]. Record more, and the next call continues the iteration.
var ErrNeedsSteps = errors.New("the learner needs more recorded steps")

// recordedSteps are those that the learner has yet to take. The fields are exported for checkpoints.
type recordedSteps struct {
	// Waiting has each stream's steps from the first that is incomplete, and Released counts those before.
	Waiting  [][]recordedStep
	Released []uint64
	Ready    []recordedStep

	buffer []recordedStep // Ready uses its memory again whenever it has run empty.
}

// waiting reports whether there are steps that the learner has not taken.
func (r *recordedSteps) waiting() bool {
	return len(r.Ready) > 0 || slices.ContainsFunc(r.Waiting, func(steps []recordedStep) bool { return len(steps) > 0 })
}

// A recordedStep is complete once it has its reward, and the observation that followed it.
type recordedStep struct {
	Stream             int
	Observation        envs.Observation
	Action             []float64
	Outcome            envs.Step
	Rewarded, Followed bool
	// Chosen takes the place of Observation, Action and Outcome's observation if the learner chose the action.
	Chosen *Transition
}

// Record adds a step in which a stream saw obs and took an action, both in the env's own values.
// The observation also follows the stream's previous step, unless [Experience.End] came in between.
// The learner takes the step once it has its reward and what followed. Record returns its id,
// which is never 0. After an error it returns 0, which [Experience.Reward] refuses.
func (x *Experience) Record(stream int, obs envs.Observation, action []float64) (id uint64, err error) {
	step := recordedStep{Stream: stream, Action: slices.Clone(action)}
	if step.Observation, err = x.checked(stream, obs); err != nil {
		return 0, err
	}
	if err = x.checkAction(action, step.Observation.Mask); err != nil {
		return 0, fmt.Errorf("stream %d: %w", stream, err)
	}
	x.follow(stream, step.Observation, false, false)
	r := &x.recorded
	number := r.Released[stream] + uint64(len(r.Waiting[stream]))
	r.Waiting[stream] = append(r.Waiting[stream], step)
	return 1 + number*uint64(x.len()) + uint64(stream), nil
}

// Reward gives a recorded step its reward. Rewards may come late and in any order, but
// every step needs one: until then, the later steps of its stream wait too.
func (x *Experience) Reward(id uint64, reward float64) error {
	if id == 0 {
		return errors.New("no step has the id 0, which Record returns when it fails; check the error of Record")
	}
	stream, number := int((id-1)%uint64(x.len())), (id-1)/uint64(x.len())
	waiting, released := x.recorded.Waiting[stream], x.recorded.Released[stream]
	switch {
	case number >= released+uint64(len(waiting)):
		return fmt.Errorf("no step has the id %d; give one that Record returned", id)
	case number < released || waiting[number-released].Rewarded:
		return fmt.Errorf("the step with the id %d has its reward already", id)
	case !floats.Finite(float32(reward)):
		return fmt.Errorf("stream %d: reward is %v; it must be a finite float32", stream, reward)
	}
	step := &waiting[number-released]
	step.Outcome.Reward, step.Rewarded = reward, true
	x.release(stream)
	return nil
}

// End ends a stream's episode with its final observation. The episode terminated if no reward
// could follow, and is otherwise truncated. The stream's next step starts a new episode.
func (x *Experience) End(stream int, final envs.Observation, terminated bool) error {
	final, err := x.checked(stream, final)
	if err == nil && !x.follow(stream, final, terminated, !terminated) {
		return fmt.Errorf("stream %d has no episode to end; record a step first", stream)
	}
	return err
}

// checked returns a copy of a valid observation, with the mask that applies to it.
func (x *Experience) checked(stream int, obs envs.Observation) (own envs.Observation, err error) {
	switch {
	case x.models == nil:
		return own, errors.New("no learner has this experience; give it as Options.Experience first")
	case stream < 0 || stream >= x.len():
		return own, fmt.Errorf("there is no stream %d; they are numbered from 0 to %d", stream, x.len()-1)
	}
	if err = x.check.Observation(obs); err == nil {
		obs.Mask, err = x.check.MaskOf(obs, new([]bool))
	}
	if err != nil {
		return own, fmt.Errorf("stream %d: %w", stream, err)
	}
	own.CopyFrom(obs)
	return own, nil
}

// checkAction refuses an action that the env would not take.
func (x *Experience) checkAction(action []float64, mask []bool) error {
	if x.actions.Observation(envs.Observation{Values: action}) != nil {
		return fmt.Errorf("the action %v is not in %v", action, x.spec.Action)
	}
	if mask == nil || x.models.maskSize == 0 {
		return nil
	}
	encoded := make([]float32, len(action))
	x.models.Agent.EncodeAction(encoded, action)
	for i, options := range x.spec.Action.Options() { // The discrete elements come first.
		if !mask[int(encoded[i])] {
			return fmt.Errorf("the action %v is one that action_mask forbids", action)
		}
		mask = mask[options:]
	}
	return nil
}

// follow tells a stream's latest step what came of it. It reports false if the stream is between episodes.
func (x *Experience) follow(stream int, obs envs.Observation, terminated, truncated bool) bool {
	step := x.openStep(stream)
	if step == nil {
		return false
	}
	step.Outcome.Observation, step.Outcome.Terminated, step.Outcome.Truncated, step.Followed = obs, terminated, truncated, true
	x.release(stream)
	return true
}

// openStep returns a stream's latest step if nothing has followed it yet, and otherwise nil.
func (x *Experience) openStep(stream int) *recordedStep {
	if waiting := x.recorded.Waiting[stream]; len(waiting) > 0 && !waiting[len(waiting)-1].Followed {
		return &waiting[len(waiting)-1]
	}
	return nil
}

// release hands the learner a stream's steps up to the first that is incomplete.
func (x *Experience) release(stream int) {
	r := &x.recorded
	waiting, n := r.Waiting[stream], 0
	for n < len(waiting) && waiting[n].Rewarded && waiting[n].Followed {
		n++
	}
	if len(r.Ready) == 0 {
		r.Ready = r.buffer[:0]
	}
	if r.Ready = append(r.Ready, waiting[:n]...); cap(r.Ready) > cap(r.buffer) {
		r.buffer = r.Ready
	}
	if r.Released[stream] += uint64(n); n == len(waiting) {
		r.Waiting[stream] = slices.Delete(waiting, 0, n)
	} else {
		r.Waiting[stream] = waiting[n:]
	}
}

// step implements driver with the recorded steps, one at a time. They have their actions already,
// and so the explorer serves only for those of later steps.
func (x *Experience) step(ctx context.Context, explorer Explorer, meanwhile updater) (*Transition, error) {
	if x.explorer = explorer; ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if len(x.recorded.Ready) == 0 {
		return nil, ErrNeedsSteps
	}
	if meanwhile != nil {
		meanwhile.update()
	}
	step := x.recorded.Ready[0]
	x.recorded.Ready[0], x.recorded.Ready = recordedStep{}, x.recorded.Ready[1:]
	if step.Chosen != nil {
		return x.takeChosen(step.Chosen, step.Outcome), nil
	}
	x.show(step.Stream, step.Observation)
	x.models.Agent.Observe(x.features(step.Stream))
	t := x.begin(step.Stream)
	x.models.Agent.EncodeAction(t.Actions, step.Action)
	if x.unclipper == nil {
		x.unclipper = newUnclipper(x.models) // Only now has the learner made any replay.
	}
	if x.unclipper != nil {
		x.unclipper.unclip(t, step.Action)
	}
	return x.finish([]envs.Result{{Step: step.Outcome, Next: step.Outcome.Observation}}), nil
}
