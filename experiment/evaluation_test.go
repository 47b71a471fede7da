package experiment_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

// scripted is an env whose steps a test supplies. Each episode draws a difficulty from 0 to 1.
type scripted struct {
	random     envs.Rand
	difficulty float64
	t, told    int
	judge      bool // it is the evaluation's copy, if eval_env_args say so
	step       func(*scripted) (reward float64, done bool, err error)
}

func (s *scripted) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Discrete(1), Action: envs.Discrete(2)}
}
func (s *scripted) Seed(seed uint64)         { s.random.Seed(seed) }
func (s *scripted) SetTrainingStep(step int) { s.told = step }

func (s *scripted) Reset() (envs.Observation, error) {
	s.t, s.difficulty = 0, s.random.Uniform(0, 1)
	return envs.Observation{Values: []float64{0}}, nil
}

func (s *scripted) Step([]float64) (envs.Step, error) {
	s.t++
	reward, done, err := s.step(s)
	return envs.Step{Observation: envs.Observation{Values: []float64{0}}, Reward: reward, Terminated: done}, err
}

func scriptedConfig(t *testing.T, changes string, step func(*scripted) (float64, bool, error)) *experiment.Config {
	envs.Register("Scripted", func(args envs.Args) (envs.Env, error) {
		s := &scripted{step: step}
		return s, args.Read(map[string]any{"judge": &s.judge, "told": &s.told, "start": &s.told})
	})
	return tinyConfig(t, "ppo", strings.Fields("env=Scripted envs=1 threads=1 eval_episodes=10 n_epochs=1 "+changes)...)
}

func isBestLast(t *testing.T, result *experiment.Result) bool {
	return bytes.Equal(readFile(t, result.BestPath(), ""), readFile(t, result.PolicyPath(), ""))
}

func TestAnEvaluationWithFailuresHasNoMeanAndOutranksNoWholeOne(t *testing.T) {
	for _, wholeLast := range []bool{false, true} {
		trained := 0
		config := scriptedConfig(t, "steps=400 eval_env_args.judge=true stop_at_return=0.5", func(s *scripted) (float64, bool, error) {
			if !s.judge {
				trained++
			}
			if s.difficulty < 0.6 {
				return 1, true, nil
			} else if s.judge && (trained == 400) != wholeLast {
				return 0, false, errors.New("unstable")
			}
			return -100, true, nil
		})
		result, log := train(t, config)
		if result.Steps != 400 || result.StopReason != "steps" || isBestLast(t, result) != wholeLast {
			t.Errorf("the partial evaluation won: %+v\n%s", result, log)
		}
		if (result.EvalReturnMean != nil) != wholeLast || (result.EvalFailedEpisodes == 0) != wholeLast {
			t.Errorf("the result is %+v", result)
		}
		means, failed := numbers(t, result.Run, "eval/episodic_return"), numbers(t, result.Run, "eval/failed_episodes")
		if len(means) != 1 || means[0] > 0 || len(failed) != 1 || int(failed[0]) != strings.Count(log, "unstable") {
			t.Errorf("the means are %v, and the failures %v", means, failed)
		}
	}
}

func TestEvaluationsAreAtTheLastLevel(t *testing.T) {
	for changes, want := range map[string]float64{
		"": 599, "eval_env=shared": 599, "eval_training_step=70": 70, "eval_training_step=-1": 0, "curriculum=false": 0, "eval_env_args.told=5": 5,
		"eval_env_args.judge=true": 599, "eval_env_args.told=0": 0, "eval_env_args.judge=true eval_env_args.start=7": 7,
	} {
		result, _ := train(t, scriptedConfig(t, changes, func(s *scripted) (float64, bool, error) { return float64(s.told), true, nil }))
		if got := numbers(t, result.Run, "eval/episodic_return"); !slices.Equal(got, []float64{want, want, want}) {
			t.Errorf("%q: the evaluations were at the steps %v, want %v", changes, got, want)
		}
		if got := slices.Max(numbers(t, result.Run, "charts/episodic_return_max")); got > 580 {
			t.Errorf("%q: training was at the step %v", changes, got)
		}
	}
}

