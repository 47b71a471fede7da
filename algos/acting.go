package algos

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// acting lets the owner of an [Experience] have the learner act for any of its streams, at any time.
// Each action opens a recorded step, which the learner takes once the owner has closed it.
type acting struct {
	// runStep points to where the learner's schedules stand.
	runStep *int
	// state is what a value function may see beside a stream's own observation, and stateHelps says whether it should by default.
	state      envs.Space
	stateHelps bool

	spare []*Transition // The learner has taken these steps, so new ones can have their memory.
	next  []float32     // A recurrent agent has these states after its actions.
	rngs  [1]*rand.Rand
}

// stuck returns the error of a mask that allows nothing.
func (m *Models) stuck() error {
	if m.Spec.ActionOver != "" {
		return fmt.Errorf("action_mask allows no entity of %s; allow one or end the episode, and check action_options", m.Spec.ActionOver)
	}
	return errors.New("action_mask allows no action; allow one or end the episode, or set action_mask=false")
}

// explore writes the actions of a step, which are sampled from the agent if the explorer is nil.
func (m *Models) explore(t *Transition, explorer Explorer) error {
	if !m.gpu.acts {
		m.fetchAgent()
	}
	if explorer != nil {
		explorer.Explore(t)
	} else {
		m.Agent.Choose(t.Actions, t.Inputs, t.Masks, m.Rand)
	}
	if m.gpu.device != nil && m.gpu.device.Err() != nil {
		return m.gpu.device.Err()
	}
	if !floats.AllFinite(t.Actions) {
		return health.NotFinite("the policy's action")
	}
	return nil
}

// addRow adds a stream's observation to a batch that is to be acted on, and returns its row of features.
// The stream has taken that many steps in its episode.
func (x *Experience) addRow(t *Transition, stream, time int, obs envs.Observation) ([]float32, error) {
	m, row := x.models, len(t.Streams)
	all := append(t.Features, make([]float32, m.width)...) //nolint:gocritic // It becomes t.Features only if the row is sound.
	mask := m.Agent.Encode(all[row*m.width:], obs)
	if x.check.Stuck(mask) {
		return nil, m.stuck()
	}
	t.Streams, t.Times, t.Features, t.Masks = append(t.Streams, stream), append(t.Times, time), all, appendMask(t.Masks, row, mask, m.maskSize)
	return all[row*m.width:], nil
}

// choose has the learner act on a batch, and opens a step in each of its streams.
func (x *Experience) choose(t *Transition) error {
	m, explorer := x.models, x.explorer
	m.Agent.Observe(t.Features)
	x.prepare(m.Agent, t)
	if explorer == nil {
		explorer = (*recaller)(x)
	}
	if err := m.explore(t, explorer); err != nil {
		return err
	}
	for i, stream := range t.Streams {
		step := x.acting.newStep()
		step.Streams[0], step.Times[0] = stream, t.Times[i]
		step.Features, step.Inputs = copyRow(step.Features, t.Features, i, m.width), copyRow(step.Inputs, t.Inputs, i, m.width)
		step.Masks, step.States = copyRow(step.Masks, t.Masks, i, m.maskSize), copyRow(step.States, t.States, i, m.stateSize)
		step.Actions = copyRow(step.Actions, t.Actions, i, m.actionSize)
		x.recorded.Waiting[stream] = append(x.recorded.Waiting[stream], recordedStep{Stream: stream, Chosen: step})
	}
	return nil
}

func copyRow[T any](dst, matrix []T, i, width int) []T {
	return append(dst[:0], floats.Row(matrix, i, width)...)
}

func (a *acting) newStep() (step *Transition) {
	if last := len(a.spare) - 1; last >= 0 {
		step, a.spare = a.spare[last], a.spare[:last]
		return step
	}
	return &Transition{Streams: make([]int, 1), Times: make([]int, 1), Results: make([]envs.Result, 1)}
}

// prepare gives a batch the inputs of an agent's network, and room for its actions.
func (x *Experience) prepare(a *agent.Agent, t *Transition) {
	a.Normalize(floats.Resize(&t.Inputs, len(t.Features)), t.Features)
	floats.Resize(&t.Actions, len(t.Streams)*x.models.actionSize)
}

// recaller is the Explorer that samples from the learner's agent, with the memory of each stream.
type recaller Experience

func (r *recaller) Explore(t *Transition) { (*Experience)(r).recall(r.models.Agent, t) }

// recall samples an agent's actions for a prepared batch, and moves its streams' memory on.
func (x *Experience) recall(a *agent.Agent, t *Transition) {
	own, size := x.acting, x.models.stateSize
	memory := floats.Resize(&x.streams.Memory, x.len()*size)
	t.States = t.States[:0]
	for i, stream := range t.Streams {
		if t.Times[i] == 0 {
			clear(floats.Row(memory, stream, size))
		}
		t.States = append(t.States, floats.Row(memory, stream, size)...)
	}
	own.rngs[0] = x.models.Rand
	a.Recall(t.Actions, floats.Resize(&own.next, len(t.States)), t.Inputs, t.States, t.Masks, own.rngs[:])
	for i, stream := range t.Streams {
		copy(floats.Row(memory, stream, size), floats.Row(own.next, i, size))
	}
}

// close completes the step that a stream has open with its outcome, and returns its row of next features.
func (x *Experience) close(stream int, outcome *envs.Step) []float32 {
	m, step := x.models, x.openStep(stream)
	t := step.Chosen
	mask := m.Agent.Encode(floats.Resize(&t.NextFeatures, m.width), outcome.Observation)
	if outcome.Done() && x.check.Stuck(mask) { // A player whose turn it is not may have no action, and yet be bootstrapped from.
		mask = nil
	}
	t.NextMasks, t.Results[0].Skipped = append(t.NextMasks[:0], mask...), false
	step.Outcome = envs.Step{Reward: outcome.Reward, Terminated: outcome.Terminated, Truncated: outcome.Truncated}
	step.Rewarded, step.Followed = true, true
	x.release(stream)
	return t.NextFeatures
}

// abandon completes the step that a stream has open as a skipped one, which cuts its episode off before it.
func (x *Experience) abandon(stream int) {
	step := x.openStep(stream)
	t := step.Chosen
	t.NextFeatures, t.NextMasks, t.Results[0].Skipped = append(t.NextFeatures[:0], t.Features...), t.NextMasks[:0], true
	step.Outcome, step.Rewarded, step.Followed = envs.Step{Truncated: true}, true, true
	x.release(stream)
}

// takeChosen counts a complete step whose action the learner chose. It is valid until the learner next acts.
func (x *Experience) takeChosen(t *Transition, outcome envs.Step) *Transition {
	stream, result := t.Streams[0], &t.Results[0]
	result.Step = outcome
	x.count(result, &x.streams.Tallies[stream])
	copy(x.features(stream), t.NextFeatures)
	x.acting.spare = append(x.acting.spare, t)
	return t
}
