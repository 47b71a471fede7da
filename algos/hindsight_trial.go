package algos

import (
	"context"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

const (
	// goalsOnTrial is how many of the env's goals see a trial. Two may be too close to tell apart.
	goalsOnTrial = 4
	// rewardsOnTrial is how many different ones are compared, of steps that terminated and again of the others.
	rewardsOnTrial = 3
)

// goalTrial is what [Hindsight.Try] has found so far.
type goalTrial struct {
	steps   []int // records that paid different rewards
	scanned int   // the records searched for them
	judged  int   // the steps that the env has answered for

	// The first env's goal at the last trial, and the reward that it then gave for reaching it.
	goal    []float64
	reached float64
	goals   int
	failed  bool
}

// Try shows early whether the env can judge goals, and warns if it does so wrongly.
// Call it before each Draw. It asks the env only a few times in a run: when the replay has
// a new kind of reward, and when one of the first goals has been replaced. Errors are as from Draw.
func (h *Hindsight) Try(ctx context.Context) error {
	c, t := h.replay.c, &h.trial
	if t.failed || t.judged > 0 && !c.state.Running {
		return nil
	}
	h.findSteps()
	var goal []float64
	if c.state.Running && t.goals < goalsOnTrial {
		goal = h.desired.decode(nil, h.desired.of(floats.Row(c.state.Features, 0, c.width)))
	}
	newGoal := goal != nil && !slices.Equal(goal, t.goal)
	if len(t.steps) == 0 || len(t.steps) == t.judged && !newGoal {
		return nil
	}

	h.clear()
	for _, record := range t.steps {
		h.addOwnPair(record)
		h.addReached(h.pairs.Achieved[len(h.pairs.Achieved)-h.size:])
	}
	if newGoal {
		h.addReached(t.goal)
		h.addReached(goal)
	}
	if err := h.ask(ctx); err != nil {
		return err
	}
	fault, rewards := h.wrongPayment(), h.pairs.Rewards[2*len(t.steps):]
	if t.judged = len(t.steps); newGoal {
		if t.goal != nil && differs(rewards[0], t.reached) {
			fault = fmt.Sprintf("compute_reward gave %.4g for a pair of goals, and gives %.4g now that the env has another goal, "+
				"so rows with a new goal are paid wrongly; it must depend on its arguments alone", t.reached, rewards[0])
		}
		t.goal, t.reached, t.goals = goal, rewards[len(rewards)-1], t.goals+1
	}
	if t.failed = fault != ""; t.failed {
		c.Report.Warnings = append(c.Report.Warnings, fault)
	}
	return nil
}

// findSteps searches the records that are new, until the replay is full.
func (h *Hindsight) findSteps() {
	store, t := h.replay.store, &h.trial
	for ; t.scanned < store.Extent(); t.scanned++ {
		record := t.scanned
		if !store.Has(record) {
			continue
		}
		alike, known := 0, false
		for _, step := range t.steps {
			if store.Terminated(step) == store.Terminated(record) {
				alike, known = alike+1, known || store.Reward(step) == store.Reward(record)
			}
		}
		if !known && alike < rewardsOnTrial {
			t.steps = append(t.steps, record)
		}
	}
}

// addReached pairs a goal with itself, as many rows will. It adds nothing for nil.
func (h *Hindsight) addReached(goal []float64) {
	h.pairs.Achieved, h.pairs.Desired = append(h.pairs.Achieved, goal...), append(h.pairs.Desired, goal...)
}

// wrongPayment describes a step on trial that paid another reward than the env computes, if there is one.
func (h *Hindsight) wrongPayment() string {
	store := h.replay.store
	for i, record := range h.trial.steps {
		computed, ifReached, paid := h.pairs.Rewards[2*i], h.pairs.Rewards[2*i+1], float64(store.Reward(record))
		// An end short of the goal, such as a crash, may cost extra.
		crashed := store.Terminated(record) && !h.pairs.Terminated[2*i] && differs(computed, ifReached)
		if differs(computed, paid) && !crashed {
			return fmt.Sprintf("compute_reward gives %.4g for a step that paid %.4g, so rows with a new goal are paid otherwise than the rest; "+
				"it must depend on its arguments alone, and a wrapper that changes rewards or goals needs a compute_reward of its own", computed, paid)
		}
	}
	return ""
}
