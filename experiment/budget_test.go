package experiment_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// machine is a clock that only the steps of its env advance.
type machine struct {
	env              string
	elapsed, perStep atomic.Int64
	// trained is the time at the last report of progress. The random play after that has a limit of its own, on the real clock.
	trained time.Duration
}

func newMachine(t *testing.T, id string, perStep time.Duration) *machine {
	m := &machine{env: "Timed-" + strings.ReplaceAll(t.Name(), "/", "-") + "-" + id}
	m.perStep.Store(int64(perStep))
	envs.Register(m.env, func(args envs.Args) (envs.Env, error) {
		env, err := envs.Make(id, args)
		if err != nil {
			return nil, err
		}
		return hooked{env, env.(envs.Snapshotter), func() error { m.elapsed.Add(m.perStep.Load()); return nil }}, nil
	})
	return m
}

func (m *machine) now() time.Time { return time.Unix(0, m.elapsed.Load()) }

func (m *machine) options(dir string) experiment.Options {
	return experiment.WithClock(experiment.Options{Dir: dir, Progress: func(experiment.Progress) { m.trained = time.Duration(m.elapsed.Load()) }}, m.now)
}

// expectSpent checks the time since the last check.
func (m *machine) expectSpent(t *testing.T, budget time.Duration) {
	t.Helper()
	if m.elapsed.Store(0); m.trained < budget*95/100 || m.trained > budget*102/100 {
		t.Errorf("the run took %v of its %v", m.trained, budget)
	}
}

func (m *machine) config(t *testing.T, algo string, changes ...string) *experiment.Config {
	words := strings.Fields(tiny[algo] + " preset=reference envs=2 threads=1 net_arch=8 lr_schedule=linear log_every=50 eval_episodes=2 env_args.max_episode_steps=10")
	return must(experiment.NewConfig(algo, m.env, append(words[1:], changes...)...))(t)
}

// expectRepeats trains a run's stored config on a machine that is ten times slower.
func (m *machine) expectRepeats(t *testing.T, dir string) {
	t.Helper()
	m.perStep.Store(10 * m.perStep.Load())
	again := must(experiment.Train(t.Context(), must(experiment.LoadConfig(filepath.Join(dir, "config.yaml")))(t), m.options(t.TempDir())))(t)
	for _, name := range []string{"policy.safetensors", "best.safetensors", "config.yaml"} {
		if !bytes.Equal(readFile(t, dir, name), readFile(t, again.Run, name)) {
			t.Errorf("the stored config gives another %s", name)
		}
	}
	if first, second := numbers(t, dir, "eval/episodic_return"), numbers(t, again.Run, "eval/episodic_return"); !slices.Equal(first, second) {
		t.Errorf("the stored config gives the evaluations %v, and not %v", second, first)
	}
}

func evaluations(t *testing.T, dir string) int { return len(numbers(t, dir, "eval/episodic_return")) }

func TestATimedRunFillsItsBudgetAndItsConfigRepeatsIt(t *testing.T) {
	for _, algo := range []string{"ppo", "dqn", "sac"} {
		t.Run(algo, func(t *testing.T) {
			m := newMachine(t, strings.Fields(tiny[algo])[0], 10*time.Millisecond)
			opts := m.options(t.TempDir())
			opts.Hook = func(e experiment.Event) error {
				if e.Step > 1000 { // The machine slows down, so the first estimates are too long.
					m.perStep.Store(int64(20 * time.Millisecond))
				}
				return nil
			}
			result := must(experiment.Train(t.Context(), m.config(t, algo, "time=1m"), opts))(t)
			m.expectSpent(t, time.Minute)
			all := rows(t, result.Run)
			first, _ := strconv.ParseFloat(all[2]["charts/learning_rate"], 64)
			last, _ := strconv.ParseFloat(all[len(all)-1]["charts/learning_rate"], 64)
			if n := evaluations(t, result.Run); result.StopReason != "time" || result.EvalReturnMean == nil || n < 9 || n > 11 || !(last < first/15) {
				t.Errorf("the run ended by %s after %d evaluations, and its learning rate went from %v to %v", result.StopReason, n, first, last)
			}
			m.expectRepeats(t, result.Run)
		})
	}
}

