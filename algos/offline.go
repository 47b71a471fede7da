package algos

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// OfflineSettings are those of a learner that trains on logged steps alone.
type OfflineSettings struct {
	Settings
	BatchSize     int    `key:"batch_size" range:"[1,1e5]" help:"samples in each gradient update"`
	MaxPasses     *int   `key:"max_passes" range:"[0,1e9]" nil:"auto" help:"stop after this many passes over the data; auto is 200, or 10 for one-step episodes; 0 means no limit"`
	RewardScaling string `key:"reward_scaling" oneof:"standard return_range none" resume:"fixed" help:"standard centers the values and scales the initial TD errors to standard deviation 1; return_range scales the episode returns to span 1,000"`
	ActionMask    bool   `key:"action_mask" resume:"fixed" help:"apply the action masks of the data and the env"`
}

const (
	// An iteration trains on about this many rows.
	offlineIteration = 10_000
	// fewestUpdates is what max_passes=auto allows on any data, since a target network needs as many to settle.
	fewestUpdates = 2000
)

// Offline is the loop of a learner that trains on logged steps alone. It counts as steps the rows that it has drawn.
type Offline struct {
	*Models
	// Batch is the sample for the update under way, and Masks has the action masks of its Inputs, if there are any.
	Batch Batch
	Masks []bool
	// LearningRate is that of the iteration under way.
	LearningRate float64
	// OneStep means that every episode of the data terminates after one step, as a contextual bandit's do.
	OneStep bool

	settings *OfflineSettings
	data     *demos.Data
	rows     []int32 // These are the data's rows whose outcome is known.
	limit    int     // The run ends at this step, by max_passes.
	units    reward.Units
	// A checkpoint replaces the first checksum with that of the data that its run began on.
	trainedOn, checksum uint32

	obs    envs.Observation
	action []float64
}

// NewOffline returns a loop that has yet to be given its data.
func NewOffline(spec envs.Spec, design agent.Design, settings *OfflineSettings, opts Options) (*Offline, error) {
	design.IgnoreMask = !settings.ActionMask
	m, err := NewModels(spec, design, &settings.Settings, opts)
	if err != nil {
		return nil, err
	}
	m.KeepOnGPU()
	return &Offline{Models: m, settings: settings, limit: math.MaxInt}, nil
}

// SetQ is [Models.SetQ] for values in the loop's units.
func (o *Offline) SetQ(formula func(obs, action ad.Value) ad.Value) {
	o.Models.SetQ(formula)
	o.critic.units = o.criticUnits
}

// SetValue is [OnPolicy.SetValue] for values in the loop's units.
func (o *Offline) SetValue(formula func(obs ad.Value) ad.Value) {
	o.critic = &critic{formula: formula, units: o.criticUnits}
}

func (o *Offline) criticUnits() reward.Units {
	return reward.Units{Scale: cmp.Or(o.units.Scale, 1), Offset: o.units.Offset}
}

// AddDemos gives the loop its data, and takes the statistics of the observations and the rewards from all of it.
// Its errors follow the data's name.
func (o *Offline) AddDemos(data *demos.Data) (err error) {
	if err := data.CheckTransitions(); err != nil {
		return err
	}
	o.data, o.checksum = data, data.Checksum()
	o.OneStep = true
	features := make([]float32, o.width)
	for e := range data.Episodes() {
		o.OneStep = o.OneStep && e.Steps == 1 && e.Terminated
		for step := range e.Known() {
			o.rows = append(o.rows, int32(e.First+step))
			data.Observation(&o.obs, e.First+step)
			o.Agent.Encode(features, o.obs)
			o.Agent.ObserveLater(features)
		}
	}
	if len(o.rows) == 0 {
		return errors.New("has no step whose outcome is known; mark the ends as terminations, or add the next observations")
	}
	o.Agent.Observe(nil)
	o.limitActions()
	o.trainedOn, o.limit = o.checksum, o.stepLimit()
	if o.units.Scale == 0 { // Critics from a warm start keep their units.
		o.units, err = o.findUnits()
	}
	return err
}

// stepLimit keeps a learner from fitting the noise of a small log. Without bootstrapping, it needs few passes.
func (o *Offline) stepLimit() int {
	passes, least := 200, fewestUpdates*o.settings.BatchSize
	if given := o.settings.MaxPasses; given != nil {
		passes, least = *given, 0
	} else if o.OneStep {
		passes, least = 10, least/4
	}
	if steps := float64(passes) * float64(len(o.rows)); passes > 0 && steps < math.MaxInt {
		return max(int(steps), least)
	}
	return math.MaxInt
}

// limitActions narrows bounds that stand for "no limit" to what the data's actions need.
func (o *Offline) limitActions() {
	widest, wide := o.Agent.WideActions()
	if _, final := o.Agent.ActionLimit(); wide == 0 || final || !o.settings.FindActionRange {
		return
	}
	largest := 0.0
	for _, row := range o.rows {
		o.action = o.data.Action(o.action, int(row))
		largest = max(largest, slices.Max(o.action), -slices.Min(o.action))
	}
	if limit := 1.25 * largest; limit > 0 && limit < widest/2 {
		o.Agent.LimitActions(limit, true)
	}
}

