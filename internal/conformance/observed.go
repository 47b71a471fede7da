package conformance

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gymbridge/gymbridge/envs"
)

// isFrozen reports whether the episodes have several steps, and yet the observation never changes within one.
// It leaves out the final observation, on which nothing acts.
func (h *history) isFrozen() bool {
	steps := 0
	for a, b := range h.pairs(0) {
		if b.terminated || b.truncated {
			continue
		} else if steps++; a.observation != b.observation {
			return false
		}
	}
	return steps >= fewSteps/2
}

// judgeFrozen tells a frozen observation from that of a bandit. A bandit has no state, and its actions explain its rewards.
func (h *history) judgeFrozen(r *Report) {
	rewardsVary, steps := false, 0
	for a, b := range h.pairs(1) {
		rewardsVary, steps = rewardsVary || a.reward != b.reward, steps+1
	}
	if !rewardsVary && !h.lengthsVary() {
		return
	}
	first := h.episodes[0][0]
	constant := !slices.ContainsFunc(h.episodes, func(e []moment) bool { return e[0].observation != first.observation })
	space := r.Spec.Observation
	placeholder := constant && len(first.values) == 1 && (space.Kind != envs.KindDiscrete || space.High.At(0)-space.Low.At(0) < 2)
	if placeholder && space.Low.At(0) == space.High.At(0) {
		return // The space has only one value.
	}
	hasState, explained := h.rewardsDrift(), h.actionsExplainRewards()
	const finding = "the observation never changes within an episode, although %s; check that step updates the state, and returns a new observation of it"
	evidence := map[bool]string{true: "the rewards do", false: "episodes end at different steps"}[rewardsVary]
	switch {
	case explained > 5 && (!hasState || placeholder): // It is a bandit, whose arms may drift.
	case hasState || !rewardsVary || !constant && explained < 3 && steps >= 10*fewSteps:
		r.violate(finding, evidence)
	case !constant:
		r.suspect(finding, evidence)
	}
}

// rewardsDrift reports whether the rewards of successive steps are more alike, or less, than those of any two steps of an episode.
func (h *history) rewardsDrift() bool {
	var gaps []float64
	random := rand.New(rand.NewPCG(0, 0))
	for _, e := range h.episodes {
		e = e[1:max(len(e)-1, 1)] // The last reward may be special, even in a bandit.
		for t := 1; t < len(e) && len(e) > 2; t += 2 {
			other := (t + 1 + random.IntN(len(e)-1)) % len(e)
			gaps = append(gaps, math.Abs(e[t].reward-e[other].reward)-math.Abs(e[t].reward-e[t-1].reward))
		}
	}
	return math.Abs(zScore(gaps)) > 6
}

// actionsExplainRewards returns the evidence, in standard errors, that similar actions get similar rewards within an episode.
func (h *history) actionsExplainRewards() float64 {
	const mostPairs, farthest = 200_000, 50
	var distances, gaps, same, products []float64
	for _, e := range h.episodes {
		var rewards []float64
		for _, m := range e[1:] {
			rewards = append(rewards, m.reward)
		}
		mean := SampleOf(rewards).Mean
		for t := 2; t < len(e) && len(gaps) < mostPairs; t++ {
			for _, earlier := range e[max(t-farthest, 1):t] {
				distance := floats.Distance(e[t].action, earlier.action, 2)
				distances, gaps = append(distances, distance), append(gaps, math.Abs(e[t].reward-earlier.reward))
				same, products = append(same, 1-math.Ceil(min(distance, 1))), append(products, (e[t].reward-mean)*(earlier.reward-mean))
			}
		}
	}
	strongest := max(correlation(distances, gaps), -correlation(distances, products), correlation(same, products))
	return strongest * math.Sqrt(float64(len(gaps)))
}

// judgeLag finds an observation that is taken before the step's update.
func (h *history) judgeLag(r *Report) {
	moved := 0
	for _, e := range h.episodes {
		if len(e) > 1 && e[1].observation != e[0].observation {
			return
		} else if len(e) > 2 && e[2].observation != e[1].observation {
			moved++
		}
	}
	if moved >= 2*fewEpisodes && moved > len(h.episodes)/4 {
		r.suspect("the observation lags one step behind: the first step of each of %d episodes returned the observation from reset; "+
			"unless the delay is meant, build the observation after step has updated the state", len(h.episodes))
	}
}

// judgeCoarseness finds an observation that mostly stands still while the rewards show that the state moves.
func (h *history) judgeCoarseness(r *Report) {
	steps, unseen := 0, 0
	for a, b := range h.pairs(1) {
		if steps++; a.observation == b.observation && a.reward != b.reward {
			unseen++
		}
	}
	if steps >= 10*fewSteps && unseen > steps*7/10 && h.rewardsDrift() {
		r.suspect("the observation stays the same on %d%% of the steps while the reward follows a changing state; "+
			"check that step refreshes it, and that no integer dtype or clipping flattens it", 100*unseen/steps)
	}
}

// judgeIdleChoices finds the choices of a Discrete action that never move anything, while others do.
func (h *history) judgeIdleChoices(r *Report) {
	if r.Spec.Action.Kind != envs.KindDiscrete {
		return
	}
	taken, moved := map[int]int{}, map[int]bool{}
	for a, b := range h.pairs(0) {
		choice := int(b.action[0])
		if taken[choice]++; a.observation != b.observation || b.terminated {
			moved[choice] = true
		}
	}
	idle := slices.DeleteFunc(slices.Sorted(maps.Keys(taken)), func(choice int) bool { return moved[choice] || taken[choice] < fewSteps })
	if len(idle) > 0 && len(moved) > 0 {
		r.note("the observation never changed after the action %s; unless that means to wait, check that step handles it", list(idle))
	}
}

