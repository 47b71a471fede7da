package algos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// An Algorithm is the part of a learner that [OnPolicy] or [OffPolicy] calls.
type Algorithm interface {
	// Learn trains on the loop's Rollout or Batch, at the loop's LearningRate.
	Learn() error
}

// OffPolicy is the loop of the off-policy learners: it stores steps in a replay, and has an
// [Algorithm] learn from batches of them. A learner holds one, and embeds its Models.
// The loop applies the [OffPolicySettings], except that the algorithm must use Tau and [OffPolicy.AnchorCoef] itself.
type OffPolicy struct {
	*Collector
	Replay *Replay
	// Batch is the sample that the algorithm is to learn from.
	Batch Batch
	// LearningRate is what the schedule gives for this iteration.
	LearningRate float64
	// Rewards applies normalize_reward and robust_reward.
	Rewards *reward.Replay

	settings *OffPolicySettings
	nSteps   int        // It is what the schedule gives for this iteration.
	her      *hindsight // It is nil while hindsight is off.
	note     string     // It goes into the next report.
	watch    valueWatch

	anchorCoef     *float64 // It is nil unless the algorithm has asked for it.
	warnedOfAnchor bool

	// The iteration ends at step until, and the updates up to step updatedTo have been made.
	// If a step fails after its updates, updatedTo keeps them from being repeated.
	until, updatedTo int
	episodes         int // This many have ended since the last update, for train_episodes.
	algorithm        Algorithm
	updateErr        error
}

