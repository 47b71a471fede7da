package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// CheckGoals implements [envs.GoalVector].
func (v *Vector) CheckGoals() error {
	switch _, _, err := v.spec.Goals(); {
	case err != nil || slices.Contains(v.opened.Requests, wire.TypeComputeReward):
		return err
	case v.opened.GoalsLack != "":
		return envs.NoGoalsError(v.opened.GoalsLack)
	}
	return envs.NoGoalsError(fmt.Sprintf("%s does not know the request %s; upgrade gymbridge there", v.workers[0], wire.TypeComputeReward))
}

// ComputeRewards implements [envs.GoalVector]. Its first call opens one more copy of
// the env to answer. If the env allows no more copies, the first one answers.
func (v *Vector) ComputeRewards(ctx context.Context, g *envs.Goals) error {
	codec, err := wire.NewGoalCodec(v.spec)
	if err != nil || !slices.Contains(v.opened.Requests, wire.TypeComputeReward) {
		return v.CheckGoals()
	}
	if len(g.Achieved) != len(g.Desired) || len(g.Achieved)%codec.Size != 0 {
		return fmt.Errorf("got %d achieved and %d desired values, for goals of %d each", len(g.Achieved), len(g.Desired), codec.Size)
	}
	if len(g.Infos) > 0 && len(g.Infos) != len(g.Achieved)/codec.Size {
		return fmt.Errorf("got %d infos for %d pairs of goals", len(g.Infos), len(g.Achieved)/codec.Size)
	}
	if err := usable(ctx, v.workers); err != nil {
		return err
	}
	if v.judge == nil {
		if v.judge, err = v.openJudge(ctx); err != nil {
			return err
		}
	}
	if v.judge.Vector == nil {
		return v.askFirstEnv(ctx, codec, g)
	}
	err = v.judge.computeRewards(ctx, codec, g, v.trainingStep)
	if lack, lacks := errors.AsType[envs.NoGoalsError](err); lacks {
		return lack
	} else if err == nil {
		return nil
	}
	_ = v.judge.close() // it has failed already
	if v.judge = nil; v.opts.Restart != nil && ctx.Err() == nil && v.opts.Restart(err) {
		return envs.ErrRestarting
	}
	return err
}

// askFirstEnv has an env that trains compute the rewards.
func (v *Vector) askFirstEnv(ctx context.Context, codec *wire.GoalCodec, g *envs.Goals) error {
	w := v.workers[0]
	err := w.computeRewards(ctx, codec, g, v.opts.StepTimeout, true)
	switch lack, lacks := errors.AsType[envs.NoGoalsError](err); {
	case err == nil:
		return nil
	case lacks:
		return lack
	case v.opts.Restart == nil || ctx.Err() != nil:
		return spoil(v.workers, err)
	}
	w.failure = err // the next step fails in its place, and so cuts the episodes off
	return envs.ErrRestarting
}

func (w *worker) computeRewards(ctx context.Context, codec *wire.GoalCodec, g *envs.Goals, timeout time.Duration, training bool) error {
	g.Rewards, g.Terminated, w.pairs.Training = g.Rewards[:0], g.Terminated[:0], training
	for len(g.Rewards)*codec.Size < len(g.Achieved) {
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

// announceGoals tells a client whether the envs compute rewards, if their observation has goals.
func (s *session) announceGoals(reply *wire.Opened) {
	if _, err := envs.AsGoalVector(s.vector); err == nil {
		reply.Requests = append(reply.Requests, wire.TypeComputeReward)
	} else if s.vector.Spec().HasGoals() {
		reply.GoalsLack = err.Error()
	}
}

func (s *session) computeRewards(ctx context.Context) ([]byte, error) {
	var request wire.GoalPairs
	if err := s.decoder.Body(&request); err != nil {
		return nil, err
	}
	codec, err := wire.NewGoalCodec(s.vector.Spec())
	if err != nil {
		return nil, err
	}
	var goals envs.Goals
	if err := codec.ReadPairs(&goals, request); err != nil {
		return nil, err
	}
	if err := s.vector.(envs.GoalVector).ComputeRewards(ctx, &goals); err != nil {
		if lack, ok := errors.AsType[envs.NoGoalsError](err); ok {
			return s.encoder.Message(wire.TypeComputeReward, wire.GoalRewards{Lacks: string(lack)})
		}
		return nil, err
	}
	return s.encoder.Message(wire.TypeComputeReward, wire.NewGoalRewards(&goals))
}
