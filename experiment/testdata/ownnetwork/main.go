// Ownnetwork is a user's program with a network of its own.
//
//	ownnetwork NETWORK DIR train ALGO [SETTING...]
//	ownnetwork NETWORK DIR resume [SETTING...]
package main

import (
	"context"
	"log"
	"math/rand/v2"
	"os"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/experiment"
)

var networks = map[string]nn.Definition{
	// This one has a training mode, buffers, features, and an initialiser in Go.
	"data": func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		gain := l.Param("gain", 1, 8, func(values []float32, rng *rand.Rand) {
			for i := range values {
				values[i] = 1 + rng.Float32()
			}
		})
		h := ad.ReLU(l.BatchRenorm(ad.Mul(l.Dense(l.BatchNorm(x, 0.1), 8), gain), 0.1, 3))
		l.Features(h)
		return l.Dense(l.Residual(h, 4), outputs)
	},
	"plain": func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		l.Init = "orthogonal"
		return l.Dense(ad.ELU(l.Dense(x, 8)), outputs)
	},
	// This one calls Go code in training, which no file can hold.
	"code": func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		if l.Training() {
			x = ad.Map(func(dst []float32, rows [][]float32) { copy(dst, rows[0]) }, x.Cols(), x)
		}
		return l.Dense(x, outputs)
	},
}

func main() {
	ctx, opts := context.Background(), experiment.Options{Network: nn.Define(networks[os.Args[1]]), Dir: os.Args[2]}
	if os.Args[3] == "resume" {
		_, err := experiment.Resume(ctx, opts, os.Args[4:]...)
		check(err)
		return
	}
	config, err := experiment.NewConfig(os.Args[4], "Pendulum-v1", os.Args[5:]...)
	check(err)
	_, err = experiment.Train(ctx, config, opts)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
