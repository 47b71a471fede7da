// Package runner checks and trains the runs of a sweep or a study: in this process, in worker
// processes or on a Ray cluster. The folder of the runs is its only record, so the same
// calls continue the work however it was stopped.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/traced"
	"github.com/gymbridge/gymbridge/study/internal/seq"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

// Options are those of study.Options.
type Options struct {
	Out, ConfigFile string
	Jobs            int
	Worker          []string
	Ray             string
	Log             *log.Logger
}

// Planner turns settings into setups. It writes nothing, and is safe for concurrent use.
type Planner struct {
	Options
	// Loader has the config file, and the presets that the folder began with.
	Loader *experiment.Loader

	folder store.Sweep
	mu     sync.Mutex
	probes map[string]probe
	// modules has the PyTorch modules of all the runs.
	modules *traced.Library
}

// Setup is settings that have been checked, which make a run with any seed.
type Setup struct {
	Config *experiment.Config
	// Spec is nil if the env does not open on this machine.
	Spec *envs.Spec
	// Obstacle is why the runs cannot train, where that is no fault of other setups.
	Obstacle error
	// OlderPreset means that a new folder would give the runs other settings.
	OlderPreset bool
	// bufferBytes is the size of the replay, the rollout and the batches when they are full.
	bufferBytes float64
	env         probe
}

// NewPlanner reads the config file, and what the folder has recorded. Close the planner after use.
func NewPlanner(opts Options) (p *Planner, err error) {
	p = &Planner{Options: opts, probes: map[string]probe{}}
	if p.folder, err = store.ReadSweep(opts.Out); err != nil {
		return nil, err
	}
	if p.Loader, err = experiment.NewLoader(opts.ConfigFile); err != nil {
		return nil, err
	}
	if p.modules, err = recallModules(opts.Out, logWriter{opts.Log}); err != nil {
		return nil, usage.Mark(err)
	}
	p.Loader.Log, p.Loader.Presets = logWriter{opts.Log}, &catalog.Record{}
	if err := p.Loader.Presets.UnmarshalText(p.folder.Presets); err != nil {
		return nil, usage.Errorf("reading %s: %w; put the file back as it was, or choose another --out", filepath.Join(opts.Out, store.PresetsFile), err)
	}
	return p, nil
}

// logWriter writes through the lock of a logger.
type logWriter struct{ *log.Logger }

func (w logWriter) Write(text []byte) (int, error) { return len(text), w.Output(1, string(text)) }

// Subjects takes the learners or the envs from the config file, where the caller has
// named none. It returns the learners under their registered names, each once. If nothing names them, it returns unnamed.
func (p *Planner) Subjects(algos, envIDs []string, unnamed error) (_, _ []string, err error) {
	if len(algos) > 0 && len(envIDs) == 0 && p.ConfigFile == "" && !slices.ContainsFunc(algos, needsEnv) {
		envIDs = []string{""}
	}
	if len(algos) == 0 || len(envIDs) == 0 {
		if p.ConfigFile == "" || p.Loader.Zoo {
			return nil, nil, unnamed
		}
		given := values.Point{"steps": "1"}
		if len(algos) > 0 {
			given["algo"] = algos[0]
		} else if len(envIDs) > 0 {
			given["env"] = envIDs[0]
		}
		config, err := p.today(given.Changes())
		if err != nil {
			return nil, nil, err
		}
		if len(algos) == 0 {
			algos = []string{config.Algo}
		}
		if len(envIDs) == 0 {
			envIDs = []string{config.Env}
		}
	}
	var names []string
	for _, name := range algos {
		if algo, err := catalog.Find(name); err != nil {
			return nil, nil, err
		} else if !slices.Contains(names, algo.Name) {
			names = append(names, algo.Name)
		}
	}
	return names, envIDs, nil
}

func needsEnv(name string) bool {
	algo, _ := catalog.Find(name)
	return !algo.Offline
}

// today returns the config that this release's presets give.
func (p *Planner) today(changes []string) (*experiment.Config, error) {
	loader := *p.Loader
	loader.Presets = nil
	return load(&loader, changes)
}

// load makes a config, which runs the learner's hooks.
func load(loader *experiment.Loader, changes []string) (config *experiment.Config, err error) {
	err = Recover(io.Discard, func() (err error) { config, err = loader.Config(changes...); return err })
	return config, err
}

// Preset returns a config of the folder's presets, without the config file.
func (p *Planner) Preset(changes ...string) (*experiment.Config, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return load(&experiment.Loader{Presets: p.Loader.Presets}, changes)
}

// Stored returns values of a setting as the folder spells them.
func (p *Planner) Stored(algo, key string, choices []string) []string {
	if !p.folder.Untyped {
		return choices
	}
	return seq.Map(choices, func(value string) string { return values.Rewritten(algo, key, value, settings.Fields.Untag) })
}

// Plan lays changes over the config file and the preset, opens the env and builds the learner.
func (p *Planner) Plan(ctx context.Context, algo, env string, changes []string) (*Setup, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &Setup{}
	var found probe
	configure := func(env string) (err error) {
		changes := append(slices.Clip(changes), "algo="+algo, "env="+env)
		if s.Config, err = found.fit(load(p.Loader, changes)); err != nil {
			return fmt.Errorf("for %s: %w", algo, err)
		}
		today, _ := found.fit(p.today(changes))
		s.OlderPreset = today == nil || !maps.Equal(values.Of(today).Texts(), values.Of(s.Config).Texts())
		if p.folder.Untyped {
			values.Of(s.Config).Untag()
		}
		return nil
	}
	if err := configure(env); err != nil {
		return nil, err
	}
	found = p.probe(ctx, s.Config)
	if found.err == nil && (found.spec.ID != env || found.spec.IsGame()) { // A run stores the env's own id, however it was typed.
		if err := configure(found.spec.ID); err != nil {
			return nil, err
		}
	}
	if found.spec.IsGame() { // Its preset may ask for another number of copies.
		found.envs = s.Config.Envs
	}
	return s, p.check(ctx, s, found)
}

