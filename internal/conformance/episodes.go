package conformance

import (
	"math"
	"slices"
)

func last(episode []moment) moment { return episode[len(episode)-1] }

// lengths returns the distinct lengths of the episodes whose last step passes a test, in rising order.
func (h *history) lengths(test func(moment) bool) (lengths []int) {
	for _, e := range h.ended() {
		if test(last(e)) {
			lengths = append(lengths, len(e)-1)
		}
	}
	slices.Sort(lengths)
	return slices.Compact(lengths)
}

func (h *history) lengthsVary() bool { return len(h.lengths(func(moment) bool { return true })) > 1 }

// judgeResets finds a reset that leaves the last episode's state in place.
func (h *history) judgeResets(r *Report) {
	ended := h.ended()
	if len(ended) < 2*fewEpisodes {
		return
	}
	if first := len(ended[0]) - 1; first > 2 && len(ended) > fewSteps && !slices.ContainsFunc(ended[1:], func(e []moment) bool { return len(e) > 2 }) {
		r.violate("the first episode took %d steps, and each of the next %d ended on its first step; let reset clear the step counter and the state that ends an episode", first, len(ended)-1)
		return
	}
	starts := map[uint64]bool{}
	for i, e := range ended {
		if h.episodes[i+1][0].observation != last(e).observation || len(e) == 2 {
			return
		}
		starts[e[0].observation] = true
	}
	if len(starts) > 2 && !h.isFrozen() {
		r.suspect("reset returns the last observation of the previous episode; let it restore the starting state, and build its observation from that")
	}
}

// judgeEnds looks at how episodes end. A learner takes a terminated episode to have no future, and a truncated one to go on.
func (h *history) judgeEnds(r *Report) {
	if len(h.ended()) < 2*fewEpisodes {
		return
	}
	terminations := h.lengths(func(m moment) bool { return m.terminated })
	truncations := h.lengths(func(m moment) bool { return m.truncated && !m.terminated })
	r.TruncatedAt = slices.Max(append(truncations, 0))
	switch {
	case len(truncations) >= fewEpisodes && len(terminations) == 1 && terminations[0] >= slices.Max(truncations):
		r.suspect("terminated and truncated seem to be swapped: episodes are truncated at many different steps, and terminate only at step %d; "+
			"step returns terminated first, for the task's own end, and then truncated, for a time limit", terminations[0])
	case len(truncations) >= fewEpisodes && len(terminations) == 0:
		r.note("episodes are truncated at many different steps, and never terminate; if they end by failure or success, " +
			"return that as terminated, since a learner takes a truncated episode to go on")
	case len(truncations) == 0 && slices.Equal(terminations, []int{1}) && r.Spec.MaxSteps > 1:
		r.suspect("every episode terminates on its first step, although the step limit is %d; check the condition for terminated", r.Spec.MaxSteps)
	case len(truncations) == 0 && slices.Equal(terminations, []int{1}):
		r.note("every episode terminates on its first step; that is right for a bandit, and otherwise the condition for terminated is wrong")
	case len(truncations) == 0 && len(terminations) == 1 && !h.showsTime():
		r.note("every episode terminates at step %d; if that is a time limit, return it as truncated, or put the time in the observation", terminations[0])
	}
}

// showsTime reports whether an element of the observation counts the steps of episodes that all have one length.
func (h *history) showsTime() bool {
	a, b := h.episodes[0], h.episodes[1]
	for i := range a[0].values {
		counts := true
		for t := 1; t < len(a) && counts; t++ {
			counts = a[t].values[i] == b[t].values[i] && a[t].values[i] != a[t-1].values[i]
		}
		if counts {
			return true
		}
	}
	return false
}

// judgeSuccesses compares the returns of the episodes that the env calls a success with the others.
func (h *history) judgeSuccesses(r *Report) {
	var successes, failures []float64
	for _, e := range h.ended() {
		total := 0.0
		for _, m := range e {
			total += m.reward
		}
		if last(e).success {
			successes = append(successes, total)
		} else {
			failures = append(failures, total)
		}
	}
	won, lost := SampleOf(successes), SampleOf(failures)
	if min(won.N, lost.N) >= fewEpisodes && lost.Mean-won.Mean > 5*math.Hypot(won.Std/math.Sqrt(float64(won.N)), lost.Std/math.Sqrt(float64(lost.N))) {
		r.suspect("the reward favours failure: episodes that succeed return %.4g on average, and the others %.4g; "+
			"check the reward's sign, and that success pays more than the steps that it cuts short", won.Mean, lost.Mean)
	}
}

// rewardsAccumulate reports whether the size of the reward only ever grows within an episode.
func (h *history) rewardsAccumulate() bool {
	rises := 0
	for a, b := range h.pairs(1) {
		if growth := math.Abs(b.reward) - math.Abs(a.reward); growth < 0 {
			return false
		} else if growth > 0 && a.reward != 0 && !b.terminated && !b.truncated {
			rises++
		}
	}
	return rises >= max(fewSteps, 3*len(h.episodes))
}

// judgeRewardChanges looks at how the reward moves from one step to the next.
func (h *history) judgeRewardChanges(r *Report) {
	if h.rewardsAccumulate() {
		r.suspect("the size of the reward only ever grows within an episode, as a running total does; if it is one, return only what the step has added")
	}
	steps := 0
	for a, b := range h.pairs(1) {
		if steps++; a.reward != b.reward {
			return
		}
	}
	if steps >= 10*fewSteps && slices.ContainsFunc(h.ended(), func(e []moment) bool { return e[1].reward != h.episodes[0][1].reward }) {
		r.suspect("the reward differs between episodes, but never changes within one; compute it from the current state, and not from the one at reset")
	}
}
