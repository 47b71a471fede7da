package main

import (
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/envs"
)

// graphs returns policies whose networks between them have every primitive.
func graphs(rng *rand.Rand) map[string]example {
	examples, vector := map[string]example{}, box("float32", -5, 5, 6)
	camera := envs.Tuple(vector, envs.Image(2, 7, 8, 3))
	for _, c := range []struct {
		name  string
		obs   envs.Space
		build nn.Builder
	}{
		{"layer_norm", vector, nn.Architecture{Hidden: []int{24, 5}, Activation: "tanh", LayerNorm: true}.Build},
		{"residual", vector, nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			return l.Dense(l.Residual(l.Residual(l.Dense(x, 20), 40), 7), outputs)
		})},
		{"padded_convolutions", camera, nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			same := nn.Conv{Filters: 4, Height: 3, Width: 3, Stride: 1}
			h := ad.Tanh(l.Conv(ad.Pad(agent.Images(camera)[0].Image(x), 1), same))
			h = ad.Pad(ad.ReLU(ad.Add(h, l.Conv(ad.Pad(h, 1), same))), -2)
			return l.Dense(ad.Concat(h, ad.Columns(x, 0, 6)), outputs)
		})},
		{"cells", vector, nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			gru, lstm := l.GRU(2, 5), l.LSTM(5, 4)
			state, h, c := l.Param("first", 1, 5, nil), l.Param("h", 1, 4, nil), l.Param("c", 1, 4, nil)
			for step := range 3 {
				state = gru(ad.Columns(x, 2*step, 2*step+2), state)
				h, c = lstm(state, h, c)
			}
			return l.Dense(h, outputs)
		})},
		{"entities", vector, nn.Define(entities)},
		{"arrays", vector, nn.Define(arrays)},
		{"attention", vector, nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
			tokens := l.Dense(ad.Reshape(x, 2), 16) // three for each sample
			weights := ad.Reshape(ad.Softmax(ad.Reshape(l.Dense(tokens, 1), 3)), 1)
			mixed := ad.Reshape(ad.Mul(ad.Softmax(tokens), weights), 48)
			size := ad.Sqrt(ad.Add(ad.RowSum(ad.Square(ad.ELU(x))), 1))
			bent := ad.Where(ad.Less(x, 0.1), ad.Softplus(x), ad.Clamp(ad.Div(x, size), 0, 0.5))
			return l.Dense(ad.Concat(mixed, ad.Detach(bent), x.Graph().Constant([]float32{1, -2}, 2)), outputs)
		})},
	} {
		design := agent.Design{Algo: "random", Head: agent.Gaussian, Normalize: true}
		design.Env = envs.Spec{ID: c.name, Observation: c.obs, Action: box("float32", math.Inf(-1), math.Inf(1), 3)}
		examples[c.name] = example{policy: random(design, c.build, false, rng), tolerance: 1e-4}
	}

	// Its running statistics must come from training.
	batchNorm := nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		return l.Dense(ad.ReLU(l.BatchRenorm(l.Dense(l.BatchNorm(x, 0.1), 32), 0.1, 5)), outputs)
	})
	create := func(env envs.Vector, config ppo.Config, opts algos.Options) (algos.Learner, error) {
		opts.Network = batchNorm
		return ppo.New(env, config, opts)
	}
	examples["batch_norm"] = example{policy: train(create, ppo.Default(), "Pendulum-v1"), tolerance: 1e-4}
	return examples
}
