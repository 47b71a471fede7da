package experiment_test

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

type ppoAlgo = experiment.Algo[ppo.Config]

// register adds a variant of PPO called own, with no presets, until the test ends.
func register(t *testing.T, change func(*ppoAlgo)) error {
	before := slices.Clone(catalog.All)
	t.Cleanup(func() { catalog.All = before })
	algo := must(experiment.Lookup[ppo.Config]("ppo"))(t)
	algo.Name, algo.Presets = "own", ""
	change(&algo)
	return experiment.Register(algo)
}

func withPresets(text string) func(*ppoAlgo) { return func(a *ppoAlgo) { a.Presets = text } }

func TestABadRegistrationIsRefused(t *testing.T) {
	learners := len(catalog.All)
	for want, change := range map[string]func(*ppoAlgo){
		`"PPO": that name is taken`:           func(a *ppoAlgo) { a.Name = "PPO" },
		`"": a name is a letter`:              func(a *ppoAlgo) { a.Name = "" },
		`"../x": a name is a letter`:          func(a *ppoAlgo) { a.Name = "../x" },
		`"my-ppo": a name is a letter`:        func(a *ppoAlgo) { a.Name = "my-ppo" },
		"both Default and New":                func(a *ppoAlgo) { a.Default = nil },
		"no action fits the Heads []":         func(a *ppoAlgo) { a.Heads = nil },
		`fits the Heads ["beta"]`:             func(a *ppoAlgo) { a.Heads = []agent.Head{"beta"} },
		"in its Default, learning_rate is 0":  func(a *ppoAlgo) { a.Default = func() (c ppo.Config) { return c } },
		"plain spaces, not tabs":              withPresets("general:\n\tenvs: 8"),
		"settings go under reference":         withPresets("steps: 1000"),
		`line 2: unknown setting "n_step"`:    withPresets("general: {}\nCartPole: {n_step: 8}"),
		"line 1: gamma is 2":                  withPresets("general: {gamma: 2}"),
		"is called general":                   withPresets("tuned: {envs: 8}"),
		"did you mean reference?":             withPresets("references: {envs: 8}"),
		"without its version":                 withPresets("Acrobot, CartPole-v1: {envs: 8}"),
		"needs one called atari":              withPresets("atari_reference: {envs: 8}"),
		"seed is for each run":                withPresets("general: {seed: 8}"),
		"reference cannot set eval_every":     withPresets("reference: {eval_every: 8}"),
		"reference cannot set threads":        withPresets("reference: {threads: 1}"),
		"reference cannot set env_args; move": withPresets("reference: {env_args.g: 1}"),
	} {
		expectError(t, register(t, change), true, want)
	}
	type clashing struct {
		Seed int `key:"seed"`
	}
	expectError(t, experiment.Register(experiment.Algo[clashing]{
		Name: "own", Heads: []agent.Head{agent.QValues}, Default: func() (c clashing) { return c },
		New: func(envs.Vector, clashing, algos.Options) (algos.Learner, error) { return nil, nil },
	}), true, "the key seed, and so has every run")
	if len(catalog.All) != learners {
		t.Errorf("there are %d learners, not %d", len(catalog.All), learners)
	}
	_, err := experiment.Lookup[clashing]("ppo")
	expectError(t, err, true, "the settings of ppo are a ppo.Config, not a")
}

func TestOwnPresetsAreTheSameInARunAndInASweep(t *testing.T) {
	for presets, want := range map[string][3]int{
		"": {1e6, 1, 1},
		"reference: {envs: 2}\ngeneral: {eval_every: 9}":                            {1e6, 2, 2},
		"Acrobot,CartPole: {envs: 4}\ngeneral: {envs: 3}\nreference: {steps: 7000}": {7000, 4, 1},
	} {
		t.Run("", func(t *testing.T) {
			must(0, register(t, withPresets(presets)))(t)
			tuned := must(experiment.NewConfig("own", "CartPole-v1"))(t)
			reference := must(experiment.NewConfig("own", "CartPole-v1", "preset=reference"))(t)
			if got := [3]int{tuned.Steps, tuned.Envs, reference.Envs}; got != want {
				t.Errorf("%q gives %v, want %v", presets, got, want)
			}
			recorded, read := experiment.Loader{Presets: &catalog.Record{}}, experiment.Loader{Presets: &catalog.Record{}}
			must(recorded.Config("algo=own", "env=Any"))(t)
			must(0, read.Presets.UnmarshalText(must(recorded.Presets.MarshalText())(t)))(t)
			if swept := must(read.Config("algo=own", "env=CartPole-v1"))(t); !maps.Equal(fieldsOf(swept).Texts(), fieldsOf(tuned).Texts()) {
				t.Errorf("%q gives a sweep\n%s", presets, fieldsOf(swept).YAML())
			}
		})
	}
}

func ownConfig(t *testing.T, algo, steps string) *experiment.Config {
	return must(experiment.NewConfig(algo, "CartPole-v1", "preset=reference", "n_steps=32", "batch_size=16", "eval_episodes=1", "schedule_steps=64", steps))(t)
}