func TestCostlyEvaluationsStayWithinTheBudget(t *testing.T) {
	for interval, most := range map[string]int{"-1": 3, "500": 6} {
		t.Run(interval, func(t *testing.T) {
			m := newMachine(t, "Pendulum-v1", 10*time.Millisecond)
			result := must(experiment.Train(t.Context(), m.config(t, "ppo", "time=1m", "eval_episodes=50", "eval_every="+interval), m.options(t.TempDir())))(t)
			m.expectSpent(t, time.Minute)
			if n := evaluations(t, result.Run); n < 2 || n > most+1 {
				t.Errorf("the run had %d evaluations of 5 s each", n)
			}
		})
	}
}

func TestATimedRunPlaysOnlyTheEpisodesThatItHasTimeFor(t *testing.T) {
	m := newMachine(t, "Pendulum-v1", 10*time.Millisecond)
	config := m.config(t, "ppo", "time=1m", "eval_episodes=10", "env_args.max_episode_steps=60", "final_policy=best")
	opts := m.options(t.TempDir())
	opts.Hook = func(e experiment.Event) error {
		if e.Step >= 2000 { // An episode takes 0.6 s at first, and then 1.2 s.
			m.perStep.Store(int64(20 * time.Millisecond))
		}
		return nil
	}
	result := must(experiment.Train(t.Context(), config, opts))(t)
	m.expectSpent(t, time.Minute)
	episodes := must(experiment.RunConfig(result.Run))(t).Episodes
	if len(episodes) != 4 || episodes[1] < 4 || episodes[1] > 5 || episodes[3] != 2 || result.Steps < 2800 || result.EvalReturnMean == nil {
		t.Errorf("the run has %d steps, and the episodes %v", result.Steps, episodes)
	}
	m.expectRepeats(t, result.Run)

	m.perStep.Store(int64(time.Millisecond))
	must(experiment.Resume(t.Context(), m.options(result.Run), "time=70s"))(t)
	if episodes = must(experiment.RunConfig(result.Run))(t).Episodes; episodes[len(episodes)-1] != 10 {
		t.Errorf("with time for all its episodes, the run has %v", episodes)
	}
	m.expectRepeats(t, result.Run)
}

func TestATimedRunWithAnEvalSeedPlaysTheFirstOfItsEpisodes(t *testing.T) {
	for _, final := range []string{"last", "best"} {
		m := newMachine(t, "Pendulum-v1", 50*time.Millisecond) // Ten episodes take 10 s.
		config := m.config(t, "ppo", "time=1m", "eval_seed=0", "eval_episodes=10", "env_args.max_episode_steps=20", "n_steps=5", "batch_size=10", "final_policy="+final)
		result := must(experiment.Train(t.Context(), config, m.options(t.TempDir())))(t)
		m.expectSpent(t, time.Minute)
		_, seed := config.EvalSeeds()
		all := evaluate(t, config, result.PolicyPath(), experiment.EvalOptions{Seed: seed})
		prefixes := result.EvalPrefixes
		if len(prefixes) != 3 || prefixes[0].Mean != all.Returns[0] || prefixes[1].Mean != (all.Returns[0]+all.Returns[1])/2 || prefixes[2].Mean != *result.EvalReturnMean {
			t.Errorf("the %s policy has the returns %v, and the prefixes %+v", final, all.Returns, prefixes)
		}
		if again := must(experiment.Resume(t.Context(), m.options(result.Run)))(t); !reflect.DeepEqual(again.EvalPrefixes, prefixes) {
			t.Errorf("the checkpoint has the prefixes %+v", again.EvalPrefixes)
		}
		m.expectRepeats(t, result.Run)
	}
}

