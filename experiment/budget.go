package experiment

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	// firstEstimate is the length of a timed run until it has measured its speed. Stored configs depend on this value.
	firstEstimate = 1_000_000
	// speedChecks is how often a timed run measures its speed.
	speedChecks = 50
	// trainingPerEvaluation is the least time that a timed run trains between two evaluations, in units of an evaluation's time.
	trainingPerEvaluation = 6
	// An evaluation that a timed run may shorten gets this share of the budget, and at least that many seconds.
	evaluationShare, shortestEvaluation = 1.0 / 20, 0.5
)

// timeRecord holds all that a timed run has decided by the clock. The run reads the clock only
// beyond LastStep, so its stored config repeats it, and a resumed run redoes lost steps as they were.
type timeRecord struct {
	// Estimates are pairs of a step and the run's length from that step on. A length equal to its step ends the run.
	Estimates   []int `key:"time.estimates" range:"[0,inf)" old:"none" compare:"ignore" help:"recorded by a timed run: pairs of a step and the run's length as estimated at that step"`
	Evaluations []int `key:"time.evaluations" range:"[1,inf)" old:"none" compare:"ignore" help:"recorded by a timed run: the steps at which it chose to evaluate"`
	Episodes    []int `key:"time.episodes" range:"[1,inf)" old:"none" compare:"ignore" help:"recorded by a timed run: pairs of a step and the number of episodes that its evaluations had time for from that step on"`
	LastStep    int   `key:"time.last_step" range:"[0,inf)" old:"0" compare:"ignore" help:"recorded by a timed run: its last step, up to which a run follows the record and not the clock"`
}

// lengthAt returns the run's length in steps, as it was known at a step.
func (c *Config) lengthAt(step int) int {
	return recordedAt(c.Estimates, step, cmp.Or(c.Steps, firstEstimate))
}

// recordedAt returns the value that holds at a step, from pairs of a step and a value. Before the first pair, that is initial.
func recordedAt(pairs []int, step, initial int) int {
	for i := len(pairs) - 2; i >= 0; i -= 2 {
		if pairs[i] <= step {
			return pairs[i+1]
		}
	}
	return initial
}

// length returns the run's length in steps. That of a timed run is an estimate, which changes only between iterations.
func (r *run) length() int { return r.config.lengthAt(r.pacedAt) }

// lengths is the run's [algos.Options.Lengths].
func (r *run) lengths() (steps, totalSteps int) {
	return cmp.Or(r.config.ScheduleSteps, r.length()), r.length()
}

// estimate records the run's length from a step on. The caller of Train shares the config's first slices.
func (t *timeRecord) estimate(step, length int) {
	t.Estimates = append(slices.Clip(t.Estimates), step, length)
}

func (c *Config) validateBudget() error {
	switch {
	case c.Steps == 0 && c.Time == 0:
		return usage.Errorf("steps is 0, which sets no limit; give steps of 1 or more, or a time")
	case c.Time == 0 && len(c.Estimates)+len(c.Evaluations)+len(c.Episodes)+c.LastStep > 0:
		return usage.Errorf("time.estimates, time.evaluations, time.episodes and time.last_step are the record of a timed run; give its time too, or leave them out")
	case len(c.Episodes)%2 != 0:
		return usage.Errorf("time.episodes must be pairs of a step and a number of episodes; put back what the run stored, or give --time to begin a new record")
	case len(c.Estimates)%2 != 0 || c.LastStep == 0 && len(c.Estimates) > 2:
		return errEstimates
	}
	for pair := range slices.Chunk(c.Estimates, 2) {
		if pair[0] > c.LastStep || pair[1] < max(pair[0], 1) {
			return errEstimates
		}
	}
	return nil
}

var errEstimates = usage.Errorf("time.estimates must be pairs of a step, up to time.last_step, and a length of at least that step; " +
	"put back what the run stored, or give --time to begin a new record")

// continueRecord gives a timed config the record of the stored one that it follows. If the run's limits have
// changed, the record ends at the saved step, and the clock decides from there.
func (c *Config) continueRecord(stored *Config, saved int) {
	if c.Time == 0 || c.Time == stored.Time && c.Steps == stored.Steps && c.LastStep > 0 {
		return
	} else if c.timeRecord = stored.timeRecord; c.Time == stored.Time && c.Steps == stored.Steps {
		return
	}
	c.timeRecord = timeRecord{LastStep: saved}
	c.estimate(0, stored.lengthAt(0))
	for pair := range slices.Chunk(stored.Estimates, 2) {
		if pair[0] > 0 && pair[0] <= saved {
			c.estimate(pair[0], pair[1])
		}
	}
	for _, step := range stored.Evaluations {
		if step <= saved {
			c.Evaluations = append(c.Evaluations, step)
		}
	}
	for pair := range slices.Chunk(stored.Episodes, 2) {
		if pair[0] <= saved {
			c.Episodes = append(c.Episodes, pair...)
		}
	}
	if c.Episodes != nil { // The new budget may have time for all the episodes.
		c.Episodes = append(c.Episodes, saved+1, defaultEpisodes)
	}
	if stored.lengthAt(saved) <= saved && saved > 0 && !slices.Contains(c.Evaluations, saved) { // The run has had its final evaluation there.
		c.Evaluations = append(c.Evaluations, saved)
	}
	c.estimate(saved, c.withinSteps(max(stored.lengthAt(saved), 2*saved))) // This holds until the run has measured its speed.
}

