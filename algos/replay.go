package algos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos/internal/replay"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/parallel"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// Replay keeps the latest steps of all streams, and samples from them.
type Replay struct {
	m       *Models
	store   *replay.Store
	choices []int // It counts the options of each discrete element of an action.
	uneven  bool  // The collector's streams each go at a pace of their own.
	// priorities is nil until Prioritize is called.
	priorities *replay.Prioritized

	// The batch being sampled, and the first and the last record of each row.
	batch         *Batch
	firsts, lasts []int
	drawn         []int // It has the records that were drawn last.
}

// Batch is a sample from a [Replay]. The target for a row is
// Rewards + Discounts × the value of NextInputs.
type Batch struct {
	Inputs, Actions []float32
	// Rewards are discounted sums over up to n steps.
	Rewards []float32
	// Discounts are γ to the power of those steps, or 0 if they terminated.
	Discounts  []float32
	NextInputs []float32
	// NextMasks is nil unless an env has given a mask.
	NextMasks []bool
	// Steps counts the rewards in each sum, and Terminated tells whether the last of those
	// steps ended the task. Both are empty in a batch from hindsight.
	Steps      []int
	Terminated []bool
	// Priorities are those by which the rows were drawn, after [Replay.Prioritize].
	Priorities []float32

	records []int // It has the first record of each row.
}

// NewReplay returns a buffer for size steps. Recorded streams share it, however their steps are spread. The envs
// of a vector get equal parts, for which the size is rounded up. It refuses a buffer that cannot fit in memory.
func NewReplay(c *Collector, size int) (*Replay, error) {
	spec := c.Spec
	encoder, err := features.NewEncoder(spec.Observation)
	if err != nil {
		return nil, err
	}
	uneven := c.stride < c.Streams
	store, err := replay.NewStore(replay.Layout{
		Envs: c.Streams, Uneven: uneven, Features: c.width, Actions: c.actionSize, Masks: c.maskSize,
		Images: agent.Images(spec.Observation), OneHots: oneHots(encoder),
	}, size)
	if err != nil && conformance.HasLargeImage(spec) {
		err = fmt.Errorf("%w, or %s", err, conformance.Shrink)
	}
	if err != nil {
		return nil, err
	}
	r := &Replay{m: c.Models, store: store, uneven: uneven, choices: spec.Action.Options()}
	c.replays = append(c.replays, r)
	if c.gpu.keeps && store.Pixels() > 0 && !goalenv.HasGoals(spec) { // Hindsight writes new goals into whole rows.
		c.gpu.frames, err = r, store.KeepFramesOn(c.gpu.device)
	}
	if err = cmp.Or(err, c.actOnGPU()); err != nil {
		return nil, err
	}
	return r, nil
}

// Len returns the number of steps stored.
func (r *Replay) Len() int { return r.store.Len() }

// State points to the buffer's contents.
func (r *Replay) State() State {
	state := State(r.store.State())
	if r.priorities != nil {
		state.Add("priorities", r.priorities.State())
	}
	return state
}

// expectReplays lays the replays out as those of a checkpoint whose entries have these names, since one
// learner may have envs where the other has recorded steps. It does nothing for nil Models.
func (m *Models) expectReplays(names []string) error {
	return m.rearrangeReplays(func(*Replay) bool { return slices.ContainsFunc(names, replay.MarksUneven) })
}

// settleReplays fits restored replays to this learner's streams. Envs go on filling the
// shared ring of recorded steps, and so lose none of them, unless hindsight may need a ring for each env.
func (m *Models) settleReplays() error {
	return m.rearrangeReplays(func(r *Replay) bool { return r.uneven || r.store.Uneven && !goalenv.HasGoals(m.Spec) })
}

func (m *Models) rearrangeReplays(uneven func(*Replay) bool) error {
	if m == nil {
		return nil
	}
	for _, r := range m.replays {
		stored := r.Len()
		if err := r.store.Rearrange(uneven(r), r.priorities); err != nil {
			return err
		} else if r.Len() < stored {
			return fmt.Errorf("a goal env gives each copy an equal part of the replay, which would keep only %d of the %d recorded steps; "+
				"spread the steps evenly over the streams, or record them with a larger buffer_size", r.Len(), stored)
		}
	}
	return nil
}

// Prioritize makes Sample draw each step with a chance in proportion to its
// priority. A new step gets the highest so far, at first 1. Call it before State.
func (r *Replay) Prioritize() { r.priorities = replay.NewPrioritized(r.store) }

// SetPriorities gives the steps of a batch new priorities, one for each row. It
// does nothing unless the batch was drawn by priority. No Add may come in between.
func (r *Replay) SetPriorities(b *Batch, priorities []float32) {
	for row, record := range b.records[:min(len(b.records), len(priorities))] {
		r.priorities.Set(record, priorities[row])
	}
}

// ResetHighestPriority lowers the priority for new steps to the highest that a stored one has now.
func (r *Replay) ResetHighestPriority() {
	if r.priorities != nil {
		r.priorities.ResetHighest()
	}
}

