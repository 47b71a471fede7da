package experiment_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

func evaluate(t *testing.T, config *experiment.Config, path string, opts experiment.EvalOptions) *experiment.Evaluation {
	t.Helper()
	env := must(config.Open(t.Context(), 1, experiment.OpenOptions{}))(t)
	defer env.Close()
	return must(experiment.Evaluate(t.Context(), must(agent.Load(path))(t), env, opts))(t)
}

func TestSavedPoliciesGiveTheLoggedReturns(t *testing.T) {
	config := tinyConfig(t, "sac", "eval_every=50", "learning_rate=0.03", "seed=4")
	result, _ := train(t, config)
	var logged []float64
	for _, row := range rows(t, result.Run) {
		logged = append(logged, must(strconv.ParseFloat(row["eval/episodic_return"], 64))(t))
	}
	opts := experiment.EvalOptions{Episodes: 2, Seed: 4}
	if last := evaluate(t, config, result.PolicyPath(), opts); last.Mean != *result.EvalReturnMean || last.Std != *result.EvalReturnStd {
		t.Errorf("the policy file gives %+v, but the run reported %v", last, *result.EvalReturnMean)
	}
	best := evaluate(t, config, filepath.Join(result.Run, "best.safetensors"), opts)
	if got, want := fmt.Sprintf("%.8g", best.Mean), fmt.Sprintf("%.8g", slices.Max(logged)); got != want || len(logged) != 12 {
		t.Errorf("the best policy gives %s, but the evaluations were %v", got, logged)
	}
	opts.Stochastic = true
	if sampled := evaluate(t, config, result.PolicyPath(), opts); sampled.Mean == *result.EvalReturnMean {
		t.Error("sampling changed nothing")
	}
}

func TestWatchingChangesNothing(t *testing.T) {
	for algo := range tiny {
		watched, _ := train(t, tinyConfig(t, algo, "eval_episodes=10")) // a policy file records any other number
		alone, _ := train(t, tinyConfig(t, algo, "eval_episodes=0", "checkpoint_every=0", "log_every=1e6", "threads=1"))
		if !bytes.Equal(readFile(t, watched.Run, "policy.safetensors"), readFile(t, alone.Run, "policy.safetensors")) {
			t.Errorf("%s: evaluations, checkpoints or threads changed the policy", algo)
		}
		if alone.EvalReturnMean != nil || len(rows(t, alone.Run)) != 1 {
			t.Errorf("%s: got %+v and the rows %v", algo, alone, rows(t, alone.Run))
		}
	}
}

func TestStopAtReturn(t *testing.T) {
	result, log := train(t, tinyConfig(t, "ppo", "stop_at_return=-1000"))
	if result.Steps != 200 || result.EvalReturnMean == nil || !strings.Contains(log, "reached stop_at_return at step 200") {
		t.Fatalf("got %+v and the log %q", result, log)
	}
	if result, _, err := resume(t.Context(), result.Run, "stop_at_return=none"); err != nil || result.Steps != 600 {
		t.Errorf("training on gave %+v, %v", result, err)
	}
}

// counter pays 1 a step, and reports its count and any number of other infos.
type counter struct{ t, length, keys int }

func (c *counter) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Discrete(1), Action: envs.Discrete(2)}
}
func (c *counter) Seed(uint64) {}
func (c *counter) Reset() (envs.Observation, error) {
	c.t = 0
	return envs.Observation{Values: []float64{0}}, nil
}

func (c *counter) Step([]float64) (envs.Step, error) {
	c.t++
	info := map[string]float64{`"t",=1`: float64(c.t), "a\r\nline": 7}
	for i := range c.keys {
		info[fmt.Sprint("key", i)] = 0
	}
	return envs.Step{Observation: envs.Observation{Values: []float64{0}}, Reward: 1, Terminated: c.t == c.length, Info: info}, nil
}

func counterConfig(t *testing.T, args string) *experiment.Config {
	envs.Register("Counter", func(args envs.Args) (envs.Env, error) {
		c := &counter{}
		return c, args.Read(map[string]any{"length": &c.length, "keys": &c.keys})
	})
	return tinyConfig(t, "ppo", "env=Counter", "env_args="+args, "eval_max_steps=77")
}

func TestRowsHoldEpisodesAndInfos(t *testing.T) {
	result, log := train(t, counterConfig(t, "{length: 50, keys: 500}"))
	all := rows(t, result.Run)
	if _, has := all[0]["charts/episodic_return"]; has || all[0]["charts/episodes"] != "0" {
		t.Errorf("no episode had ended, yet the first row is %v", all[0])
	}
	for name, want := range map[string]string{
		"step": "120", "charts/episodes": "2", "charts/episodic_return": "50", "charts/episodic_length": "50",
		`info/"t",=1`: "50", `info_mean/"t",=1`: "25.5", "info/a\nline": "7",
	} {
		if got := all[1][name]; got != want {
			t.Errorf("%s is %q, want %s", name, got, want)
		}
	}
	if len(all[1]) > 250 || strings.Count(log, "only the first 100 are logged") != 1 {
		t.Errorf("a row has %d cells, and the log is %q", len(all[1]), log)
	}
}

func TestAnInfoKeyWithALineBreakKeepsOneColumn(t *testing.T) {
	result, _ := train(t, counterConfig(t, "{length: 5}"))
	_, _, err := resume(t.Context(), result.Run, "steps=700")
	for _, name := range []string{`"info/a`, `"eval/info/a`} {
		if n := bytes.Count(readFile(t, result.Run, "metrics.csv"), []byte(name)); err != nil || n != 1 {
			t.Errorf("got %v, and %d columns that begin with %s", err, n, name)
		}
	}
}

func TestAnEvaluationThatFailsCostsNoTraining(t *testing.T) {
	for setting, evaluated := range map[string]bool{"eval_env=own": false, "eval_env=auto": true} {
		config, made := tinyConfig(t, "ppo", "env=OnlyTwo", setting), 0
		envs.Register(config.Env, func(args envs.Args) (envs.Env, error) {
			if made++; made > config.Envs {
				return nil, errors.New("the licence is in use")
			}
			return envs.Make("CartPole-v1", args)
		})
		result, log := train(t, config)
		if result.Steps != 600 || (result.EvalReturnMean != nil) != evaluated || !strings.Contains(log, "the licence is in use") {
			t.Errorf("%s: got %+v and the log %q", setting, result, log)
		}
	}
}

func TestEvaluationGivesEpisodeLengths(t *testing.T) {
	result, _ := train(t, counterConfig(t, "{length: 5}"))
	for args, want := range map[string]int{"{length: 5}": 5, "{length: 0}": 9} {
		policy, opts := filepath.Join(result.Run, "policy.safetensors"), experiment.EvalOptions{Episodes: 2, MaxSteps: 9}
		if got := evaluate(t, counterConfig(t, args), policy, opts).Lengths; !slices.Equal(got, []int{want, want}) {
			t.Errorf("%s: the lengths are %v, want %d each", args, got, want)
		}
	}
}

func TestEndlessEpisodesAreCutOff(t *testing.T) {
	result, log := train(t, counterConfig(t, "{length: 0}"))
	if *result.EvalReturnMean != 77 || result.TrainReturn != nil || strings.Count(log, "cut off 2 of 2 episodes at 77 steps") != 1 {
		t.Errorf("got %+v and the log %q", result, log)
	}
	if _, err := os.Stat(filepath.Join(result.Run, "curve.png")); err != nil {
		t.Error(err)
	}
}
