package nn_test

import (
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

// Fit a network to y = x² + 1 at three points.
func Example() {
	network, err := nn.Architecture{Hidden: []int{16}, Activation: "tanh"}.Build(1, 1)
	if err != nil {
		log.Fatal(err)
	}
	_, _, n := network.Shape()
	params, grads := make([]float32, n), make([]float32, n)
	network.Init(params, rand.New(rand.NewPCG(1, 2)))
	pass, adam := network.Bind(params, nil), nn.NewAdam(n, 1e-8, nil)

	x, y, residuals := []float32{-1, 0, 2}, []float32{2, 1, 5}, make([]float32, 3)
	for range 500 {
		for i, prediction := range pass.Forward(x) {
			residuals[i] = prediction - y[i] // the slope of half the squared error
		}
		pass.Backward(grads, nil, residuals)
		adam.Step(params, grads, 0.02, 1)
	}
	fmt.Printf("%.1f\n", pass.Forward(x))
	// Output: [2.0 1.0 5.0]
}

// A network of your own is a function of layers. Give the builder to a learner
// as algos.Options.Network.
func ExampleDefine() {
	build := nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		h := l.Residual(l.Dense(x, 8), 16)
		return l.Dense(ad.ReLU(l.LayerNorm(h)), outputs)
	})
	network, err := build.Build(4, 2)
	if err != nil {
		log.Fatal(err)
	}
	inputs, outputs, params := network.Shape()
	fmt.Println(inputs, "inputs,", outputs, "outputs,", params, "parameters")
	// Output: 4 inputs, 2 outputs, 370 parameters
}
