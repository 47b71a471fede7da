package algos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// hindsight samples from a [Replay], and gives most rows a goal that their episode
// achieved in place of the one that it was set (Andrychowicz et al., 2017).
//
// The env computes their rewards, and cannot while it steps. So draw prepares a
// whole round of batches between two steps, and sample then hands them out.
type hindsight struct {
	m         *Models
	replay    *Replay
	driver    *vectorDriver
	env       goalenv.Vector
	settings  *OffPolicySettings
	announced bool

	achieved, desired goalFeatures
	size              int       // A goal has this many of the env's values.
	features          []float32 // This is scratch space.
	// The rows drawn and not yet sampled, with the features of their new goals and the env's verdicts.
	rows   []hindsightRow
	nSteps int
	goals  []float32
	pairs  goalenv.Pairs
	taken  int

	trial goalTrial
}

// hindsightRow is a window of steps from first on. Unless steps is 0, it has a new
// goal, and a pair for each step. Another pair follows if its last step terminated.
type hindsightRow struct{ first, steps, goal, pair int }

// newHindsight returns a [goalenv.NoGoalsError] if the loop's env does not suit.
func newHindsight(o *OffPolicy) (*hindsight, error) {
	s, space := o.settings, o.Spec.Observation
	if o.vector.env == nil {
		return nil, goalenv.NoGoalsError("recorded steps have no env to compute the rewards of other goals")
	}
	env, err := goalenv.Of(o.vector.env)
	if err != nil {
		return nil, err
	}
	if slices.Contains(s.CriticOnly, goalenv.DesiredGoal) {
		return nil, goalenv.NoGoalsError("critic_only hides " + goalenv.DesiredGoal + " from the policy")
	}
	encoder, err := features.NewEncoder(space)
	if err != nil {
		return nil, err
	}
	h := &hindsight{
		m: o.Models, replay: o.Replay, driver: &o.vector, env: env, settings: s, features: make([]float32, o.width),
		achieved: findGoal(encoder, goalenv.AchievedGoal), desired: findGoal(encoder, goalenv.DesiredGoal),
	}
	h.size = space.Parts[slices.Index(space.Keys, goalenv.AchievedGoal)].Size()
	rows := float64(s.BatchSize) * float64(s.GradientSteps) * float64(1+o.Streams/s.TrainFreq)
	bytes := rows * float64(32+(h.achieved.hi-h.achieved.lo)*(4+16*o.nSteps))
	return h, sysmem.Fit(bytes, "a round of batches with hindsight", "lower gradient_steps and train_freq")
}

// observe shows the agent's normalisation the goals that a step has achieved, as
// desired ones. Those that the env sets may vary less, or not at all. Call it after each Add.
func (h *hindsight) observe(t *Transition) {
	m := h.m
	if h.findSteps(); !m.normalizes {
		return
	}
	for i := range t.Results {
		if !t.Results[i].Skipped {
			copy(h.features, floats.Row(t.NextFeatures, i, m.width))
			copy(h.desired.of(h.features), h.achieved.of(h.features))
			m.Agent.ObserveLater(h.features)
		}
	}
	m.Agent.Observe(nil)
}

// draw prepares that many batches of n-step returns. Sample them before the next Add to the replay, which must not be empty.
func (h *hindsight) draw(ctx context.Context, batches, nSteps int) error {
	r, s := h.replay, h.settings
	h.clear()
	h.nSteps = nSteps
	if err := r.draw(batches * s.BatchSize); err != nil {
		return err
	}
	for _, first := range r.drawn {
		row := hindsightRow{first: first}
		if h.m.Rand.Float64()*(float64(s.NSampledGoal)+1) >= 1 {
			h.relabel(&row)
		}
		h.rows = append(h.rows, row)
	}
	if err := h.ask(ctx); err != nil {
		return err
	}
	h.keepKnownRows()
	return nil
}

// keepKnownRows gives a row its own goal back if the env could not judge one of its steps,
// which was stored without its info.
func (h *hindsight) keepKnownRows() {
	end := len(h.pairs.Rewards)
	for i := range slices.Backward(h.rows) {
		if row := &h.rows[i]; row.steps > 0 {
			if slices.ContainsFunc(h.pairs.Rewards[row.pair:end], math.IsNaN) {
				row.steps = 0
			}
			end = row.pair
		}
	}
}

func (h *hindsight) clear() {
	h.rows, h.goals, h.taken = h.rows[:0], h.goals[:0], 0
	h.pairs.Achieved, h.pairs.Desired, h.pairs.Infos = h.pairs.Achieved[:0], h.pairs.Desired[:0], h.pairs.Infos[:0]
}