func TestAnExtendedRunRanksItsBestPolicyAtTheNewLevel(t *testing.T) {
	result, _ := train(t, scriptedConfig(t, "", func(s *scripted) (float64, bool, error) { return -float64(s.told), true, nil }))
	result, _, err := resume(t.Context(), result.Run, "steps=800")
	if err != nil || *result.EvalReturnMean != -799 || !isBestLast(t, result) {
		t.Errorf("a score from an easier level kept its place: %+v, %v", result, err)
	}
}

func TestARunResumesWithAStoredLevelThatItsEnvLacks(t *testing.T) {
	step := func(*scripted) (float64, bool, error) { return 1, true, nil }
	result, _ := train(t, scriptedConfig(t, "eval_training_step=70", step))
	envs.Register("Scripted", func(envs.Args) (envs.Env, error) { return struct{ envs.Env }{&scripted{step: step}}, nil })
	if _, _, err := resume(t.Context(), result.Run, "steps=800", "eval_training_step=71"); err == nil || !strings.Contains(err.Error(), "no set_training_step") {
		t.Errorf("a new level gave %v", err)
	}
	if result, _, err := resume(t.Context(), result.Run, "steps=800"); err != nil || result.Steps != 800 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestEvaluatingAnEndlessEnvCostsNoMoreThanTraining(t *testing.T) {
	for _, episodesEndUntil := range []int{0, 1000} {
		trained, evaluated := 0, 0
		config := scriptedConfig(t, "steps=50000 eval_every=10000 log_every=5000 checkpoint_every=0 n_steps=500 batch_size=500 n_epochs=1 eval_env_args.judge=true",
			func(s *scripted) (float64, bool, error) {
				if s.judge {
					evaluated++
				} else {
					trained++
				}
				return 0.25, trained < episodesEndUntil && s.t == 10, nil
			})
		beforeRandomPlay := 0
		count := func(experiment.Progress) { beforeRandomPlay = evaluated }
		result := must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir(), Progress: count}))(t)
		returns := numbers(t, result.Run, "eval/episodic_return")
		if beforeRandomPlay > trained || evaluated-beforeRandomPlay > trained/5 || len(returns) != 5 || slices.Min(returns) != slices.Max(returns) {
			t.Errorf("%d steps of evaluation for %d of training gave %v", evaluated, trained, returns)
		}
		if got := numbers(t, result.Run, "charts/reward_per_step"); !slices.Equal(got, slices.Repeat([]float64{0.25}, 10)) || *result.RewardPerStep != 0.25 {
			t.Errorf("the rewards per step are %v", got)
		}
	}
}

func TestTheLimitLeavesStopAtReturnWithinReach(t *testing.T) {
	config := scriptedConfig(t, "eval_episodes=1 stop_at_return=475", func(*scripted) (float64, bool, error) { return 1, false, nil })
	if result, log := train(t, config); result.StopReason != "stop_at_return" {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestLongEpisodesThatEndAreNotCutOff(t *testing.T) {
	config := scriptedConfig(t, "steps=4000 envs=4 eval_every=1000 n_steps=250 batch_size=500", func(s *scripted) (float64, bool, error) { return 1, s.t == 9000, nil })
	if result, log := train(t, config); *result.EvalReturnMean != 9000 || result.TrainReturn != nil {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestOneEndlessEpisodeLeavesRoomForThoseThatEnd(t *testing.T) {
	var evaluated int
	config := scriptedConfig(t, "eval_episodes=2 eval_every=0 eval_env_args.judge=true", func(s *scripted) (float64, bool, error) {
		if s.judge && s.t == 1 {
			evaluated++
		}
		return 1, s.t == 3000 && evaluated != 2, nil
	})
	if result, log := train(t, config); *result.EvalReturnMean != 3000 {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestTheResultSaysWhyARunEnded(t *testing.T) {
	stop := func(experiment.Event) error { return experiment.ErrStop }
	for want, c := range map[string]struct {
		target string
		hook   func(experiment.Event) error
	}{"steps": {"1000", nil}, "stop_at_return": {"0", nil}, "requested": {"none", stop}} {
		result := must(experiment.Train(t.Context(), tinyConfig(t, "ppo", "stop_at_return="+c.target), experiment.Options{Dir: t.TempDir(), Hook: c.hook}))(t)
		if result.StopReason != want {
			t.Errorf("the reason is %q, want %q", result.StopReason, want)
		}
	}
}