// Add stores one step of some streams. It needs Features, Times, Actions, Results and
// NextFeatures. If a field is missing or invalid, Add names it and stores nothing.
func (r *Replay) Add(t *Transition) error {
	if err := r.check(t); err != nil {
		return fmt.Errorf("the replay cannot store the transition: %w", err)
	}
	m := r.m
	for i := range t.Results {
		result := &t.Results[i]
		if result.Skipped {
			continue
		}
		record := r.store.Add(t.stream(i), replay.Step{
			Features: floats.Row(t.Features, i, m.width), Action: floats.Row(t.Actions, i, m.actionSize),
			NextFeatures: floats.Row(t.NextFeatures, i, m.width), NextMask: floats.Row(t.NextMasks, i, m.maskSize),
			Info: result.GoalInfo, Reward: float32(result.Reward), First: t.Times[i] == 0, Terminated: result.Terminated, Truncated: result.Truncated,
		})
		if r.priorities != nil {
			r.priorities.Added(record)
		}
	}
	return nil
}

// Sample fills b with rows steps, drawn with replacement: uniformly, or by priority.
// Each sums the rewards of up to nSteps steps, stopping at the end of its episode
// or of what is stored. It fails if the replay is empty.
func (r *Replay) Sample(b *Batch, rows, nSteps int, gamma float64) error {
	if b == nil || nSteps < 1 || !(gamma >= 0 && gamma <= 1) {
		return fmt.Errorf("sampling needs a Batch, nSteps ≥ 1 and a gamma from 0 to 1; nSteps is %d, and gamma is %v", nSteps, gamma)
	}
	if err := r.draw(rows); err != nil {
		return err
	}
	r.begin(b)
	for _, first := range r.drawn {
		last, reward, discount := r.store.NStep(first, nSteps, gamma)
		r.addRow(first, last, reward, discount)
		b.Steps, b.Terminated = append(b.Steps, 1+r.store.StepsBetween(first, last)), append(b.Terminated, r.store.Terminated(last))
	}
	if r.m.gpu.frames != nil {
		r.pack()
		return nil
	}
	r.restore()
	r.normalize()
	return nil
}

// draw fills r.drawn with the first record of each row.
func (r *Replay) draw(rows int) error {
	switch {
	case rows < 0:
		return fmt.Errorf("cannot sample %d rows from a replay", rows)
	case r.store.Extent() == 0:
		return errors.New("the replay is empty; call Add before sampling")
	case r.priorities != nil:
		r.priorities.Draw(floats.Resize(&r.drawn, rows), r.store, r.m.Rand)
	default:
		r.store.Draw(floats.Resize(&r.drawn, rows), r.m.Rand)
	}
	return nil
}

// pack leaves it to the GPU to restore the images, and to normalise.
func (r *Replay) pack() {
	b := r.batch
	b.Inputs, b.NextInputs = b.Inputs[:0], b.NextInputs[:0]
	for row, first := range r.firsts {
		b.Inputs, b.NextInputs = r.store.AppendPacked(b.Inputs, first, 0), r.store.AppendPacked(b.NextInputs, r.lasts[row], 1)
	}
}

// begin empties b, and makes it the batch being sampled.
func (r *Replay) begin(b *Batch) {
	r.batch, r.firsts, r.lasts = b, r.firsts[:0], r.lasts[:0]
	b.Actions, b.Rewards, b.Discounts, b.NextMasks = b.Actions[:0], b.Rewards[:0], b.Discounts[:0], b.NextMasks[:0]
	b.Steps, b.Terminated, b.Priorities, b.records = b.Steps[:0], b.Terminated[:0], b.Priorities[:0], b.records[:0]
}

// addRow appends all of a row but its features.
func (r *Replay) addRow(first, last int, reward, discount float64) {
	b := r.batch
	r.firsts, r.lasts, b.Actions = append(r.firsts, first), append(r.lasts, last), append(b.Actions, r.store.Action(first)...)
	b.Rewards, b.Discounts = append(b.Rewards, float32(reward)), append(b.Discounts, float32(discount))
	b.NextMasks = r.store.AppendNextMask(b.NextMasks, last)
	if r.priorities != nil {
		b.Priorities, b.records = append(b.Priorities, r.priorities.Priority(first)), append(b.records, first)
	}
}

// restore writes the rows' features where their inputs go.
func (r *Replay) restore() {
	rows := len(r.firsts)
	floats.Resize(&r.batch.Inputs, rows*r.m.width)
	floats.Resize(&r.batch.NextInputs, rows*r.m.width)
	// Only wide rows, such as images, are worth handing to threads.
	const minShare = 1 << 16
	r.m.Pool.Run((*restoreTask)(r), max(1, rows*r.m.width/minShare))
}

func (r *Replay) normalize() {
	r.m.Agent.Normalize(r.batch.Inputs, r.batch.Inputs)
	r.m.Agent.Normalize(r.batch.NextInputs, r.batch.NextInputs)
}

// restoreTask writes the features of the batch being sampled.
type restoreTask Replay

func (r *restoreTask) Run(part, parts int) {
	for row, end := parallel.Share(len(r.firsts), 1, part, parts); row < end; row++ {
		r.store.Observed(floats.Row(r.batch.Inputs, row, r.m.width), r.firsts[row])
		r.store.Followed(floats.Row(r.batch.NextInputs, row, r.m.width), r.lasts[row])
	}
}
