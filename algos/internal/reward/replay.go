package reward

import (
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// Replay applies normalize_reward and robust_reward to the batches of an off-policy learner.
type Replay struct {
	Offset Offset

	gamma                    float64
	scales, byReturn, robust bool
	headroom                 float64 // It is 0 without FitReturns.
	measure                  measure
	spare                    int // No real stream has this number, so single rewards can use it.
}

// NewReplay takes the settings normalize_reward, normalize_by_return and robust_reward.
func NewReplay(gamma float64, streams int, normalize, byReturn, robust bool) *Replay {
	r := &Replay{gamma: gamma, spare: streams, scales: normalize, byReturn: byReturn, robust: robust}
	if !normalize || !robust {
		r.Offset.Disable()
	}
	r.restart()
	return r
}

// FitReturns makes normalize_reward choose a unit in which the discounted returns lie within ±1.
// The unit is headroom times the largest that has been seen.
func (r *Replay) FitReturns(headroom float64) {
	r.headroom = headroom
	r.restart()
}

// restart measures the rewards afresh, starting with the samples that gave their offset.
func (r *Replay) restart() {
	switch {
	case r.headroom > 0:
		r.measure = &returnRange{gamma: r.gamma, headroom: r.headroom}
	case r.byReturn:
		r.measure = newReturnDeviation(r.gamma, false)
	default:
		r.measure = &rootMeanSquare{}
	}
	for _, reward := range r.Offset.Steps {
		r.measure.add(r.spare, 1, reward-r.Offset.Step, false)
	}
	for _, reward := range r.Offset.Finals {
		r.measure.add(r.spare, 1, reward-r.Offset.Final, false)
	}
}

// Observe takes in a step that brought a stream's episode to a length.
func (r *Replay) Observe(stream, length int, step *envs.Step) {
	if !r.scales {
		return
	}
	if r.Offset.Observe(step.Reward, length, step.Terminated) {
		r.restart()
	}
	r.measure.add(stream, length, step.Reward-r.Offset.Sum(1, step.Terminated, 1), step.Truncated && !step.Terminated)
}

// ObserveHindsight takes in a reward that hindsight has made up.
func (r *Replay) ObserveHindsight(reward float64) {
	if r.scales && !r.byReturn {
		r.measure.add(r.spare, 1, reward, false)
	}
}

// Unit returns what the rewards are divided by.
func (r *Replay) Unit() float64 { return r.measure.unit() }

// Scale brings a batch's sums of rewards into the critics' units, given how many steps each sums and whether they terminated.
func (r *Replay) Scale(rewards []float32, steps []int, terminated []bool) {
	if !r.scales {
		return
	}
	for i := 0; !r.Offset.Disabled && i < len(rewards); i++ {
		rewards[i] -= float32(r.Offset.Sum(steps[i], terminated[i], r.gamma))
	}
	kernel.Scale(rewards, float32(1/r.Unit()))
	for i := 0; r.byReturn && !r.robust && i < len(rewards); i++ {
		rewards[i] = floats.Clamp(rewards[i], -clip, clip)
	}
}

// AddState includes the statistics in a learner's state.
func (r *Replay) AddState(state map[string]any) {
	if r.scales {
		state["reward_scale"] = r.measure
	}
	if r.robust {
		state["reward_offset"] = &r.Offset
	}
}
