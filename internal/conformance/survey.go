package conformance

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// Past these sizes a network learns badly unless its input or target is scaled.
const hugeObservation, hugeReward = 1e4, 1e3

// survey gathers what a play shows about an env.
type survey struct {
	spec          envs.Spec
	views         []*view // by role; the agents of a team share one
	largestReward float64
	returns       []float64         // of the episodes under way
	agents        []map[string]bool // of those, in a game
	ended         []float64         // the returns of those that ended
	rewards       []float64
	history       history // of the first env, unless it is a game
	steps         int
	spent         time.Duration
	info          map[string]float64
}

// view gathers the observations of an env, or of a team.
type view struct {
	Team
	lowest, highest []float64 // of each element of Observation.Values
	masked          bool
	first           envs.Observation
	varies          bool        // some observation was not the first
	keep            *[]Observed // if set, it gets every observation
}

func newSurvey(v envs.Vector) *survey {
	spec := v.Spec()
	s := &survey{
		spec: spec, views: make([]*view, max(len(spec.Agents), 1)),
		returns: make([]float64, v.Len()), agents: make([]map[string]bool, v.Len()), info: map[string]float64{},
	}
	for _, team := range Teams(spec) {
		shared := &view{Team: team}
		if team.Agents == nil {
			s.views[0] = shared
		}
		for _, name := range team.Agents {
			s.views[spec.AgentIndex(name)] = shared
		}
	}
	return s
}

func (s *view) observation(obs envs.Observation) {
	if s.first.Values == nil && s.first.Pixels == nil {
		s.first.CopyFrom(obs)
		s.lowest, s.highest = slices.Clone(obs.Values), slices.Clone(obs.Values)
	}
	for i, x := range obs.Values {
		s.lowest[i], s.highest[i] = min(s.lowest[i], x), max(s.highest[i], x)
	}
	s.varies = s.varies || !slices.Equal(obs.Values, s.first.Values) || !slices.Equal(obs.Pixels, s.first.Pixels)
	s.masked = s.masked || obs.Mask != nil
	if s.keep != nil {
		*s.keep = append(*s.keep, Observed{s.Spec.Observation, envs.Observation{Values: slices.Clone(obs.Values), Pixels: slices.Clone(obs.Pixels)}})
	}
}

// begin takes the observation that a reset gave to one env.
func (s *survey) begin(i int, obs envs.Observation) {
	if s.views[0].observation(obs); i == 0 {
		s.history.begin(obs)
	}
}

func (s *survey) step(actions []float64, results []envs.Result, spent time.Duration) {
	s.steps += len(results)
	s.spent += spent
	s.history.add(actions[:len(actions)/len(results)], &results[0])
	for i, result := range results {
		if s.views[0].observation(result.Observation); result.Skipped {
			continue
		}
		if s.reward(i, &result.Step); result.Done() {
			s.views[0].observation(result.Next)
			s.endEpisode(i)
		}
	}
}

func (s *survey) endEpisode(i int) {
	s.ended, s.returns[i] = append(s.ended, s.returns[i]), 0
}

