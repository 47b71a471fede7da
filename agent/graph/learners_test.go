package graph_test

import (
	"bytes"
	"math"
	"path/filepath"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/graph"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/algos/trpo"
	"github.com/gymbridge/gymbridge/envs"
)

// echo shows 0 or 1, and pays most for the action that equals it.
type echo struct {
	envs.Rand
	action envs.Space
	shown  float64
}

func (e *echo) Spec() envs.Spec {
	return envs.Spec{ID: "Echo", Observation: envs.Discrete(2), Action: e.action}
}

func (e *echo) Reset() (envs.Observation, error) {
	e.shown = float64(e.Uint64() % 2)
	return envs.Observation{Values: []float64{e.shown}}, nil
}

func (e *echo) Step(action []float64) (envs.Step, error) {
	return envs.Step{Observation: envs.Observation{Values: []float64{e.shown}}, Reward: -math.Abs(action[0] - e.shown), Terminated: true}, nil
}

func newEcho(t *testing.T, action envs.Space) envs.Vector {
	env, err := envs.NewVector(&echo{action: action})
	if err != nil {
		t.Fatal(err)
	}
	return env
}

var small = graph.Network(mlp(G.Tanh, 16))

var learners = map[string]func(t *testing.T, opts algos.Options) (algos.Learner, error){
	"ppo": func(t *testing.T, opts algos.Options) (algos.Learner, error) {
		cfg := ppo.Default()
		cfg.NSteps, cfg.BatchSize, cfg.NEpochs, cfg.LearningRate = 100, 48, 4, 0.01
		return ppo.New(newEcho(t, envs.Discrete(3)), cfg, opts)
	},
	"dqn": func(t *testing.T, opts algos.Options) (algos.Learner, error) {
		cfg := dqn.Default()
		cfg.LearningStarts, cfg.TrainFreq, cfg.BatchSize, cfg.LearningRate = 100, 4, 32, 0.01
		return dqn.New(newEcho(t, envs.Discrete(3)), cfg, opts)
	},
	"sac": func(t *testing.T, opts algos.Options) (algos.Learner, error) {
		cfg := sac.Default()
		cfg.BufferSize, cfg.TrainFreq, cfg.BatchSize, cfg.LearningRate, cfg.EntCoef = 1000, 2, 32, 0.01, new(0.05)
		return sac.New(newEcho(t, envs.Box([]float64{-1}, []float64{2})), cfg, opts)
	},
}

func train(t *testing.T, algo string, steps, threads int) *agent.Policy {
	t.Helper()
	learner, err := learners[algo](t, algos.Options{Steps: steps, Threads: threads, Network: small})
	if err != nil {
		t.Fatal(err)
	}
	defer learner.Close()
	for learner.Steps() < steps {
		if _, err := learner.Iterate(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	return learner.Policy()
}

func TestLearnersTrainAGraph(t *testing.T) {
	if testing.Short() {
		t.Skip("the next test trains briefly")
	}
	for algo := range learners {
		t.Run(algo, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "policy.safetensors")
			if err := train(t, algo, 1000, 0).Save(path); err != nil {
				t.Fatal(err)
			}
			policy, err := agent.LoadWith(path, small)
			if err != nil {
				t.Fatal(err)
			}
			for _, shown := range []float64{0, 1} {
				action, err := policy.Actor(0).Act(envs.Observation{Values: []float64{shown}})
				if err != nil || math.Abs(action[0]-shown) > 0.2 {
					t.Errorf("shown %v, the policy answers %v, %v", shown, action, err)
				}
			}
		})
	}
}

func TestThreadsDoNotChangeATrainedGraph(t *testing.T) {
	for algo := range learners {
		one, _ := train(t, algo, 200, 1).MarshalBinary()
		two, err := train(t, algo, 200, 2).MarshalBinary()
		if err != nil || !bytes.Equal(one, two) {
			t.Errorf("%s: the policies differ, or %v", algo, err)
		}
	}
}

func TestTRPORefusesAGraph(t *testing.T) {
	_, err := trpo.New(newEcho(t, envs.Discrete(2)), trpo.Default(), algos.Options{Steps: 1, Network: small})
	if err == nil || !strings.Contains(err.Error(), "forward-mode") {
		t.Errorf("got %v", err)
	}
}

func TestASavedGraphNeedsItsConstructor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.safetensors")
	if err := train(t, "dqn", 1, 1).Save(path); err != nil {
		t.Fatal(err)
	}
	if _, err := agent.Load(path); err == nil || !strings.Contains(err.Error(), "agent.LoadWith") {
		t.Errorf("with no constructor: %v", err)
	}
	if _, err := agent.LoadWith(path, graph.Network(mlp(G.Tanh, 17))); err == nil || !strings.Contains(err.Error(), "does not fit the given network") {
		t.Errorf("with another constructor: %v", err)
	}
}