// NewOffPolicy returns a loop on env, or on [Options.Experience] if env is nil.
// The loop reads the settings for as long as it runs.
func NewOffPolicy(env envs.Vector, design agent.Design, s *OffPolicySettings, opts Options) (*OffPolicy, error) {
	if s.NormalizeByReturn && !s.NormalizeReward {
		return nil, errors.New("normalize_by_return acts only with normalize_reward=true; set that, or leave it out")
	}
	if err := settings.Of(s).Validate(); err != nil {
		return nil, err
	}
	x, err := experienceOf(env, opts)
	if err != nil {
		return nil, err
	}
	size := newBatchMemory(x.spec, float64(s.BatchSize), "a batch of %.0f rows", "lower batch_size, or narrow net_arch")
	if err := size.fitSpaces(x.spec); err != nil {
		return nil, err
	}
	c, err := newCollector(env, x, design, &s.Settings, opts)
	if err != nil {
		return nil, err
	}
	c.config = s
	c.KeepOnGPU()
	o := &OffPolicy{Collector: c, settings: s, nSteps: max(s.NSteps, s.NStepsInit)}
	if o.Replay, err = NewReplay(c, s.BufferSize); err == nil {
		err = cmp.Or(size.fit(c.BytesPerRow), o.startHindsight())
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	o.Rewards = reward.NewReplay(s.Gamma, x.len(), s.NormalizeReward, s.NormalizeByReturn, s.RobustReward)
	if o.her != nil {
		o.Rewards.Offset.Disable() // Hindsight makes up episodes that end sooner.
	}
	c.batch, c.offPolicy = size, o
	return o, nil
}

const noAnchor = "this learner's loss does not apply it"

// AnchorCoef points to what anchor_coef's schedule gives for each iteration, for [Update.Scalar].
// A learner that applies the setting calls this in its constructor. For any other, a run refuses the setting.
func (o *OffPolicy) AnchorCoef() *float64 {
	if o.anchorCoef == nil {
		o.anchorCoef = new(o.settings.AnchorCoef)
	}
	return o.anchorCoef
}

// scheduledNSteps returns the length of the n-step returns. Long returns spread rewards quickly at first, but they include
// exploring actions, which limits the final policy. So n falls to NSteps, as in BBF (Schwarzer et al., 2023).
func (o *OffPolicy) scheduledNSteps() int {
	s := o.settings
	length, _ := o.opts.lengths()
	left := max(0, 1-float64(o.runStep())/nStepsFallEnd(length))
	return s.NSteps + int(math.Ceil(left*float64(max(0, s.NStepsInit-s.NSteps))))
}

// nStepsFallEnd returns the step at which n reaches NSteps, given the length of the schedules.
func nStepsFallEnd(length int) float64 { return min(100_000, 0.4*float64(length)) }

// Iterate steps until a round of updates is due, and calls the algorithm for each update. Several
// rounds are due if there are more envs than train_freq. The updates run while the envs take the step
// that makes them due, so they lack that step. If the explorer is nil, the actions are sampled from the agent.
func (o *OffPolicy) Iterate(ctx context.Context, explorer Explorer, algorithm Algorithm) (*Report, error) {
	s, before := o.settings, o.scheduleStep()
	o.LearningRate, o.nSteps = o.Scheduled(s.LearningRate, s.LRSchedule), o.scheduledNSteps()
	if o.anchorCoef != nil {
		*o.anchorCoef = s.AnchorCoef * math.Pow(0.01, o.Progress())
	}
	o.algorithm, o.updateErr = algorithm, nil
	o.Begin()
	// The iteration ends with the first step of all envs that reaches a multiple of train_freq.
	due := (before/s.TrainFreq + 1) * s.TrainFreq
	o.until = before + (due-before+o.stride-1)/o.stride*o.stride
	if s.TrainEpisodes == 0 { // Otherwise earlier rounds are still owed.
		o.updatedTo = max(o.updatedTo, before)
	}
	for o.Steps() < o.until {
		if err := o.collect(ctx, explorer); err != nil {
			return nil, cmp.Or(o.updateErr, err)
		}
	}
	o.until = o.Steps()     // This is later if some envs skipped a step.
	if o.updatesDue() > 0 { // A run's first step has no replay yet, so its updates come after it.
		if err := o.drawHindsight(ctx); err != nil {
			return nil, err
		}
		o.update()
	}
	if o.updateErr != nil {
		return nil, o.updateErr
	}
	if o.watch.NoReward.Persists(o.watch.LargestReward == 0 && o.Steps() > health.UnrewardedSteps+s.LearningStarts, 1, 1) {
		o.Report.Warnings = append(o.Report.Warnings, health.NoReward(o.Steps()))
	}
	if s.AnchorCoef != 0 && o.anchorCoef == nil && !o.warnedOfAnchor {
		o.Report.Warnings, o.warnedOfAnchor = append(o.Report.Warnings, "anchor_coef does nothing, since "+noAnchor+"; leave it out"), true
	}
	if o.note != "" {
		o.Report.Notes, o.note = append(o.Report.Notes, o.note), ""
	}
	return o.End()
}

// collect takes one step, and stores it. The updates run during the iteration's last step.
func (o *OffPolicy) collect(ctx context.Context, explorer Explorer) error {
	var meanwhile updater
	if last := o.Steps()+o.stride >= o.until; last && o.Steps() > 0 {
		if err := o.drawHindsight(ctx); err != nil {
			return err
		}
		meanwhile = o
	}
	t, err := o.step(ctx, o.driver, explorer, meanwhile)
	if err != nil {
		return err
	}
	if err := o.store(t); err != nil {
		return err
	}
	if o.her != nil {
		o.her.observe(t)
	}
	for i := range t.Results {
		if t.Results[i].Done() && o.Steps() > o.settings.LearningStarts {
			o.episodes++
		}
	}
	return nil
}

// store adds a step to the replay, and to the statistics of the rewards.
func (o *OffPolicy) store(t *Transition) error {
	if err := o.Replay.Add(t); err != nil {
		return err
	}
	for i, stream := range t.Streams {
		if result, length := &t.Results[i], t.Times[i]+1; !result.Skipped {
			o.Rewards.Observe(stream, length, &result.Step)
			o.watch.LongestEpisode = max(o.watch.LongestEpisode, length)
			o.watch.LargestReward = max(o.watch.LargestReward, math.Abs(result.Reward))
		}
	}
	return nil
}

// updatesDue counts the updates that are still to be made by the end of the iteration.
func (o *OffPolicy) updatesDue() int {
	s := o.settings
	from := max(o.updatedTo, s.LearningStarts)
	if o.until <= from || o.Replay.Len() == 0 || o.episodes < s.TrainEpisodes {
		return 0
	}
	return (o.until/s.TrainFreq - from/s.TrainFreq) * s.GradientSteps
}

// update makes the updates that are due.
func (o *OffPolicy) update() {
	for i := range o.updatesDue() {
		if o.updateErr != nil || !o.sample() {
			return
		}
		if i == 0 {
			o.updatedTo, o.episodes = o.until, 0
			o.Report.Add("charts/learning_rate", o.LearningRate)
		}
		o.Rewards.Scale(o.Batch.Rewards, o.Batch.Steps, o.Batch.Terminated)
		o.updateErr = o.algorithm.Learn()
	}
}

// sample fills the batch. It reports false after an error, or if hindsight has no batch ready.
func (o *OffPolicy) sample() bool {
	if o.her != nil {
		return o.her.sample(&o.Batch)
	}
	o.updateErr = o.Replay.Sample(&o.Batch, o.settings.BatchSize, o.nSteps, o.settings.Gamma)
	return o.updateErr == nil
}

// State holds the agent, the replay and the loop. A learner adds its other models to it.
func (o *OffPolicy) State() State {
	state := o.Collector.State().Add("replay", o.Replay.State())
	state["value_watch"], state["learned"] = &o.watch, &o.updatedTo
	if o.settings.TrainEpisodes > 0 {
		state["episodes"] = &o.episodes
	}
	o.Rewards.AddState(state)
	return state
}

// valueWatch knows how large a true value can be. Its fields are exported for checkpoints.
type valueWatch struct {
	LargestReward       float64
	LargestBonus        float64
	LongestEpisode      int
	Diverging, NoReward health.Symptom
}

// CheckValues warns if the mean Q-value stays far beyond what the rewards seen, plus a bonus on
// each step, could add up to. The warning suggests the remedy, such as "a lower tau".
func (o *OffPolicy) CheckValues(meanQ, bonus float64, remedy string) {
	w, horizon := &o.watch, 1/(1-o.settings.Gamma)
	if o.settings.Gamma == 1 && o.opts.Experience != nil { // Recorded episodes may be pieces of longer ones.
		horizon = float64(o.Steps())
	} else if o.settings.Gamma == 1 {
		horizon = float64(w.LongestEpisode)
	}
	// The values remember a bonus long after it has shrunk.
	w.LargestBonus = max(w.LargestBonus, math.Abs(bonus))
	bound := (w.LargestReward/o.Rewards.Unit() + w.LargestBonus) * horizon
	if w.Diverging.Persists(math.Abs(meanQ) > 10*max(bound, 1), 50, 64) {
		o.Report.Warnings = append(o.Report.Warnings, fmt.Sprintf(
			"Q-values diverge: their mean is %.3g, but the rewards seen add up to %.3g at most; try a lower learning_rate, or %s",
			meanQ, bound, remedy))
	}
}
