package sweep

import (
	"go.yaml.in/yaml/v3"

	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/runs/program"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// variant is the runs that differ only in their seed.
type variant struct {
	config      *experiment.Config
	spec        envs.Spec
	point       []choice
	stem        string
	bufferBytes float64
	// obstacle is why they cannot run, where that is no fault of the other variants.
	obstacle error
	// olderPreset means that a new sweep would have other settings.
	olderPreset bool
	// unchecked means that the env opens only on the cluster.
	unchecked bool
}

// planner turns options into runs. It writes nothing.
type planner struct {
	Options
	file    *experiment.Loader
	search  *yaml.Node
	presets *catalog.Record
	probes  map[string]probe
	// untyped means that the folder's env arguments have no type tags.
	untyped bool
}

// probe is what came of opening an env once.
type probe struct {
	spec envs.Spec
	// envs is the number of copies, which a Python vector env decides itself.
	envs int
	// noGoals is why the envs cannot serve hindsight, if they cannot.
	noGoals error
	err     error
}

func newPlanner(opts Options, presets *catalog.Record) (*planner, error) {
	file, err := experiment.NewLoader(opts.Config)
	if err != nil {
		return nil, err
	}
	search := file.Search
	file.Search, file.Log = nil, opts.Log
	return &planner{Options: opts, file: file, search: search, presets: presets, probes: map[string]probe{}, untyped: isUntyped(opts.Out)}, err
}

func plan(ctx context.Context, opts Options, presets *catalog.Record) ([]*Run, error) {
	p, err := newPlanner(opts, presets)
	if err != nil {
		return nil, err
	}
	if p.search != nil {
		return nil, usage.Errorf("%s, line %d: search is for %s tune; for a sweep, remove it and give --grid", p.Config, p.search.Line, program.Name())
	}
	names, envIDs, err := p.subjects("sweep --algos ppo,dqn --env-ids CartPole-v1 --out runs/sweep")
	if err != nil {
		return nil, err
	}
	seeds, err := ParseSeeds("--seeds", p.Seeds)
	if err != nil {
		return nil, err
	}
	grid, err := parseGrid(p.Grid)
	if err != nil {
		return nil, err
	}
	learners, err := newLearners(names, p.Changes, grid, p.presets)
	if err != nil {
		return nil, err
	}
	count := 0.0
	for _, l := range learners {
		if p.untyped {
			l.untagAxes()
		}
		count += l.size() * float64(len(envIDs)*len(seeds))
	}
	if count > maxRuns {
		return nil, usage.Errorf("that is %.0f runs, over the limit of %d for a sweep; give fewer values or seeds", count, maxRuns)
	}
	variants, err := p.variants(ctx, learners, envIDs)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(variants, func(v *variant) bool { return v.olderPreset }) {
		fmt.Fprintf(p.Log, "%s keeps the presets that it was begun with; for this release's, choose another --out\n", p.Out)
	}
	var runs []*Run
	for _, seed := range seeds { // outermost, so that a sweep cut short has some of every variant
		for _, v := range variants {
			runs = append(runs, v.run(p.Out, seed))
		}
	}
	return runs, nil
}

// subjects returns the learners and the envs. A config file may name either.
// The example is a call that names both.
func (p *planner) subjects(example string) (names, envIDs []string, err error) {
	names, envIDs = strings.Fields(strings.Join(Split(p.Algos...), " ")), Split(p.Envs...)
	if len(names) > 0 && len(envIDs) > 0 {
		return names, envIDs, nil
	}
	if p.Config == "" || p.file.Zoo {
		return nil, nil, usage.Errorf("name learners and envs, as in: %s %s", program.Name(), example)
	}
	changes := []string{"steps=1"}
	if len(names) > 0 {
		changes = append(changes, "algo="+names[0])
	} else if len(envIDs) > 0 {
		changes = append(changes, "env="+envIDs[0])
	}
	config, err := p.load(nil, changes)
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 {
		names = []string{config.Algo}
	}
	if len(envIDs) == 0 {
		envIDs = []string{config.Env}
	}
	return names, envIDs, nil
}

func (p *planner) variants(ctx context.Context, learners []learner, envIDs []string) (variants []*variant, err error) {
	taken := map[string]*variant{} // in lower case, for file systems that ignore it
	for _, env := range envIDs {
		for _, l := range learners {
			for _, point := range l.points() {
				v, err := p.variant(ctx, l, env, point)
				if err != nil {
					return nil, err
				}
				if other := taken[strings.ToLower(v.stem)]; other == nil {
					taken[strings.ToLower(v.stem)], variants = v, append(variants, v)
				} else if other.config.Env != v.config.Env || !slices.Equal(other.point, v.point) {
					return nil, usage.Errorf("%s and %s would share their folders; sweep them into two", other, v)
				}
			}
		}
	}
	if !slices.ContainsFunc(variants, func(v *variant) bool { return v.obstacle == nil }) {
		return nil, variants[0].obstacle
	}
	return variants, nil
}

func (p *planner) variant(ctx context.Context, l learner, env string, point []choice) (*variant, error) {
	return p.check(ctx, l, env, point, p.configure)
}

// check opens the env and builds the learner, with the config that configure gives a variant.
func (p *planner) check(ctx context.Context, l learner, env string, point []choice, configure func(*variant, learner, string) error) (*variant, error) {
	v := &variant{point: point}
	if err := configure(v, l, env); err != nil {
		return nil, err
	}
	found := p.probe(ctx, v.config)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case found.err == nil:
		// The env's own id is the one that a run stores, however it was typed.
		if err := configure(v, l, found.spec.ID); err != nil {
			return nil, err
		}
		if v.spec, v.config.Envs = found.spec, found.envs; len(v.config.Remote) == 0 {
			v.config.Wrappers = found.spec.Wrappers
		}
		if v.obstacle = fit(l.Algo, found.spec); v.obstacle == nil {
			var err error
			if v.bufferBytes, err = rehearse(v.config, found); err != nil {
				return nil, usage.Errorf("%s: %w", v, err)
			}
		}
	case p.Ray != "":
		v.unchecked, v.config.Env = true, absolute(env)
		for i, wrapper := range v.config.Wrappers {
			if dot := strings.LastIndex(wrapper.Name, "."); !strings.Contains(wrapper.Name, ":") { // module.Name
				wrapper.Name = wrapper.Name[:dot] + ":" + wrapper.Name[dot+1:]
			}
			v.config.Wrappers[i].Name = absolute(wrapper.Name)
		}
	case errors.Is(found.err, usage.Err):
		return nil, cmp.Or(p.checkGoEnv(stemIn(p.Out, l.Name, env, point), v.config), found.err)
	default:
		v.obstacle = fmt.Errorf("opening %s: %w", env, found.err)
	}
	v.stem = stemIn(p.Out, l.Name, v.config.Env, point)
	return v, nil
}

