package experiment

import (
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/players"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Config is all that defines a run. Get one from [NewConfig], [AutoConfig] or [LoadConfig].
// Counts are in env steps, summed over the envs.
type Config struct {
	Algo string `key:"algo" resume:"fixed" help:"the learner"`
	Source
	Preset string        `key:"preset" oneof:"tuned reference" resume:"fixed" help:"base settings: tuned (gymbridge's own) or reference (the published ones)"`
	Seed   uint64        `key:"seed" resume:"fixed" help:"seed of the learner and the envs"`
	Steps  int           `key:"steps" range:"[0,inf)" help:"env steps to train for; 0 means that only time limits the run"`
	Time   time.Duration `key:"time" yields:"key" range:"[0,inf)" old:"0s" help:"time to train for, including evaluations, such as 10m; 0 means no time limit"`
	timeRecord
	ScheduleSteps   int      `key:"schedule_steps" range:"[0,inf)" help:"length of the learning rate and exploration schedules, in steps; 0 means the whole run"`
	StopAtReturn    *float64 `key:"stop_at_return" nil:"none" help:"stop the run when an evaluation's mean return reaches this value"`
	Patience        int      `key:"patience" yields:"key" range:"[0,inf)" old:"0" help:"stop the run after this many evaluations in a row without an improvement; 0 disables this"`
	Envs            int      `key:"envs" range:"[1,65536]" resume:"fixed" help:"number of copies of the env"`
	Threads         int      `key:"threads" range:"[0,inf)" sweep:"free" compare:"ignore" help:"CPU threads for the learner; 0 uses all cores"`
	Device          string   `key:"device" oneof:"cpu gpu" old:"cpu" sweep:"free" compare:"ignore" help:"where the updates run: cpu or gpu"`
	EvalEvery       int      `key:"eval_every" range:"[-1,inf)" compare:"ignore" help:"steps between evaluations; 0 evaluates only at the end, and -1 chooses from the run's length"`
	EvalEpisodes    int      `key:"eval_episodes" range:"[0,1e6]" compare:"ignore" help:"episodes in each evaluation; 0 disables evaluation"`
	EvalMaxSteps    int      `key:"eval_max_steps" range:"[0,inf)" help:"step limit for evaluation episodes, if the env has none; 0 chooses one from the run's length"`
	CheckpointEvery int      `key:"checkpoint_every" range:"[-1,inf)" sweep:"free" compare:"ignore" help:"steps between checkpoints; 0 saves only at the end, and -1 chooses from the run's length"`
	LogEvery        int      `key:"log_every" range:"[1,inf)" compare:"ignore" help:"minimum steps between rows of metrics"`

	EnvRestarts      int       `key:"env_restarts" range:"[0,inf)" old:"0" sweep:"free" compare:"ignore" help:"number of times that the run may restart a failed env"`
	Curriculum       bool      `key:"curriculum" old:"false" help:"pass the step count to an env or wrapper that has set_training_step"`
	EvalEnvArgs      envs.Args `key:"eval_env_args" old:"{}" resume:"fixed" help:"keyword arguments of the env that differ in evaluation"`
	EvalEnv          string    `key:"eval_env" oneof:"auto own shared" old:"own" help:"evaluate on a separate copy of the env (own) or on the training copies (shared); auto shares only if another copy cannot open"`
	EvalStochastic   bool      `key:"eval_stochastic" old:"false" resume:"fixed" help:"sample actions in evaluations, instead of taking the best action"`
	EvalTrainingStep *int      `key:"eval_training_step" range:"[-1,1e18]" nil:"auto" old:"-1" help:"step passed to set_training_step in evaluations; auto is the run's last step, and -1 passes none"`
	EvalOpponent     string    `key:"eval_opponent" old:"\"\"" help:"a fixed opponent for evaluations in self-play: a run, a policy file, file.py:Function or a registered name"`
	EvalSeed         *int      `key:"eval_seed" yields:"key" range:"[0,2e9]" nil:"auto" old:"auto" resume:"fixed" compare:"ignore" help:"seed of the evaluation episodes; auto is the run's seed, or 0 in a sweep"`
	BestBy           string    `key:"best_by" oneof:"return success_rate info/* info_mean/* -info/* -info_mean/*" old:"return" resume:"fixed" compare:"ignore" help:"measure that selects the best policy: return, success_rate, or an info entry such as info/profit or -info/cost; the return breaks ties"`
	FinalPolicy      string    `key:"final_policy" yields:"key" oneof:"last best" old:"last" resume:"fixed" help:"the policy that the run saves and reports: the last, or the best by evaluation, which is then scored on fresh episodes"`

	InitFrom        string `key:"init_from" old:"\"\"" resume:"fixed" help:"a run folder or a policy file whose weights the run starts from"`
	InheritWrappers bool   `key:"inherit_wrappers" old:"false" resume:"fixed" compare:"ignore" help:"keep the wrappers that the policy from init_from was trained with"`
	CriticWarmup    *int   `key:"critic_warmup" range:"[0,1e12]" nil:"auto" old:"auto" resume:"fixed" help:"steps for which a policy from init_from is frozen while its critics learn; its learning rate then rises over as many steps"`
	Demos           string `key:"demos" old:"\"\"" help:"logged data that fills the replay buffer, or that iql and bc learn from: an .npz, a Minari dataset, an online run or a table"`

	Columns envs.Args `key:"columns" old:"{}" resume:"fixed" help:"the columns of the table in demos for each role, such as {observation: [x, y], action: move}"`
	Spaces  string    `key:"spaces" old:"\"\"" help:"file with the spaces of a run that has data and no env; by default they are inferred from the data"`
	Modules

	algos.GameSettings

	// Learner points to the learner's own settings, such as a *ppo.Config.
	Learner any

	// lenient means that a run, an RL Zoo entry or a study chose the settings,
	// so one that does nothing gets a warning and not a refusal.
	lenient bool
	// baseline has the settings that lay beneath the user's when the config was made. A program
	// may then edit a field that chooses the preset, such as Env, and those are still not its changes.
	baseline map[string]string
	// adjustLog has the lines that the Adjust hook wrote, before there was a run.
	adjustLog []string
	// auto is zero unless [Loader.AutoConfig] chose the learner.
	auto automatic
	// made is nil unless the config may still need the presets for games. Once it has them, isGame is true.
	made   *making
	isGame bool
	// continuous means that the game has a Box in an action.
	continuous bool
}

// unset marks the intervals whose default depends on the steps. They stay so in a timed run.
const unset = -1

// defaultConfig returns the settings that lie beneath a learner's presets.
func defaultConfig(algo catalog.Algo) *Config {
	return &Config{
		Source: NewSource(""), Modules: defaultModules(), Preset: "tuned", Envs: 1, Device: "cpu", LogEvery: 1000, Curriculum: true, InheritWrappers: true, EvalEnv: "auto", BestBy: "return", FinalPolicy: "last",
		EvalEvery: unset, EvalEpisodes: defaultEpisodes, CheckpointEvery: unset,
		GameSettings: algos.DefaultGameSettings(), Learner: algo.Default(),
	}
}

func (c *Config) fields() settings.Fields { return settings.Of(c, c.Learner) }

// algo returns the learner, if the config has its settings.
func (c *Config) algo() (catalog.Algo, error) {
	algo, err := catalog.Find(c.Algo)
	if err == nil && (reflect.TypeOf(c.Learner) != reflect.TypeOf(algo.Default()) || reflect.ValueOf(c.Learner).IsNil()) {
		err = usage.Errorf("the config's Learner must be a %T; start from NewConfig", algo.Default())
	}
	return algo, err
}

func (c *Config) validate() error {
	c.InitFrom, c.Demos = absolute(c.InitFrom), absolute(c.Demos)
	c.EvalOpponent = players.Locate(c.EvalOpponent)
	algo, err := c.algo()
	if err == nil {
		c.fitIntervals()
		err = cmp.Or(c.validateBudget(), c.validateData(algo.Offline))
	}
	switch {
	case err != nil:
		return err
	case c.StopAtReturn != nil && (c.EvalEvery == 0 || c.EvalEpisodes == 0):
		return usage.Errorf("stop_at_return goes by the periodic evaluations; make eval_every and eval_episodes more than 0")
	case c.Patience > 0 && (c.EvalEvery == 0 || c.EvalEpisodes == 0):
		return usage.Errorf("patience counts the periodic evaluations; make eval_every and eval_episodes more than 0")
	case c.EvalEnv == "shared" && len(c.EvalEnvArgs) > 0:
		return usage.Errorf("eval_env=shared evaluates on the envs that train, so it cannot have eval_env_args; leave one out")
	case c.CriticWarmup != nil && c.InitFrom == "":
		return usage.Errorf("critic_warmup holds back a policy from init_from; give that, or leave it out")
	case c.EvalEpisodes == 0 && c.BestBy != "return":
		return usage.Errorf("best_by goes by the evaluations; make eval_episodes more than 0")
	case c.EvalEpisodes == 0 && c.FinalPolicy == "best":
		return usage.Errorf("final_policy=best goes by the evaluations; name an env, and make eval_episodes more than 0")
	}
	return usage.Mark(cmp.Or(c.Modules.validate(), c.fields().Validate(), kernel.Err()))
}

// absolute returns a path that holds from any folder. What names no file, such as a dataset's id, stays as it is.
func absolute(path string) string {
	if _, err := os.Stat(path); err != nil {
		return path
	}
	whole, _ := filepath.Abs(path)
	return cmp.Or(whole, path)
}

// copyLearner returns a copy of the learner's settings, which can change without changing the caller's config.
func (c *Config) copyLearner() any {
	learner := reflect.New(reflect.TypeOf(c.Learner).Elem())
	learner.Elem().Set(reflect.ValueOf(c.Learner).Elem())
	return learner.Interface()
}

// view returns what a hook sees of a run with this config, before there is a learner.
func (c *Config) view(algo catalog.Algo, from *origin) algos.Run {
	view := algos.Run{Algo: algo.Name, Steps: c.lengthAt(0), ScheduleSteps: c.ScheduleSteps}
	if from != nil {
		view.From = from.describe(algo, c)
	} else if c.InitFrom != "" {
		view.From = &algos.Origin{Path: c.InitFrom, Differs: func(...string) string { return "" }}
	}
	return view
}
