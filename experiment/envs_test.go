package experiment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

// quiz shows a number in [-1, 1] and pays for naming its sign, or for copying it.
// Its exported fields are its snapshot.
type quiz struct {
	Random     envs.Rand
	Cue, Shown float64
	Told       int

	obsUnit, rewardUnit, failure, ink float64
	continuous, late                  bool
	board                             string // its dtype
	life, resets                      int    // a reset fails once there have been life of them
}

func init() {
	envs.Register("Quiz", func(args envs.Args) (envs.Env, error) {
		q := &quiz{obsUnit: 1, rewardUnit: 1}
		return q, args.Read(map[string]any{
			"obs": &q.obsUnit, "reward": &q.rewardUnit, "failure": &q.failure, "continuous": &q.continuous, "late": &q.late, "board": &q.board, "ink": &q.ink, "life": &q.life,
		})
	})
}

func (q *quiz) Spec() envs.Spec {
	spec := envs.Spec{Observation: envs.Box([]float64{0}, []float64{math.Inf(1)}), Action: envs.Discrete(2), MaxSteps: 10}
	if q.continuous {
		spec.Action = envs.Box([]float64{-1}, []float64{1})
	}
	if q.board != "" {
		spec.Observation = envs.Image(6, 7)
		spec.Observation.DType = q.board
	}
	return spec
}

func (q *quiz) Seed(seed uint64)          { q.Random.Seed(seed) }
func (q *quiz) SetTrainingStep(step int)  { q.Told = step }
func (q *quiz) Snapshot() ([]byte, error) { return msgpack.Marshal(q) }
func (q *quiz) Restore(data []byte) error { return msgpack.Unmarshal(data, q) }

func (q *quiz) Reset() (envs.Observation, error) {
	if q.resets++; q.life > 0 && q.resets > q.life {
		return envs.Observation{}, errors.New("worn out")
	}
	q.Shown = q.Random.Uniform(-1, 1)
	q.Cue = q.Shown
	return q.show(), nil
}

func (q *quiz) show() (obs envs.Observation) {
	if q.board == "" {
		return envs.Observation{Values: []float64{(q.Shown + 5) * q.obsUnit}}
	}
	cell := int((q.Shown+1)*3)*7 + int(q.Random.Uniform(0, 7))
	if q.board == "uint8" {
		obs.Pixels = make([]uint8, 42)
		obs.Pixels[cell] = uint8(q.ink)
	} else {
		obs.Values = make([]float64, 42)
		obs.Values[cell] = q.ink
	}
	return obs
}

func (q *quiz) Step(action []float64) (envs.Step, error) {
	if q.Random.Uniform(0, 1) < q.failure {
		return envs.Step{}, errors.New("hiccup")
	}
	right := (action[0] == 1) == (q.Cue > 0)
	step := envs.Step{Info: map[string]float64{"told": float64(q.Told)}}
	if q.continuous {
		step.Reward = 1 - math.Abs(action[0]-q.Cue)
	} else if right {
		step.Reward, step.Info["success"] = 1, 1
	}
	before := q.Shown
	q.Shown = q.Random.Uniform(-1, 1)
	if q.Cue = q.Shown; q.late {
		q.Cue = before
	}
	step.Observation, step.Reward = q.show(), step.Reward*q.rewardUnit
	return step, nil
}

// brief makes each learner's tuned preset small enough for a test.
var brief = map[string]string{
	"ppo": "steps=6000 n_steps=64 n_epochs=4 learning_rate=3e-3 net_arch=16,16",
	"dqn": "steps=6000 gamma=0.5 n_steps=1 learning_starts=200 net_arch=16,16 learning_rate=5e-3",
	"sac": "steps=2000 gamma=0.5 learning_starts=200 net_arch=16,16 batch_size=32 learning_rate=5e-3 env_args.continuous=true",
}

func quizConfig(t *testing.T, algo, changes string) *experiment.Config {
	t.Helper()
	return must(experiment.NewConfig(algo, "Quiz", strings.Fields(brief[algo]+" threads=1 eval_every=0 "+changes)...))(t)
}

