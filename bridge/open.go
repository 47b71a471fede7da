package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

const (
	defaultStepTimeout = time.Minute
	// startAllowance is added to the step timeout for imports and constructors.
	startAllowance = 2 * time.Minute
	maxEnvs        = 1 << 16
)

// Options says which envs to open, and where.
type Options struct {
	// Env is a Gymnasium or PettingZoo id, module:Id, or path/file.py:ClassOrFactory.
	Env string
	// Args are the env's keyword arguments. max_episode_steps replaces its step
	// limit, and -1 removes it. A server accepts only those it was started with.
	Args envs.Args
	// Envs is the total number of copies. 0 means 1. A vector env that cannot be
	// told its size keeps its own.
	Envs int
	// Workers is the number of processes or connections, and never changes
	// results. 0 means one for each core, or for each remote.
	Workers int
	// Python is the interpreter. Empty means $GYMBRIDGE_PYTHON, else python3
	// (python on Windows).
	Python string
	// Remotes are ws:// or wss:// URLs to spread the envs over, in place of
	// local processes. The token is $GYMBRIDGE_TOKEN, or in the file
	// $GYMBRIDGE_TOKEN_FILE. $GYMBRIDGE_CA_FILE names certificates to trust.
	Remotes []string
	// StepTimeout bounds the wait for a worker. 0 means a minute. Start-up gets
	// two minutes more.
	StepTimeout time.Duration
	// Render creates the envs with render_mode="rgb_array", for the vector's [envs.Renderer].
	Render bool
	// Stderr receives what local envs print, from other goroutines but one write
	// at a time, until Close returns. Nil means [os.Stderr].
	Stderr io.Writer

	// Wrappers go around each copy, and every reset gets ResetOptions. A server
	// accepts only those it was started with.
	Wrappers     []envs.Wrapper
	ResetOptions envs.Args
	// Evaluation asks a server for the variant that it was given for that.
	Evaluation bool
	// FirstIndex, if set, numbers the copies from there on. Each gets its number
	// in place of "{index}" in its arguments.
	FirstIndex *int
	// Seeds, if given, seed Python's global generators as each copy is made.
	Seeds []uint64
	// TaskSeed, if set, fixes what a Python env's constructor draws at random, so
	// that every copy is the same task. Seeds then apply once a copy is made.
	TaskSeed *int
	// SeedRange, if not 0, keeps the seeds that the env's reset gets below it.
	SeedRange int
	// MaskSource is where workers look for masks: "info" (also if empty), "method",
	// "auto" for the method if the env has one and else info, or "observation" for nowhere.
	MaskSource string
	// MultiMasks takes masks for every discrete action, and not only for a Discrete one.
	MultiMasks bool
	// Sets mark the observation's sets of entities, and limit its Sequences.
	Sets envs.Sets
	// Isolate says when each copy gets a process or a connection of its own: "never" (also if empty),
	// "always", or "auto" unless a short trial shows that copies can share one.
	Isolate string
	// RefuseNormalizers makes it an error, and not a warning, that wrappers scale
	// observations or rewards by running statistics.
	RefuseNormalizers bool
	// NoExtraCopy has the first env compute rewards for hindsight. Otherwise one more copy is opened for that.
	NoExtraCopy bool
	// Restart, if set, is asked whether to replace a worker that has failed. If so,
	// its envs' step is [envs.Result.Skipped]. Groups may call it at the same time.
	Restart func(failure error) bool

	seldomAsked bool // The workers sleep between requests, even if they have cores to poll on.
}

// oneCopy returns the options for opening the first copy alone.
func (o Options) oneCopy() Options {
	o.Envs, o.Seeds = 1, o.Seeds[:min(len(o.Seeds), 1)]
	return o
}

// Open starts the workers and creates the envs. ctx bounds the opening only.
// The result is also an [envs.Renderer], and either an [envs.Async] or, for a game, an
// [envs.GameVector]. A cancelled context interrupts any of its calls, after which only Close is of use.
func Open(ctx context.Context, opts Options) (envs.Vector, error) {
	v, err := open(ctx, opts)
	if err != nil {
		return nil, err
	}
	if v.games != nil {
		return gameVector{v}, nil
	}
	return v, nil
}

