package algotest

import (
	"iter"

	"github.com/gymbridge/gymbridge/algos"
)

// Logged yields the case's samples of its tape as one-step transitions, with the masks of their first observations.
func (c *Case) Logged(gamma float64) iter.Seq2[algos.Batch, []bool] {
	narrow := func(dst []float32, values ...float64) []float32 {
		for _, x := range values {
			dst = append(dst, float32(x))
		}
		return dst
	}
	return func(yield func(algos.Batch, []bool) bool) {
		for _, sample := range c.Batches {
			var b algos.Batch
			var masks []bool
			for _, row := range sample.Rows {
				s, discount := c.tape[row%len(c.tape)][row/len(c.tape)], gamma
				if s.Terminated {
					discount = 0
				}
				b.Inputs, b.NextInputs, b.Actions = narrow(b.Inputs, s.Obs...), narrow(b.NextInputs, s.Next...), append(b.Actions, s.Action...)
				b.Rewards, b.Discounts, masks = narrow(b.Rewards, s.Reward), narrow(b.Discounts, discount), append(masks, s.Mask...)
			}
			if !yield(b, masks) {
				return
			}
		}
	}
}
