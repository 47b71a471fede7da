package experiment_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/store"
)

// once returns a hook that calls f at the first row from a step on.
func once(step int, f func(experiment.Event) error) func(experiment.Event) error {
	done := false
	return func(e experiment.Event) error {
		if e.Step < step || done {
			return nil
		}
		done = true
		return f(e)
	}
}

func stopRun(experiment.Event) error { return experiment.ErrStop }

func policyBytes(t *testing.T, result *experiment.Result) []byte {
	return must(os.ReadFile(result.PolicyPath()))(t)
}

func TestSetActsAsResumeDoes(t *testing.T) {
	testSet(t, map[string][]string{"ppo": {"learning_rate=0.01", "ent_coef=0.5", "step_timeout=5s steps=500"}, "dqn": {"tau=0.5"}})
}

// testSet makes each of a learner's changes once from a hook, and once by stopping the run and resuming it.
func testSet(t *testing.T, changes map[string][]string) {
	for algo, cases := range changes {
		config := func() *experiment.Config {
			return tinyConfig(t, algo, "steps=400", "eval_episodes=0", "checkpoint_every=0", "log_every=100")
		}
		unchanged, _ := train(t, config())
		stopped := must(experiment.Train(t.Context(), config(), experiment.Options{Dir: t.TempDir(), Hook: once(100, stopRun)}))(t)
		for _, text := range cases {
			changes, copied := strings.Fields(text), t.TempDir()
			must(0, os.CopyFS(copied, os.DirFS(stopped.Run)))(t)
			resumed := must(experiment.Resume(t.Context(), experiment.Options{Dir: copied}, changes...))(t)
			var log bytes.Buffer
			set := must(experiment.Train(t.Context(), config(), experiment.Options{Dir: t.TempDir(), Log: &log, Hook: once(100, func(e experiment.Event) error {
				return e.Set(changes...)
			})}))(t)
			if got := policyBytes(t, set); !bytes.Equal(got, policyBytes(t, resumed)) || bytes.Equal(got, policyBytes(t, unchanged)) {
				t.Errorf("%s %s: the policy is not that of a resumed run, or the change did nothing", algo, text)
			}
			if !strings.Contains(log.String(), "the callback set ") {
				t.Errorf("%s %s: the log lacks the change:\n%s", algo, text, &log)
			}
		}
	}
}

func TestRefusedSetChangesNothing(t *testing.T) {
	unchanged, _ := train(t, tinyConfig(t, "tqc"))
	var kept experiment.Event
	result := must(experiment.Train(t.Context(), tinyConfig(t, "tqc"), experiment.Options{Dir: t.TempDir(), Hook: once(100, func(e experiment.Event) error {
		for change, words := range map[string]string{
			"learning_rate=-1": "must be a number > 0", "learnig_rate=1": "the nearest is learning_rate", "net_arch=4": "cannot change within a run",
			"env=CartPole-v1": "cannot change within a run", "steps=50": "steps already", "demos=x.npz": "only when a run begins", "gamma": "KEY=VALUE",
			"top_quantiles_to_drop_per_net=5": "leaves none", "eval_training_step=3": "no set_training_step", "backend=native remote=[ws://127.0.0.1:1]": "leave out --remote",
		} {
			expectError(t, e.Set(append(strings.Fields(change), "tau=0.9")...), true, words)
		}
		kept = e
		return nil
	})}))(t)
	if !bytes.Equal(policyBytes(t, result), policyBytes(t, unchanged)) {
		t.Error("a refused change has changed the run")
	}
	expectError(t, kept.Set("tau=0.9"), true, "until its hook returns")
	expectError(t, experiment.Event{}.Log("x", 1), true, "until its hook returns")
}

func TestSetOutlivesAKill(t *testing.T) {
	killed := t.TempDir()
	config := tinyConfig(t, "ppo", "lr_schedule=constant")
	before := fmt.Sprint(config.Learner)
	must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir(), Hook: once(200, func(e experiment.Event) error {
		return errors.Join(e.Set("learning_rate=0.125", "log_every=200"), os.CopyFS(killed, os.DirFS(e.Run)))
	})}))(t)
	if fmt.Sprint(config.Learner) != before {
		t.Error("the caller's config has changed")
	}
	var rates []float64
	must(experiment.Resume(t.Context(), experiment.Options{Dir: killed, Hook: func(e experiment.Event) error {
		rates = append(rates, e.Metrics["charts/learning_rate"])
		return nil
	}}))(t)
	if !slices.Equal(rates, []float64{0.125, 0.125, 0.125}) {
		t.Errorf("the resumed run's rows have the rates %v", rates)
	}
}

func TestLogAddsToTheRow(t *testing.T) {
	result := must(experiment.Train(t.Context(), tinyConfig(t, "ppo"), experiment.Options{Dir: t.TempDir(), Hook: func(e experiment.Event) error {
		for name, words := range map[string]string{
			"=1+1": "cannot name", "+x": "cannot name", "-x": "cannot name", "@x": "cannot name", "": "cannot name", "a;=b": "cannot name", "a\nb": "cannot name", "a ": "cannot name",
			"Step": "logs Step itself", "eval/x": "the run's own", "ppo/epochs": "the run's own", "time/train_seconds": "the run's own",
		} {
			expectError(t, e.Log(name, 1), true, words)
		}
		expectError(t, e.Log("x", math.NaN()), true, "must be finite")
		if e.Step == 600 {
			for i := range 99 {
				must(0, e.Log(fmt.Sprint("n", i), 0))(t)
			}
			expectError(t, e.Log("more", 0), true, "100 names")
		}
		return errors.Join(e.Log("custom/twice", -1), e.Log("custom/twice", float64(2*e.Step)))
	}}))(t)
	table := must(store.At(result.Run).Metrics())(t)
	steps, twice := must(table.Numbers("step"))(t), must(table.Numbers("custom/twice"))(t)
	if !slices.EqualFunc(steps, twice, func(step, x float64) bool { return x == 2*step }) {
		t.Errorf("the steps %v have the values %v", steps, twice)
	}
	events := must(filepath.Glob(filepath.Join(result.Run, "*tfevents*")))(t)
	if n := bytes.Count(must(os.ReadFile(events[0]))(t), []byte("custom/twice")); n != len(steps) {
		t.Errorf("TensorBoard has %d values for %d rows", n, len(steps))
	}
}
