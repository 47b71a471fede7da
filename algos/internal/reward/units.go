package reward

import "slices"

// Units say what a critic's output v is in the env's own units: Scale·v + Offset.
type Units struct {
	Scale, Offset float64
	// StepOffsets, if set, has a number to add for each step of an episode. The rewards have then lost
	// an offset, and the episodes have one length, so that the step tells how much of it is still to come.
	StepOffsets []float32
}

// Units returns those of the value network.
func (r *Rollout) Units() Units {
	switch {
	case r.clipped != nil:
		return Units{Scale: r.clipped.unit()}
	case r.values != nil:
		units := r.values.Offset.units(r.values.Returns.Std(), r.gamma)
		units.Offset += r.values.Returns.Mean
		return units
	}
	return Units{Scale: 1}
}

// Units returns those of the critics.
func (r *Replay) Units() Units {
	if !r.scales {
		return Units{Scale: 1}
	}
	return r.Offset.units(r.Unit(), r.gamma)
}

func (o *Offset) units(scale, gamma float64) Units {
	units := Units{Scale: scale, Offset: o.Value(gamma)}
	if o.Step == 0 && o.Final == 0 {
		return units
	}
	offsets, toCome := make([]float32, o.Horizon), o.Final
	for step := range slices.Backward(offsets) {
		offsets[step], toCome = float32(toCome-units.Offset), o.Step+gamma*toCome
	}
	if len(slices.Compact(slices.Clone(offsets))) > 1 {
		units.StepOffsets = offsets
	}
	return units
}
