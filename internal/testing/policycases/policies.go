package main

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/c51"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/algos/td3"
	"github.com/gymbridge/gymbridge/algos/trpo"
	"github.com/gymbridge/gymbridge/algos/vpg"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

// trained returns what each learner makes of its first steps.
func trained() map[string]*agent.Policy {
	return map[string]*agent.Policy{
		"reinforce": train(vpg.NewReinforce, vpg.DefaultReinforce(), "CartPole-v1"),
		"vpg":       train(vpg.New, vpg.Default(), "Acrobot-v1"),
		"trpo":      train(trpo.New, trpo.Default(), "Pendulum-v1"),
		"ppo":       train(ppo.New, ppo.Default(), "MountainCarContinuous-v0"),
		"dqn":       train(dqn.New, dqn.Default(), "Acrobot-v1"),
		"c51":       train(c51.New, c51.Default(), "Acrobot-v1"),
		"sac":       train(sac.New, sac.Default(), "Pendulum-v1"),
		"td3":       train(td3.New, td3.Default(), "Pendulum-v1"),
	}
}

func train[C any](create func(envs.Vector, C, algos.Options) (algos.Learner, error), config C, id string) *agent.Policy {
	learner := must(create(must(envs.MakeVector(id, nil, 1)), config, algos.Options{Steps: 10_000, Seed: 1, Threads: 1}))
	defer learner.Close()
	must(learner.Iterate(context.Background()))
	return learner.Policy()
}

func leaf(kind envs.Kind, dtype string, low, high envs.Bounds, shape ...int) envs.Space {
	return envs.Space{Kind: kind, DType: dtype, Shape: shape, Low: low, High: high}
}

func box(dtype string, low, high float64, shape ...int) envs.Space {
	return leaf(envs.KindBox, dtype, envs.Bounds{low}, envs.Bounds{high}, shape...)
}