func TestTheTunedPresetsDoNotCareAboutUnits(t *testing.T) {
	for algo := range brief {
		for _, units := range [][2]float64{{1, 1}, {1e-6, 1e6}, {1e5, 1e-6}} {
			result, _ := train(t, quizConfig(t, algo, fmt.Sprintf("env_args.obs=%g env_args.reward=%g", units[0], units[1])))
			if got := *result.EvalReturnMean / units[1]; got < 9 || got > 10.001 {
				t.Errorf("%s in units of %v: the return is %g", algo, units, got)
			}
			if algo != "dqn" {
				continue
			}
			// The right action is worth 1/(1 - γ) rewards, and the wrong one a reward less.
			values := must(must(agent.Load(result.PolicyPath()))(t).Actor(0).Values(envs.Observation{Values: []float64{5.6 * units[0]}}))(t)
			if math.Abs(values[0]/units[1]-1) > 0.2 || math.Abs(values[1]/units[1]-2) > 0.2 {
				t.Errorf("the values are %v in units of %v", values, units[1])
			}
		}
	}
}

func TestKnownEnvsAndTheReferenceKeepTheirScales(t *testing.T) {
	for changes, want := range map[string]string{
		"env=Pendulum-v1": "false", "env=ALE/Pong-v5": "false", "env=Quiz preset=reference": "false",
		"env=Quiz": "true", "env=Pendulum-v1 wrappers=units:Change": "true",
	} {
		values := fieldsOf(must(experiment.NewConfig("sac", "", strings.Fields(changes)...))(t)).Values("normalize_obs", "normalize_reward", "scale_free", "scale_images")
		for key, value := range values {
			if value != want {
				t.Errorf("%s: %s is %s", changes, key, value)
			}
		}
	}
}

func TestBoardsGetConvolutionsAndAMeasuredScale(t *testing.T) {
	for _, board := range []string{"board=uint8 env_args.ink=1", "board=float32 env_args.ink=1e-4", "board=int8 env_args.ink=3"} {
		result, _ := train(t, quizConfig(t, "ppo", "steps=3000 cnn_net_arch=16 env_args."+board))
		if file := readFile(t, result.Run, "policy.safetensors"); *result.EvalReturnMean < 9 || !bytes.Contains(file, []byte("conv.0.weight")) {
			t.Errorf("%s: the return is %v", board, *result.EvalReturnMean)
		}
	}
	result, _ := train(t, quizConfig(t, "ppo", "steps=1 env_args.board=float32 find_images=false"))
	if bytes.Contains(readFile(t, result.Run, "policy.safetensors"), []byte("conv.0.weight")) {
		t.Error("a board has convolutions with find_images=false")
	}
	_, err := experiment.Train(t.Context(), quizConfig(t, "ppo", "env_args.board=float32 cnn=small find_images=false"), experiment.Options{Dir: t.TempDir()})
	expectError(t, err, true, "cnn=small does nothing")
}

func TestStackedFramesShowThePast(t *testing.T) {
	for frames, learns := range map[int]bool{0: false, 2: true} {
		result, _ := train(t, quizConfig(t, "ppo", fmt.Sprint("env_args.late=true frame_stack=", frames)))
		if got := *result.EvalReturnMean; got > 9 != learns {
			t.Errorf("with %d frames the return is %v", frames, got)
		}
	}
}

func TestARunOutlivesItsEnvsAndResumesExactly(t *testing.T) {
	for _, algo := range []string{"ppo", "dqn", "reinforce"} {
		config := quizConfig(t, algo, "steps=6000 envs=4 env_args.failure=0.02 eval_env_args.failure=0.0 env_restarts=1000 frame_stack=2 log_every=1000")
		whole, log := train(t, config)
		last := slices.Max(numbers(t, whole.Run, "charts/env_restarts"))
		if n := strings.Count(log, "Restart "); whole.EnvRestarts != n || last != float64(n) || n < 60 || *whole.EvalReturnMean < 9 {
			t.Errorf("%s logged %d restarts and counted %v: %+v, with the return %v", algo, n, last, whole, *whole.EvalReturnMean)
		}
		if lengths := numbers(t, whole.Run, "charts/episodic_length"); slices.Min(lengths) != 10 {
			t.Errorf("%s counted broken episodes: %v", algo, lengths)
		}
		opts := experiment.Options{Dir: t.TempDir(), Hook: func(experiment.Event) error { return experiment.ErrStop }}
		must(experiment.Train(t.Context(), config, opts))(t)
		if _, _, err := resume(t.Context(), opts.Dir); err != nil || !bytes.Equal(readFile(t, opts.Dir, "policy.safetensors"), readFile(t, whole.Run, "policy.safetensors")) {
			t.Errorf("%s resumed to other bytes: %v", algo, err)
		}
	}
	_, err := experiment.Train(t.Context(), quizConfig(t, "ppo", "env_args.failure=0.02 env_restarts=3"), experiment.Options{Dir: t.TempDir()})
	expectError(t, err, false, "hiccup\nThe run is saved")
}

