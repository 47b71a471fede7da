// Package envs defines Gymnasium's interfaces for Go: spaces, single
// environments ([Env]) and vectorized environments ([Vector]).
//
// Observations and actions are in the env's own units. Package agent does the
// one-hot encoding, normalization and action scaling.
package envs

import (
	"context"
	"image"
)

// Spec describes an environment.
type Spec struct {
	// ID and Args are what opens the env again. [MakeVector] fills them in.
	ID   string `json:"id"`
	Args Args   `json:"args,omitempty"`
	// Numbered says that each copy got its number in place of "{index}" in Args.
	Numbered bool `json:"numbered,omitempty"`
	// Wrappers lie around a Python env, innermost first, and each of its resets gets ResetOptions.
	Wrappers     []Wrapper `json:"wrappers,omitempty"`
	ResetOptions Args      `json:"reset_options,omitempty"`
	// FrameStack, if not 0, is how many of the env's latest observations make one,
	// oldest first, on a new first axis of each leaf.
	FrameStack int `json:"frame_stack,omitempty"`
	// FramePadding, if set, fills the frames from before an episode's start, in place of copies of its
	// first observation. It has one value for all, or one for each element of a frame, leaf after leaf.
	FramePadding []float64 `json:"frame_padding,omitempty"`
	// MaskSource is where action masks come from, if not from a Python env's info
	// or a Go env's [Observation.Mask]: [MaskFromMethod] or [MaskFromObservation].
	MaskSource string `json:"mask_source,omitempty"`
	// TaskSeed fixed what a Python env's constructor drew at random.
	TaskSeed int `json:"task_seed,omitempty"`
	// SeedRange, if not 0, is the number of seeds that the env takes, from 0 on.
	SeedRange int `json:"seed_range,omitempty"`

	Observation Space `json:"observation"`
	Action      Space `json:"action"`

	// Agents lists the agents of a [Game], and is empty for any other env.
	Agents []Agent `json:"agents,omitempty"`
	// State is the space of a game's global state, if it has one.
	State *Space `json:"state,omitempty"`
	// TurnBased says that a game's agents act one at a time. A vector fills it in.
	TurnBased bool `json:"turn_based,omitempty"`
	// OpenEnded says that agents may join a Python game which are not among its Agents.
	OpenEnded bool `json:"open_ended,omitempty"`

	// ActionOver, if set, is the key of a [Set]. The action is then Discrete, with k choices
	// for each slot of that set: action k·j + m is option m of entity j.
	ActionOver string `json:"action_over,omitempty"`
	// MaxSteps is where a [Vector] truncates an episode; 0 means never.
	MaxSteps int `json:"max_steps,omitempty"`
	// RewardThreshold is the return at which the task counts as solved, if any.
	RewardThreshold *float64 `json:"reward_threshold,omitempty"`
	// Atari is the preprocessing of an Atari game, and nil for any other env.
	Atari *Atari `json:"atari,omitempty"`
	// RenderFPS is the steps in a second of video, or 0 if the env does not say.
	// It is not stored with a policy.
	RenderFPS float64 `json:"-"`
}

// Wrapper is a Gymnasium wrapper, named as module:Name or file.py:Name, with its keyword arguments.
type Wrapper struct {
	Name string `json:"name" msgpack:"name"`
	Args Args   `json:"args,omitempty" msgpack:"args"`
}

// Observation is one value of an observation space, its leaves laid end to
// end in row-major order (see [Space.Leaves]).
type Observation struct {
	// Values holds every leaf but the images.
	Values []float64
	// Pixels holds the images (see [Space.IsImage]).
	Pixels []uint8
	// Mask tells which discrete actions are allowed now: it has an entry for each
	// of the action's [Space.Options]. Nil allows all.
	Mask []bool
}

// CopyFrom makes o a deep copy of src, in the memory that o has.
func (o *Observation) CopyFrom(src Observation) {
	o.Values = append(o.Values[:0], src.Values...)
	o.Pixels = append(o.Pixels[:0], src.Pixels...)
	o.Mask = append(o.Mask[:0], src.Mask...)
	if src.Mask == nil {
		o.Mask = nil
	}
}

// Step is what one action led to.
type Step struct {
	// Observation follows the action, also when that ended the episode.
	Observation Observation
	Reward      float64
	// Terminated means that the task ended, so no reward can follow. Truncated
	// means that the episode was cut short. Both can be true.
	Terminated, Truncated bool
	// Info holds optional measurements, which are logged per episode.
	Info map[string]float64
	// GoalInfo is the packed info of a Python env whose compute_reward may read it.
	GoalInfo []byte
}

// Done reports whether the episode ended.
func (s *Step) Done() bool { return s.Terminated || s.Truncated }

// Env is one environment written in Go. It owns the slices and the map that it
// returns and may reuse them on its next call. It need not count steps: a
// [Vector] enforces [Spec.MaxSteps]. An Env that is an [io.Closer] is closed
// with its Vector.
type Env interface {
	Spec() Spec
	// Seed restarts the env's random stream. Resets continue that stream.
	Seed(seed uint64)
	Reset() (Observation, error)
	// Step takes the elements of one action: for Discrete, the choice itself.
	// The slice is valid only during the call.
	Step(action []float64) (Step, error)
}

// Snapshotter is an [Env] or [Vector] that can save its whole state, random
// stream included. It makes a resumed run exact.
type Snapshotter interface {
	Snapshot() ([]byte, error)
	Restore(snapshot []byte) error
}

// Drawer is an [Env] that can draw its state.
type Drawer interface {
	Draw() image.Image
}

// Curriculum is an [Env] that changes as training goes on. A run tells it the
// steps taken so far before each iteration.
type Curriculum interface {
	SetTrainingStep(step int)
}

// GoalEnv is an [Env] that can judge a step by another goal than the one it had, as
// hindsight needs. Its observation is a Dict with the keys achieved_goal and desired_goal.
type GoalEnv interface {
	// ComputeReward returns the reward of a step that led to one goal while another
	// was desired, and whether that ends the task. It must depend on nothing else,
	// and change nothing. Each goal is its leaves end to end, valid only during the call.
	ComputeReward(achieved, desired []float64) (reward float64, terminated bool)
}

// Result is one env's part of a [Vector] step.
type Result struct {
	Step
	// Next is the observation to act on: Step.Observation, or the first of a
	// new episode if this one ended.
	Next Observation
	// Skipped means that the env did not take the action: it failed and was
	// replaced, or it spent this step on a reset. There is nothing to learn from.
	// The step is truncated, and any episode under way is cut off before it.
	Skipped bool
}

// Skip makes r a skipped step, after which an episode begins with first.
func (r *Result) Skip(first Observation) {
	r.CopyFrom(Step{Observation: first, Truncated: true})
	r.Next, r.Skipped = r.Observation, true
}

// Vector steps several copies of an environment together, and resets each on
// the step that ends its episode. All that it returns has passed a [Checker],
// belongs to the Vector, and is valid until its next call. It is not safe for
// concurrent use. After an error from Reset or Step, only Close is of use.
type Vector interface {
	Spec() Spec
	// Len returns the number of envs.
	Len() int
	// Reset starts new episodes. It takes a seed for each env, or nil to
	// continue their random streams.
	Reset(ctx context.Context, seeds []uint64) ([]Observation, error)
	// Step takes the actions of all envs, laid end to end, and leaves them unchanged.
	Step(ctx context.Context, actions []float64) ([]Result, error)
	Close() error
}

// Renderer is a [Vector] that can show its first env.
type Renderer interface {
	Render(ctx context.Context) (image.Image, error)
}
