package agent

import (
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/features"
)

// Frozen is like [Agent.Fork], but the result has its own copy of the parameters and of the
// normalisation, so it goes on acting as the agent does now. It keeps no running statistics.
func (a *Agent) Frozen(pool *ad.Pool) *Agent {
	vectors := a.Vectors()
	for i := range vectors {
		vectors[i] = slices.Clone(vectors[i])
	}
	frozen := *a
	frozen.params, frozen.Scaler = slices.Clone(a.params), &features.Scaler{Normalizer: features.NewNormalizer(vectors...)}
	frozen.Sets = a.Sets
	return frozen.Fork(pool)
}
