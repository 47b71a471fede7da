package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// Type is the first element of every message. A reply has the type of its
// request, or TypeError.
type Type string

// The types of message.
const (
	TypeOpen          Type = "open"
	TypeReset         Type = "reset"
	TypeStep          Type = "step"
	TypeRender        Type = "render"
	TypeProbe         Type = "probe"
	TypeTrace         Type = "trace"
	TypeTrainingStep  Type = "training_step"
	TypeAttributes    Type = "attributes"
	TypeComputeReward Type = "compute_reward"
	TypeOmitState     Type = "omit_state"
	TypeClose         Type = "close"
	TypeError         Type = "error"
)

var types = []Type{
	TypeStep, TypeDecide, TypeReward, TypeEnd, TypeWait, TypeStats, TypeRefused,
	TypeReset, TypeOpen, TypeRender, TypeProbe, TypeTrace, TypeTrainingStep, TypeAttributes, TypeComputeReward, TypeOmitState, TypeClose, TypeError,
}

// Open is the first request.
type Open struct {
	Protocol int            `msgpack:"protocol"`
	Env      string         `msgpack:"env"`
	Args     map[string]any `msgpack:"args"`
	Envs     int            `msgpack:"envs"`
	Render   bool           `msgpack:"render"`
	Poll     bool           `msgpack:"poll"`

	// A worker that lacks one of these features ignores its key: see [Opened.Features].
	Wrappers      []envs.Wrapper `msgpack:"wrappers,omitempty"`
	ResetOptions  map[string]any `msgpack:"reset_options,omitempty"`
	FirstIndex    *int           `msgpack:"first_index,omitempty"`
	Seeds         []uint64       `msgpack:"seeds,omitempty"`
	TaskSeed      *int           `msgpack:"task_seed,omitempty"`
	SeedRange     int            `msgpack:"seed_range,omitempty"`
	ActionOver    string         `msgpack:"action_over,omitempty"`
	ActionOptions int            `msgpack:"action_options,omitempty"`
	MaskSource    string         `msgpack:"mask_source,omitempty"`
	MultiMasks    bool           `msgpack:"multi_masks,omitempty"`
	Batch         bool           `msgpack:"batch,omitempty"`
	Evaluation    bool           `msgpack:"evaluation,omitempty"`
	GoalInfo      bool           `msgpack:"goal_info,omitempty"`
	NextStepReset bool           `msgpack:"next_step_reset,omitempty"`
	Games         bool           `msgpack:"games,omitempty"`
	Learner       bool           `msgpack:"learner,omitempty"`
}

// Opened is the reply to [Open].
type Opened struct {
	Protocol        int               `msgpack:"protocol"`
	Env             string            `msgpack:"env"`
	Args            map[string]any    `msgpack:"args"`
	Observation     []node            `msgpack:"observation"`
	Action          []node            `msgpack:"action"`
	MaxSteps        int               `msgpack:"max_steps"`
	RewardThreshold *float64          `msgpack:"reward_threshold"`
	Atari           *envs.Atari       `msgpack:"atari,omitempty"`
	RenderFPS       float64           `msgpack:"render_fps,omitempty"`
	Versions        map[string]string `msgpack:"versions"`

	// Features are the optional keys of [Open] that the worker honours, and
	// Requests the optional types of request that are of use for this env.
	Features     []string       `msgpack:"features,omitempty"`
	Requests     []Type         `msgpack:"requests,omitempty"`
	Wrappers     []envs.Wrapper `msgpack:"wrappers,omitempty"`
	ResetOptions map[string]any `msgpack:"reset_options,omitempty"`
	MaskSource   string         `msgpack:"mask_source,omitempty"`
	// Batch is the size of a vector env, which holds the copies in place of those asked for.
	Batch    int      `msgpack:"batch,omitempty"`
	Warnings []string `msgpack:"warnings,omitempty"`
	// Normalizers are the wrappers in the env that scale by running statistics.
	Normalizers []string `msgpack:"normalizers,omitempty"`
	// Drew says that the env's constructor drew random numbers that the task seed fixed.
	Drew bool `msgpack:"drew,omitempty"`
	// GoalsLack is why an env with goals in its observation has no use for [TypeComputeReward].
	GoalsLack string `msgpack:"goals_lack,omitempty"`

	// Only a game has these. Its Observation and Action are those of its first agent.
	Agents    []agent `msgpack:"agents,omitempty"`
	State     []node  `msgpack:"state,omitempty"`
	TurnBased bool    `msgpack:"turn_based,omitempty"`
	OpenEnded bool    `msgpack:"open_ended,omitempty"`
}

// Describe returns the reply that announces spec.
func Describe(spec envs.Spec, versions map[string]string) Opened {
	o := Opened{
		Protocol: Version, Env: spec.ID, Args: spec.Args,
		Observation: flatten(nil, spec.Observation), Action: flatten(nil, spec.Action),
		MaxSteps: spec.MaxSteps, RewardThreshold: spec.RewardThreshold, Atari: spec.Atari, RenderFPS: spec.RenderFPS,
		MaskSource: spec.MaskSource, Versions: versions,
	}
	o.describeGame(spec)
	return o
}

// Spec returns the valid spec that o announces.
func (o Opened) Spec() (envs.Spec, error) {
	spec := envs.Spec{
		ID: o.Env, Args: o.Args, Wrappers: slices.Clone(o.Wrappers), ResetOptions: o.ResetOptions, MaskSource: o.MaskSource,
		MaxSteps: o.MaxSteps, RewardThreshold: o.RewardThreshold, Atari: o.Atari, RenderFPS: o.RenderFPS,
	}
	errs := []error{NormalizeArgs(&spec.Args), NormalizeArgs(&spec.ResetOptions)}
	for i := range spec.Wrappers {
		errs = append(errs, NormalizeArgs(&spec.Wrappers[i].Args))
	}
	if err := cmp.Or(append(errs, unflatten(&spec.Observation, o.Observation), unflatten(&spec.Action, o.Action))...); err != nil {
		return spec, err
	}
	if len(o.Agents) > 0 {
		if err := o.readGame(&spec); err != nil {
			return spec, err
		}
	}
	return spec, spec.Validate()
}

// NormalizeArgs replaces args by a copy whose values have only the types that [envs.Args] allows.
func NormalizeArgs(args *envs.Args) error {
	text, err := json.Marshal(*args)
	if err == nil {
		err = json.Unmarshal(text, args)
	}
	if err != nil {
		return fmt.Errorf("env arguments: %w", err)
	}
	if len(*args) == 0 {
		*args = nil
	}
	return nil
}

// The kinds of [Error].
const (
	KindSetup    = "setup"
	KindEnv      = "env"
	KindProtocol = "protocol"
	KindStopped  = "stopped"
)

// Error is a worker's last message.
type Error struct {
	Kind string `msgpack:"kind"`
	// Env counts from the worker's first env. It is nil if no one env is at fault.
	Env       *int   `msgpack:"env"`
	During    string `msgpack:"during"`
	Message   string `msgpack:"message"`
	Traceback string `msgpack:"traceback"`
	// Drew is [Opened.Drew], for an env that failed to open.
	Drew bool `msgpack:"drew,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// CheckVersion refuses a peer that speaks another version of the protocol.
func CheckVersion(theirs int) error {
	if theirs != Version {
		return fmt.Errorf("the two sides speak protocols %d and %d; install the same gymbridge release on both", theirs, Version)
	}
	return nil
}
