package experiment

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Algo describes a learner to [Register]. C is the struct of its settings, whose
// tags feed flags, YAML, help and checkpoints (see docs/extending.md):
//
//	type config struct {
//		algos.Settings
//		NSteps int `key:"n_steps" range:"[1,inf)" help:"steps of each env in an iteration"`
//	}
type Algo[C any] struct {
	// Name is in lower case, digits and _. Summary is a few words for the list command.
	Name, Summary string
	// Heads are those that its policies can have. An env fits if one of them does.
	Heads []agent.Head
	// Default returns the settings that lie beneath the presets.
	Default func() C
	// New makes the learner. The settings are within their ranges.
	New func(env envs.Vector, config C, opts algos.Options) (algos.Learner, error)
	// Presets is optional YAML, with the settings of the learner or the run in sections:
	//
	//	reference: {steps: 500_000}      # both presets; steps is otherwise 1_000_000
	//	general: {envs: 8}               # the tuned preset
	//	CartPole, Acrobot: {n_steps: 32} # the tuned preset on these envs, in any version
	Presets string
	// Network, if set, builds the networks in place of net_arch, unless a run has [Options.Network].
	Network nn.Builder
	// Hooks let the learner answer for its own settings. Each is optional.
	algos.Hooks[C]
}

// Register makes a learner available under its name, to [NewConfig] and to all
// the commands of cli.Main. Call it at the start of main or in an init function:
// it must not run at the same time as anything else in this package.
func Register[C any](algo Algo[C]) error {
	entry := algo.entry()
	var err error
	switch {
	case algo.Default == nil || algo.New == nil:
		err = errors.New("it needs both Default and New")
	case entry.Actions() == "":
		err = fmt.Errorf("no action fits the Heads %q; give those of its policies, such as agent.Categorical", algo.Heads)
	case algo.Offline && algo.AddDemos == nil:
		err = errors.New("it is Offline, so it needs AddDemos")
	default:
		err = checkAlgo(entry, slices.Concat(algo.Search, algo.Inherit))
	}
	if err != nil {
		return usage.Errorf("cannot register the learner %q: %w", algo.Name, err)
	}
	catalog.All = append(catalog.All, entry)
	return nil
}

func (a Algo[C]) entry() catalog.Algo {
	a.Heads = slices.Clone(a.Heads)
	has := func(heads ...agent.Head) bool {
		return slices.ContainsFunc(a.Heads, func(h agent.Head) bool { return slices.Contains(heads, h) })
	}
	return catalog.Algo{
		Name: a.Name, Summary: a.Summary, Presets: a.Presets, Definition: a,
		Search: a.Search, Inherits: a.inherits, Offline: a.Offline,
		Default: func() any { return new(a.Default()) }, Fits: a.fits,
		TakesClones: !a.OwnActor && !has(agent.QValues, agent.QAtoms), Squashes: has(agent.Squashed, agent.Deterministic),
	}
}

func (a Algo[C]) inherits(key string) bool {
	return key == "frame_stack" || slices.Contains(a.Inherit, key) || slices.Contains(algos.SharedHooks[C]().Inherit, key)
}

// fits reports why none of the learner's heads can act in a space.
func (a Algo[C]) fits(action envs.Space) error {
	err := errors.New("has no Heads")
	for _, head := range a.Heads {
		if err = head.Fits(action); err == nil {
			break
		}
	}
	return err
}

// Lookup returns a registered learner, whose settings must be a C. To make a
// variant, change its Name and whatever else, and [Register] that.
func Lookup[C any](name string) (Algo[C], error) {
	entry, err := catalog.Find(name)
	if err != nil {
		return Algo[C]{}, err
	}
	algo, ok := entry.Definition.(Algo[C])
	if !ok {
		return algo, usage.Errorf("the settings of %s are a %s, not a %s", entry.Name, reflect.TypeOf(entry.Default()).Elem(), reflect.TypeFor[C]())
	}
	algo.Heads = slices.Clone(algo.Heads)
	return algo, nil
}

// hooks are a learner's constructor and its [algos.Hooks], bound to one config. Only addDemos may be nil.
type hooks struct {
	build func(env envs.Vector, opts algos.Options) (algos.Learner, error)

	adjust, check, warmStart, addDemos, advise func(*algos.Run) error
	diagnose                                   func(*algos.Diagnosis)
	ignoresMasks, hasNetwork                   bool
}

// definition is an [Algo] with any type of settings.
type definition interface{ bind(config any) hooks }

// hooksOf needs a config whose Learner has the learner's type.
func hooksOf(algo catalog.Algo, c *Config) hooks { return algo.Definition.(definition).bind(c.Learner) }