// checkGoEnv tells if a variant's runs were begun by a program with an env that this one lacks.
func (p *planner) checkGoEnv(stem string, config *experiment.Config) error {
	begun, _ := fs.Glob(os.DirFS(p.Out), stem+"-seed*/"+runfolder.Versions)
	if len(begun) == 0 || len(config.Remote) > 0 {
		return nil
	}
	return runfolder.CheckGoEnv(filepath.Join(p.Out, filepath.Dir(begun[0])), config.Env)
}

func (p *planner) configure(v *variant, l learner, env string) (err error) {
	changes := slices.Clone(l.changes)
	for _, c := range v.point {
		changes = append(changes, c.change)
	}
	changes = append(changes, "algo="+l.Name, "env="+env)
	if v.config, err = p.load(p.presets, changes); err != nil {
		return fmt.Errorf("for %s: %w", l.Name, err)
	}
	today, _ := p.load(nil, changes)
	v.olderPreset = today == nil || !maps.Equal(fieldsOf(today).Texts(), fieldsOf(v.config).Texts())
	if p.untyped {
		fieldsOf(v.config).Untag()
	}
	return nil
}

func (p *planner) load(presets *catalog.Record, changes []string) (*experiment.Config, error) {
	loader := *p.file
	loader.Presets = presets
	return loader.Config(changes...)
}

