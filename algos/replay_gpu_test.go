//go:build gpu

package algos_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
)

func TestGPUGetsOneHotCodesBesideItsFrames(t *testing.T) {
	c, replay := newCounterReplayOn(t, "gpu", 10)
	for range 9 {
		transition, err := c.Step(t.Context(), c.Agent.Choose)
		algotest.Must(t, err)
		algotest.Must(t, replay.Add(transition))
	}
	var batch algos.Batch
	var next ad.Result
	update, err := c.Trace(func(u *algos.Update) { next = ad.Keep(u.Transitions(&batch).NextObs) })
	algotest.Must(t, err)
	algotest.Must(t, replay.Sample(&batch, 4, 1, 1))
	algotest.Must(t, update.Run())
	want := make([]float32, c.Width())
	for row, time := range batch.Rewards {
		c.Agent.Encode(want, counterShows(int(time)))
		if !slices.EqualFunc(next.Floats()[row*c.Width():][:c.Width()], want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 }) {
			t.Errorf("the observation of step %g has changed", time)
		}
	}
}
