package ppo

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

func TestAnEnvKeepsItsNoiseUntilTheNextDraw(t *testing.T) {
	const steps = 8
	for freq, lasts := range map[int]int{-1: steps, 4: 4} {
		env := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1})}.Open(t, copies)
		l := maker.New(t, env, fmt.Sprint("use_sde=true sde_sample_freq=", freq), algos.Options{Steps: 100, Threads: 1}).(*learner)
		var inputs, actions []float32
		for range 2 {
			collectOnly(t, l, steps)
			inputs, actions = append(inputs, l.loop.Rollout.Inputs[:steps*copies*l.Width()]...), append(actions, l.loop.Rollout.Actions...)
		}
		for i := range actions {
			for j := range i {
				sameDraw := i%copies == j%copies && i/copies/lasts == j/copies/lasts
				if slices.Equal(floats.Row(inputs, i, 2), floats.Row(inputs, j, 2)) && (actions[i] == actions[j]) != sameDraw {
					t.Fatalf("with sde_sample_freq=%d, rows %d and %d see the same, and act by %g and %g", freq, j, i, actions[j], actions[i])
				}
			}
		}
	}
}
