package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// ComputeRewards implements [envs.GoalVector]. It always asks the first env, so
// that the number of workers changes no result.
func (v *Vector) ComputeRewards(ctx context.Context, g *envs.Goals) error {
	codec, err := wire.NewGoalCodec(v.spec)
	if err != nil || !slices.Contains(v.opened.Requests, wire.TypeComputeReward) {
		return v.CheckGoals()
	}
	if len(g.Achieved) != len(g.Desired) || len(g.Achieved)%codec.Size != 0 {
		return fmt.Errorf("got %d achieved and %d desired values, for goals of %d each", len(g.Achieved), len(g.Desired), codec.Size)
	}
	if err := usable(ctx, v.workers); err != nil {
		return err
	}
	w := v.workers[0]
	err = w.computeRewards(ctx, codec, g, v.opts)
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

func (w *worker) computeRewards(ctx context.Context, codec *wire.GoalCodec, g *envs.Goals, opts Options) error {
	g.Rewards, g.Terminated = g.Rewards[:0], g.Terminated[:0]
	for lo, hi := 0, 0; hi < len(g.Achieved); lo = hi {
		hi = min(lo+codec.MostPairs()*codec.Size, len(g.Achieved))
		codec.WritePairs(&w.pairs, g.Achieved[lo:hi], g.Desired[lo:hi])
		var reply wire.GoalRewards
		if err := w.call(ctx, wire.TypeComputeReward, &w.pairs, &reply, opts.StepTimeout); err != nil {
			return err
		}
		if err := reply.AppendTo(g, (hi-lo)/codec.Size); err != nil {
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
