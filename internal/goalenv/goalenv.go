// Package goalenv asks goal-conditioned envs for the rewards of other goals, as hindsight needs.
package goalenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// The keys of a goal env's Dict observation: what it has reached, and what it is asked to.
const (
	AchievedGoal = "achieved_goal"
	DesiredGoal  = "desired_goal"
)

// Pairs are pairs of goals, a row for each, and what an env makes of them.
type Pairs struct {
	Achieved, Desired []float64
	// Infos is empty, or has the [envs.Step.GoalInfo] of the step that achieved each goal.
	Infos [][]byte
	// A reward is NaN if the env needs the pair's info, and that is empty.
	Rewards    []float64
	Terminated []bool
}

// Prepare checks that p holds whole pairs of goals of the given size, and clears its answers.
func (p *Pairs) Prepare(size int) error {
	if len(p.Achieved) != len(p.Desired) || len(p.Achieved)%size != 0 {
		return fmt.Errorf("got %d achieved and %d desired values, for goals of %d each", len(p.Achieved), len(p.Desired), size)
	}
	if len(p.Infos) > 0 && len(p.Infos) != len(p.Achieved)/size {
		return fmt.Errorf("got %d infos for %d pairs of goals", len(p.Infos), len(p.Achieved)/size)
	}
	p.Rewards, p.Terminated = p.Rewards[:0], p.Terminated[:0]
	return nil
}

// Vector computes rewards for an [envs.Vector] that may hold goal envs. Get it by [Of].
type Vector interface {
	// CheckGoals returns a [NoGoalsError] if the envs cannot compute rewards.
	CheckGoals() error
	// ComputeRewards fills in Rewards and Terminated. Call it between steps. After
	// a [NoGoalsError] or [ErrRestarting], the envs can still be stepped.
	ComputeRewards(ctx context.Context, pairs *Pairs) error
}

// NoGoalsError says what an env lacks to be a goal env.
type NoGoalsError string

func (e NoGoalsError) Error() string { return string(e) }

// ErrRestarting means that an env has failed, and that it is replaced before it is next needed.
var ErrRestarting = errors.New("an env has failed, and awaits its restart")

// Of returns what computes the rewards of v, or of the vector that its Unwrap method
// leads to. Any error is a [NoGoalsError].
func Of(v envs.Vector) (Vector, error) {
	if _, _, err := Spaces(v.Spec()); err != nil {
		return nil, err
	}
	goals := cmp.Or(vecenv.As[Vector](v), Native(v))
	if goals == nil {
		return nil, NoGoalsError(fmt.Sprintf("%T is no vector of package envs or bridge, and has no Unwrap method that leads to one", v))
	}
	if err := goals.CheckGoals(); err != nil {
		return nil, err
	}
	return goals, nil
}

// HasGoals reports whether the observation has the keys of a goal env.
func HasGoals(s envs.Spec) bool {
	return slices.Contains(s.Observation.Keys, AchievedGoal) && slices.Contains(s.Observation.Keys, DesiredGoal)
}

// Spaces returns the spaces of the two goals, or a [NoGoalsError] unless one can stand in for the other.
func Spaces(s envs.Spec) (achieved, desired envs.Space, err error) {
	refuse := func(format string, args ...any) (envs.Space, envs.Space, error) {
		return envs.Space{}, envs.Space{}, NoGoalsError(fmt.Sprintf(format, args...))
	}
	dict := s.Observation
	if dict.Kind != envs.KindDict {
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
func alike(a, b envs.Leaf) bool {
	if a.Path != b.Path || a.Kind != b.Kind || !slices.Equal(a.Shape, b.Shape) || a.IsImage() != b.IsImage() {
		return false
	}
	if a.Kind == envs.KindBox {
		return a.DType == b.DType || strings.HasPrefix(a.DType, "float") && strings.HasPrefix(b.DType, "float")
	}
	for i := range a.Size() {
		if a.Low.At(i) != b.Low.At(i) || a.High.At(i) != b.High.At(i) {
			return false
		}
	}
	return true
}

// nativeVector is a vector of package envs.
type nativeVector interface {
	envs.Vector
	FirstEnv() any
}

// native has the first of a vector's Go envs compute the rewards.
type native struct{ nativeVector }

// Native returns what computes the rewards of a vector of Go envs, or nil for any other vector.
func Native(v envs.Vector) Vector {
	if inner := vecenv.As[nativeVector](v); inner != nil {
		return native{inner}
	}
	return nil
}

func (v native) CheckGoals() error {
	if _, ok := v.FirstEnv().(envs.GoalEnv); !ok {
		return NoGoalsError("it has no method ComputeReward(achieved, desired []float64) (float64, bool), as in envs.GoalEnv")
	}
	return nil
}

func (v native) ComputeRewards(ctx context.Context, p *Pairs) (err error) {
	space, _, err := Spaces(v.Spec())
	if err = cmp.Or(err, v.CheckGoals()); err != nil {
		return err
	}
	env, size := v.FirstEnv().(envs.GoalEnv), space.Size()
	if err := p.Prepare(size); err != nil {
		return err
	}
	// This env also trains, so any change that ComputeReward makes to it is undone.
	if env, ok := env.(envs.Snapshotter); ok {
		snapshot, snapshotErr := env.Snapshot()
		if snapshotErr != nil {
			return snapshotErr
		}
		defer func() { err = cmp.Or(err, env.Restore(snapshot)) }()
	}
	for at := 0; at < len(p.Achieved); at += size {
		reward, terminated := env.ComputeReward(p.Achieved[at:at+size:at+size], p.Desired[at:at+size:at+size])
		if !(math.Abs(reward) <= math.MaxFloat32) {
			return NoGoalsError(fmt.Sprintf("ComputeReward gave %v; it must be finite, also where the two goals are equal", reward))
		}
		p.Rewards, p.Terminated = append(p.Rewards, reward), append(p.Terminated, terminated)
	}
	return ctx.Err()
}
