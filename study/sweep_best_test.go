package study_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/study"
)

func TestASweepSharesItsEpisodesAndNamesItsBestRuns(t *testing.T) {
	result, err := study.Sweep(t.Context(), study.SweepConfig{
		Algos: []string{"ppo"}, Envs: []string{"Pendulum-v1"}, Seeds: []uint64{1, 2, 3}, Grid: map[string][]any{"env_args.max_episode_steps": {5, 50}},
		Options: tinyOptions(filepath.Join(t.TempDir(), "sweep"), "steps=64"),
	})
	check(t, err)
	for _, r := range result.Runs {
		config, err := experiment.RunConfig(r.Dir)
		check(t, err)
		beaten := false
		for _, other := range result.Runs {
			sameTask := other.Settings["env_args.max_episode_steps"] == r.Settings["env_args.max_episode_steps"]
			beaten = beaten || sameTask && *other.Result.EvalReturnMean > *r.Result.EvalReturnMean
		}
		if seed, _ := config.EvalSeeds(); seed != 0 || r.Best == beaten || strings.Contains(result.String(), r.Dir+",") != r.Best {
			t.Errorf("%s has the evaluation seed %d, and Best is %v:\n%s", r.Dir, seed, r.Best, result)
		}
	}
}

func TestAnIntervalIncludesTheLuckOfSharedEpisodes(t *testing.T) {
	// In five steps, the return of Pendulum depends on where it starts, and hardly on the policy.
	compare := func(evalSeed string) study.Estimate {
		out := filepath.Join(t.TempDir(), "sweep")
		_, err := study.Sweep(t.Context(), study.SweepConfig{
			Algos: []string{"ppo"}, Envs: []string{"Pendulum-v1"}, Seeds: []uint64{1, 2, 3},
			Options: tinyOptions(out, "steps=64", "env_args.max_episode_steps=5", "eval_episodes=10", "eval_seed="+evalSeed),
		})
		check(t, err)
		result, err := study.Compare(t.Context(), study.CompareConfig{Dirs: []string{out}})
		check(t, err)
		return *result.Envs[0].Groups[0].IQM
	}
	if shared, other := compare("auto"), compare("1"); other.Value < shared.Low || other.Value > shared.High {
		t.Errorf("the estimate is %+v, but on other episodes the same policies score %v", shared, other.Value)
	}
}

func TestTimedRunsAreRankedOnTheEpisodesThatAllPlayed(t *testing.T) {
	out := filepath.Join(t.TempDir(), "sweep")
	config := study.SweepConfig{
		Algos: []string{"ppo"}, Envs: []string{"CartPole-v1"}, Seeds: []uint64{1, 2}, Options: tinyOptions(out, "steps=64", "time=1h", "eval_episodes=10"),
	}
	result, err := study.Sweep(t.Context(), config)
	check(t, err)
	// The second run is worse on the two episodes that the first had time for, and then meets an easy one.
	for i, means := range [][]float64{{10, 20}, {12, 15, 90}} {
		r := result.Runs[i].Result
		if len(r.EvalPrefixes) != 10 {
			t.Fatalf("a run with time for all its episodes has the prefixes %+v", r.EvalPrefixes)
		}
		r.EvalReturnMean, r.EvalPrefixes = &means[len(means)-1], nil
		for _, mean := range means {
			r.EvalPrefixes = append(r.EvalPrefixes, experiment.Prefix{Mean: mean})
		}
		text, err := json.Marshal(r)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(r.Run, "result.json"), text, 0o644))
	}
	result, err = study.Sweep(t.Context(), config)
	check(t, err)
	if !result.Runs[0].Best || !strings.Contains(result.String(), "ranked on the 2 episodes") {
		t.Error(result)
	}
	compared, err := study.Compare(t.Context(), study.CompareConfig{Dirs: []string{out}})
	check(t, err)
	if mean := *compared.Envs[0].Groups[0].Mean; mean != (20+15)/2.0 || !strings.Contains(compared.String(), "only the 2 episodes") {
		t.Errorf("the mean is %v:\n%s", mean, compared)
	}
}

func TestASweepOfTimedRunsIsSkippedAndExtended(t *testing.T) {
	out := filepath.Join(t.TempDir(), "sweep")
	// Steps end the longer runs, and no machine is so fast that they end the first ones.
	for _, call := range []struct {
		time   string
		status study.Status
		reason string
	}{{"1ns", study.Finished, "time"}, {"1ns", study.Skipped, "time"}, {"1h", study.Finished, "steps"}} {
		result, err := study.Sweep(t.Context(), study.SweepConfig{
			Algos: []string{"ppo"}, Envs: []string{"CartPole-v1"}, Seeds: []uint64{1, 2}, Options: tinyOptions(out, "steps=640", "time="+call.time),
		})
		check(t, err)
		for _, r := range result.Runs {
			if r.Status != call.status || r.Result.StopReason != call.reason {
				t.Errorf("with time=%s, %s is %s, and ended by %s", call.time, r.Dir, r.Status, r.Result.StopReason)
			}
		}
	}
}
