package graph_test

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"

	"github.com/gymbridge/gymbridge/agent/graph"
)

func ExampleNetwork() {
	// Give this to a learner as algos.Options.Network, and later to agent.LoadWith.
	build := graph.Network(func(p *graph.Params, x *G.Node, outputs int) *G.Node {
		h := p.Linear(x, 32)
		h = G.Must(G.Add(h, G.Must(G.Tanh(p.Linear(h, 32)))))
		return p.Linear(h, outputs)
	})
	network, err := build(4, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(network.Shape())
	// Output: 4 2 1282
}

func ExampleLoss() {
	squaredError := graph.NewLoss(func(in []*G.Node) *G.Node {
		return G.Must(G.Square(G.Must(G.Sub(in[0], in[1]))))
	})
	predictions := graph.Input{Values: []float32{1, 5}, Grads: make([]float32, 2)}
	targets := graph.Input{Values: []float32{2, 2}}
	loss, err := squaredError.Mean(2, predictions, targets)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loss, predictions.Grads)
	// Output: 5 [-1 3]
}
