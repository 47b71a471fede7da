package envs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The keys of a goal env's Dict observation: what it has reached, and what it is asked to.
const (
	AchievedGoal = "achieved_goal"
	DesiredGoal  = "desired_goal"
)

// GoalEnv is an [Env] that can judge a step by another goal than the one it had,
// as hindsight needs. Its observation is a Dict with [AchievedGoal] and [DesiredGoal].
type GoalEnv interface {
	// ComputeReward returns the reward of a step that led to one goal while another
	// was desired, and whether that ends the task. It must depend on nothing else,
	// and change nothing. Each goal is its leaves end to end, valid only during the call.
	ComputeReward(achieved, desired []float64) (reward float64, terminated bool)
}

// Goals are pairs of goals, a row for each, and what an env makes of them.
type Goals struct {
	Achieved, Desired []float64
	// Infos is empty, or has the [Step.GoalInfo] of the step that achieved each goal.
	Infos [][]byte
	// A reward is NaN if the env needs the pair's info, and that is empty.
	Rewards    []float64
	Terminated []bool
}

// GoalVector is a [Vector] that may hold goal envs. Get it by [AsGoalVector].
type GoalVector interface {
	// CheckGoals returns a [NoGoalsError] if the envs cannot compute rewards.
	CheckGoals() error
	// ComputeRewards fills in Rewards and Terminated. Call it between steps. After
	// a [NoGoalsError] or [ErrRestarting], the envs can still be stepped.
	ComputeRewards(ctx context.Context, goals *Goals) error
}

// NoGoalsError says what an env lacks to be a goal env.
type NoGoalsError string

func (e NoGoalsError) Error() string { return string(e) }

// ErrRestarting means that an env has failed, and that it is replaced before it is next needed.
var ErrRestarting = errors.New("an env has failed, and awaits its restart")

// AsGoalVector returns v, or the Vector that its Unwrap method leads to, if that
// holds goal envs. Any error is a [NoGoalsError].
func AsGoalVector(v Vector) (GoalVector, error) {
	if _, _, err := v.Spec().Goals(); err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case GoalVector:
		if err := v.CheckGoals(); err != nil {
			return nil, err
		}
		return v, nil
	case interface{ Unwrap() Vector }:
		return AsGoalVector(v.Unwrap())
	}
	return nil, NoGoalsError(fmt.Sprintf("%T is no envs.GoalVector, and has no Unwrap method that leads to one", v))
}

// HasGoals reports whether the observation has the keys of a goal env.
func (s Spec) HasGoals() bool {
	return slices.Contains(s.Observation.Keys, AchievedGoal) && slices.Contains(s.Observation.Keys, DesiredGoal)
}

// Goals returns the spaces of the two goals, or a [NoGoalsError] unless one can stand in for the other.
func (s Spec) Goals() (achieved, desired Space, err error) {
	refuse := func(format string, args ...any) (Space, Space, error) {
		return Space{}, Space{}, NoGoalsError(fmt.Sprintf(format, args...))
	}
	dict := s.Observation
	if dict.Kind != KindDict {
		return refuse("its observation is a %s, and not a Dict with the keys %s and %s", dict.Kind, AchievedGoal, DesiredGoal)
	}
	missing := slices.DeleteFunc([]string{AchievedGoal, DesiredGoal}, func(key string) bool { return slices.Contains(dict.Keys, key) })
	if len(missing) > 0 {
		return refuse("its observation lacks %s; the keys are: %s", strings.Join(missing, " and "), strings.Join(dict.Keys, ", "))
	}
	achieved, desired = dict.Parts[slices.Index(dict.Keys, AchievedGoal)], dict.Parts[slices.Index(dict.Keys, DesiredGoal)]
	switch {
	case s.FrameStack > 0:
		return refuse("frame_stack stacks its goals too")
	case !slices.EqualFunc(achieved.Leaves(), desired.Leaves(), alike):
		return refuse("its goals differ in shape or kind: %s is %v, but %s is %v", AchievedGoal, achieved, DesiredGoal, desired)
	case achieved.Size() == 0:
		return refuse("its goals are empty")
	}
	return achieved, desired, nil
}

// alike lets two Boxes differ in their bounds and in the precision of their floats.
func alike(a, b Leaf) bool {
	if a.Path != b.Path || a.Kind != b.Kind || !slices.Equal(a.Shape, b.Shape) || a.IsImage() != b.IsImage() {
		return false
	}
	if a.Kind == KindBox {
		return a.DType == b.DType || strings.HasPrefix(a.DType, "float") && strings.HasPrefix(b.DType, "float")
	}
	for i := range a.Size() {
		if a.Low.At(i) != b.Low.At(i) || a.High.At(i) != b.High.At(i) {
			return false
		}
	}
	return true
}

// goalEnv returns the first env as a [GoalEnv], or nil. One from package typed holds it inside.
func (v *vector) goalEnv() GoalEnv {
	if outer, ok := v.envs[0].(interface{ GoalEnv() GoalEnv }); ok {
		return outer.GoalEnv()
	}
	env, _ := v.envs[0].(GoalEnv)
	return env
}

func (v *vector) CheckGoals() error {
	if v.goalEnv() == nil {
		return NoGoalsError("it has no method ComputeReward(achieved, desired []float64) (float64, bool), as in envs.GoalEnv")
	}
	return nil
}

// ComputeRewards undoes any change that ComputeReward makes to the env, since that env trains.
func (v snapshotVector) ComputeRewards(ctx context.Context, g *Goals) error {
	env := v.envs[0].(Snapshotter)
	snapshot, err := env.Snapshot()
	if err != nil {
		return err
	}
	return cmp.Or(v.vector.ComputeRewards(ctx, g), env.Restore(snapshot))
}

func (v *vector) ComputeRewards(ctx context.Context, g *Goals) error {
	space, _, err := v.spec.Goals()
	if err != nil {
		return err
	}
	env, size := v.goalEnv(), space.Size()
	if env == nil {
		return v.CheckGoals()
	}
	if len(g.Achieved) != len(g.Desired) || len(g.Achieved)%size != 0 {
		return fmt.Errorf("got %d achieved and %d desired values, for goals of %d each", len(g.Achieved), len(g.Desired), size)
	}
	g.Rewards, g.Terminated = g.Rewards[:0], g.Terminated[:0]
	for at := 0; at < len(g.Achieved); at += size {
		reward, terminated := env.ComputeReward(g.Achieved[at:at+size:at+size], g.Desired[at:at+size:at+size])
		if !(math.Abs(reward) <= math.MaxFloat32) {
			return NoGoalsError(fmt.Sprintf("ComputeReward gave %v; it must be finite, also where the two goals are equal", reward))
		}
		g.Rewards, g.Terminated = append(g.Rewards, reward), append(g.Terminated, terminated)
	}
	return ctx.Err()
}