func (c *Config) withinSteps(length int) int { return min(length, cmp.Or(c.Steps, length)) }

// stopwatch has what this process has measured of a run. Its times are in seconds, on the scale of [run.spent].
type stopwatch struct {
	now     func() time.Time
	started time.Time
	// The next measurement of the speed covers the training since that time and that step.
	since      float64
	sinceSteps int
	// perStep is the result of the measurements, which have covered that many measured seconds.
	perStep, measured float64
	// evaluated is when the latest evaluation ended, and saving how long the latest checkpoint took.
	evaluated, saving float64
	// playedOnce is the part of the latest evaluation that went to [run.playOnce].
	playedOnce float64
	// decidedAt is the latest step at which the run went by the clock, and not by its record.
	decidedAt int
	// startUp is how long this process took before it trained.
	startUp float64
	// playing is the part of the learner's working time in which it acted and stepped the envs.
	playing, working time.Duration
}

// newStopwatch starts one. A nil clock is the real one.
func newStopwatch(clock func() time.Time) stopwatch {
	if clock == nil {
		clock = time.Now
	}
	return stopwatch{now: clock, started: clock()}
}

// spent returns the seconds that the run has taken, with start-up, evaluations and checkpoints.
// The time between a checkpoint and a kill is lost with its steps, and does not count.
func (r *run) spent() float64 {
	return r.state.EarlierSeconds + r.watch.now().Sub(r.watch.started).Seconds()
}

func (w *stopwatch) add(report *algos.Report) {
	w.playing += report.EnvTime + report.ActTime
	w.working += report.EnvTime + report.ActTime + report.UpdateTime
}

// startTiming ends the start-up. A timed run first opens the evaluation's env, which could take longer than the time that it leaves at its end.
func (r *run) startTiming(ctx context.Context) error {
	c, w := &r.config, &r.watch
	if c.Time > 0 && c.EvalEpisodes > 0 && !r.done() {
		if _, err := r.openEvalEnv(ctx); err != nil {
			return err
		}
	}
	now := r.spent()
	if w.since, w.sinceSteps, w.evaluated, w.startUp = now, r.learner.Steps(), now, now; r.restoring {
		w.startUp -= r.state.EarlierSeconds
	}
	return nil
}

// pace makes the decisions of a timed run before an iteration: how long the run will be, and whether to evaluate now.
func (r *run) pace() {
	c, w, steps := &r.config, &r.watch, r.learner.Steps()
	if c.Time > 0 && r.midIteration() {
		return
	}
	iteration := steps - r.pacedAt
	if r.pacedAt = steps; c.Time == 0 || steps <= c.LastStep {
		return
	}
	if c.LastStep, w.decidedAt = steps, steps; c.Steps > 0 && steps >= c.Steps {
		return
	}
	budget, spent, length := c.Time.Seconds(), r.spent(), r.length()
	// The first measurements are shorter, so that the schedules soon leave the first estimate.
	window := min(budget/speedChecks, max(w.measured, 0.5))
	measured := steps >= length || spent-w.since >= window
	if measured {
		w.measure(spent, steps, window)
	}
	perStep, cost, finals := w.perStep, r.evaluationSeconds(), 1.0
	if c.FinalPolicy == "best" { // Its score on fresh episodes follows the last evaluation.
		finals++
	}
	left := budget - spent - min(finals*cost+w.saving, budget/2)
	if c.EvalEvery > 0 {
		perStep += cost / float64(c.EvalEvery)
	} else if c.EvalEvery == unset && c.EvalEpisodes > 0 {
		gap := max(budget/float64(c.evaluations())-cost, trainingPerEvaluation*cost)
		next := max(w.evaluated+gap-spent, 0)
		// The last periodic evaluation leaves at least half a gap before the final one.
		coming := max(math.Floor((left-next+gap/2)/(gap+cost)), 0)
		if left -= coming * cost; next == 0 && coming > 0 {
			c.Evaluations = append(slices.Clip(c.Evaluations), steps)
		}
	}
	if left <= perStep*float64(iteration) || steps >= length && left < budget/100 {
		c.estimate(steps, steps)
	} else if measured {
		const longest = min(math.MaxInt/2, 1e15)
		latest := c.withinSteps(steps + 1 + int(min(left/perStep, longest)))
		if steps >= length || max(latest-length, length-latest) > length/50 {
			c.estimate(steps, latest)
		}
	}
}