// findUnits returns those of the critics, as reward_scaling asks.
func (o *Offline) findUnits() (reward.Units, error) {
	switch o.settings.RewardScaling {
	case "standard":
		return o.standardUnits(), nil
	case "return_range":
		low, high := math.Inf(1), math.Inf(-1)
		for e := range o.data.Episodes() {
			sum := 0.0
			for step := range e.Steps {
				sum += o.data.Reward(e.First + step)
			}
			if e.Whole && o.data.Ordered() {
				low, high = min(low, sum), max(high, sum)
			}
		}
		if !(low < high) {
			return reward.Units{}, errors.New("has no whole episodes with different returns, which reward_scaling=return_range needs; set it to standard")
		}
		return reward.Units{Scale: (high - low) / 1000}, nil
	}
	return reward.Units{Scale: 1}, nil
}

// standardUnits have as their offset the one constant value whose TD errors have the mean 0, and as their
// scale the deviation of those errors. Unlike a shift of the rewards, that changes no policy's advantages.
func (o *Offline) standardUnits() (units reward.Units) {
	var rewards, losses, squares float64
	for _, row := range o.rows {
		rewards, losses = rewards+o.data.Reward(int(row)), losses+1-o.discount(int(row))
	}
	if losses > 0 {
		units.Offset = rewards / losses
	}
	for _, row := range o.rows {
		tdError := o.shifted(int(row), units.Offset)
		squares += float64(tdError * tdError)
	}
	const rounding = 1e-9 // Rewards that are all the same leave only this.
	if units.Scale = math.Sqrt(squares / float64(len(o.rows))); units.Scale <= rounding*math.Abs(units.Offset) {
		units.Scale = cmp.Or(math.Abs(units.Offset), 1)
	}
	return units
}

// discount is γ, or 0 for a row that terminated. A timeout does not end the value.
func (o *Offline) discount(row int) float64 {
	if o.data.Terminated(row) {
		return 0
	}
	return o.settings.Gamma
}

// shifted returns a row's reward for critics whose values lack an offset.
func (o *Offline) shifted(row int, offset float64) float64 {
	return o.data.Reward(row) - float64((1-o.discount(row))*offset)
}

// sample draws a batch, with replacement.
func (o *Offline) sample() {
	b, size := &o.Batch, o.settings.BatchSize
	floats.Resize(&b.Inputs, size*o.width)
	floats.Resize(&b.NextInputs, size*o.width)
	floats.Resize(&b.Actions, size*o.actionSize)
	b.Rewards, b.Discounts, o.Masks = b.Rewards[:0], b.Discounts[:0], o.Masks[:0]
	for i := range size {
		row := int(o.rows[o.Rand.IntN(len(o.rows))])
		o.data.Observation(&o.obs, row)
		o.Masks = append(o.Masks, o.Agent.Encode(floats.Row(b.Inputs, i, o.width), o.obs)...)
		o.data.Outcome(&o.obs, row)
		o.Agent.Encode(floats.Row(b.NextInputs, i, o.width), o.obs)
		o.action = o.data.Action(o.action, row)
		o.Agent.EncodeAction(floats.Row(b.Actions, i, o.actionSize), o.action)
		b.Rewards, b.Discounts = append(b.Rewards, float32(o.shifted(row, o.units.Offset)/o.units.Scale)), append(b.Discounts, float32(o.discount(row)))
	}
	o.Agent.Normalize(b.Inputs, b.Inputs)
	o.Agent.Normalize(b.NextInputs, b.NextInputs)
}

// Iterate has the algorithm learn from some batches.
func (o *Offline) Iterate(_ context.Context, algorithm Algorithm) (*Report, error) {
	if o.data == nil {
		return nil, errors.New("an offline learner has no data; train it with experiment.Train and the setting demos")
	}
	o.Begin()
	steps, total := &o.progress.Steps, min(o.TotalSteps(), o.limit)
	if o.LearningRate = o.settings.LearningRate; o.settings.LRSchedule == "linear" {
		o.LearningRate *= max(0, 1-float64(*steps)/float64(total))
	}
	o.Report.Add("charts/learning_rate", o.LearningRate)
	for until := max(min(*steps+offlineIteration, total), *steps+1); *steps < until; *steps += o.settings.BatchSize {
		o.sample()
		if err := algorithm.Learn(); err != nil {
			return nil, err
		}
	}
	return o.End()
}

// Limited is a learner that may end its run before the last step.
type Limited interface {
	// EndedBy returns the key of the setting whose limit the learner has reached, or "". A value of 0 lifts that limit.
	EndedBy() string
}

// EndedBy implements [Limited].
func (o *Offline) EndedBy() string {
	if o.Steps() < o.limit {
		return ""
	}
	return "max_passes"
}

// DataChanged reports whether a restored state was trained on other data.
func (o *Offline) DataChanged() bool { return o.trainedOn != o.checksum }

// Restart implements [Learner]. There are no episodes to restart.
func (*Offline) Restart() {}

// State implements [Learner]. A learner adds its own models to it.
func (o *Offline) State() State {
	state := o.Models.State()
	state["value_scale"], state["checksum"] = &o.units, &o.trainedOn
	return state
}
