package conformance

import (
	"context"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// Observed is an observation with its space, since those of a game's agents may differ.
type Observed struct {
	Space envs.Space
	envs.Observation
}

// Observations returns what some steps of random play show. It stops early if the envs are slow, or fail.
func Observations(ctx context.Context, vector envs.Vector, steps int) (seen []Observed) {
	p := player{vector: vector, survey: newSurvey(vector)}
	for _, v := range p.survey.views {
		v.keep = &seen
	}
	_, _ = p.playFrom(ctx, 0, budget{steps - 1, 2 * time.Second}) // Training reports an env that fails.
	return seen
}
