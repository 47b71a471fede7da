package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// CheckGoals implements [goalenv.Vector].
func (v *vector) CheckGoals() error {
	if _, _, err := goalenv.Spaces(v.spec); err != nil || v.workers[0].takes(wire.TypeComputeReward) {
		return err
	}
	unknown := fmt.Sprintf("%s does not know the request %s; upgrade gymbridge there", v.workers[0], wire.TypeComputeReward)
	return goalenv.NoGoalsError(cmp.Or(v.opened.GoalsLack, unknown))
}

// ComputeRewards implements [goalenv.Vector]. Its first call opens one more copy of
// the env to answer. If the env allows no more copies, the first one answers.
func (v *vector) ComputeRewards(ctx context.Context, g *goalenv.Pairs) error {
	codec, err := wire.NewGoalCodec(v.spec)
	if err != nil || !v.workers[0].takes(wire.TypeComputeReward) {
		return v.CheckGoals()
	}
	if err := cmp.Or(g.Prepare(codec.Size()), usable(ctx, v.workers)); err != nil {
		return err
	}
	if v.rewardEnv == nil {
		rewardEnv, err := v.openRewardEnv(ctx)
		if err != nil {
			return err
		}
		v.rewardEnv = rewardEnv
	}
	if v.rewardEnv.vector == nil {
		return v.askFirstEnv(ctx, codec, g)
	}
	err = v.rewardEnv.computeRewards(ctx, codec, g, v.trainingStep)
	if lack, lacks := errors.AsType[goalenv.NoGoalsError](err); lacks {
		return lack
	} else if err == nil {
		return nil
	}
	_ = v.rewardEnv.close() // Its failure is known already.
	if v.rewardEnv = nil; v.opts.Restart != nil && ctx.Err() == nil && v.opts.Restart(err) {
		return goalenv.ErrRestarting
	}
	return err
}

// askFirstEnv has an env that trains compute the rewards.
func (v *vector) askFirstEnv(ctx context.Context, codec *wire.GoalCodec, g *goalenv.Pairs) error {
	w := v.workers[0]
	err := w.computeRewards(ctx, codec, g, v.opts.StepTimeout, true)
	switch lack, lacks := errors.AsType[goalenv.NoGoalsError](err); {
	case err == nil:
		return nil
	case lacks:
		return lack
	case v.opts.Restart == nil || ctx.Err() != nil:
		return markBroken(v.workers, err)
	}
	w.failure = err // The next step reports the failure, so that the episodes are truncated.
	return goalenv.ErrRestarting
}

func (w *worker) computeRewards(ctx context.Context, codec *wire.GoalCodec, g *goalenv.Pairs, timeout time.Duration, training bool) error {
	g.Rewards, g.Terminated, w.pairs.Training = g.Rewards[:0], g.Terminated[:0], training
	for len(g.Rewards)*codec.Size() < len(g.Achieved) {
		n := codec.WritePairs(&w.pairs, g, len(g.Rewards))
		var reply wire.GoalRewards
		if err := w.call(ctx, wire.TypeComputeReward, &w.pairs, &reply, timeout); err != nil {
			return err
		}
		if err := reply.AppendTo(g, n); err != nil {
			return fmt.Errorf("%senv %d, %s: %w", w.origin(), w.from, wire.TypeComputeReward, err)
		}
	}
	return nil
}