func TestATimedRunPrefersFewLongEpisodesOfAnEndlessEnv(t *testing.T) {
	m := newMachine(t, "Pendulum-v1", 10*time.Millisecond)
	result := must(experiment.Train(t.Context(), m.config(t, "ppo", "time=1m", "eval_episodes=10", "env_args.max_episode_steps=-1"), m.options(t.TempDir())))(t)
	m.expectSpent(t, time.Minute)
	limit, _ := strconv.Atoi(must(policyfile.ReadFile(result.PolicyPath()))(t).Evaluation.Settings["eval_max_steps"])
	if episodes := must(experiment.RunConfig(result.Run))(t).Episodes; limit < 200 || len(episodes) != 2 || episodes[1] != 1 {
		t.Errorf("the evaluations have the episodes %v, of %d steps", episodes, limit)
	}
	m.expectRepeats(t, result.Run)
}

func TestATimedRunPlaysALongEpisodeToItsEnd(t *testing.T) {
	for _, evalSeed := range []string{"auto", "0"} {
		m := newMachine(t, "Pendulum-v1", 10*time.Millisecond)
		config := scriptedConfig(t, "time=1m steps=0 eval_every=-1 curriculum=false envs=16 n_steps=4 eval_episodes=10 eval_seed="+evalSeed, func(s *scripted) (float64, bool, error) {
			m.elapsed.Add(m.perStep.Load())
			return 1, s.t == 500, nil // No training episode gets this far.
		})
		if result := must(experiment.Train(t.Context(), config, m.options(t.TempDir())))(t); *result.EvalReturnMean != 500 {
			t.Errorf("with eval_seed=%s, the return is %v", evalSeed, *result.EvalReturnMean)
		}
	}
}

func TestALongRunEstimatesItsLengthWithinASecond(t *testing.T) {
	m := newMachine(t, "CartPole-v1", 10*time.Millisecond)
	opts, total := m.options(t.TempDir()), 0
	opts.Progress = func(p experiment.Progress) { total = max(total, p.Total) }
	opts.Hook = func(experiment.Event) error { return experiment.ErrStop }
	if must(experiment.Train(t.Context(), m.config(t, "ppo", "time=1h"), opts))(t); total < 355_000 || total > 361_000 {
		t.Errorf("an hour at 100 steps a second is estimated at %d steps", total)
	}
}

func TestStepsAndTimeBothLimitARun(t *testing.T) {
	m := newMachine(t, "CartPole-v1", 10*time.Millisecond)
	result := must(experiment.Train(t.Context(), m.config(t, "ppo", "time=1m", "steps=2000"), m.options(t.TempDir())))(t)
	if result.Steps != 2000 || result.StopReason != "steps" {
		t.Errorf("the run ended at step %d, by %s", result.Steps, result.StopReason)
	}
	m.expectRepeats(t, result.Run)
}

func TestResumingATimedRun(t *testing.T) {
	m := newMachine(t, "CartPole-v1", 10*time.Millisecond)
	dir, killed := t.TempDir(), t.TempDir()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	opts := m.options(dir)
	var checkpointAt time.Duration
	opts.Hook = func(e experiment.Event) error {
		switch e.Step {
		case 2000:
			checkpointAt = time.Duration(m.elapsed.Load())
		case 2800: // A kill leaves the folder as it is now.
			return os.CopyFS(killed, os.DirFS(dir))
		case 3200:
			interrupt()
		}
		return nil
	}
	_, err := experiment.Train(ctx, m.config(t, "ppo", "time=1m", "checkpoint_every=2000", "log_every=400"), opts)
	expectError(t, err, false, "saved at step 3200")
	must(experiment.Resume(t.Context(), m.options(dir)))(t)
	m.expectSpent(t, time.Minute)

	finished := must(experiment.Resume(t.Context(), m.options(dir), "time=1m"))(t)
	if m.elapsed.Load() != 0 || finished.StopReason != "time" {
		t.Errorf("a finished run trained on, and ended by %s", finished.StopReason)
	}
	_, err = experiment.Resume(t.Context(), m.options(dir), "time=30s")
	expectError(t, err, true, "--time is the new total")
	must(experiment.Resume(t.Context(), m.options(dir), "time=100s"))(t)
	m.expectSpent(t, 40*time.Second)

	must(experiment.Resume(t.Context(), m.options(killed)))(t)
	m.expectSpent(t, time.Minute-checkpointAt)
	m.expectRepeats(t, killed)
	m.expectRepeats(t, dir)

	more := must(experiment.Resume(t.Context(), m.options(killed), "steps=8000"))(t)
	if config := must(experiment.RunConfig(killed))(t); more.Steps != 8000 || config.Time != 0 || more.StopReason != "steps" {
		t.Errorf("with a new total of steps, the run has the time %v and ends at step %d", config.Time, more.Steps)
	}
}