// designed returns policies with random weights, for every head and kind of space.
func designed(rng *rand.Rand) map[string]example {
	inf := math.Inf(1)
	var (
		vector  = box("float32", -inf, inf, 5)
		shifted = leaf(envs.KindDiscrete, "int64", envs.Bounds{-2}, envs.Bounds{3})
		far     = leaf(envs.KindDiscrete, "int64", envs.Bounds{1 << 40}, envs.Bounds{1<<40 + 7}) // which a float32 cannot tell apart
		ragged  = leaf(envs.KindMultiDiscrete, "int32", envs.Bounds{0, 5, -1, 0, 2, 2}, envs.Bounds{2, 7, 3, 0, 3, 3}, 2, 3)
		offset  = envs.Box([]float64{10, -2, 0, 7}, []float64{12, 2, 0.5, 7}, 2, 2)
		open    = envs.Box([]float64{-inf, 0, -inf, -math.MaxFloat32, 10}, []float64{inf, inf, 0.2, math.MaxFloat32, 12})
		nested  = envs.Dict(map[string]envs.Space{
			"arm":    envs.Tuple(vector, shifted, envs.Dict(map[string]envs.Space{"grip": envs.MultiBinary(2)})),
			"camera": envs.Image(3, 2, 3), "arm.0": box("float64", -inf, inf), "größe \"x\"": ragged,
			"empty": box("float32", 0, 1, 0), "nothing": envs.Tuple(), "0": box("uint8", 0, 9, 2),
		})
	)
	dtypes := envs.Tuple(box("bool", 0, 1, 2))
	for _, dtype := range []string{"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float64"} {
		dtypes.Parts = append(dtypes.Parts, box(dtype, 0, 3, 2))
	}
	examples := map[string]example{}
	for i, c := range []struct {
		name        string
		obs, action envs.Space
		design      agent.Design
		masked      bool
		tolerance   float64
	}{
		{"discrete", shifted, shifted, agent.Design{Head: agent.Categorical}, false, 0},
		{"multidiscrete", ragged, ragged, agent.Design{Head: agent.Categorical}, false, 0},
		{"multibinary", envs.MultiBinary(2, 3), envs.MultiBinary(3, 2), agent.Design{Head: agent.Categorical}, false, 0},
		{"masked", nested, shifted, agent.Design{Head: agent.Categorical, Normalize: true}, true, 0},
		{"masked_q", envs.Tuple(envs.Discrete(32), envs.Discrete(11)), shifted, agent.Design{Head: agent.QValues}, true, 0},
		{"masked_atoms", vector, shifted, agent.Design{Head: agent.QAtoms, Atoms: 11, VMin: -9, VMax: -1}, true, 0},
		{"mask_ignored", vector, shifted, agent.Design{Head: agent.QValues, IgnoreMask: true}, true, 0},
		{"masked_elements", vector, ragged, agent.Design{Head: agent.Categorical}, true, 0},
		{"mask_in_stack", envs.Dict(map[string]envs.Space{"action_mask": envs.MultiBinary(2, 6), "x": box("float32", -9, 9, 2, 3)}), shifted, agent.Design{Head: agent.QValues}, false, 0},
		{"mixed", vector, envs.Dict(map[string]envs.Space{"a": offset, "b": envs.Tuple(shifted, envs.MultiBinary(2)), "c": box("int8", -3, 4, 1)}), agent.Design{Head: agent.Mixed}, true, 1e-4},
		{"boxes", vector, envs.Tuple(offset, box("float64", 0, 9)), agent.Design{Head: agent.Squashed}, false, 1e-4},
		{"pixels", envs.Image(4, 5), offset, agent.Design{Head: agent.Deterministic, Normalize: true}, false, 1e-4},
		{"nested", nested, offset, agent.Design{Head: agent.Squashed, Normalize: true}, false, 1e-4},
		{"unbounded", box("float64", -inf, inf, 2, 3), open, agent.Design{Head: agent.Gaussian, Normalize: true}, false, 1e-4},
		{"robust", box("float32", -inf, inf, 8), offset, agent.Design{Head: agent.Gaussian, Normalize: true, Robust: true}, false, 1e-4},
		{"robust_wide", box("float32", -inf, inf, 40), shifted, agent.Design{Head: agent.QValues, Normalize: true, Robust: true}, false, 0},
		{"limited", vector, envs.Box([]float64{-100, 0, -1, 20, -5}, []float64{100, 500, 30, 90, 5}), agent.Design{Head: agent.Gaussian}, false, 1e-3},
		{"scalars", box("float32", -1, 1), box("float32", -3, 1), agent.Design{Head: agent.Gaussian}, false, 1e-4},
		{"dtypes", dtypes, box("float64", 1e9, 1e9+2, 2), agent.Design{Head: agent.Squashed}, false, 1e-4},
		{"float16_actions", vector, box("float16", -1, 1, 2), agent.Design{Head: agent.Gaussian}, false, 1e-3},
		{"int8_actions", vector, box("int8", -3, 4, 3), agent.Design{Head: agent.Gaussian}, false, 0},
		{"bool_actions", vector, box("bool", 0, 1, 3), agent.Design{Head: agent.Deterministic}, false, 0},
		{"int64_actions", vector, box("int64", math.MinInt64, math.MaxInt64, 2), agent.Design{Head: agent.Gaussian}, false, 1e-4 * math.MaxInt64},
		{"far_choices", far, far, agent.Design{Head: agent.Categorical}, false, 0},
	} {
		c.design.Algo, c.design.Env = "random", envs.Spec{ID: c.name, Observation: c.obs, Action: c.action}
		if c.name == "mask_in_stack" {
			c.design.Env.FrameStack, c.design.Env.MaskSource = 2, envs.MaskFromObservation
		}
		network := nn.Architecture{Hidden: []int{24, 17}[:2-i%3], Activation: []string{"tanh", "relu"}[i%2]}
		examples[c.name] = example{random(c.design, network.Build, c.masked, rng), c.masked, c.tolerance}
	}
	return examples
}

