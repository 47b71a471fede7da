package experiment

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/store"
)

// storedNetworks is the run's network.json: the networks of [Options.Network], by their widths.
type storedNetworks map[string]storedNetwork

type storedNetwork struct {
	probe
	// Network is nil unless the network is data, from which any program can make it again.
	Network *netfile.Description `json:"network,omitempty"`
}

// probe identifies a network by what it computes from fixed weights and inputs,
// since two with as many parameters can load each other's weights.
type probe struct {
	Params  int       `json:"params"`
	Outputs []float32 `json:"outputs"`
}

func widthsKey(inputs, outputs int) string { return fmt.Sprintf("%d to %d", inputs, outputs) }

// record returns a builder that notes what build makes.
func (networks storedNetworks) record(build nn.Builder) nn.Builder {
	if build == nil {
		return nil
	}
	return func(inputs, outputs int) (nn.Network, error) {
		module, err := build.Build(inputs, outputs)
		if err != nil {
			return nil, err
		}
		stored, known := networks[widthsKey(inputs, outputs)]
		if !known {
			stored = storedNetwork{newProbe(module), &module.Description}
		}
		_, unwritable := json.Marshal(stored.Network)
		isCode := module.Acting == nil || module.HasTrainingMode() && module.Training == nil
		if isCode || unwritable != nil || !reflect.DeepEqual(stored.Network, &module.Description) { // The widths may not tell two networks apart.
			stored.Network = nil
		}
		networks[widthsKey(inputs, outputs)] = stored
		return module, nil
	}
}

// areData reports whether the networks can be made without the program that gave them.
func (networks storedNetworks) areData() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(networks)), func(n storedNetwork) bool { return n.Network == nil })
}

// useStoredNetworks gives a run that is resumed without [Options.Network] the networks in its folder, if it has any.
func (r *run) useStoredNetworks() error {
	if r.opts.Network != nil {
		return nil
	}
	stored, found, err := r.readNetworks()
	if err != nil || !found {
		return err
	}
	if len(stored) == 0 || !stored.areData() {
		return r.otherNetwork()
	}
	r.opts.Network = func(inputs, outputs int) (nn.Network, error) {
		d := stored[widthsKey(inputs, outputs)].Network
		if d == nil {
			return nil, fmt.Errorf("%s has no network of %d inputs and %d outputs; restore the env and the settings that the run began with", r.folder.Path(store.NetworkFile), inputs, outputs)
		}
		if !r.restoring && slices.ContainsFunc(d.Parameters, func(p netfile.Parameter) bool { return p.Init == netfile.CustomInit }) {
			return nil, errors.New("the run has no checkpoint, and only its own program can draw its first weights; " +
				"resume it from that program, by experiment.Resume with the same Options.Network")
		}
		module, err := nn.NewModule(*d)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged (%w); put it back", r.folder.Path(store.NetworkFile), err)
		}
		return module, nil
	}
	return nil
}

func (r *run) readNetworks() (stored storedNetworks, found bool, err error) {
	if found, err = r.folder.ReadJSON(store.NetworkFile, &stored); err != nil {
		err = usage.Errorf("%w; put it back, or delete it if Options.Network gives the same network", err)
	}
	return stored, found, err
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
		if !floats.Finite(float64(output)) { // JSON has no such numbers.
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
	if err := r.saveModules(); err != nil {
		return err
	}
	if r.opts.Network == nil {
		return r.folder.Remove(store.NetworkFile) // A start that was killed may have left one.
	}
	return r.folder.WriteJSON(store.NetworkFile, r.networks)
}

// checkNetworks refuses networks other than those that the run began with.
func (r *run) checkNetworks() error {
	stored, found, err := r.readNetworks()
	if err != nil {
		return err
	} else if !found {
		return r.checkPolicyNetwork()
	}
	for widths, then := range stored {
		if now, built := r.networks[widths]; built && !now.matches(then.probe) {
			return r.otherNetwork()
		}
	}
	return nil
}

// checkPolicyNetwork goes by the run's policies, where it has no probes: it has
// the built-in network, or is older than they are.
func (r *run) checkPolicyNetwork() error {
	describe := func(file []byte) *probe {
		policy, err := policyfile.Parse(file)
		if err != nil {
			return nil // A missing or damaged policy is written again.
		} else if policy.Network.Kind == policyfile.Custom {
			return &probe{Params: len(policy.Params)}
		}
		module, err := nn.NewModule(policy.Network.Description())
		if err != nil {
			return nil
		}
		return new(newProbe(module))
	}
	current, err := r.learner.Policy().MarshalBinary()
	if err != nil {
		return err
	}
	last, _ := os.ReadFile(r.folder.Path(store.PolicyFile))
	now, then, best := describe(current), describe(last), describe(r.state.Best)
	same := func(other *probe) bool { return now != nil && other != nil && now.matches(*other) }
	if then == nil && best == nil || same(then) || same(best) {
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
