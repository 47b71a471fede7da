// Package offpolicy is the loop that the replay learners share.
package offpolicy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/memory"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/conformance"
)

// Learner is the part of a replay learner that is not its update.
type Learner struct {
	*algos.Collector
	// Explore and Learn are the learner's own. Learn makes one update on Batch at
	// LearningRate, and may be called many times in an iteration.
	Explore algos.Explorer
	Learn   func() error
	// EndEpisode, if not nil, is told of each env whose episode has ended.
	EndEpisode func(env int)

	Replay       *algos.Replay
	Batch        algos.Batch
	LearningRate float64

	settings algos.OffPolicySettings
	watch    valueWatch
	rewardScaling
	drift []float32 // each env's Ornstein-Uhlenbeck noise, if there is any
	her   hindsight

	anchor anchor
	spec   envs.Spec
	envs   int
	// The iteration ends at step until, and the updates up to step learned are made.
	// If a step fails after its updates, learned keeps them from being repeated.
	until, learned int
	episodes       int    // that have ended since the last update, for train_episodes
	learn          func() // catchUp, bound once
	err            error  // of an update
}

// New returns the skeleton of a learner.
func New(env envs.Vector, design agent.Design, s algos.OffPolicySettings, opts algos.Options) (*Learner, error) {
	if s.NormalizeByReturn && !s.NormalizeReward {
		return nil, errors.New("normalize_by_return acts only with normalize_reward=true; set that, or leave it out")
	}
	fit := func(bytesPerRow float64) error {
		return sysmem.Fit(float64(s.BatchSize)*bytesPerRow, fmt.Sprintf("a batch of %d rows", s.BatchSize), conformance.Remedy(env.Spec(), "lower batch_size, or narrow net_arch"))
	}
	if err := fit(memory.LeastBytesPerRow(env.Spec())); err != nil {
		return nil, err
	}
	c, err := algos.NewCollector(env, design, s.Settings, opts)
	if err != nil {
		return nil, err
	}
	c.KeepOnGPU()
	replay, err := algos.NewReplay(c, s.BufferSize)
	if err == nil {
		err = fit(memory.BytesPerRow(c.Agent.Network(), s.Settings))
	}
	l := &Learner{Collector: c, settings: s, Replay: replay, spec: env.Spec(), envs: env.Len()}
	if err == nil {
		err = l.startHindsight(env.Spec())
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	l.startRewardScaling()
	l.learn = l.catchUp
	return l, nil
}

// State implements [algos.Learner].
func (l *Learner) State() algos.State {
	state := l.Collector.State().Add("replay", l.Replay.State())
	state["value_watch"], state["learned"] = &l.watch, &l.learned
	if l.scale != nil {
		state["reward_scale"] = l.scale
	}
	if l.settings.RobustReward {
		state["reward_offset"] = &l.offset
	}
	if l.anchor.Model != nil {
		state["anchor"] = l.anchor.Params.Values
	}
	if l.drift != nil {
		state["drift"] = l.drift
	}
	if l.settings.TrainEpisodes > 0 {
		state["episodes"] = &l.episodes
	}
	return state
}

// Policy implements [algos.Learner].
func (l *Learner) Policy() *agent.Policy {
	if l.settings.NormalizeReward {
		l.Agent.SetRewardUnit(l.rewardUnit())
		l.Agent.SetValueOffset(l.offset.Value(l.settings.Gamma))
	}
	return l.Collector.Policy()
}

// Crossings counts the multiples of interval that the steps have passed since before.
func (l *Learner) Crossings(before, interval int) int { return l.Steps()/interval - before/interval }

// Iterate implements [algos.Learner]. It steps until a round of updates is
// due. Several are, if there are more envs than train_freq. The updates run while
// the envs take the step that makes them due, so they lack that step.
func (l *Learner) Iterate(ctx context.Context) (*algos.Report, error) {
	s, before := &l.settings, l.Steps()-l.PendingSteps()
	l.LearningRate = l.Scheduled(s.LearningRate, s.LRSchedule)
	if l.anchor.Model != nil {
		l.anchor.weight = l.anchorWeight()
	}
	l.Begin()
	// The iteration ends with the first step of all envs that reaches a multiple of train_freq.
	due := (before/s.TrainFreq + 1) * s.TrainFreq
	l.until = before + (due-before+l.envs-1)/l.envs*l.envs
	if l.err = nil; s.TrainEpisodes == 0 { // otherwise earlier rounds are still owed
		l.learned = max(l.learned, before)
	}
	for l.Steps() < l.until {
		if err := l.step(ctx); err != nil {
			return nil, cmp.Or(l.err, err)
		}
	}
	l.until = l.Steps()     // which is later if some envs skipped a step
	if l.updatesDue() > 0 { // a run's first step has no replay yet, so its updates come after it
		if err := l.prepare(ctx); err != nil {
			return nil, err
		}
		l.learn()
	}
	if l.err != nil {
		return nil, l.err
	}
	l.checkRewards()
	if l.her.note != "" {
		l.Report.Notes, l.her.note = append(l.Report.Notes, l.her.note), ""
	}
	return l.End()
}

func (l *Learner) step(ctx context.Context) (err error) {
	var t *algos.Transition
	if last := l.Steps()+l.envs >= l.until; last && l.Steps() > 0 {
		if err := l.prepare(ctx); err != nil {
			return err
		}
		t, err = l.StepWhile(ctx, l.Explore, l.learn)
	} else {
		t, err = l.Step(ctx, l.Explore)
	}
	if err != nil {
		return err
	}
	if err := l.Replay.Add(t); err != nil {
		return err
	}
	l.observe(t)
	if l.her.Hindsight != nil {
		l.her.Observe(t)
	}
	for i := range t.Results {
		if t.Results[i].Done() {
			l.endEpisode(i)
		}
	}
	return nil
}

func (l *Learner) endEpisode(env int) {
	if l.Steps() > l.settings.LearningStarts {
		l.episodes++
	}
	if l.drift != nil {
		clear(floats.Row(l.drift, env, len(l.drift)/l.envs))
	}
	if l.EndEpisode != nil {
		l.EndEpisode(env)
	}
}

// updatesDue counts those still to be made by the end of the iteration.
func (l *Learner) updatesDue() int {
	s := &l.settings
	from := max(l.learned, s.LearningStarts)
	if l.until <= from || l.Replay.Len() == 0 || l.episodes < s.TrainEpisodes {
		return 0
	}
	return (l.until/s.TrainFreq - from/s.TrainFreq) * s.GradientSteps
}

// catchUp makes the updates that are due.
func (l *Learner) catchUp() {
	for i := range l.updatesDue() {
		if l.err != nil || !l.sample() {
			return
		}
		if i == 0 {
			l.learned, l.episodes = l.until, 0
			l.Report.Add("charts/learning_rate", l.LearningRate)
		}
		if l.settings.NormalizeReward {
			l.scaleRewards()
		}
		l.err = l.Learn()
	}
}
