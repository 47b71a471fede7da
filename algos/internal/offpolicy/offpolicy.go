// Package offpolicy is the loop that the replay learners share.
package offpolicy

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/memory"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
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
	rewards  rewardScale

	envs int
	// The iteration ends at step until, and the updates up to step learned are made.
	// If a step fails after its updates, learned keeps them from being repeated.
	until, learned int
	learn          func() // catchUp, bound once
	err            error  // of an update
}

// New returns the skeleton of a learner.
func New(env envs.Vector, design agent.Design, s algos.OffPolicySettings, opts algos.Options) (*Learner, error) {
	c, err := algos.NewCollector(env, design, s.Settings, opts)
	if err != nil {
		return nil, err
	}
	replay, err := algos.NewReplay(c, s.BufferSize)
	if err == nil {
		err = sysmem.Fit(float64(s.BatchSize)*memory.BytesPerRow(c.Agent.Network(), s.Settings), fmt.Sprintf("a batch of %d rows", s.BatchSize), conformance.Remedy(env.Spec(), "lower batch_size, or narrow net_arch"))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	l := &Learner{Collector: c, settings: s, Replay: replay, envs: env.Len()}
	l.learn = l.catchUp
	return l, nil
}

// State implements [algos.Learner].
func (l *Learner) State() algos.State {
	state := l.Collector.State().Add("replay", l.Replay.State())
	state["value_watch"], state["learned"] = &l.watch, &l.learned
	if l.settings.NormalizeReward {
		state["reward_scale"] = &l.rewards
	}
	return state
}

// Policy implements [algos.Learner].
func (l *Learner) Policy() *agent.Policy {
	if l.settings.NormalizeReward {
		l.Agent.SetRewardUnit(l.rewards.unit())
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
	l.Begin()
	// The iteration ends with the first step of all envs that reaches a multiple of train_freq.
	due := (before/s.TrainFreq + 1) * s.TrainFreq
	l.until = before + (due-before+l.envs-1)/l.envs*l.envs
	l.learned, l.err = max(l.learned, before), nil
	for l.Steps() < l.until {
		if err := l.step(ctx); err != nil {
			return nil, cmp.Or(l.err, err)
		}
	}
	if l.learn(); l.err != nil { // a run's first step has no replay yet, so its updates come after it
		return nil, l.err
	}
	return l.End()
}

func (l *Learner) step(ctx context.Context) (err error) {
	var t *algos.Transition
	if last := l.Steps()+l.envs == l.until; last && l.Steps() > 0 {
		t, err = l.StepWhile(ctx, l.Explore, l.learn)
	} else {
		t, err = l.Step(ctx, l.Explore)
	}
	if err != nil {
		return err
	}
	l.Replay.Add(t)
	l.watch.observe(t)
	if l.settings.NormalizeReward {
		l.rewards.observe(t)
	}
	for i := range t.Results {
		if l.EndEpisode != nil && t.Results[i].Done() {
			l.EndEpisode(i)
		}
	}
	return nil
}

// catchUp makes the updates that are due by the end of the iteration.
func (l *Learner) catchUp() {
	s := &l.settings
	from := max(l.learned, s.LearningStarts)
	if l.until <= from || l.Replay.Len() == 0 {
		return
	}
	rounds := l.until/s.TrainFreq - from/s.TrainFreq
	l.learned = l.until
	l.Report.Add("charts/learning_rate", l.LearningRate)
	for i := 0; i < rounds*s.GradientSteps && l.err == nil; i++ {
		l.Replay.Sample(&l.Batch, s.BatchSize, s.NSteps, s.Gamma)
		if s.NormalizeReward {
			kernel.Scale(l.Batch.Rewards, float32(1/l.rewards.unit()))
		}
		l.err = l.Learn()
	}
}