// convolutional returns policies for each layout of an image. A continuous
// action shows any change in the network's output.
func convolutional(rng *rand.Rand) map[string]example {
	examples, values := map[string]example{}, box("float32", -5, 5, 2)
	for _, c := range []struct {
		name string
		obs  envs.Space
	}{
		{"channels_first", envs.Image(4, 20, 20)}, {"channels_last", envs.Image(13, 18, 3)}, {"stacked_colour", envs.Image(2, 12, 12, 3)},
		{"two_cameras", envs.Tuple(values, envs.Image(12, 14), envs.Discrete(3), envs.Image(2, 12, 12), values)},
	} {
		network := nn.Architecture{Towers: agent.Images(c.obs), Hidden: []int{9}, Activation: "relu"}
		for i := range network.Towers {
			network.Towers[i].Convs = []nn.Conv{{Filters: 5, Height: 4, Width: 3, Stride: 2}, {Filters: 6, Height: 2, Width: 3, Stride: 1}}
		}
		design := agent.Design{Algo: "random", Head: agent.Gaussian, Normalize: true}
		design.Env = envs.Spec{ID: c.name, Observation: c.obs, Action: box("float32", math.Inf(-1), math.Inf(1), 3)}
		if c.name == "two_cameras" {
			design.ScaledImages = agent.Images(c.obs)
		}
		examples[c.name] = example{policy: random(design, network.Build, false, rng), tolerance: 1e-4}
	}
	return examples
}

// pixelGame returns a game's policy, whose agents have one convolutional network and different heads.
func pixelGame(rng *rand.Rand) *agent.Policy {
	obs, policies := envs.Image(2, 24, 24), map[string]*agent.Policy{}
	var agents []agent.Assignment
	for _, design := range []agent.Design{
		{Algo: "atoms", Head: agent.QAtoms, Atoms: 11, VMin: -9, VMax: 9, Env: envs.Spec{Action: envs.Discrete(5)}},
		{Algo: "logits", Head: agent.Categorical, Env: envs.Spec{Action: envs.Tuple(envs.Discrete(2), envs.Discrete(3))}},
		{Algo: "means", Head: agent.Gaussian, Env: envs.Spec{Action: box("float32", -99, 99, 2)}},
	} {
		network := nn.Architecture{Towers: agent.Images(obs), Hidden: []int{32}, Activation: "tanh"}
		network.Towers[0].Convs = []nn.Conv{{Filters: 8, Height: 6, Width: 6, Stride: 3}}
		design.Env.ID, design.Env.Observation = "pixels", obs
		policies[design.Algo] = random(design, network.Build, false, rng)
		agents = append(agents, agent.Assignment{Agent: design.Algo, Policy: design.Algo})
	}
	return must(agent.Join(policies, agents))
}

func random(design agent.Design, build nn.Builder, masked bool, rng *rand.Rand) *agent.Policy {
	a := must(agent.New(design, build, rng))
	params := a.Params()
	for i := range params { // large enough for the action to depend on the observation
		params[i] = 2*params[i] + float32(0.1*rng.NormFloat64())
	}
	features := make([]float32, a.Width())
	for i := range 8 {
		a.Encode(features, observe(design.Env, masked || design.Env.MaskSource != "", rng))
		for j := 0; design.Robust && j < len(features); j++ { // so that the observations lie in every part of the tails
			features[j] *= float32(math.Pow(0.2, float64(j%8)))
		}
		if design.Robust && i == 0 { // so that this feature has a zoom
			features[0] = 1e4
		}
		a.Observe(features)
	}
	a.RewardUnit, a.ValueOffset = 2.5, -3
	a.LimitActions(2.5, true)
	return a.Policy()
}

func custom(rng *rand.Rand) *agent.Policy {
	design := agent.Design{Head: agent.QValues, Env: envs.Spec{Observation: envs.Discrete(3), Action: envs.Discrete(2)}}
	return random(design, func(inputs, outputs int) (nn.Network, error) {
		network, err := nn.Architecture{Activation: "relu"}.Build(inputs, outputs)
		return struct{ nn.Network }{network}, err
	}, false, rng)
}