func TestTimeExtendsARunOfSteps(t *testing.T) {
	m := newMachine(t, "CartPole-v1", 10*time.Millisecond)
	dir := must(experiment.Train(t.Context(), m.config(t, "ppo", "steps=1000", "eval_every=500"), m.options(t.TempDir())))(t).Run
	m.elapsed.Store(int64(m.trained))
	must(experiment.Resume(t.Context(), m.options(dir), "time=1m"))(t)
	m.expectSpent(t, time.Minute)
	m.expectRepeats(t, dir)
}

func TestANewLimitDropsTheRecordOfAStoredConfig(t *testing.T) {
	m := newMachine(t, "CartPole-v1", 10*time.Millisecond)
	path := filepath.Join(must(experiment.Train(t.Context(), m.config(t, "ppo", "time=30s"), m.options(t.TempDir())))(t).Run, "config.yaml")
	m.elapsed.Store(0)
	must(experiment.Train(t.Context(), must(experiment.LoadConfig(path, "time=1m"))(t), m.options(t.TempDir())))(t)
	m.expectSpent(t, time.Minute)
	if c := must(experiment.LoadConfig(path, "steps=80_000"))(t); !slices.Equal([]int{int(c.Time), c.Steps, c.LastStep, c.EvalEvery}, []int{0, 80_000, 0, 8000}) {
		t.Errorf("steps over a timed config give %v, %d steps and eval_every=%d", c.Time, c.Steps, c.EvalEvery)
	}
	for change, words := range map[string]string{"time=0": "steps is 0", "time.estimates=5": "must be pairs", "time.estimates=9,0": "must be pairs"} {
		_, err := experiment.LoadConfig(path, change)
		expectError(t, err, true, words)
	}
}

func TestPatienceCountsEvaluationsWithoutAGain(t *testing.T) {
	// Each episode ends after 3 steps, so every evaluation ties with the first.
	config := tinyConfig(t, "ppo", "env_args.max_episode_steps=3", "eval_every=40", "patience=4")
	result, log := train(t, config)
	if result.Steps != 200 || result.StopReason != "patience" || !strings.Contains(log, "--patience 0") {
		t.Errorf("the run ended at step %d, by %s:\n%s", result.Steps, result.StopReason, log)
	}
	for _, next := range []struct {
		patience string
		steps    int
	}{{"4", 200}, {"6", 280}, {"0", 600}} {
		if result, _, err := resume(t.Context(), result.Run, "patience="+next.patience); err != nil || result.Steps != next.steps {
			t.Errorf("with patience=%s the run ends as %+v, %v", next.patience, result, err)
		}
	}

	result, _ = train(t, tinyConfig(t, "ppo", "steps=4000", "eval_every=40", "patience=5", "learning_rate=0.01"))
	best, gainAt := 0.0, 0
	for _, row := range rows(t, result.Run) {
		if mean, _ := strconv.ParseFloat(row["eval/episodic_return"], 64); mean > best {
			best, gainAt = mean, must(strconv.Atoi(row["step"]))(t)
		}
	}
	if gainAt == 40 || result.Steps != gainAt+5*40 {
		t.Errorf("the last gain was at step %d, and the run ended at %d", gainAt, result.Steps)
	}
	_, err := experiment.NewConfig("ppo", "CartPole-v1", "patience=3", "eval_episodes=0")
	expectError(t, err, true, "patience counts")
}
