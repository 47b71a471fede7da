// Differentiate runs a stored network forwards and backwards, for the tests that
// hold converted modules to PyTorch. It reads a request as JSON, and prints the result.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// request asks for the gradients of the sum of the outputs, each times its element of Slopes.
type request struct {
	Network                 netfile.Description
	Training                bool
	Weights, Inputs, Slopes []float32
}

type result struct {
	Outputs, Gradient, InputGradient []float32
	// Weights are those afterwards, which have the new running statistics.
	Weights []float32
}

func main() {
	var r request
	must(json.NewDecoder(os.Stdin).Decode(&r))
	module, err := nn.NewModule(r.Network)
	must(err)
	params := ad.NewParams(r.Weights)
	var outputs, inputGradient ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		x := g.Input(&r.Inputs, module.Inputs)
		y, _ := module.Trace(x, params, r.Training)
		loss := ad.Sum(ad.Mul(y, g.Input(&r.Slopes, module.Outputs)))
		outputs, inputGradient = ad.Keep(y), ad.Keep(ad.Grad(loss, x))
		ad.Backward(loss, params)
	})
	must(err)
	must(plan.Run())
	must(json.NewEncoder(os.Stdout).Encode(result{outputs.Floats(), params.Grads, inputGradient.Floats(), params.Values}))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