// measure updates the seconds that a step takes. A measurement of the usual duration weighs as much as all the earlier ones.
func (w *stopwatch) measure(spent float64, steps int, usual float64) {
	duration := spent - w.since
	latest := duration / float64(max(steps-w.sinceSteps, 1))
	w.perStep = cmp.Or(w.perStep, latest)
	w.perStep += (latest - w.perStep) * duration / (duration + usual)
	w.since, w.sinceSteps, w.measured = spent, steps, w.measured+duration
}

// evaluationSeconds returns how long the latest evaluation took. Before the first, it goes by the episodes of training.
func (r *run) evaluationSeconds() float64 {
	c, w := &r.config, &r.watch
	if c.EvalEpisodes == 0 {
		return 0
	} else if r.state.EvalSeconds > 0 || w.working == 0 {
		return r.state.EvalSeconds
	}
	steps := c.EvalEpisodes * cmp.Or(r.state.Window.MeanLength(), r.spec.MaxSteps, c.EvalMaxSteps, r.length()/100)
	seconds := float64(steps) * w.perStep * w.playing.Seconds() / w.working.Seconds()
	if r.mayShorten() { // A step of the evaluation's one env can take as long as a step of all the training envs.
		return min(seconds*float64(c.Envs), c.evaluationAllowance())
	}
	return seconds
}

// mayShorten reports whether the run fits the number of episodes in an evaluation to its budget.
// It does not if a setting depends on that number, or if it plays matches.
func (r *run) mayShorten() bool {
	c := &r.config
	return c.Time > 0 && c.EvalEpisodes == defaultEpisodes && c.StopAtReturn == nil && !r.rated()
}

func (c *Config) evaluationAllowance() float64 {
	return max(c.Time.Seconds()*evaluationShare, shortestEvaluation)
}

// evalEpisodes returns the number of episodes in an evaluation at the present step.
func (r *run) evalEpisodes() int {
	if !r.mayShorten() {
		return r.config.EvalEpisodes
	}
	return min(recordedAt(r.config.Episodes, r.learner.Steps(), defaultEpisodes), defaultEpisodes)
}

// inTime returns options with which an evaluation begins no episode that it has no time for. The later evaluations then have no more episodes than that one.
func (r *run) inTime(opts EvalOptions) EvalOptions {
	c, steps, began := &r.config, r.learner.Steps(), r.spent()
	if !r.mayShorten() || r.watch.decidedAt != steps {
		return opts
	}
	opts.enough = func(episodes int) bool {
		seconds := r.spent() - began
		if seconds+seconds/float64(episodes) <= c.evaluationAllowance() {
			return false
		}
		c.Episodes = append(slices.Clip(c.Episodes), steps, episodes)
		r.logf("step %d: to fit the time budget, evaluations play %d of their %d episodes from here on; set eval_episodes to fix another number", steps, episodes, c.EvalEpisodes)
		return true
	}
	return opts
}

// timeEvaluation is [run.evaluate], whose time it keeps out of the speed of training.
func (r *run) timeEvaluation(ctx context.Context) error {
	w, began := &r.watch, r.spent()
	w.playedOnce = 0
	if err := r.evaluate(ctx); err != nil {
		return err
	}
	w.evaluated = r.spent()
	w.since, r.state.EvalSeconds = w.since+w.evaluated-began, w.evaluated-began-w.playedOnce
	return nil
}

// playOnce is [run.play] for episodes that later evaluations will not repeat, so their time is left out of the forecast.
func (r *run) playOnce(ctx context.Context, policy *agent.Policy, opts EvalOptions) (played, error) {
	defer func(began float64) { r.watch.playedOnce += r.spent() - began }(r.spent())
	return r.play(ctx, policy, opts)
}

// explainOverrun says why a run that went by the clock has ended late.
func (r *run) explainOverrun() {
	budget, spent := r.config.Time.Seconds(), r.spent()
	if r.watch.perStep > 0 && spent > 1.1*budget+1 {
		r.logf("warning: the run took %.1f s of its %v. Starting took %.1f s and an evaluation takes %.1f s, and the start, an episode and an iteration cannot be cut short; "+
			"give more time, or lower eval_episodes", spent, r.config.Time, r.watch.startUp, r.state.EvalSeconds)
	}
}
