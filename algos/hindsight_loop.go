package algos

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// startHindsight turns hindsight on if the settings ask for it, and under her=auto if the env suits.
func (o *OffPolicy) startHindsight() (err error) {
	if her := o.settings.HER; her == nil && !goalenv.HasGoals(o.Spec) || her != nil && !*her {
		return nil
	}
	if o.experience.acting != nil && o.settings.HER != nil {
		return errors.New("her is not supported for games; leave it out")
	}
	o.her, err = newHindsight(o)
	return o.withoutHindsight(err)
}

// withoutHindsight lets a run under her=auto go on if err says that the env does not suit.
func (o *OffPolicy) withoutHindsight(err error) error {
	lack, ok := errors.AsType[goalenv.NoGoalsError](err)
	switch {
	case !ok:
		return err
	case o.settings.HER != nil:
		return fmt.Errorf("her does not suit this env: %w; fix that, or set her=false", lack)
	}
	o.her, o.note = nil, fmt.Sprint("the env has goals, but her=auto leaves hindsight off: ", lack)
	return nil
}

// drawHindsight draws the batches of the updates that are due, if hindsight is on.
// An error interrupts the iteration, as that of a step does.
func (o *OffPolicy) drawHindsight(ctx context.Context) error {
	h := o.her
	if h == nil || o.Replay.Len() == 0 {
		return nil
	}
	err := h.try(ctx)
	if err == nil {
		if !h.announced && o.settings.HER == nil {
			h.announced, o.note = true, "the env has goals and computes their rewards, so her=auto turns hindsight on; her=false turns it off"
		}
		err = h.draw(ctx, o.updatesDue(), o.nSteps)
	}
	if err != nil {
		return o.dropHindsight(err)
	}
	for _, reward := range h.pairs.Rewards { // A sparse env may have paid nothing else.
		if !math.IsNaN(reward) {
			o.watch.LargestReward = max(o.watch.LargestReward, math.Abs(reward))
			o.Rewards.ObserveHindsight(reward)
		}
	}
	return nil
}

// dropHindsight drops the batches after an error, and returns nil if training can go on.
func (o *OffPolicy) dropHindsight(err error) error {
	o.her.clear()
	if errors.Is(err, goalenv.ErrRestarting) {
		return nil // There are no batches until the next step has replaced the env.
	}
	if err = o.withoutHindsight(err); err != nil {
		o.interrupt()
	}
	return err
}
