// Package goalenv asks goal-conditioned envs for the rewards of other goals, as hindsight needs.
package goalenv

import "github.com/gymbridge/gymbridge/envs"

// The keys of a goal env's observation.
const (
	AchievedGoal = envs.AchievedGoal
	DesiredGoal  = envs.DesiredGoal
)

type (
	// Pairs are pairs of goals.
	Pairs = envs.Goals
	// Vector computes rewards.
	Vector = envs.GoalVector
	// NoGoalsError says what an env lacks.
	NoGoalsError = envs.NoGoalsError
)

// ErrRestarting means that an env has failed.
var ErrRestarting = envs.ErrRestarting

// Of returns what computes the rewards of v.
func Of(v envs.Vector) (Vector, error) { return envs.AsGoalVector(v) }

// HasGoals reports whether the observation has the keys of a goal env.
func HasGoals(s envs.Spec) bool { return s.HasGoals() }

// Native returns what computes the rewards of a vector of Go envs.
func Native(v envs.Vector) Vector { return v.(Vector) }

// Spaces returns the spaces of the two goals.
func Spaces(s envs.Spec) (achieved, desired envs.Space, err error) { return s.Goals() }
