// Package networks holds what the agent and the learners ask of any [nn.Network].
package networks

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent/nn"
)

// Build calls build and checks that the network has the widths asked for.
func Build(build nn.Builder, inputs, outputs int) (nn.Network, error) {
	if build == nil {
		return nil, errors.New("no network was given; pass a builder, such as an nn.Architecture's Build")
	}
	network, err := build(inputs, outputs)
	if err != nil {
		return nil, err
	}
	if in, out, _ := network.Shape(); in != inputs || out != outputs {
		return nil, fmt.Errorf("the network has %d inputs and %d outputs; build it with the %d and %d asked for", in, out, inputs, outputs)
	}
	return network, nil
}

// Architecture returns that of a built-in network, and false for a custom one.
func Architecture(network nn.Network) (arch nn.Architecture, builtIn bool) {
	built, builtIn := network.(interface{ Architecture() nn.Architecture })
	if builtIn {
		arch = built.Architecture()
	}
	return arch, builtIn
}
