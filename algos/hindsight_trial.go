package algos

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/internal/goalenv"
)

const (
	// goalsOnTrial is how many of the env's goals see a trial. Two may be too close to tell apart.
	goalsOnTrial = 4
	// rewardsOnTrial is how many different ones are compared, of steps that terminated and again of the others.
	rewardsOnTrial = 3
	// pairsPerStep are the step's achieved goal with the goal before it, with the goal after it, and with itself.
	pairsPerStep = 3
)

// goalTrial is what hindsight.try has found so far.
type goalTrial struct {
	rewards map[bool][]float32 // It has the rewards found, by whether their steps terminated.
	largest float64            // It is the largest magnitude among those.
	steps   []int              // The env has yet to judge these records.

	// The first env's goal at the last trial, and the reward that it then gave for reaching it.
	goal    []float64
	reached float64
	goals   int
}

// try returns a [goalenv.NoGoalsError] if the env cannot judge goals, or judges them wrongly.
// Call it before each draw. It asks the env only a few times in a run: when the replay has
// a new kind of reward, and when one of the first goals has been replaced.
func (h *hindsight) try(ctx context.Context) error {
	t := &h.trial
	h.findSteps()
	var goal []float64
	if h.driver.state.Running && t.goals < goalsOnTrial {
		goal = h.desired.decode(nil, h.desired.of(h.driver.x.features(0)))
	}
	newGoal := goal != nil && !slices.Equal(goal, t.goal)
	if len(t.steps) == 0 && !newGoal {
		return nil
	}

	h.clear()
	for _, record := range t.steps {
		h.addOwnPair(record)
		h.addPair(record, h.followed(record, &h.desired))
		h.addPair(record, h.followed(record, &h.achieved))
	}
	if newGoal {
		h.addReached(t.goal)
		h.addReached(goal)
	}
	if err := h.ask(ctx); err != nil {
		return err
	}
	if err := h.checkPayments(); err != nil {
		return err
	}
	rewards := h.pairs.Rewards[pairsPerStep*len(t.steps):]
	if t.steps = t.steps[:0]; newGoal {
		if t.goal != nil && differs(rewards[0], t.reached) {
			return goalenv.NoGoalsError(fmt.Sprintf("its compute_reward gave %.4g for a pair of goals, and gives %.4g now that the env has another goal; "+
				"it must depend on its arguments alone", t.reached, rewards[0]))
		}
		t.goal, t.reached, t.goals = goal, rewards[len(rewards)-1], t.goals+1
	}
	return nil
}

// findSteps looks for new rewards in each env's latest step. Older steps may have been paid at another level of a curriculum.
func (h *hindsight) findSteps() {
	store, t := h.replay.store, &h.trial
	if t.rewards == nil {
		t.rewards = map[bool][]float32{}
	}
	for env := range store.Envs {
		record, ok := store.Newest(env)
		if !ok {
			continue
		}
		reward, terminated := store.Reward(record), store.Terminated(record)
		if known := t.rewards[terminated]; len(known) < rewardsOnTrial && !slices.Contains(known, reward) {
			t.rewards[terminated], t.steps = append(known, reward), append(t.steps, record)
			t.largest = max(t.largest, math.Abs(float64(reward)))
		}
	}
}

// addReached pairs a goal with itself, as many rows will. It adds nothing for nil.
func (h *hindsight) addReached(goal []float64) {
	if goal != nil {
		h.pairs.Achieved, h.pairs.Desired, h.pairs.Infos = append(h.pairs.Achieved, goal...), append(h.pairs.Desired, goal...), append(h.pairs.Infos, nil)
	}
}

// checkPayments fails if a step on trial paid another reward than the env computes.
func (h *hindsight) checkPayments() error {
	store := h.replay.store
	for i, record := range h.trial.steps {
		rewards, paid := h.pairs.Rewards[pairsPerStep*i:], float64(store.Reward(record))
		computed, underNextGoal, ifReached := rewards[0], rewards[1], rewards[2]
		// An end short of the goal, such as a crash, may cost extra.
		crashed := store.Terminated(record) && !h.pairs.Terminated[pairsPerStep*i] && differs(computed, ifReached)
		// Goals are rounded to float32, which matters to a reward near 0.
		negligible := math.Abs(computed-paid) < 1e-4*h.trial.largest
		if differs(computed, paid) && differs(underNextGoal, paid) && !crashed && !negligible {
			return goalenv.NoGoalsError(fmt.Sprintf("its compute_reward gives %.4g for a step that paid %.4g; "+
				"it must depend on its arguments alone, and a wrapper that changes rewards or goals needs a compute_reward of its own", computed, paid))
		}
	}
	return nil
}
