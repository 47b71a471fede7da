package algos_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

type withMap struct{ envs.Vector }

func (v withMap) Spec() envs.Spec {
	spec := v.Vector.Spec()
	spec.Observation = envs.Dict(map[string]envs.Space{"map": envs.MultiBinary(1000), "own": spec.Observation})
	return spec
}

func TestTheSizeOfARolloutCountsStatesAndHiddenKeys(t *testing.T) {
	s, lstm := algos.DefaultSettings(1, "tanh", 4), nn.Memory{Cell: "lstm", Hidden: 50}
	s.CriticOnly = []string{"map"}
	env := withMap{algotest.Task{Action: envs.Discrete(2)}.Open(t, 1)}
	c, err := algos.NewCollector(env, agent.Design{Head: agent.Categorical, Memory: lstm}, s, algos.Options{Steps: 1, Threads: 1})
	algotest.Must(t, err)
	defer c.Close()
	if stored := c.BytesPerStep() - c.BytesPerRow; stored < 4*(1000+2*100) {
		t.Errorf("%g bytes do not hold the map, and the states of the policy and the value", stored)
	}
}
