package experiment

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// networkProbes identify the networks of [Options.Network], by their widths.
type networkProbes map[string]probe

// probe identifies a network by what it computes from fixed weights and inputs,
// since two with as many parameters can load each other's weights.
type probe struct {
	Params  int       `json:"params"`
	Outputs []float32 `json:"outputs"`
}

// record returns a builder that probes what build makes.
func (probes networkProbes) record(build nn.Builder) nn.Builder {
	if build == nil {
		return nil
	}
	return func(inputs, outputs int) (nn.Network, error) {
		network, err := build(inputs, outputs)
		widths := fmt.Sprintf("%d to %d", inputs, outputs)
		if _, known := probes[widths]; err == nil && !known {
			probes[widths] = newProbe(network)
		}
		return network, err
	}
}

// newProbe must keep its numbers, since runs have stored what they give.
func newProbe(network nn.Network) probe {
	const rows, maxOutputs = 4, 64
	source := rand.NewPCG(1, 2)
	uniform := func(n int, bound float64) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(bound * (float64(source.Uint64()>>11)/(1<<52) - 1))
		}
		return values
	}
	inputs, _, n := network.Shape()
	// A layer is about √n wide, so weights of this size keep its outputs near 1.
	params := uniform(n, 2/math.Pow(float64(n), 0.25))
	outputs := network.Bind(params, nil).Forward(uniform(rows*inputs, 2))
	p := probe{Params: n, Outputs: slices.Clone(outputs[:min(len(outputs), maxOutputs)])}
	for i, output := range p.Outputs {
		if !floats.Finite(float64(output)) { // JSON has no such numbers
			p.Outputs[i] = 0
		}
	}
	return p
}

// matches allows for the rounding of another instruction set.
func (p probe) matches(other probe) bool {
	size := 0.0
	for _, output := range p.Outputs {
		size = max(size, math.Abs(float64(output)))
	}
	return p.Params == other.Params &&
		slices.EqualFunc(p.Outputs, other.Outputs, func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-3*size })
}

func (r *run) saveNetworks() error {
	if r.opts.Network == nil {
		return r.folder.Remove(store.NetworkFile) // a start that was killed may have left one
	}
	return r.folder.WriteJSON(store.NetworkFile, r.networks)
}

// checkNetworks refuses networks other than those that the run began with.
func (r *run) checkNetworks() error {
	if !r.folder.Has(store.NetworkFile) {
		return r.checkPolicyNetwork()
	}
	var stored networkProbes
	text, err := os.ReadFile(r.folder.Path(store.NetworkFile))
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if err != nil {
		return usage.Errorf("%s cannot be read (%w); put it back, or delete it if the network is the same", r.folder.Path(store.NetworkFile), err)
	}
	for widths, then := range stored {
		if now, built := r.networks[widths]; built && !now.matches(then) {
			return r.otherNetwork()
		}
	}
	return nil
}

// checkPolicyNetwork goes by the run's policies, where it has no probes: it has
// the built-in network, or is older than they are.
func (r *run) checkPolicyNetwork() error {
	describe := func(file []byte) *policyfile.Network {
		policy, err := policyfile.Read(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			return nil // a missing or damaged policy is written again
		}
		return &policy.Network
	}
	current, err := r.learner.Policy().MarshalBinary()
	if err != nil {
		return err
	}
	last, _ := os.ReadFile(r.folder.Path(store.PolicyFile))
	now, then, best := describe(current), describe(last), describe(r.state.Best)
	if then == nil && best == nil || reflect.DeepEqual(now, then) || reflect.DeepEqual(now, best) {
		return nil
	}
	return r.otherNetwork()
}

func (r *run) otherNetwork() error {
	algo, _ := catalog.Find(r.config.Algo)
	if r.opts.Network == nil && !algo.BuiltIn && !r.folder.Has(store.NetworkFile) {
		return usage.Errorf("the network of %s is not the one that %s was trained with; put that back, or train a new run", algo.Name, r.folder.Dir)
	}
	if r.opts.Network == nil {
		return usage.Errorf("%s was trained with a network that a Go program gave it; "+
			"resume it from that program, by experiment.Resume with the same Options.Network", r.folder.Dir)
	}
	return usage.Errorf("Options.Network is not the network that %s was trained with; give the one that it began with, if any, or train a new run", r.folder.Dir)
}
