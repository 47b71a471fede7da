package catalog

import (
	"context"

	"github.com/gymbridge/gymbridge/envs"
)

// HasCurriculum reports whether open envs take [SetTrainingStep].
func HasCurriculum(vector envs.Vector) bool {
	inner, ok := Innermost(vector).(interface{ HasCurriculum() bool })
	return ok && inner.HasCurriculum()
}

// SetTrainingStep tells a run's step count to the envs that have a curriculum.
func SetTrainingStep(ctx context.Context, vector envs.Vector, step int) error {
	inner, ok := Innermost(vector).(interface {
		SetTrainingStep(ctx context.Context, step int) error
	})
	if !ok {
		return nil
	}
	return inner.SetTrainingStep(ctx, step)
}
