package experiment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// autoPatience ends an automatic run that has neither steps nor a time, after three tenths of its preset's length without a gain.
const autoPatience = 6

// AutoConfig is [NewConfig] without a learner. It opens the env, times its steps, and chooses the learner, the number of
// envs and the settings; [Train] logs the reasons. The changes override the choice, and narrow it to the learners that have
// those settings. The config has final_policy=best, so the run's result describes its best policy on fresh episodes.
func AutoConfig(ctx context.Context, env string, changes ...string) (*Config, error) {
	return new(Loader).AutoConfig(ctx, append([]string{"env=" + env}, changes...)...)
}

// automatic is what the choice of a learner has added to a config.
type automatic struct {
	// learner lies within the preset, and run above it.
	learner, run []settings.Entry
	// log has the choices with their reasons, and seconds is how long they took.
	log     []string
	seconds float64
	// choseEnvs means that the user has left the number of envs open.
	choseEnvs bool
}

// AutoConfig is [Loader.Config] if the file or the changes name a learner. Otherwise it chooses one, as [AutoConfig] does.
func (l *Loader) AutoConfig(ctx context.Context, changes ...string) (*Config, error) {
	if l.lookup("algo", changes) != "" || l.Zoo || l.Search != nil {
		return l.Config(changes...)
	}
	began, users := time.Now(), layers{file: l.file, changes: changes}
	draft, err := users.draft()
	if err != nil {
		return nil, err
	}
	task, seen, err := draft.describeTask(ctx, l.clock)
	if err != nil {
		return nil, err
	}
	auto := automatic{choseEnvs: !users.names("envs")}
	if draft.Env != "" && draft.EvalEpisodes > 0 {
		run := "final_policy: best"
		if task.Steps == 0 && task.Time == 0 && draft.EvalEvery != 0 {
			run += fmt.Sprint("\npatience: ", autoPatience)
		}
		auto.run, _ = settings.ReadYAML(strings.NewReader(run)) // The text is valid.
	}
	var refusal error
	for _, candidate := range catalog.Choose(task) {
		config, err := l.try(candidate, auto, changes)
		if err != nil {
			refusal = cmp.Or(refusal, fmt.Errorf("for %s: %w", candidate.Algo, err))
			continue
		}
		config.auto.log, config.auto.seconds = append(seen, config.explainChoice(candidate, refusal)...), time.Since(began).Seconds()
		return config, nil
	}
	if refusal == nil {
		return nil, usage.Errorf("no learner fits the actions of %s; `%s check` says why", draft.Env, usage.Program())
	}
	return nil, fmt.Errorf("no learner that suits the run takes these settings; %w", refusal)
}

// try returns the config with a candidate's learner, or else why the user's settings rule that learner out.
func (l *Loader) try(candidate catalog.Candidate, auto automatic, changes []string) (_ *Config, err error) {
	if auto.learner, err = settings.ReadYAML(strings.NewReader(candidate.Settings)); err != nil {
		return nil, err
	}
	config, err := l.config(auto, append(slices.Clip(changes), "algo="+candidate.Algo))
	if err != nil {
		return nil, err
	}
	if algo, _ := config.algo(); config.Demos != "" && hooksOf(algo, config).addDemos == nil {
		return nil, usage.Errorf("it has no replay that takes demos")
	}
	return config, nil
}

// draft returns a config that has the user's settings of the run, and none of a learner.
func (l layers) draft() (*Config, error) {
	c := defaultConfig(catalog.Algo{Default: func() any { return &struct{}{} }})
	ofLearner := func(key string) bool { _, err := c.fields().Find(key); return err != nil }
	keys := settings.Keys(l.file.Entries, l.changes)
	l.file.Entries = slices.DeleteFunc(slices.Clone(l.file.Entries), func(e settings.Entry) bool { return ofLearner(e.Key) })
	l.changes = slices.DeleteFunc(slices.Clone(l.changes), func(pair string) bool { return ofLearner(settings.Keys(nil, []string{pair})[0]) })
	if err := l.applyUsers(c); err != nil {
		return nil, err
	}
	if c.Env == "" && c.Demos == "" {
		return nil, usage.Errorf("no env is named; give one, as in `env: CartPole-v1`")
	}
	for _, key := range keys {
		if slices.Contains(catalog.Ambiguous, key) && c.InitFrom == "" {
			return nil, usage.Errorf("%s means different things to different learners; name the learner, or leave it out", key)
		}
	}
	return c, nil
}