func open(ctx context.Context, opts Options) (*vector, error) {
	switch {
	case opts.Env == "":
		return nil, usage.Errorf("name an env: a Gymnasium id, module:Id, or file.py:ClassOrFactory")
	case opts.Envs < 0 || opts.Envs > maxEnvs:
		return nil, usage.Errorf("cannot open %d envs; give 1 to %d", opts.Envs, maxEnvs)
	case opts.Workers < 0 || opts.StepTimeout < 0:
		return nil, usage.Errorf("the number of workers and the step timeout cannot be negative")
	case opts.Seeds != nil && len(opts.Seeds) != max(opts.Envs, 1):
		return nil, usage.Errorf("got %d seeds for %d envs", len(opts.Seeds), max(opts.Envs, 1))
	case opts.FirstIndex != nil && *opts.FirstIndex < 0:
		return nil, usage.Errorf("the first index cannot be negative")
	case opts.TaskSeed != nil && *opts.TaskSeed < 0 || opts.SeedRange < 0:
		return nil, usage.Errorf("the task seed and the seed range cannot be negative")
	case !slices.Contains([]string{"", "auto", "info", envs.MaskFromMethod, envs.MaskFromObservation}, opts.MaskSource):
		return nil, usage.Errorf("the mask source is %q; use auto, info, method or observation", opts.MaskSource)
	}
	opts.Envs, opts.StepTimeout = max(opts.Envs, 1), cmp.Or(opts.StepTimeout, defaultStepTimeout)
	opts.Stderr = &lockedWriter{w: cmp.Or(opts.Stderr, io.Writer(os.Stderr))}
	workers := min(opts.Envs, cmp.Or(opts.Workers, runtime.GOMAXPROCS(0)))
	if len(opts.Remotes) > 0 {
		workers = min(opts.Envs, max(opts.Workers, len(opts.Remotes)))
	}
	switch opts.Isolate {
	case "", isolateNever:
		return openWorkers(ctx, opts, workers)
	case isolateAuto:
		v, err := openIsolating(ctx, opts, workers)
		if err != nil {
			return nil, err
		}
		if err = v.checkOneTask(ctx); err == nil {
			err = v.replaceTried(ctx)
		}
		if err != nil {
			_ = v.Close()
			return nil, err
		}
		return v, nil
	case isolateAlways:
		return openIsolating(ctx, opts, opts.Envs)
	}
	return nil, usage.Errorf("the isolation is %q; use auto, always or never", opts.Isolate)
}

// openWorkers spreads the copies over that many workers, or gives a vector env to one.
func openWorkers(ctx context.Context, opts Options, count int) (*vector, error) {
	n, cores := opts.Envs, runtime.GOMAXPROCS(0)
	connect, err := connector(opts, chooseWaitMode(count, cores))
	if err != nil {
		return nil, err
	}
	// A worker that polls yields its core, so the learner needs none of its own.
	v := &vector{opts: opts, connect: connect, poll: !opts.seldomAsked && len(opts.Remotes) == 0 && cores > 1 && count <= cores}
	for i := range count {
		w := &worker{from: i * n / count, to: (i + 1) * n / count, encoder: wire.NewEncoder(), decoder: wire.NewDecoder()}
		if len(opts.Remotes) > 0 {
			w.url = opts.Remotes[i%len(opts.Remotes)]
		}
		v.workers = append(v.workers, w)
	}
	replies, err := v.startAll(ctx)
	if err == nil && replies[0].Batch > 0 && count > 1 {
		_ = v.Close()
		return openWorkers(ctx, opts, 1)
	}
	if err == nil {
		err = v.acceptSpec(replies)
	}
	if err != nil {
		_ = v.Close()
		return nil, err
	}
	return v, nil
}

type connectFunc func(ctx context.Context, w *worker) (link, error)

func connector(opts Options, mode waitMode) (connectFunc, error) {
	if len(opts.Remotes) > 0 {
		d, err := newDialer(opts.Remotes)
		return func(ctx context.Context, w *worker) (link, error) { return d.dial(ctx, w.url) }, err
	}
	python, err := findPython(opts.Python)
	return func(ctx context.Context, _ *worker) (link, error) {
		return startProcess(ctx, python, opts.Stderr, mode)
	}, err
}

// startAll starts the workers side by side. The first to fail stops the others.
func (v *vector) startAll(ctx context.Context) ([]wire.Opened, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	replies := make([]wire.Opened, len(v.workers))
	_ = v.eachWorker(func(i int, w *worker) (err error) {
		if replies[i], err = v.start(ctx, w); err != nil {
			cancel(err)
		}
		return err
	})
	return replies, context.Cause(ctx)
}

// start connects a worker, and has it make its copies.
func (v *vector) start(ctx context.Context, w *worker) (reply wire.Opened, err error) {
	w.pending, w.finished, w.broken, w.failure = "", false, nil, nil
	if w.link, err = v.connect(ctx, w); err == nil {
		err = w.call(ctx, wire.TypeOpen, v.request(w), &reply, v.opts.StepTimeout+startAllowance)
	} else if w.url != "" {
		err = usage.As(wire.ErrNoLink, err)
	}
	w.requests, w.decoder.MaySkip = reply.Requests, reply.Batch > 0
	return reply, err
}