func TestARegisteredNetworkTrainsAndResumes(t *testing.T) {
	network := func(activate func(ad.Value) ad.Value) nn.Builder {
		return nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			return l.Dense(activate(l.LayerNorm(l.Dense(x, 5))), outputs)
		})
	}
	dir := t.TempDir()
	t.Run("the same network", func(t *testing.T) {
		must(0, register(t, func(a *ppoAlgo) { a.Network = network(ad.Tanh) }))(t)
		given := must(experiment.Train(t.Context(), ownConfig(t, "ppo", "steps=64"), experiment.Options{Dir: t.TempDir(), Network: network(ad.Tanh)}))(t)
		must(experiment.Train(t.Context(), ownConfig(t, "own", "steps=32"), experiment.Options{Dir: dir}))(t)
		resumed := must(experiment.Resume(t.Context(), experiment.Options{Dir: dir}, "steps=64"))(t)
		if !bytes.Equal(readFile(t, resumed.PolicyPath(), ""), readFile(t, given.PolicyPath(), "")) {
			t.Error("the policy differs from that of Options.Network")
		}
	})
	_, _, err := resume(t.Context(), dir, "steps=96")
	expectError(t, err, true, "If it is a Go program's own learner, use that program")
	must(0, register(t, func(a *ppoAlgo) { a.Network = network(ad.ReLU) }))(t)
	_, _, err = resume(t.Context(), dir, "steps=96")
	expectError(t, err, true, "the network of own is not the one")
}

// byValue keeps its count by value, which a checkpoint cannot fill in.
type byValue struct{ algos.Learner }

func (byValue) State() algos.State { return algos.State{"count": 0} }

func TestAnUnusableLearnerIsRefusedBeforeTraining(t *testing.T) {
	for want, build := range map[string]func(envs.Vector, ppo.Config, algos.Options) (algos.Learner, error){
		"neither a learner nor an error": func(envs.Vector, ppo.Config, algos.Options) (algos.Learner, error) { return nil, nil },
		`has a int as "count"`: func(env envs.Vector, c ppo.Config, opts algos.Options) (algos.Learner, error) {
			learner, err := ppo.New(env, c, opts)
			return byValue{learner}, err
		},
	} {
		t.Run(want, func(t *testing.T) {
			must(0, register(t, func(a *ppoAlgo) { a.New = build }))(t)
			_, err := experiment.Train(t.Context(), ownConfig(t, "own", "steps=32"), experiment.Options{Dir: t.TempDir()})
			expectError(t, err, true, want)
		})
	}
}

func TestALibraryRunOfAnOwnLearnerIsResumedByItsProgram(t *testing.T) {
	must(0, register(t, withPresets("")))(t)
	var log bytes.Buffer
	stop := func(experiment.Event) error { return experiment.ErrStop }
	must(experiment.Train(t.Context(), ownConfig(t, "own", "steps=5000"), experiment.Options{Dir: t.TempDir(), Log: &log, Hook: stop}))(t)
	if !strings.Contains(log.String(), "this program, by experiment.Resume") {
		t.Errorf("the log is\n%s", &log)
	}
}

func TestAnOwnLearnersSettingReplacesOneThatYields(t *testing.T) {
	type config struct {
		ppo.Config
		Time     string `key:"time"`
		Patience int    `key:"patience"`
	}
	defer func(before []catalog.Algo) { catalog.All = before }(catalog.All)
	base := must(experiment.Lookup[ppo.Config]("ppo"))(t)
	must(0, experiment.Register(experiment.Algo[config]{
		Name: "own", Heads: base.Heads, Default: func() config { return config{base.Default(), "day", 1} },
		New: func(env envs.Vector, c config, opts algos.Options) (algos.Learner, error) {
			return base.New(env, c.Config, opts)
		},
	}))(t)
	result, _ := train(t, must(experiment.NewConfig("own", "CartPole-v1", "time=night", "patience=7", "steps=64", "n_steps=64", "eval_episodes=0"))(t))
	if _, _, err := resume(t.Context(), result.Run, "steps=128"); err != nil {
		t.Fatal(err)
	}
	stored := must(experiment.RunConfig(result.Run))(t)
	if own := stored.Learner.(*config); own.Time != "night" || own.Patience != 7 || stored.Time != 0 || stored.Patience != 0 {
		t.Errorf("the learner has %q and %d, and the run %v and %d", own.Time, own.Patience, stored.Time, stored.Patience)
	}
}

// A config that has all of a learner's keys is otherwise taken for one of the first release.
func TestAnOwnLearnerWithOnlyNewSettingsGetsItsDefaults(t *testing.T) {
	type config struct {
		Novelty bool `key:"novelty" old:"false"`
	}
	defer func(before []catalog.Algo) { catalog.All = before }(catalog.All)
	must(0, experiment.Register(experiment.Algo[config]{
		Name: "own", Heads: []agent.Head{agent.QValues}, Default: func() config { return config{true} },
		New: func(envs.Vector, config, algos.Options) (algos.Learner, error) { return nil, nil },
	}))(t)
	if !must(experiment.NewConfig("own", "CartPole-v1"))(t).Learner.(*config).Novelty {
		t.Error("a new config has the old value")
	}
}