// Adopt is Plan for a whole config.
func (p *Planner) Adopt(ctx context.Context, config experiment.Config) (*Setup, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	config.Wrappers = slices.Clone(config.Wrappers)
	s := &Setup{Config: &config}
	return s, p.check(ctx, s, p.probe(ctx, s.Config))
}

// check completes a setup with what its env turned out to be, and builds its learner.
func (p *Planner) check(ctx context.Context, s *Setup, found probe) error {
	c := s.Config
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case found.err != nil && p.Ray != "" && hasModules(c):
		return usage.Errorf("network and aux_loss are traced on this machine, so %s must open here too: %w", c.Env, found.err)
	case found.err != nil && p.Ray != "":
		makeAbsolute(&c.Source)
		return nil //nolint:nilerr // The env may open on the cluster.
	case errors.Is(found.err, usage.Err):
		return cmp.Or(p.checkGoEnv(c), found.err)
	case found.err != nil:
		s.Obstacle = fmt.Errorf("opening %s: %w", c.Env, found.err)
		return nil //nolint:nilerr // An obstacle leaves the other setups to run.
	}
	s.Spec, s.env, c.Envs = &found.spec, found, found.envs
	if len(c.Remote) == 0 {
		c.Wrappers = found.spec.Wrappers
	}
	algo, err := catalog.Find(c.Algo)
	if err = cmp.Or(err, algo.Fits(found.spec.Action)); err != nil {
		s.Obstacle = usage.Errorf("%s does not fit %s: it %w", c.Algo, c.Env, err)
		return nil //nolint:nilerr // A learner that does not fit leaves the others to run.
	}
	s.bufferBytes = sysmem.Measure(func() { _, err = p.rehearse(*c, found, false) })
	if errors.Is(err, errPanicked) {
		return nil // Its runs will fail, and log the stack.
	}
	if err != nil && !errors.Is(err, errCannotStep) { // A learner that steps as it is built is left for its runs to check.
		return usage.Errorf("%s on %s: %w", c.Algo, c.Env, err)
	}
	return nil
}

// probe is what came of opening an env once. It stands in for the env while a learner is built.
type probe struct {
	spec envs.Spec
	// envs is the number of copies, which a Python vector env decides itself.
	envs int
	// noGoals is why the envs cannot serve hindsight, if they cannot.
	noGoals error
	zeroSum bool
	err     error
}

// fit gives a config the presets for games, if the env is one.
func (p probe) fit(config *experiment.Config, err error) (*experiment.Config, error) {
	if err != nil || !p.spec.IsGame() {
		return config, err
	}
	return config.ForGame(p.spec, p.zeroSum)
}

var errCannotStep = errors.New("a sweep first builds each learner on envs that cannot step")

func (p probe) Spec() envs.Spec                                           { return p.spec }
func (p probe) Len() int                                                  { return p.envs }
func (p probe) CheckGoals() error                                         { return p.noGoals }
func (probe) Close() error                                                { return nil }
func (probe) Reset(context.Context, []uint64) ([]envs.Observation, error) { return nil, errCannotStep }
func (probe) Step(context.Context, []float64) ([]envs.Result, error)      { return nil, errCannotStep }
func (probe) ComputeRewards(context.Context, *goalenv.Pairs) error        { return errCannotStep }

// probe opens each distinct env once.
func (p *Planner) probe(ctx context.Context, config *experiment.Config) probe {
	source := config.Source
	source.Workers, source.StepTimeout = 0, 0
	key := fmt.Sprintf("%q %d %s", settings.Of(&source).Texts(), config.Envs, settings.Text(config.EvalEnvArgs))
	if config.Env == "" { // The data gives the spaces.
		key += fmt.Sprintf(" %q %q %s", config.Demos, config.Spaces, settings.Text(config.Columns))
	}
	found, ok := p.probes[key]
	if ok {
		return found
	}
	err := Recover(io.Discard, func() error { found = tryEnv(ctx, config); return found.err })
	switch found.err = scrub(err, config); {
	case found.err == nil && found.envs != config.Envs:
		p.Log.Printf("%s is a vector of %d envs, so its runs have envs=%[2]d, and not %d", source.Env, found.envs, config.Envs)
	case found.err != nil && p.Ray != "" && ctx.Err() == nil:
		p.Log.Printf("%s goes to the cluster unchecked, since it does not open here: %v", source.Env, found.err)
	}
	p.probes[key] = found
	return found
}

// tryEnv opens what a run would open. The runs will report any fault in closing it.
func tryEnv(ctx context.Context, config *experiment.Config) probe {
	quiet := experiment.OpenOptions{Stderr: io.Discard}
	env, err := config.Open(ctx, config.Envs, quiet)
	if err != nil {
		return probe{err: err}
	}
	found := probe{spec: env.Spec(), envs: env.Len()}
	_, found.noGoals = goalenv.Of(env)
	if games, ok := env.(envs.GameVector); ok {
		found.zeroSum, found.err = algos.ZeroSum(ctx, games)
	}
	_ = env.Close()
	if len(config.EvalEnvArgs) > 0 {
		if env, err = config.OpenEval(ctx, quiet); err != nil {
			return probe{err: fmt.Errorf("with eval_env_args: %w", err)}
		}
		_ = env.Close()
	}
	return found
}