func (s *survey) addTo(r *Report) {
	r.Steps, r.Episodes, r.Random, r.LargestReward = s.steps, len(s.ended), s.baseline(), s.largestReward
	r.InfoKeys = append(r.InfoKeys, slices.Sorted(maps.Keys(s.info))...)
	if s.spent > 0 {
		r.StepsPerSecond = float64(s.steps) / s.spent.Seconds()
	}
	if r.Episodes > 0 {
		r.RandomReturn = new(r.Random.Return.Mean)
	}
	for i, v := range s.views {
		if slices.Index(s.views, v) == i {
			v.addTo(r)
		}
	}
	if s.steps == 0 {
		return
	}
	if s.largestReward > hugeReward {
		r.warn("rewards reach a size of %.3g; scale them to about 1, or keep normalize_reward on, as the tuned presets do", s.largestReward)
	}
	if s.history.judge(r); len(r.Violations) == 0 && !s.observationVaries() && s.steps > r.Episodes {
		r.warn("the observation never changed, so the best action is the same at every step; unless the env is a bandit, " +
			"check that step returns the new state; if the task needs chance, judge a policy by eval --stochastic, and train with eval_stochastic=true")
	}
	if HasLargeImage(s.spec) {
		r.warn("an image is so large that training will be slow, or will not fit in memory; %s", Shrink)
	}
	if s.largestReward == 0 {
		r.warn("every reward in %d random steps was 0, so a learner may never find anything to learn from; %s", s.steps, sparseRemedy)
	} else if r.Episodes >= fewEpisodes && isConstant(s.ended) && !s.spec.IsGame() { // The returns of a game's agents may cancel.
		r.warn("all %d random episodes had the same return, %.4g, so a learner cannot tell good actions from bad until it finds another; %s", r.Episodes, s.ended[0], sparseRemedy)
	}
	if r.Episodes == 0 && s.steps < replayBudget.steps {
		r.note("the env is so slow that only %d steps were played, and no episode ended in them; make sure that its episodes end", s.steps)
	} else if r.Episodes == 0 && s.spec.MaxSteps == 0 {
		r.warn("no episode ended in %d steps and there is no step limit, so no return may ever be reported; "+
			"check that step can return terminated, or set a limit, as with the env argument max_episode_steps", s.steps)
	}
}

const sparseRemedy = "check that the reward depends on the state and that the goal can be reached within the step limit, or add a denser reward"

func (s *survey) observationVaries() bool {
	return slices.ContainsFunc(s.views, func(v *view) bool { return v.varies })
}

func isConstant(values []float64) bool {
	return !slices.ContainsFunc(values, func(x float64) bool { return x != values[0] })
}

func (s *view) addTo(r *Report) {
	earlier := len(r.Warnings)
	r.Masked = r.Masked || s.masked
	for _, leaf := range s.Spec.Action.Leaves() {
		for i := range leaf.Size() {
			if unbounded(leaf.Low.At(i), leaf.High.At(i)) {
				r.warn("action%s is unbounded at index %d; learners scale their actions to the bounds, so give it real ones", leaf.Path, i)
				break
			}
		}
	}
	for _, leaf := range s.Spec.Observation.Leaves() {
		if leaf.Kind == envs.KindBox && !leaf.IsImage() && leaf.Size() > 0 && s.lowest != nil {
			s.judgeBox(r, leaf)
		}
	}
	for i := earlier; i < len(r.Warnings) && s.Agents != nil; i++ {
		r.Warnings[i] = fmt.Sprintf("%v: %s", s.Team, r.Warnings[i])
	}
}

func (s *view) judgeBox(r *Report, leaf envs.Leaf) {
	lowest, highest := s.lowest[leaf.Offset:][:leaf.Size()], s.highest[leaf.Offset:][:leaf.Size()]
	for i := range lowest {
		// Learners see float32, so an excess that rounds away is none.
		low, high := leaf.Low.At(i), leaf.High.At(i)
		if leaf.Padded || leaf.Entities { // Padding is zero, whatever the bounds.
			low, high = min(low, 0), max(high, 0)
		}
		if float32(lowest[i]) < float32(low) || float32(highest[i]) > float32(high) {
			r.warn("observation%s left its bounds at index %d: it ran from %.7g to %.7g, and the space from %.7g to %.7g",
				leaf.Path, i, lowest[i], highest[i], low, high)
			break
		}
	}
	size := max(-slices.Min(lowest), slices.Max(highest))
	if r.LargestObservation = max(r.LargestObservation, size); size > hugeObservation {
		r.warn("observation%s reaches a size of %.3g; scale it to about 1, or keep normalize_obs on, as the tuned presets do", leaf.Path, size)
	}
}
