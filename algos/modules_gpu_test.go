//go:build gpu

package algos_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
)

func TestGPUTrainsModulesAsTheCPUDoes(t *testing.T) {
	forEach(t, []string{"ppo", "dqn", "sac", "td7"}, func(t *testing.T, name string) {
		train := func(device string) algos.Learner {
			settings, steps := brief(name, "")
			modules := withAuxLoss(onModule(batchNormed), true, towardsHalf)
			l := makers[name].New(t, cueTask(name)(t), settings, algos.Options{Steps: steps, Seed: 1, Device: device, Modules: modules})
			algotest.Train(t, l, steps)
			return l
		}
		checkAlike(t, train("gpu"), train("cpu"))
	})
}