// acceptSpec takes the spec that the workers announced, if they agree on it.
func (v *vector) acceptSpec(replies []wire.Opened) error {
	if v.opened = replies[0]; v.opened.Batch > maxEnvs {
		return usage.Errorf("%s is a vector of %d envs; the limit is %d", v.opts.Env, v.opened.Batch, maxEnvs)
	} else if v.opened.Batch > 0 {
		if v.opts.Isolate == isolateAlways {
			return usage.Errorf("%s is a vector env, whose copies isolate=always cannot part; name the single env, or make it an AsyncVectorEnv", v.opts.Env)
		}
		if v.opts.Workers > 1 || len(v.opts.Remotes) > 1 {
			v.warn("a vector env is stepped by one worker, so the other workers or remotes are unused")
		}
		v.workers[0].to = v.opened.Batch
	}
	if err := v.checkNormalizers(); err != nil {
		return err
	}
	for i, w := range v.workers {
		spec, err := v.specOf(w, replies[i])
		if err != nil {
			return err
		}
		if i == 0 {
			v.adopt(spec)
		}
		if err := v.checkFeatures(w, replies[i]); err != nil {
			return err
		}
		if !reflect.DeepEqual(spec, v.spec) || replies[i].Batch != v.opened.Batch {
			return usage.Errorf("the copies of the env differ: %s has %s, but %s has %s", v.workers[0], describe(v.spec), w, describe(spec))
		}
		if n := w.to - w.from; !v.codec.Fits(n) || v.games != nil && !v.games.codec.Fits(n) {
			return usage.Errorf("a step of %s would pass the limit of %d MiB a message; use more workers or smaller observations", w, wire.MaxMessage>>20)
		}
		for _, warning := range replies[i].Warnings {
			v.warn(warning)
		}
	}
	return nil
}

// adopt prepares the vector for the envs of a valid spec.
func (v *vector) adopt(spec envs.Spec) {
	n := v.workers[len(v.workers)-1].to
	v.spec, v.codec, v.check = spec, wire.NewCodec(spec), envs.NewChecker(spec)
	v.elapsed, v.seeds, v.first, v.results = make([]int, n), make([]uint64, n), make([]envs.Observation, n), make([]envs.Result, n)
	if spec.IsGame() {
		v.games = &games{results: make([]envs.GameResult, n)}
		v.games.use(spec)
	}
}

func (v *vector) specOf(w *worker, reply wire.Opened) (envs.Spec, error) {
	spec, err := reply.Spec()
	if err == nil {
		spec, err = v.opts.Sets.Apply(spec)
	}
	if err = cmp.Or(wire.CheckVersion(reply.Protocol), err); errors.Is(err, wire.ErrMalformed) {
		return spec, fmt.Errorf("%s: %w", w, err)
	} else if err != nil {
		return spec, usage.Errorf("%s%s: %w", w.origin(), v.opts.Env, err)
	}
	spec.Numbered = spec.Args.Numbered() && slices.Contains(reply.Features, "first_index") && (v.opts.FirstIndex != nil || w.url != "")
	if spec.SeedRange = v.opts.SeedRange; v.opts.TaskSeed != nil {
		spec.TaskSeed = *v.opts.TaskSeed
	}
	if w.url == "" {
		return spec, nil
	}
	// Each host has absolute paths of its own.
	if strings.Contains(v.opts.Env, ".py:") {
		spec.ID = v.opts.Env
	}
	for i, wrapper := range spec.Wrappers {
		spec.Wrappers[i].Name = wrapper.Name[strings.LastIndexAny(wrapper.Name, `/\`)+1:]
	}
	return spec, nil
}

func describe(spec envs.Spec) string {
	if len(spec.Wrappers) > 0 {
		spec.ID += fmt.Sprint(" in ", spec.Wrappers)
	}
	more := ""
	if spec.MaskSource != "" {
		more += ", masks from its " + spec.MaskSource
	}
	if spec.IsGame() {
		more += fmt.Sprintf(", agents %v, state %v", spec.Agents, spec.State)
	}
	if len(spec.ResetOptions) > 0 {
		more += fmt.Sprint(", reset options ", spec.ResetOptions)
	}
	return fmt.Sprintf("%s %v (observation %v, action %v, step limit %d%s)", spec.ID, spec.Args, spec.Observation, spec.Action, spec.MaxSteps, more)
}
