package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/c51"
	"github.com/gymbridge/gymbridge/algos/crossq"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/algos/td7"
	"github.com/gymbridge/gymbridge/algos/tqc"
	"github.com/gymbridge/gymbridge/algos/xqc"
	"github.com/gymbridge/gymbridge/envs"
)

// variants returns policies with memory, a set of entities, use_sde, dueling and critic_only.
func variants(rng *rand.Rand) map[string]example {
	var (
		lstm, gru = nn.Memory{Cell: "lstm", Hidden: 7}, nn.Memory{Cell: "gru", Hidden: 9}
		vector    = box("float32", -5, 5, 4)
		free      = box("float32", math.Inf(-1), math.Inf(1), 2)
		robot     = envs.Dict(map[string]envs.Space{"above": envs.Image(6, 6), "camera": envs.Image(5, 6, 3), "friction": vector, "gear": envs.Discrete(3), "joints": vector})
		hidden    = []string{"friction", "above"}
	)
	examples := map[string]example{}
	for _, c := range []struct {
		name        string
		obs, action envs.Space
		design      agent.Design
	}{
		{"lstm", vector, free, agent.Design{Head: agent.Gaussian, Memory: lstm}},
		{"gru", vector, free, agent.Design{Head: agent.Gaussian, Memory: gru}},
		{"lstm_masked", vector, envs.MultiDiscrete(4, 3), agent.Design{Head: agent.Categorical, Memory: lstm}},
		{"lstm_image", envs.Image(2, 6, 7), free, agent.Design{Head: agent.Gaussian, Memory: lstm}},
		{"critic_only", robot, box("float32", -1, 1, 2), agent.Design{Head: agent.Squashed, CriticOnly: hidden}},
		{"gru_critic_only", robot, envs.Tuple(envs.Discrete(3), free), agent.Design{Head: agent.Mixed, Memory: gru, CriticOnly: hidden}},
	} {
		c.design.Algo, c.design.Normalize, c.design.Env = "random", true, envs.Spec{ID: c.name, Observation: c.obs, Action: c.action}
		network := nn.Architecture{Towers: agent.Images(must(c.design.Visible()).Observation), Hidden: []int{11, 8}, Activation: "tanh", Extractor: 1, Memory: c.design.Memory}
		for i := range network.Towers {
			network.Towers[i].Convs = []nn.Conv{{Filters: 4, Height: 3, Width: 3, Stride: 2}}
		}
		masked := len(c.action.Options()) > 0
		examples[c.name] = example{random(c.design, network.Build, masked, rng), masked, 1e-4}
	}

	units := box("float32", -5, 5, 4, 3)
	units.Entities = true
	pointing := agent.Design{Algo: "random", Head: agent.Categorical, Normalize: true}
	pointing.Env = envs.Spec{ID: "action_over", Observation: envs.Tuple(vector, units), Action: envs.Discrete(8), ActionOver: "1"}
	encoder := nn.SetEncoder{Sets: agent.Sets(pointing.Env.Observation), Hidden: []int{16}, Actions: 8}
	examples["action_over"] = example{policy: random(pointing, nn.Architecture{Entities: encoder, Hidden: []int{11}, Activation: "tanh"}.Build, false, rng)}

	sde, q, atoms := ppo.Default(), dqn.Default(), c51.Default()
	sde.UseSDE, sde.LogStdInit, sde.NSteps, q.Dueling, atoms.Dueling = true, -2, 256, true, true
	examples["use_sde"] = example{policy: train(ppo.New, sde, "Pendulum-v1"), tolerance: 1e-5}
	examples["dueling"] = example{policy: train(dqn.New, q, "Acrobot-v1")}
	examples["dueling_atoms"] = example{policy: train(c51.New, atoms, "Acrobot-v1")}
	soft, renormed, embedded, unit := tqc.Default(), crossq.Default(), td7.Default(), xqc.Default()
	soft.UseSDE, unit.LayerNorm, unit.NetArchQF = true, true, nil
	for _, s := range []*algos.OffPolicySettings{&soft.OffPolicySettings, &renormed.OffPolicySettings, &embedded.OffPolicySettings, &unit.OffPolicySettings} {
		s.NetArch, s.BatchSize, s.LearningStarts, s.TrainFreq, s.GradientSteps = []int{24, 24}, 32, 0, 100, 300
	}
	examples["tqc"] = example{policy: train(tqc.New, soft, "Pendulum-v1"), tolerance: 1e-5}
	examples["crossq"] = example{policy: train(crossq.New, renormed, "Pendulum-v1"), tolerance: 1e-5}
	examples["td7"] = example{policy: train(td7.New, embedded, "Pendulum-v1"), tolerance: 1e-5}
	examples["xqc"] = example{policy: train(xqc.New, unit, "Pendulum-v1"), tolerance: 1e-5}
	return examples
}

// episodes is what a policy with memory did with the rows as steps of a few envs.
type episodes struct {
	// Starts has a row for each step, which tells in which envs an episode begins.
	Starts [][]bool `json:"starts"`
	// Outputs and Probabilities are as in a record.
	Outputs       map[string]*array `json:"outputs"`
	Probabilities []float64         `json:"probabilities"`
}

func playEpisodes(policy *agent.Policy, batch []envs.Observation) *episodes {
	const copies = 4
	actor, space := policy.Actor(0), policy.Design().Env.Action
	e := &episodes{Outputs: newOutputs(space)}
	for step := range slices.Chunk(batch, copies) {
		starts := make([]bool, copies)
		for i := range starts {
			if starts[i] = len(e.Starts)%(3+2*i) == 0; starts[i] {
				actor.ResetRow(i)
			}
		}
		chances, _ := actor.Probabilities(step...)
		e.Starts, e.Probabilities = append(e.Starts, starts), append(e.Probabilities, chances...)
		for action := range slices.Chunk(must(actor.ActBatch(step)), space.Size()) {
			addAction(e.Outputs, space, action)
		}
	}
	return e
}
