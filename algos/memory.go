package algos

import (
	"fmt"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/features"
)

// unitCopies counts the values and gradients of two networks, and one more forward pass.
const unitCopies = 5

// batchMemory is the size of the batches that updates run on, so that a learner can refuse in time.
type batchMemory struct {
	rows   float64
	what   string // It names the batch in an error.
	remedy string
	traced float64 // The updates that have been traced take this many bytes for a row.
}

func newBatchMemory(spec envs.Spec, rows float64, format, remedy string) batchMemory {
	return batchMemory{rows: rows, what: fmt.Sprintf(format, rows), remedy: conformance.Remedy(spec, remedy)}
}

func (b *batchMemory) fit(bytesPerRow float64) error {
	return sysmem.Fit(b.rows*bytesPerRow, b.what, b.remedy)
}

// add refuses a batch size at which the traced updates would not fit together.
func (b *batchMemory) add(plan *ad.Plan) error {
	b.traced += 4 * float64(plan.Floats())
	return b.fit(b.traced)
}

// fitSpaces tries a lower bound that needs no network, since the initial weights of a huge one take seconds to draw.
func (b *batchMemory) fitSpaces(spec envs.Spec) error {
	encoder, err := features.NewEncoder(spec.Observation)
	if err != nil {
		return err
	}
	units := float64(encoder.Width)
	for _, options := range spec.Action.Options() {
		units += unitCopies * float64(options)
	}
	return b.fit(4 * units)
}

// bytesPerRow estimates what a row takes in an update of the agent's network and its critics.
func (m *Models) bytesPerRow() float64 {
	s, network := m.settings, m.Agent.Module
	inputs, units, _ := network.Shape()
	if network.Acting != nil {
		units = network.Floats
	} else {
		units += sum(s.NetArch) // This is a guess, since the network does not show its layers.
	}
	criticUnits := sum(s.NetArchVF) + sum(s.NetArchQF)
	if s.NetArchPi != nil && s.NetArchVF == nil && s.NetArchQF == nil {
		criticUnits = sum(s.NetArch)
	}
	return 4 * float64(inputs+unitCopies*max(units, criticUnits))
}

// bytesPerStep estimates what a step of a rollout takes. Beside the networks' share,
// it keeps the inputs that only a critic sees, and the state of each memory.
func (m *Models) bytesPerStep() float64 {
	const stateCopies = 3 // The policy and the value have one each, and reordering takes another.
	inputs, _, _ := m.Agent.Module.Shape()
	unseen := m.width - (inputs - m.stateSize)
	return m.BytesPerRow + 4*float64(unseen+stateCopies*m.stateSize)
}

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}
