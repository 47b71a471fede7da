package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// A comparison replays the seed of a deterministic env with altered actions. Whatever then differs is their effect.
type comparison struct {
	vector   envs.Vector
	original trace
	seen     *survey // of the original
	report   *Report
}

// effect is what differed from the original in a replay.
type effect struct {
	observed, outcome bool
	steps, altered    int // the steps compared, and the actions that differed in them
}

func (e effect) any() bool { return e.observed || e.outcome }

// fewSteps are too few to say that something has no effect.
const fewSteps = 100

// replay stops as soon as the effect is enough.
func (c *comparison) replay(ctx context.Context, alter alteration, limit budget, enough func(effect) bool) (e effect, err error) {
	var before []float64
	p := player{vector: c.vector}
	p.alter = func(action []float64, leaves []envs.Leaf, mask []bool) {
		before = append(before[:0], action...)
		if alter(action, leaves, mask); !slices.Equal(before, action) {
			e.altered++
		}
	}
	p.stop = func(step int, latest mark) bool {
		was := c.original[step]
		e.observed, e.outcome, e.steps = e.observed || latest.observed != was.observed, e.outcome || latest.outcome != was.outcome, step
		return enough(e) || step == len(c.original)-1
	}
	_, err = p.playFrom(ctx, 0, limit)
	return e, err
}

// checkActions reports an action, or a part of one, that has no effect.
func (c *comparison) checkActions(ctx context.Context) error {
	if len(c.original) <= fewSteps {
		return nil
	}
	e, err := c.replay(ctx, redraw(), replayBudget, func(e effect) bool { return e.observed && e.outcome })
	rewardsVary := !isConstant(c.seen.rewards)
	if err == nil && !e.outcome && (!e.observed || rewardsVary) { // The effect may be rare or late.
		e, err = c.replay(ctx, redraw(), surveyBudget, func(e effect) bool { return e.outcome })
	}
	switch {
	case err != nil:
		return err
	case !e.any():
		return c.explainNoEffect(ctx, e)
	case !e.outcome && rewardsVary && c.isThorough(e):
		c.report.suspect("the rewards do not depend on the actions: other actions changed the observations, but no reward in %d steps; "+
			"unless success is rare, compute the reward from the state that the action changes", e.steps)
	case !e.observed && len(c.report.Violations) == 0 && c.isThorough(e) && c.seen.steps > len(c.seen.ended) && c.seen.observationVaries():
		c.report.Uncontrolled = true
		c.report.note("the actions change the rewards, but never an observation; that is right for a bandit or a market, " +
			"and otherwise the action does not reach the state, or the observation leaves out what it changes")
	}
	if spec := c.vector.Spec(); spec.IsGame() || !c.isThorough(effect{steps: len(c.original) - 1}) {
		return nil
	} else if spec.Action.Kind == envs.KindDiscrete {
		return c.checkChoices(ctx, spec.Action)
	}
	return c.checkElements(ctx, e.observed)
}

// isThorough reports whether a replay was long enough for a delayed effect to show.
func (c *comparison) isThorough(e effect) bool {
	episodes := len(c.seen.ended) * e.steps / (len(c.original) - 1)
	return e.steps >= 1000 && episodes >= 1 || e.steps >= fewSteps && episodes >= fewEpisodes
}

func (c *comparison) explainNoEffect(ctx context.Context, e effect) error {
	if e.altered < fewSteps/4 { // The space or the masks left no choice.
		return nil
	}
	for _, end := range []float64{0, 1} {
		if held, err := c.replay(ctx, holdAt(end), replayBudget, effect.any); err != nil {
			return err
		} else if held.any() {
			c.report.suspect("random actions all have the same effect, and only those at a bound of the space change anything; " +
				"check that step does not round the action to an integer, and that the space has the range that step expects")
			return nil
		}
	}
	const finding = "the action changes nothing: other actions gave the same observations and rewards for %d steps; " +
		"%scheck that step uses its action, in the type and the range that the action space declares"
	// If the rewards and the episodes are all alike, random play may only have missed a rare success.
	h := &c.seen.history
	eventful := !isConstant(c.seen.rewards) || h.lengthsVary() || h.isFrozen()
	if eventful && (c.isThorough(e) || e.steps >= surveyBudget.steps) {
		c.report.violate(finding, e.steps, "")
	} else {
		c.report.warn(finding, e.steps, "unless its effect is rare or late, ")
	}
	return nil
}

// partBudget is that of one replay with one part of the action altered, and partsTime that of them all.
var partBudget, partsTime = budget{replayBudget.steps, 250 * time.Millisecond}, time.Second

// checkElements alters each element of an array in turn. If the action as a whole controls the observation, so should each element.
func (c *comparison) checkElements(ctx context.Context, controls bool) error {
	var dead, onlyPaid []int
	size, end := c.vector.Spec().Action.Size(), time.Now().Add(partsTime)
	for i := 0; i < size && size > 1 && time.Now().Before(end); i++ {
		e, err := c.replay(ctx, redrawElement(i), partBudget, func(e effect) bool { return e.observed || e.outcome && !controls })
		switch {
		case err != nil:
			return err
		case e.observed || e.altered < fewSteps/4 || !c.isThorough(e):
		case !e.outcome:
			dead = append(dead, i)
		case controls:
			onlyPaid = append(onlyPaid, i)
		}
	}
	if len(dead) > 0 && len(dead) < size {
		c.report.suspect("the action has no effect at index %s: other values there changed no observation and no reward; check that step reads each element", list(dead))
	}
	if len(onlyPaid) > 0 {
		c.report.note("the action at index %s changes the reward, but never an observation; check that step applies it to the state", list(onlyPaid))
	}
	return nil
}

// checkChoices looks for choices of a Discrete action that can stand in for each other.
func (c *comparison) checkChoices(ctx context.Context, space envs.Space) error {
	var groups [][]int
	first, end := int(space.Low.At(0)), time.Now().Add(partsTime)
	for choice := first; choice <= int(space.High.At(0)) && time.Now().Before(end); choice++ {
		at := len(groups)
		for i := 0; i < at && time.Now().Before(end); i++ {
			e, err := c.replay(ctx, swap(groups[i][0], choice), partBudget, effect.any)
			if err != nil {
				return err
			} else if !e.any() && e.altered >= fewSteps/4 && c.isThorough(e) {
				at = i
			}
		}
		if at == len(groups) {
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], choice)
	}
	var alike []string
	for _, group := range groups {
		if len(group) > 1 {
			alike = append(alike, list(group))
		}
	}
	if len(alike) > 0 && len(groups) > 1 {
		c.report.note("the actions %s always had the same effect; if they should differ, check how step maps an action to a move", strings.Join(alike, " and the actions "))
	}
	return nil
}

// list writes the first few indices.
func list(indices []int) string {
	const most = 8
	text := strings.ReplaceAll(strings.Trim(fmt.Sprint(indices[:min(len(indices), most)]), "[]"), " ", ", ")
	if len(indices) > most {
		text += fmt.Sprintf(" and %d more", len(indices)-most)
	}
	return text
}
