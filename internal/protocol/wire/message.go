package wire

import (
	"encoding/json"
	"fmt"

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
	TypeClose         Type = "close"
	TypeError         Type = "error"
)

var types = []Type{TypeStep, TypeReset, TypeOpen, TypeRender, TypeProbe, TypeTrace, TypeTrainingStep, TypeAttributes, TypeComputeReward, TypeClose, TypeError}

// Open is the first request.
type Open struct {
	Protocol int            `msgpack:"protocol"`
	Env      string         `msgpack:"env"`
	Args     map[string]any `msgpack:"args"`
	Envs     int            `msgpack:"envs"`
	Render   bool           `msgpack:"render"`
	Poll     bool           `msgpack:"poll"`

	// A worker that lacks one of these features ignores its key: see [Opened.Features].
	Wrappers      []Wrapper      `msgpack:"wrappers,omitempty"`
	ResetOptions  map[string]any `msgpack:"reset_options,omitempty"`
	FirstIndex    *int           `msgpack:"first_index,omitempty"`
	Seeds         []uint64       `msgpack:"seeds,omitempty"`
	TaskSeed      *int           `msgpack:"task_seed,omitempty"`
	SeedRange     int            `msgpack:"seed_range,omitempty"`
	MaskSource    string         `msgpack:"mask_source,omitempty"`
	MultiMasks    bool           `msgpack:"multi_masks,omitempty"`
	Batch         bool           `msgpack:"batch,omitempty"`
	Evaluation    bool           `msgpack:"evaluation,omitempty"`
	GoalInfo      bool           `msgpack:"goal_info,omitempty"`
	NextStepReset bool           `msgpack:"next_step_reset,omitempty"`
}

// Wrapper is an [envs.Wrapper].
type Wrapper struct {
	Name string         `msgpack:"name"`
	Args map[string]any `msgpack:"args"`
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
	Wrappers     []Wrapper      `msgpack:"wrappers,omitempty"`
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
}

// Describe returns the reply that announces spec.
func Describe(spec envs.Spec, versions map[string]string) Opened {
	return Opened{
		Protocol: Version, Env: spec.ID, Args: spec.Args,
		Observation: flatten(nil, spec.Observation), Action: flatten(nil, spec.Action),
		MaxSteps: spec.MaxSteps, RewardThreshold: spec.RewardThreshold, Atari: spec.Atari, RenderFPS: spec.RenderFPS,
		MaskSource: spec.MaskSource, Versions: versions,
	}
}

// Spec returns the valid spec that o announces.
func (o Opened) Spec() (spec envs.Spec, err error) {
	spec = envs.Spec{ID: o.Env, MaxSteps: o.MaxSteps, RewardThreshold: o.RewardThreshold, Atari: o.Atari, RenderFPS: o.RenderFPS, MaskSource: o.MaskSource}
	if spec.Args, err = Args(o.Args); err != nil {
		return spec, err
	}
	if spec.ResetOptions, err = Args(o.ResetOptions); err != nil {
		return spec, err
	}
	for _, w := range o.Wrappers {
		args, err := Args(w.Args)
		if err != nil {
			return spec, err
		}
		spec.Wrappers = append(spec.Wrappers, envs.Wrapper{Name: w.Name, Args: args})
	}
	if spec.Observation, err = unflatten(o.Observation); err != nil {
		return spec, err
	}
	if spec.Action, err = unflatten(o.Action); err != nil {
		return spec, err
	}
	return spec, spec.Validate()
}

// Args gives decoded values the few types that [envs.Args] allows.
func Args(decoded map[string]any) (args envs.Args, err error) {
	if len(decoded) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(envs.Args(decoded))
	if err == nil {
		err = json.Unmarshal(text, &args)
	}
	if err != nil {
		return nil, fmt.Errorf("env arguments: %w", err)
	}
	return args, nil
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
