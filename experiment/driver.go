package experiment

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/internal/vecenv"
)

// A driver is where a run's experience comes from. The loop and the checkpoints know no more of it than this.
type driver interface {
	// iterate has the learner take some experience and learn from it.
	iterate(ctx context.Context) (*algos.Report, error)
	// snapshot returns the driver's part of a checkpoint, which may be empty.
	snapshot() ([]byte, error)
	// restore goes on from a snapshot, after the learner's state has been restored.
	// It reports whether the run continues as if it had never stopped.
	restore(snapshot []byte) (exact bool, err error)
}

// envDriver has the learner step the run's envs.
type envDriver struct{ *run }

func (d envDriver) iterate(ctx context.Context) (*algos.Report, error) {
	if _, ok := d.env.(envs.Snapshotter); ok { // Such envs finish their iteration, which keeps resuming exact.
		ctx = context.WithoutCancel(ctx)
	}
	if d.iterationFrom = d.learner.Steps(); d.config.Curriculum {
		if err := vecenv.SetTrainingStep(ctx, d.env, d.iterationFrom); err != nil {
			return nil, err
		}
	}
	report, err := d.learner.Iterate(ctx)
	if err == nil {
		d.state.Window.AddReward(report.Reward, cmp.Or(report.Steps, d.learner.Steps()-d.iterationFrom)) // A user's own loop may not count its steps.
	}
	return report, err
}

func (d envDriver) snapshot() ([]byte, error) {
	if env, ok := d.env.(envs.Snapshotter); ok && d.learner.Steps() > 0 {
		return env.Snapshot()
	}
	return nil, nil
}

func (d envDriver) restore(snapshot []byte) (exact bool, err error) {
	env, ok := d.env.(envs.Snapshotter)
	if !ok || len(snapshot) == 0 {
		d.learner.Restart()
		return d.learner.Steps() == 0, nil
	}
	if err := env.Restore(snapshot); err != nil {
		return false, fmt.Errorf("restoring the envs: %w", err)
	}
	return true, nil
}

// datasetDriver has the learner train on the run's demonstrations alone. The envs serve only for evaluation.
type datasetDriver struct{ *run }

func (d datasetDriver) iterate(ctx context.Context) (*algos.Report, error) {
	return d.learner.Iterate(ctx)
}

func (datasetDriver) snapshot() ([]byte, error) { return nil, nil }

// A dataChecker is a learner that can tell whether its restored state was trained on other data.
type dataChecker interface{ DataChanged() bool }

func (d datasetDriver) restore([]byte) (exact bool, err error) {
	if learner, ok := d.learner.(dataChecker); ok && learner.DataChanged() {
		return false, usage.Errorf("the demonstrations have changed since the run began; put them back, or start a new run")
	}
	return true, nil
}
