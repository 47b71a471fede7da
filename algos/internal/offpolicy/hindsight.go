package offpolicy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
)

// hindsight is the loop's part of her. None of it is in a checkpoint.
type hindsight struct {
	*algos.Hindsight        // nil while it is off
	note             string // for the next report
	announced        bool
}

// startHindsight turns it on if the settings ask for that, and under auto if the env suits.
func (l *Learner) startHindsight(spec envs.Spec) (err error) {
	s, auto := &l.settings, l.settings.HER == nil
	switch {
	case !slices.Contains([]string{"", "future", "final", "episode"}, s.GoalSelectionStrategy):
		return fmt.Errorf("goal_selection_strategy is %s; it must be one of future, final, episode", s.GoalSelectionStrategy)
	case auto && (s.NSampledGoal == 0 || !spec.HasGoals()), !auto && !*s.HER:
		return nil
	case s.NSampledGoal == 0:
		return errors.New("her needs an n_sampled_goal of 1 or more; 4 is usual")
	}
	l.her.Hindsight, err = algos.NewHindsight(l.Replay, *s)
	return l.withoutHindsight(err)
}

// withoutHindsight lets a run under her=auto go on if err says that the env does not suit.
func (l *Learner) withoutHindsight(err error) error {
	lack, ok := errors.AsType[envs.NoGoalsError](err)
	switch {
	case !ok:
		return err
	case l.settings.HER != nil:
		return fmt.Errorf("her does not suit this env: %w; fix that, or set her=false", lack)
	}
	l.her = hindsight{note: fmt.Sprint("the env has goals, but her=auto leaves hindsight off: ", lack)}
	return nil
}

// prepare draws the batches of the updates that are due, if hindsight is on.
func (l *Learner) prepare(ctx context.Context) (err error) {
	if l.her.Hindsight == nil || l.Replay.Len() == 0 {
		return nil
	}
	if err = l.her.Try(ctx); err == nil && !l.her.announced && l.settings.HER == nil {
		l.her.note = "the env has goals and computes their rewards, so her=auto turns hindsight on; her=false turns it off"
		l.her.announced = true
	}
	var rewards []float64
	if err == nil {
		rewards, err = l.her.Draw(ctx, l.updatesDue())
	}
	// A sparse env may have paid nothing else.
	for _, reward := range rewards {
		l.observeReward(reward)
	}
	if errors.Is(err, envs.ErrRestarting) {
		return nil // there are no batches until the next step has replaced the env
	}
	return l.withoutHindsight(err)
}

// sample fills the batch, unless hindsight has none ready.
func (l *Learner) sample() bool {
	if l.her.Hindsight != nil {
		return l.her.Sample(&l.Batch)
	}
	l.err = l.Replay.Sample(&l.Batch, l.settings.BatchSize, l.settings.NSteps, l.settings.Gamma)
	return l.err == nil
}
