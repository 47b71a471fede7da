package bridge

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// trialEpisodes is how many goals a reward env is tested with. Two may be too close to tell apart.
const trialEpisodes = 8

// rewardEnv is the copy of a goal env that computes rewards for hindsight. It has a worker
// of its own and never steps, since compute_reward and compute_terminated may change an env.
type rewardEnv struct {
	*vector // nil if no such copy can be opened

	tried, triedWithInfo bool
}

// openRewardEnv returns a rewardEnv without a copy if the env allows no more copies. It fails only if ctx ends.
func (v *vector) openRewardEnv(ctx context.Context) (*rewardEnv, error) {
	if v.opts.NoExtraCopy || v.opened.Versions["go"] != "" { // A Go server protects its envs itself.
		return new(rewardEnv), nil
	}
	opts := v.opts.oneCopy()
	if opts.Restart, opts.seldomAsked = nil, true; opts.FirstIndex != nil {
		opts.FirstIndex = new(*opts.FirstIndex + v.Len() + 1) // The index before this one is that of a run's evaluation env.
	}
	extra, err := openWorkers(ctx, opts, 1)
	if err != nil {
		return new(rewardEnv), ctx.Err()
	}
	if _, err = extra.Reset(ctx, envs.Seeds(0, "judge", extra.Len())); err != nil {
		_ = extra.Close()
		return new(rewardEnv), ctx.Err()
	}
	return &rewardEnv{vector: extra}, nil
}

func (r *rewardEnv) close() error {
	if r == nil || r.vector == nil {
		return nil
	}
	return r.Close()
}

// computeRewards answers at the curriculum level of the envs that train.
func (r *rewardEnv) computeRewards(ctx context.Context, codec *wire.GoalCodec, g *goalenv.Pairs, trainingStep *int) error {
	if trainingStep != nil && (r.trainingStep == nil || *r.trainingStep != *trainingStep) {
		if err := r.SetTrainingStep(ctx, *trainingStep); err != nil {
			return err
		}
	}
	var info []byte
	if i := slices.IndexFunc(g.Infos, func(info []byte) bool { return len(info) > 0 }); i >= 0 {
		info = g.Infos[i]
	}
	if !r.tried || info != nil && !r.triedWithInfo {
		if err := r.try(ctx, codec, info); err != nil {
			return err
		}
		r.tried, r.triedWithInfo = true, info != nil
	}
	return r.workers[0].computeRewards(ctx, codec, g, r.opts.StepTimeout, false)
}

// try returns a [goalenv.NoGoalsError] if the answers do not follow from the goals that the env is
// asked about. It begins several episodes, and in each asks again about the goals of those before.
func (r *rewardEnv) try(ctx context.Context, codec *wire.GoalCodec, info []byte) error {
	var g goalenv.Pairs
	for episode := range uint64(trialEpisodes) {
		first, err := r.Reset(ctx, envs.Seeds(episode, "judge", r.Len()))
		if err != nil {
			return err
		}
		achieved, desired := goalIn(r.spec, first[0], goalenv.AchievedGoal), goalIn(r.spec, first[0], goalenv.DesiredGoal)
		g.Achieved, g.Desired = slices.Concat(g.Achieved, achieved, achieved, desired, desired), slices.Concat(g.Desired, desired, achieved, desired, achieved)
		g.Infos = append(g.Infos, info, info, info, info)
		rewards, terminated := slices.Clone(g.Rewards), slices.Clone(g.Terminated)
		if err := r.workers[0].computeRewards(ctx, codec, &g, r.opts.StepTimeout, false); err != nil {
			return err
		}
		for i, before := range rewards {
			if !sameReward(g.Rewards[i], before) {
				return goalenv.NoGoalsError("its compute_reward " + changesWithGoal)
			} else if g.Terminated[i] != terminated[i] {
				return goalenv.NoGoalsError("its compute_terminated " + changesWithGoal)
			}
		}
	}
	// Without an info, rewards that are all equal may only mean that episodes begin near their goals.
	varies := slices.ContainsFunc(g.Rewards, func(reward float64) bool { return !sameReward(reward, g.Rewards[0]) })
	if ignoresDesired(g.Rewards) && (varies || info != nil && ignoresDesired(g.Terminated) && !slices.Equal(g.Achieved, g.Desired)) {
		return goalenv.NoGoalsError("its compute_reward gives the same reward whatever desired_goal it is given; it must not read the goal from the env or from info")
	}
	return nil
}

const changesWithGoal = "answers differently for the same pair of goals once the env has another goal; it must depend on its arguments alone"

// ignoresDesired takes the answers to a trial, in which each two neighbours differ only in the desired goal.
func ignoresDesired[T comparable](answers []T) bool {
	for pair := range slices.Chunk(answers, 2) {
		if pair[0] != pair[1] {
			return false
		}
	}
	return true
}

// sameReward allows for rounding, which may differ with the size of a batch. Unknown rewards count as the same.
func sameReward(a, b float64) bool { return !(math.Abs(a-b) > 1e-3*math.Abs(b)) }

// goalIn returns the values of one key of an observation.
func goalIn(spec envs.Spec, obs envs.Observation, key string) (goal []float64) {
	for _, leaf := range spec.Observation.Leaves() {
		switch {
		case !strings.HasPrefix(leaf.Path, "["+strconv.Quote(key)+"]"):
		case leaf.IsImage():
			for _, pixel := range obs.Pixels[leaf.Offset:][:leaf.Size()] {
				goal = append(goal, float64(pixel))
			}
		default:
			goal = append(goal, obs.Values[leaf.Offset:][:leaf.Size()]...)
		}
	}
	return goal
}
