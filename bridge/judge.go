package bridge

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// trialEpisodes is how many goals a judge is tried under. Two may be too close to tell apart.
const trialEpisodes = 8

// judge is the copy of a goal env that computes rewards for hindsight. It has a worker
// of its own and never steps, since compute_reward and compute_terminated may change an env.
type judge struct {
	*Vector // nil if no such copy can be opened

	tried, triedWithInfo bool
}

// openJudge returns a judge without a copy if the env allows no more copies. It fails only if ctx ends.
func (v *Vector) openJudge(ctx context.Context) (*judge, error) {
	if v.opts.NoExtraCopy || v.opened.Versions["go"] != "" { // a Go server protects its envs itself
		return new(judge), nil
	}
	opts := v.opts
	opts.Envs, opts.Restart, opts.Seeds = 1, nil, opts.Seeds[:min(len(opts.Seeds), 1)]
	if opts.FirstIndex != nil {
		opts.FirstIndex = new(*opts.FirstIndex + v.Len() + 1) // the number before is that of a run's evaluation env
	}
	w := &worker{url: v.workers[0].url, to: 1, encoder: wire.NewEncoder(), decoder: wire.NewDecoder()}
	extra := &Vector{opts: opts, connect: v.connect, workers: []*worker{w}}
	replies, err := extra.startAll(ctx)
	if err == nil {
		err = extra.adopt(replies)
	}
	if err == nil {
		_, err = extra.Reset(ctx, envs.Seeds(0, "judge", extra.Len()))
	}
	if err != nil {
		if _ = extra.Close(); ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return new(judge), nil
	}
	return &judge{Vector: extra}, nil
}

func (j *judge) close() error {
	if j == nil || j.Vector == nil {
		return nil
	}
	return j.Close()
}

// computeRewards answers at the curriculum level of the envs that train.
func (j *judge) computeRewards(ctx context.Context, codec *wire.GoalCodec, g *envs.Goals, trainingStep *int) error {
	if trainingStep != nil && (j.trainingStep == nil || *j.trainingStep != *trainingStep) {
		if err := j.SetTrainingStep(ctx, *trainingStep); err != nil {
			return err
		}
	}
	var info []byte
	if i := slices.IndexFunc(g.Infos, func(info []byte) bool { return len(info) > 0 }); i >= 0 {
		info = g.Infos[i]
	}
	if !j.tried || info != nil && !j.triedWithInfo {
		if err := j.try(ctx, codec, info); err != nil {
			return err
		}
		j.tried, j.triedWithInfo = true, info != nil
	}
	return j.workers[0].computeRewards(ctx, codec, g, j.opts.StepTimeout, false)
}

// try returns an [envs.NoGoalsError] if the answers do not follow from the goals that the env is
// asked about. It begins several episodes, and in each asks again about the goals of those before.
func (j *judge) try(ctx context.Context, codec *wire.GoalCodec, info []byte) error {
	var g envs.Goals
	for episode := range uint64(trialEpisodes) {
		first, err := j.Reset(ctx, envs.Seeds(episode, "judge", j.Len()))
		if err != nil {
			return err
		}
		achieved, desired := goalIn(j.spec, first[0], envs.AchievedGoal), goalIn(j.spec, first[0], envs.DesiredGoal)
		g.Achieved, g.Desired = slices.Concat(g.Achieved, achieved, achieved, desired, desired), slices.Concat(g.Desired, desired, achieved, desired, achieved)
		g.Infos = append(g.Infos, info, info, info, info)
		rewards, terminated := slices.Clone(g.Rewards), slices.Clone(g.Terminated)
		if err := j.workers[0].computeRewards(ctx, codec, &g, j.opts.StepTimeout, false); err != nil {
			return err
		}
		for i, before := range rewards {
			if !sameReward(g.Rewards[i], before) {
				return envs.NoGoalsError("its compute_reward " + changesWithGoal)
			} else if g.Terminated[i] != terminated[i] {
				return envs.NoGoalsError("its compute_terminated " + changesWithGoal)
			}
		}
	}
	// Without an info, rewards that are all equal may only mean that episodes begin near their goals.
	varies := slices.ContainsFunc(g.Rewards, func(reward float64) bool { return !sameReward(reward, g.Rewards[0]) })
	if ignoresDesired(g.Rewards) && (varies || info != nil && ignoresDesired(g.Terminated) && !slices.Equal(g.Achieved, g.Desired)) {
		return envs.NoGoalsError("its compute_reward gives the same reward whatever desired_goal it is given; it must not read the goal from the env or from info")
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
