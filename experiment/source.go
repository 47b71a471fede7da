package experiment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic" // the native twins
	_ "github.com/gymbridge/gymbridge/envs/games"
	"github.com/gymbridge/gymbridge/experiment/internal/adapt"
	"github.com/gymbridge/gymbridge/internal/settings/redact"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// builtInEnvs are those that were registered before a program's main package began.
var builtInEnvs = envs.IDs()

// Source names an env and says where it runs.
type Source struct {
	Env         string        `key:"env" help:"a Gymnasium id, module:Id, or file.py:ClassOrFactory"`
	EnvArgs     envs.Args     `key:"env_args" resume:"fixed" help:"keyword arguments of the env"`
	Backend     string        `key:"backend" oneof:"auto native python" compare:"ignore" help:"whether the env runs in Go (native) or in Python; auto uses a native version if one exists"`
	Python      string        `key:"python" sweep:"free" compare:"ignore" help:"Python interpreter; the default is $GYMBRIDGE_PYTHON, then the one that pip installed gymbridge into, then python3 (python on Windows)"`
	Remote      []string      `key:"remote" sweep:"free" compare:"ignore" help:"ws:// or wss:// URLs of servers to spread the envs over"`
	Workers     int           `key:"workers" range:"[0,inf)" sweep:"free" compare:"ignore" help:"number of Python processes or server connections; 0 means one process per core, or one connection per host"`
	StepTimeout time.Duration `key:"step_timeout" range:"(0,inf)" sweep:"free" compare:"ignore" help:"maximum time that a Python env may take for one step"`

	Wrappers          []envs.Wrapper `key:"wrappers" old:"[]" help:"Gymnasium wrappers, innermost first: module:Name or file.py:Name, each alone or with a map of arguments"`
	ResetOptions      envs.Args      `key:"reset_options" old:"{}" resume:"fixed" help:"options passed to every reset of the env"`
	FrameStack        int            `key:"frame_stack" range:"[0,100]" old:"0" resume:"fixed" help:"number of recent observations that the policy sees together; 0 disables stacking"`
	FirstIndex        *int           `key:"first_index" range:"[0,1e9]" nil:"none" old:"none" sweep:"free" compare:"ignore" help:"number that replaces {index} in the env arguments of the first copy; none disables the replacement"`
	MaskSource        string         `key:"mask_source" oneof:"auto info method observation" old:"info" resume:"fixed" help:"where the env gives action masks: in info, from its action_masks() method, or in the observation; auto detects it"`
	MultiMasks        bool           `key:"multi_masks" old:"false" resume:"fixed" help:"accept masks for every discrete action space, and not only for Discrete"`
	Isolate           string         `key:"isolate" oneof:"auto always never" old:"never" help:"run each copy of a Python env in its own process; auto does so if the copies cannot share a process"`
	TaskSeed          *int           `key:"task_seed" range:"[0,2e9]" nil:"none" old:"none" resume:"fixed" help:"seed for the random numbers in a Python env's constructor, so that all copies have the same task; none leaves them unseeded"`
	SeedRange         int            `key:"seed_range" range:"[0,inf)" old:"0" help:"upper limit (exclusive) on the seeds passed to the env; 0 means no limit"`
	RefuseNormalizers bool           `key:"refuse_normalizers" old:"false" compare:"ignore" help:"reject an env wrapped in NormalizeObservation or NormalizeReward, whose statistics a saved policy would lack"`

	envs.Sets

	// FramePadding is [envs.Spec.FramePadding]. It is no setting: an imported policy brings it.
	FramePadding []float64
}

// NewSource returns a source with the settings that a new run has. Those of a
// zero Source look for nothing: masks outside info, or copies that cannot share a process.
func NewSource(env string) Source {
	return Source{Env: env, Backend: "auto", StepTimeout: time.Minute, FirstIndex: new(0), MaskSource: "auto", MultiMasks: true, Isolate: "auto", TaskSeed: new(0), RefuseNormalizers: true}
}

// OpenOptions are the options of [Source.Open].
type OpenOptions struct {
	// Render asks for a vector that is an [envs.Renderer].
	Render bool
	// Stderr receives what Python envs print. Nil means [os.Stderr].
	Stderr io.Writer
	// Seed fixes what Python envs draw from the global generators as they are made.
	Seed uint64
}

// opening is how a run opens its envs.
type opening struct {
	OpenOptions
	evaluation  bool
	noExtraCopy bool
	restart     func(failure error) bool
}

// Open returns n copies of the env, or all of a Python vector env. They are a
// [vecenv.Bridged] unless they are native, stack frames, or have masks in their observations.
func (s Source) Open(ctx context.Context, n int, opts OpenOptions) (envs.Vector, error) {
	return s.open(ctx, n, opening{OpenOptions: opts})
}

func (s Source) open(ctx context.Context, n int, how opening) (envs.Vector, error) {
	vector, err := s.openPlain(ctx, n, how)
	if err != nil {
		return nil, err
	}
	if atari := vector.Spec().Atari; atari != nil && s.FrameStack > 0 && s.FrameStack != atari.FrameStack {
		_ = vector.Close()
		return s.openGame(ctx, n, how)
	}
	adapted, err := adapt.Adapt(vector, s.adaptations)
	if err != nil {
		_ = vector.Close()
		return nil, usage.Errorf("%s: %w", s.Env, err)
	}
	return adapted, nil
}

