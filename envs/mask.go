package envs

import (
	"errors"
	"fmt"
	"slices"
)

// The values of [Spec.MaskSource].
const (
	// MaskFromMethod is a Python env's action_masks(), as sb3-contrib calls it.
	MaskFromMethod = "method"
	// MaskFromObservation is the key action_mask of a Dict observation, as RLlib
	// and PettingZoo have it. See [Checker.MaskOf].
	MaskFromObservation = "observation"
)

const maskKey = "action_mask"

// ErrNoMaskKey is from [Spec.MaskLeaf].
var ErrNoMaskKey = errors.New("the observation is no Dict with an array called action_mask")

// MaskLeaf returns the part of the observation that is called action_mask, if it suits the action.
func (s Spec) MaskLeaf() (Leaf, error) {
	choices := 0
	for _, n := range s.Action.Options() {
		choices += n
	}
	for _, leaf := range s.Observation.Leaves() {
		if leaf.Path != `["`+maskKey+`"]` || leaf.Padded {
			continue
		}
		if entries := leaf.Size() / max(s.FrameStack, 1); entries != choices || choices == 0 {
			return leaf, fmt.Errorf("the observation's action_mask has %d entries, but the action has %d choices", entries, choices)
		}
		return leaf, nil
	}
	return Leaf{}, ErrNoMaskKey
}

// MaskOf returns the mask that applies to a checked observation: its Mask, or
// failing that the one among its values, if the spec says [MaskFromObservation].
// It writes that one to *scratch.
func (c *Checker) MaskOf(obs Observation, scratch *[]bool) ([]bool, error) {
	if obs.Mask != nil || c.maskLeaf == nil {
		return obs.Mask, nil
	}
	mask, image := (*scratch)[:0], c.maskLeaf.IsImage()
	end := c.maskLeaf.Offset + c.maskLeaf.Size() // In a frame stack, the last frame holds the current mask.
	for i := end - c.actions; i < end; i++ {
		var x float64
		if image {
			x = float64(obs.Pixels[i])
		} else {
			x = obs.Values[i]
		}
		if x != 0 && x != 1 {
			return nil, fmt.Errorf("the observation's action_mask has %v; it must hold only 0 and 1, or else set mask_source=info", x)
		}
		mask = append(mask, x == 1)
	}
	*scratch = mask
	return mask, nil
}

// Stuck reports whether a mask leaves some element of the action no choice.
func (c *Checker) Stuck(mask []bool) bool {
	for i := 0; len(mask) > 0; i++ {
		if !slices.Contains(mask[:c.options[i]], true) {
			return true
		}
		mask = mask[c.options[i]:]
	}
	return false
}