// describeTask returns what the choice of a learner goes by, and what the log says of it. The clock may be nil.
func (c *Config) describeTask(ctx context.Context, clock func() time.Time) (task catalog.Task, log []string, err error) {
	task = catalog.Task{Steps: c.Steps, Time: c.Time, Data: c.Demos != "", Headless: !c.NetworkHead}
	if c.Env == "" {
		return task, nil, nil
	} else if c.InitFrom != "" {
		task.From, task.Squashed, err = learnerOf(c.InitFrom)
		return task, nil, err
	}
	env, err := c.open(ctx, 1, opening{OpenOptions: OpenOptions{Stderr: io.Discard, Seed: c.Seed}, noExtraCopy: true})
	if err != nil {
		return task, nil, err
	}
	defer env.Close() // The run reports any fault in closing the env.
	spec := env.Spec()
	if task.Spec = &spec; spec.IsGame() {
		return task, nil, nil
	}
	_, noGoals := goalenv.Of(env)
	task.Native, task.Goals = vecenv.Backend(env) == "native", noGoals == nil
	task.Images = len(agent.Images(spec.Observation)) > 0 || slices.ContainsFunc(agent.Grids(spec), func(g agent.Grid) bool { return g.Axes > 2 })
	task.StepTime, task.Masks, task.Ends = timeSteps(ctx, env, newStopwatch(clock))
	line := fmt.Sprintf("%s observes %v and takes %v", spec.ID, spec.Observation, spec.Action)
	if task.StepTime > 0 {
		line += fmt.Sprintf("; a step takes about %.2g ms", task.StepTime.Seconds()*1000)
	}
	return task, []string{line}, context.Cause(ctx)
}

// learnerOf returns the learner that trained what init_from names, and whether its policy ends in tanh.
func learnerOf(path string) (algo string, squashed bool, err error) {
	from, err := openOrigin(path)
	if err != nil {
		return "", false, err
	}
	policy, err := policyfile.ReadFile(from.policyPath)
	if err != nil {
		return "", false, usage.Errorf("init_from: %w", err)
	}
	head := agent.Head(policy.Head)
	return cmp.Or(policy.Algo, "unknown"), head == agent.Squashed || head == agent.Deterministic, nil
}

// timeSteps plays at random for a moment. It returns the first decile of the steps' times, which a busy machine
// and a slow first step hardly move, whether the env gave masks, and whether an episode ended.
// It leaves any failure for the run to report.
func timeSteps(ctx context.Context, env envs.Vector, watch stopwatch) (step time.Duration, masks, ends bool) {
	const mostSteps, fewestSteps, ifCostly, ifCheap = 200, 3, 300 * time.Millisecond, 3 * time.Second
	spec, random := env.Spec(), rand.New(rand.NewPCG(0, 0))
	maskOf, checker := features.MaskOf(spec), envs.NewChecker(spec)
	var times []time.Duration
	observations, err := env.Reset(ctx, envs.Seeds(0, "probe", env.Len()))
	observations, began := slices.Clone(observations), watch.now()
	hasTime := func() bool { // Cheap steps get longer, so that a busy machine does not hide the end of an episode.
		spent := watch.now().Sub(began)
		return spent < ifCostly || spent < ifCheap && step < catalog.CostlyStep
	}
	for err == nil && len(times) < mostSteps && (len(times) < fewestSteps || hasTime()) {
		var actions []float64
		for _, observation := range observations {
			mask := maskOf(observation)
			if masks = masks || mask != nil; checker.Stuck(mask) {
				mask = nil
			}
			actions = conformance.AppendRandom(actions, spec.Action.Leaves(), mask, random)
		}
		before := watch.now()
		var results []envs.Result
		if results, err = env.Step(ctx, actions); err == nil {
			times = append(times, watch.now().Sub(before)/time.Duration(env.Len()))
			slices.Sort(times)
			step = times[len(times)/10]
		}
		for i := range results {
			observations[i], ends = results[i].Next, ends || results[i].Done()
		}
	}
	return step, masks, ends
}

// explainEnvs completes the log of the choice, since only the open envs settle their number.
func (r *run) explainEnvs() {
	if c := &r.config; c.auto.choseEnvs && c.Envs > 1 {
		r.logf("The run has %d envs, so that the policy acts in batches and the envs can step side by side", c.Envs)
	}
}

// explainChoice returns the lines that tell the user what was chosen, and why. A refusal has ruled out a better candidate.
func (c *Config) explainChoice(candidate catalog.Candidate, refusal error) []string {
	lines := []string{fmt.Sprintf("Chose %s, since %s", c.Algo, candidate.Reason)}
	if unknown, ok := errors.AsType[settings.UnknownError](refusal); ok {
		lines[0] += fmt.Sprintf("; the first choice has no setting %s", unknown.Key)
	} else if refusal != nil {
		lines[0] += fmt.Sprintf(" (%s)", firstLine(refusal))
	}
	var chosen []string
	for _, entry := range c.auto.learner {
		if field, _ := c.fields().Find(entry.Key); entry.Key != "steps" && entry.Key != "envs" {
			chosen = append(chosen, entry.Key+"="+field.String())
		}
	}
	if len(chosen) > 0 {
		lines = append(lines, fmt.Sprintf("The run has %s, and otherwise the %s preset", strings.Join(chosen, " "), c.Preset))
	}
	if c.Patience > 0 && len(c.auto.run) > 1 {
		lines = append(lines, fmt.Sprintf("With neither --time nor --steps, the run ends early after %d evaluations in a row without a gain", c.Patience))
	}
	if c.FinalPolicy == "best" {
		lines = append(lines, "The run keeps the policy with the best evaluation, and scores it on fresh episodes")
	}
	return lines
}