// relabel chooses a row's goal, and pairs it with what each step of the window achieved.
func (h *hindsight) relabel(row *hindsightRow) {
	store, rng := h.replay.store, h.m.Rand
	before, after := store.Episode(row.first)
	offset := after
	switch h.settings.GoalSelectionStrategy {
	case "episode":
		offset = rng.IntN(before+1+after) - before
	case "final":
	default:
		offset = rng.IntN(1 + after)
	}
	row.steps, row.goal, row.pair = min(h.nSteps, 1+after), len(h.goals), len(h.pairs.Achieved)/h.size
	h.goals = append(h.goals, h.followed(store.Later(row.first, offset), &h.achieved)...)
	for step := range row.steps {
		h.addPair(store.Later(row.first, step), h.goals[row.goal:])
	}
	if last := store.Later(row.first, row.steps-1); store.Terminated(last) {
		h.addOwnPair(last)
	}
}

// followed returns a goal as it was after a record's step. It is valid until the next call.
func (h *hindsight) followed(record int, goal *goalFeatures) []float32 {
	h.replay.store.FollowedPart(h.features, record, goal.lo, goal.hi)
	return goal.of(h.features)
}

func (h *hindsight) addPair(record int, desired []float32) {
	h.pairs.Desired = h.desired.decode(h.pairs.Desired, desired)
	h.pairs.Achieved = h.achieved.decode(h.pairs.Achieved, h.followed(record, &h.achieved))
	h.pairs.Infos = append(h.pairs.Infos, h.replay.store.Info(record))
}

// addOwnPair takes the goal that was desired before the step, since an env may set the next one on reaching it.
func (h *hindsight) addOwnPair(record int) {
	h.replay.store.Observed(h.features, record)
	h.addPair(record, h.desired.of(h.features))
}

// ask has the env judge the pairs. One that has not been reset may be in no state to.
func (h *hindsight) ask(ctx context.Context) error {
	m := h.m
	h.pairs.Rewards = h.pairs.Rewards[:0]
	if len(h.pairs.Achieved) == 0 {
		return nil
	}
	if !slices.ContainsFunc(h.pairs.Infos, func(info []byte) bool { return len(info) > 0 }) {
		h.pairs.Infos = h.pairs.Infos[:0]
	}
	m.Report.UpdateTime += m.tick()
	err := h.driver.start(ctx)
	if err == nil {
		err = h.computeRewards(ctx)
	}
	m.Report.EnvTime += m.tick()
	return err
}

// computeRewards tells the way around a failure, since her=auto makes the request unasked.
func (h *hindsight) computeRewards(ctx context.Context) error {
	const advice = "the env failed while it computed rewards for hindsight; fix that, or set her=false"
	err := h.env.ComputeRewards(ctx, &h.pairs)
	switch _, lacks := errors.AsType[goalenv.NoGoalsError](err); {
	case err == nil || lacks || ctx.Err() != nil:
		return err
	case errors.Is(err, goalenv.ErrRestarting):
		h.m.Report.Warnings = append(h.m.Report.Warnings, advice)
		return err
	}
	return fmt.Errorf("%w\n%s", err, advice)
}

// sample fills b with the next batch that draw has prepared. It reports false if there is none.
func (h *hindsight) sample(b *Batch) bool {
	r, s := h.replay, h.settings
	if h.taken == len(h.rows) {
		return false
	}
	rows := h.rows[h.taken:][:s.BatchSize]
	h.taken += len(rows)
	r.begin(b)
	for _, row := range rows {
		last, reward, discount := h.nStep(row)
		r.addRow(row.first, last, reward, discount)
	}
	r.restore()
	for i, row := range rows {
		if row.steps > 0 {
			copy(h.desired.of(floats.Row(b.Inputs, i, h.m.width)), h.goals[row.goal:])
			copy(h.desired.of(floats.Row(b.NextInputs, i, h.m.width)), h.goals[row.goal:])
		}
	}
	r.normalize()
	return true
}

// nStep is the store's NStep under a row's goal. The window ends early if a new goal ends the task.
func (h *hindsight) nStep(row hindsightRow) (last int, reward, discount float64) {
	store := h.replay.store
	if row.steps == 0 {
		return store.NStep(row.first, h.nSteps, h.settings.Gamma)
	}
	rewards, terminated := h.pairs.Rewards[row.pair:], h.pairs.Terminated[row.pair:]
	discount = 1
	for step := range row.steps {
		last, reward = store.Later(row.first, step), reward+discount*rewards[step]
		// An end that the old goal does not explain, such as a crash, is an end under any
		// goal. It keeps what it cost beyond compute_reward, or else it would be a free way out.
		if own := row.steps; store.Terminated(last) && !terminated[own] {
			if paid := float64(store.Reward(last)); differs(rewards[own], paid) {
				reward += discount * (paid - rewards[own])
			}
			return last, reward, 0
		}
		if discount *= h.settings.Gamma; terminated[step] {
			return last, reward, 0
		}
	}
	return last, reward, discount
}

// differs allows for goals that were stored as float32.
func differs(computed, paid float64) bool { return math.Abs(computed-paid) > 1e-3*math.Abs(paid) }