// columns returns each element of the observation before every step, and after it. It returns nil for a short play, or a large observation.
func (h *history) columns() (before, after [][]float64) {
	n := len(h.episodes[0][0].values)
	before, after = make([][]float64, n), make([][]float64, n)
	for a, b := range h.pairs(0) {
		for i := range n {
			before[i], after[i] = append(before[i], a.values[i]), append(after[i], b.values[i])
		}
	}
	if n == 0 || len(before[0]) < 10*fewSteps {
		return nil, nil
	}
	return before, after
}

// judgeElements finds the elements of a plain vector that tell nothing.
func (h *history) judgeElements(r *Report) {
	if space := r.Spec.Observation; space.Kind != envs.KindBox || len(space.Shape) != 1 {
		return
	}
	var constant, stale, copies []int
	before, after := h.columns()
	for i := range after {
		switch same := slices.Equal(before[i], after[i]); {
		case same && isConstant(after[i]):
			constant = append(constant, i)
		case same:
			stale = append(stale, i)
		case slices.ContainsFunc(after[:i], func(other []float64) bool { return slices.Equal(other, after[i]) }):
			copies = append(copies, i)
		}
	}
	if len(after) == len(constant)+len(stale) { // The episodes have one step.
		return
	}
	if len(constant) > 0 {
		r.note("the observation is constant at index %s; if it should not be, check that it is filled in, and not rounded or clipped", list(constant))
	}
	if len(stale) > 0 {
		r.note("the observation at index %s changes only at a reset; that is right for a goal, and otherwise step does not update it", list(stale))
	}
	if len(copies) > 0 {
		r.note("the observation at index %s always equals an earlier element; check that it holds the variable that it should", list(copies))
	}
}

// judgeHiddenState looks for what an observation commonly lacks: any sign of the state, its velocities, or a goal.
func (h *history) judgeHiddenState(r *Report) {
	before, after := h.columns()
	if before == nil || r.Spec.FrameStack > 1 {
		return
	}
	persists := false
	for i := range before {
		persists = persists || math.Abs(correlation(before[i], after[i])) > 0.3
	}
	if !persists && h.rewardsDrift() {
		r.note("the observation looks like noise: it is unrelated to the one before it, while the rewards follow a lasting state; " +
			"check that it shows that state, in a fixed order and with little noise")
	} else if lacksVelocities(before, after) {
		r.warn("the observation seems to lack velocities: its values keep moving from step to step, and none of them tells how fast; " +
			"add the velocities, or train with --frame-stack 4")
	} else if !h.rewardsAccumulate() && h.rewardsDifferByEpisode(after) { // A running total explains that too.
		r.suspect("the reward depends on something that the observation lacks, such as a goal that each reset draws: " +
			"nearly equal observations get very different rewards in different episodes; add that to the observation")
	}
}

// lacksVelocities reports whether each moving element changes much as it did in the previous step, while no element predicts that change.
// Under random actions a velocity would change abruptly.
func lacksVelocities(before, after [][]float64) (lacks bool) {
	for i := range before {
		change := floats.SubTo(make([]float64, len(before[i])), after[i], before[i])
		if floats.Count(func(x float64) bool { return x != 0 }, change) < len(change)/2 {
			continue
		}
		if correlation(change[1:], change[:len(change)-1]) < 0.6 || slices.ContainsFunc(before, func(element []float64) bool { return math.Abs(correlation(element, change)) > 0.85 }) {
			return false
		}
		lacks = true
	}
	return lacks
}

// rewardsDifferByEpisode sets a step beside the previous one, and beside a step of another episode whose observation is nearer still.
// If the reward is a smooth function of the observation, both have nearly the same reward.
func (h *history) rewardsDifferByEpisode(columns [][]float64) bool {
	const probes = 200
	var rewards []float64
	changes := 0
	for a, b := range h.pairs(1) {
		if rewards = append(rewards, b.reward); a.reward != b.reward {
			changes++
		}
	}
	if changes < len(rewards)/2 || len(h.episodes) < 2*fewEpisodes { // A sparse reward is not smooth.
		return false
	}
	weights := make([]float64, len(columns))
	for i, column := range columns {
		if std := SampleOf(column).Std; std > 0 {
			weights[i] = 1 / (std * std)
		}
	}
	distance := func(a, b *moment) (sum float64) {
		for i, w := range weights {
			sum += w * (a.values[i] - b.values[i]) * (a.values[i] - b.values[i])
		}
		return sum
	}
	var within, across []float64
	random := rand.New(rand.NewPCG(0, 0))
	for range probes {
		own := random.IntN(len(h.episodes))
		e := h.episodes[own]
		if len(e) < 4 {
			continue
		}
		t := 2 + random.IntN(len(e)-3)
		var nearest *moment
		least := distance(&e[t], &e[t-1])
		for i, other := range h.episodes {
			for u := 1; u < len(other)-1 && i != own; u++ {
				if d := distance(&e[t], &other[u]); d < least {
					nearest, least = &other[u], d
				}
			}
		}
		if nearest != nil {
			within, across = append(within, math.Abs(e[t].reward-e[t-1].reward)), append(across, math.Abs(e[t].reward-nearest.reward))
		}
	}
	return SampleOf(across).Mean > max(2*SampleOf(within).Mean, SampleOf(rewards).Std/2) && zScore(floats.SubTo(within, across, within)) > 5
}