// openGame has an Atari game's own recipe stack the frames.
func (s Source) openGame(ctx context.Context, n int, how opening) (envs.Vector, error) {
	const key = "frame_stack"
	if given, ok := s.EnvArgs[key]; ok {
		return nil, usage.Errorf("frame_stack is %d, but the env argument of that name is %v; give one", s.FrameStack, given)
	}
	s.EnvArgs = overlay(s.EnvArgs, envs.Args{key: s.FrameStack})
	s.FrameStack = 0
	return s.open(ctx, n, how)
}

func overlay(under, over envs.Args) envs.Args {
	if len(over) == 0 {
		return under
	}
	merged := envs.Args{}
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

func (s Source) adaptations(spec envs.Spec) (opts adapt.Options, err error) {
	opts.Sets = s.Sets
	if s.FrameStack > 1 && spec.Atari == nil {
		opts.Frames, opts.Padding = s.FrameStack, s.FramePadding
	}
	opts.OnlyMaskKey = s.MaskSource == envs.MaskFromObservation
	wanted := s.MaskSource == "auto" && spec.MaskSource == "" && len(spec.Action.Options()) > 0 && (s.MultiMasks || spec.Action.Kind == envs.KindDiscrete)
	if !opts.OnlyMaskKey && !wanted {
		return opts, nil
	}
	switch _, err := spec.MaskLeaf(); {
	case err == nil:
		opts.MaskKey = true
	case opts.OnlyMaskKey:
		return opts, fmt.Errorf("mask_source is observation, but %w", err)
	case !errors.Is(err, envs.ErrNoMaskKey):
		return opts, fmt.Errorf("%w; give it an entry for each choice of each element, or set mask_source=info to leave it unused", err)
	}
	return opts, nil
}

// needsPython names a setting that only a Python env can honour, if there is one.
func (s Source) needsPython() string {
	switch {
	case len(s.Wrappers) > 0:
		return "wrappers"
	case len(s.ResetOptions) > 0:
		return "reset_options"
	case s.MaskSource == envs.MaskFromMethod:
		return "mask_source=method"
	case s.Isolate == "always":
		return "isolate=always"
	}
	return ""
}

func (s Source) openPlain(ctx context.Context, n int, how opening) (envs.Vector, error) {
	if s.Backend == "native" && len(s.Remote) > 0 {
		return nil, usage.Errorf("a native env runs in this process; leave out --remote or --backend native")
	}
	if err := redact.Check(s.EnvArgs, s.ResetOptions, s.Wrappers); err != nil && len(s.Remote) == 0 { // A server has its own values.
		return nil, usage.Mark(err)
	}
	registered := slices.Contains(envs.IDs(), s.Env)
	var notNative error
	if s.Backend == "native" || s.Backend != "python" && len(s.Remote) == 0 && registered {
		vector, err := s.openNative(n, how)
		if s.Backend == "native" || !errors.Is(err, errors.ErrUnsupported) {
			return vector, usage.Mark(err)
		}
		notNative = err
	}
	purpose := map[bool]string{false: "open", true: "open for evaluation"}[how.evaluation]
	vector, err := bridge.Open(ctx, bridge.Options{
		Env: s.Env, Args: s.EnvArgs, Envs: n, Workers: s.Workers, Python: s.Python, Remotes: s.Remote,
		StepTimeout: s.StepTimeout, Render: how.Render, Stderr: how.Stderr,
		Wrappers: s.Wrappers, ResetOptions: s.ResetOptions, Evaluation: how.evaluation, FirstIndex: s.FirstIndex,
		Seeds: envs.Seeds(how.Seed, purpose, min(max(n, 1), 1<<16)), MaskSource: s.MaskSource, MultiMasks: s.MultiMasks,
		Isolate: s.Isolate, Restart: how.restart, TaskSeed: s.TaskSeed, SeedRange: s.SeedRange, RefuseNormalizers: s.RefuseNormalizers,
		NoExtraCopy: how.noExtraCopy, Sets: s.Sets,
	})
	switch {
	case err == nil:
		return vector, nil
	case !errors.Is(err, bridge.ErrSetup):
		return nil, err
	case notNative != nil && (s.needsPython() == "" || !slices.Contains(builtInEnvs, s.Env)):
		err = fmt.Errorf("%w\nPython was tried because the native env refused: %w", err, notNative)
	case registered && len(s.Remote) == 0 && s.needsPython() == "" && s.Backend == "python":
		err = fmt.Errorf("%w\nThere is a native env of that id; --backend native opens it", err)
	case !registered && len(s.Remote) == 0:
		if twin, near := suggest.Close(s.Env, envs.IDs()); near && !strings.Contains(err.Error(), twin) {
			err = fmt.Errorf("%w\nDid you mean %s? It is native, and needs no Python", err, twin)
		}
	}
	return nil, err
}

func (s Source) openNative(n int, how opening) (envs.Vector, error) {
	if setting := s.needsPython(); setting != "" {
		return nil, fmt.Errorf("%w: only a Python env takes %s", errors.ErrUnsupported, setting)
	}
	return envs.MakeVectorWith(s.Env, s.EnvArgs, n, envs.VectorOptions{FirstIndex: s.FirstIndex, Restart: how.restart, SeedRange: s.SeedRange})
}