// absolute returns the name of an env or a wrapper with the whole path of any file, as a run stores it.
func absolute(name string) string {
	if root, file, there := locate(name); root != "" && isFileEnv(name) {
		return filepath.Join(root, file) + strings.TrimPrefix(there, file)
	}
	return name
}

func (p *planner) probe(ctx context.Context, config *experiment.Config) probe {
	source := config.Source
	source.Workers, source.StepTimeout = 0, 0
	key := fmt.Sprintf("%q %d %s", settings.Of(&source).Texts(), config.Envs, settings.Text(config.EvalEnvArgs))
	found, ok := p.probes[key]
	if ok {
		return found
	}
	found = tryEnv(ctx, config)
	switch found.err = scrub(found.err, config); {
	case found.err == nil && found.envs != config.Envs:
		fmt.Fprintf(p.Log, "%s is a vector of %d envs, so its runs have envs=%[2]d, and not %d\n", source.Env, found.envs, config.Envs)
	case found.err != nil && p.Ray != "" && ctx.Err() == nil:
		fmt.Fprintf(p.Log, "%s goes to the cluster unchecked, since it does not open here: %v\n", source.Env, found.err)
	}
	p.probes[key] = found
	return found
}

// tryEnv opens what a run would. The runs will tell of any fault in closing it.
func tryEnv(ctx context.Context, config *experiment.Config) probe {
	quiet := experiment.OpenOptions{Stderr: io.Discard}
	env, err := config.Open(ctx, config.Envs, quiet)
	if err != nil {
		return probe{err: err}
	}
	found := probe{spec: env.Spec(), envs: env.Len()}
	_, found.noGoals = envs.AsGoalVector(env)
	_ = env.Close()
	if len(config.EvalEnvArgs) > 0 {
		if env, err = config.OpenEval(ctx, quiet); err != nil {
			return probe{err: fmt.Errorf("with eval_env_args: %w", err)}
		}
		_ = env.Close()
	}
	return found
}

func fit(algo catalog.Algo, spec envs.Spec) error {
	if err := algo.Fits(spec.Action); err != nil {
		return usage.Errorf("%s does not fit %s: it %w", algo.Name, spec.ID, err)
	}
	return nil
}

// rehearse builds the learner, which refuses settings that do not go together,
// and returns the memory that it asks for.
func rehearse(config *experiment.Config, found probe) (bytes float64, err error) {
	bytes = sysmem.Measure(func() { err = config.Rehearse(outline{found}) })
	if errors.Is(err, errOutline) { // the runs will tell
		err = nil
	}
	return bytes, err
}

// outline has the shape of a vector, for a learner that never takes a step.
type outline struct{ found probe }

func (o outline) Spec() envs.Spec   { return o.found.spec }
func (o outline) Len() int          { return o.found.envs }
func (o outline) CheckGoals() error { return o.found.noGoals }
func (outline) Close() error        { return nil }

var errOutline = errors.New("a sweep first builds each learner on envs that cannot step")

func (outline) Reset(context.Context, []uint64) ([]envs.Observation, error) { return nil, errOutline }
func (outline) Step(context.Context, []float64) ([]envs.Result, error)      { return nil, errOutline }
func (outline) ComputeRewards(context.Context, *envs.Goals) error           { return errOutline }

func (v *variant) String() string {
	text := v.config.Algo + " on " + v.config.Env
	for _, c := range v.point {
		text += " " + c.key + "=" + Shown(v.config.Algo, c.key, c.value)
	}
	return text
}

func (v *variant) run(out string, seed uint64) *Run {
	r := &Run{
		Dir: filepath.Join(out, fmt.Sprintf("%s-seed%d", v.stem, seed)), Algo: v.config.Algo, Env: v.config.Env, Seed: seed,
		Settings: map[string]string{}, Status: Unfinished, config: *v.config, bufferBytes: v.bufferBytes, unchecked: v.unchecked,
	}
	r.config.Seed = seed
	for _, c := range v.point {
		r.Settings[c.key] = Shown(r.Algo, c.key, c.value)
	}
	if v.obstacle != nil {
		r.fail(v.obstacle)
	}
	return r
}