func TestTheCurriculumFollowsTheSteps(t *testing.T) {
	result, _ := train(t, quizConfig(t, "ppo", "steps=120 envs=2 n_steps=20 log_every=1"))
	if _, _, err := resume(t.Context(), result.Run, "steps=200"); err != nil || !slices.Equal(numbers(t, result.Run, "info/told"), []float64{0, 40, 80, 120, 160}) {
		t.Errorf("the env was told %v: %v", numbers(t, result.Run, "info/told"), err)
	}
}

// gamble pays more, and succeeds less, in each evaluation.
type gamble struct {
	*quiz
	episodes float64
}

func (g *gamble) Step([]float64) (envs.Step, error) {
	g.episodes++
	step := envs.Step{Observation: g.show(), Reward: g.episodes, Terminated: true, Info: map[string]float64{}}
	if g.episodes <= 3 {
		step.Info["is_success"] = 1 // and nothing where it fails
	}
	return step, nil
}

func TestTheBestPolicyCanGoBySuccess(t *testing.T) {
	envs.Register("Gamble", func(envs.Args) (envs.Env, error) { return &gamble{quiz: &quiz{}}, nil })
	for by, isLast := range map[string]bool{"return": true, "success_rate": false} {
		result, _ := train(t, quizConfig(t, "ppo", "env=Gamble steps=12 envs=1 n_steps=4 eval_every=4 eval_episodes=2 best_by="+by))
		trained, evaluated := numbers(t, result.Run, "charts/success_rate"), numbers(t, result.Run, "eval/success_rate")
		if !slices.Equal(trained, []float64{0.75, 0, 0}) || !slices.Equal(evaluated, []float64{1, 0.5, 0}) || *result.EvalSuccessRate != 0 {
			t.Errorf("the success rates are %v and %v", trained, evaluated)
		}
		if bytes.Equal(readFile(t, result.BestPath(), ""), readFile(t, result.PolicyPath(), "")) != isLast {
			t.Errorf("by %s, the wrong policy is the best", by)
		}
	}
}

func numbers(t *testing.T, dir, name string) (values []float64) {
	t.Helper()
	for _, row := range rows(t, dir) {
		if cell, ok := row[name]; ok {
			values = append(values, must(strconv.ParseFloat(cell, 64))(t))
		}
	}
	return values
}

func TestAnEvaluationEnvThatFailedWhileIdleCostsNoEpisode(t *testing.T) {
	// An episode takes two resets: its own, and the one at its end.
	config := quizConfig(t, "ppo", "steps=256 envs=1 eval_every=128 eval_episodes=1 eval_env_args.life=2")
	result, log := train(t, config)
	if result.EvalReturnMean == nil || strings.Contains(log, "episodes failed") || !strings.Contains(log, "opened anew") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestAFullServerDoesNotMoveEvaluationsToTheTrainingEnvs(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	urls, served := make(chan string, 1), make(chan error, 1)
	go func() {
		served <- bridge.Serve(ctx, bridge.ServeOptions{Envs: []string{"Quiz"}, Listen: "127.0.0.1:0", MaxConnections: 1, Ready: func(url string) { urls <- url }})
	}()
	t.Cleanup(func() {
		stop()
		if err := <-served; err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	result, log := train(t, quizConfig(t, "ppo", "steps=64 envs=1 remote="+<-urls))
	if result.EvalReturnMean != nil || !strings.Contains(log, "With eval_env=shared") {
		t.Errorf("the log is:\n%s", log)
	}
}