func (a Algo[C]) bind(settings any) hooks {
	config, shared := settings.(*C), algos.SharedHooks[C]()
	chain := func(name string, shared, own func(*C, *algos.Run) error) func(*algos.Run) error {
		return func(run *algos.Run) (err error) {
			if shared != nil {
				err = shared(config, run)
			}
			if own != nil && err == nil {
				err = a.call(name, own, config, run)
			}
			return err
		}
	}
	h := hooks{
		build:  func(env envs.Vector, opts algos.Options) (algos.Learner, error) { return a.build(env, *config, opts) },
		adjust: chain("Adjust", shared.Adjust, a.Adjust), check: chain("Check", shared.Check, a.Check),
		warmStart: chain("WarmStart", shared.WarmStart, a.WarmStart), advise: chain("Advise", shared.Advise, a.Advise),
		ignoresMasks: shared.IgnoresMasks(config) || a.IgnoresMasks != nil && a.IgnoresMasks(config),
		hasNetwork:   a.Network != nil,
	}
	h.diagnose = func(d *algos.Diagnosis) {
		if shared.Diagnose(config, d); a.Diagnose != nil {
			a.Diagnose(config, d)
		}
	}
	if a.AddDemos != nil {
		h.addDemos = chain("AddDemos", nil, a.AddDemos)
	} else if shared.AddDemos != nil {
		h.addDemos = chain("AddDemos", shared.AddDemos, nil)
	}
	return h
}

// call calls one of the learner's own hooks. It fails if the hook has used run.Changed or run.Unused in a way that can have no effect.
func (a Algo[C]) call(name string, hook func(*C, *algos.Run) error, config *C, run *algos.Run) error {
	var misuse error
	isSetting := func(function string, pointer any) bool {
		_, ok := settings.Of(config).At(pointer)
		if !ok && misuse == nil {
			misuse = fmt.Errorf("the %s hook of %s gave run.%s a value of type %T that points to no setting; give a pointer to a field of the hook's config that has a key, such as &c.Gamma",
				name, a.Name, function, pointer)
		}
		return ok
	}
	changed, unused := run.Changed, run.Unused
	defer func() { run.Changed, run.Unused = changed, unused }()
	run.Changed = func(setting any) bool { return isSetting("Changed", setting) && changed(setting) }
	run.Unused = func(reason string, pointers ...any) {
		if name != "Check" {
			misuse = fmt.Errorf("the %s hook of %s called run.Unused, which works only in Check; call it there", name, a.Name)
			return
		}
		for _, pointer := range pointers {
			if isSetting("Unused", pointer) {
				unused(reason, pointer)
			}
		}
	}
	err := hook(config, run)
	return cmp.Or(misuse, err)
}

func (a Algo[C]) build(env envs.Vector, config C, opts algos.Options) (algos.Learner, error) {
	if opts.Network == nil {
		opts.Network = a.Network
	}
	learner, err := a.New(env, config, opts)
	if err != nil {
		return nil, err
	} else if learner == nil {
		return nil, fmt.Errorf("the New of %s returned neither a learner nor an error", a.Name)
	}
	// Such a value would be saved, and fail only when the run is resumed.
	for name, value := range learner.State() {
		if _, floats := value.([]float32); !floats && reflect.ValueOf(value).Kind() != reflect.Pointer {
			learner.Close()
			return nil, fmt.Errorf("the State of %s has a %T as %q, which a checkpoint cannot restore; give a pointer to it", a.Name, value, name)
		}
	}
	return learner, nil
}

// A name is a part of folders' names, and a key in a sweep's record of presets.
var algoName = regexp.MustCompile(`^[a-z][a-z\d_]{0,39}$`)

// checkAlgo also checks that each of the named, KEY or KEY=VALUES, is a setting.
func checkAlgo(algo catalog.Algo, named []string) error {
	if _, err := catalog.Find(algo.Name); err == nil {
		return errors.New("that name is taken; choose another")
	}
	if !algoName.MatchString(algo.Name) {
		return errors.New("a name is a letter and then up to 39 letters, digits or _, all in lower case")
	}
	if err := settings.CheckDeclaration(algo.Default(), settings.Of(&Config{})); err != nil {
		return err
	}
	config := &Config{Learner: algo.Default()}
	if err := settings.Of(config.Learner).Validate(); err != nil {
		return fmt.Errorf("in its Default, %w", err)
	}
	for _, key := range named {
		key, _, _ = strings.Cut(key, "=")
		if _, err := config.fields().Find(key); err != nil {
			return fmt.Errorf("in its Search or Inherit, %w", err)
		}
	}
	if err := checkPresets(algo, config.fields()); err != nil {
		return fmt.Errorf("in its Presets, %w", err)
	}
	return nil
}

func checkPresets(algo catalog.Algo, fields settings.Fields) error {
	sections, err := algo.Sections()
	if err != nil {
		return err
	}
	for _, section := range sections {
		entries, err := settings.Entries(section.Value)
		if err == nil {
			err = fields.Apply(entries)
		}
		if err != nil {
			return err
		}
		for _, entry := range entries {
			key, _, _ := strings.Cut(entry.Key, ".")
			if slices.Contains([]string{"algo", "env", "preset", "seed"}, key) {
				return fmt.Errorf("line %d: %s is for each run to choose; leave it out", entry.Value.Line, key)
			}
			if section.Key == "reference" && leftToEachRun(key) { // A sweep would differ from a single run.
				return fmt.Errorf("line %d: the section reference cannot set %s; move that to general", entry.Value.Line, key)
			}
		}
	}
	return nil
}
