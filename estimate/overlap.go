package estimate

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
)

const (
	// The classifier of the logged behaviour trains for this many updates, of this many rows.
	behaviourUpdates, behaviourBatch = 500, 64
	// Where a match is this many times rarer than one in a neighbourhood, it counts as absent.
	rarity = 5
)

// matches reports whether a row's logged action is like the one that the policy has taken.
func (a *actions) matches(row int, taken []float32) bool {
	return a.likeness(row, a.at(taken, row)) >= alike
}

// matchLogits says how likely the log is to take the policy's action in each row
// from lo to hi-1, by a classifier that has learned that from the other rows.
func (n *network) matchLogits(ctx context.Context, lo, hi int, random *rand.Rand) ([]float32, error) {
	width := n.width + 1 + n.encoder.Width
	module, err := nn.Define(func(layers *nn.Layers, x ad.Value, outputs int) ad.Value {
		return layers.Dense(ad.ReLU(layers.Dense(x, hidden)), outputs)
	}).Build(width, 1)
	if err != nil {
		return nil, err
	}
	_, _, count := module.Shape()
	params, adam := ad.NewParams(make([]float32, count)), nn.NewAdam(count, 1e-8, nil)
	module.Init(params.Values, random)
	var inputs, signs []float32
	var logits ad.Result
	plan, err := ad.Trace(nil, func(g *ad.Graph) {
		logit, _ := module.Trace(g.Input(&inputs, width), params, true)
		logits = ad.Keep(logit)
		ad.Backward(ad.Mean(ad.Softplus(ad.Mul(g.Input(&signs, 1), logit))), params)
	})
	run := func(size int, rowOf func(i int) int) error {
		inputs, signs = inputs[:0], signs[:0]
		for i := range size {
			row, sign := rowOf(i), float32(0)
			if n.rows[row].acted && n.matches(row, n.taken) {
				sign = -1
			} else if n.rows[row].acted {
				sign = 1
			}
			inputs, signs = append(append(append(inputs, n.state(row)...), n.rows[row].time), n.at(n.taken, row)...), append(signs, sign)
		}
		return cmp.Or(ctx.Err(), plan.Run())
	}
	for update := 0; update < behaviourUpdates && err == nil; update++ {
		err = run(behaviourBatch, func(int) int { return (hi + random.IntN(len(n.rows)-(hi-lo))) % len(n.rows) })
		adam.Step(params.Values, params.Grads, 3*learningRate*(1-float64(update)/behaviourUpdates), 1)
	}
	var all []float32
	for first := lo; first < hi && err == nil; first += block {
		if err = run(min(block, hi-first), func(i int) int { return first + i }); err == nil {
			all = append(all, logits.Floats()...)
		}
	}
	return all, err
}

// avoided marks the rows of a region in which the log all but never does what the policy does, as if it
// followed a rule. Neighbours miss that if the rule goes by few of many features. The classifiers only rank
// the rows that they have not seen, and the log's own counts decide, so a poor classifier marks nothing.
func (l *log) avoided(fits []*fit) []bool {
	var logits []float32
	var matches []bool
	for fold, f := range fits {
		for i := range f.matchLogits {
			matches = append(matches, l.matches(f.lo+i, l.taken(fold)))
		}
		logits = append(logits, f.matchLogits...)
	}
	var ranked []int
	for i := range logits {
		if l.rows[i].acted {
			ranked = append(ranked, i)
		}
	}
	slices.SortStableFunc(ranked, func(a, b int) int { return cmp.Compare(logits[a], logits[b]) })
	// The region ends where the rows so far most outnumber what their matches allow.
	neighbourhood := max(neighbours, 10*l.choices)
	surplus, most, size := 0.0, min(neighbourhood, float64(l.steps)/4), 0
	for rank, i := range ranked {
		if surplus++; matches[i] {
			surplus -= rarity * neighbourhood
		}
		if surplus >= most {
			most, size = surplus, rank+1
		}
	}
	avoided := make([]bool, len(l.rows))
	for _, i := range ranked[:size] {
		avoided[i] = true
	}
	return avoided
}
