//go:build gpu

package algos_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// BenchmarkGPU times iterations on envs that cost next to nothing, and reports the updates' part.
func BenchmarkGPU(b *testing.B) {
	pixels := algotest.Catch{Side: 84, Stack: 4}.Open
	numbers := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}, 6), Noise: 15, Limit: 1000}.Open
	const onPixels = "learning_starts=40 train_freq=1 batch_size=32 buffer_size=2000"
	for _, c := range []struct {
		title, name, changes string
		open                 func(testing.TB, int) envs.Vector
		envs                 int
	}{
		{"dqn-pixels", "dqn", onPixels, pixels, 1},
		{"c51-pixels", "c51", onPixels + " n_atoms=51", pixels, 1},
		{"ppo-pixels", "ppo", "n_steps=128 batch_size=256 n_epochs=4", pixels, 8},
		{"ppo-64", "ppo", "", numbers, 1},
		{"sac-64", "sac", "net_arch=[64,64]", numbers, 1},
		{"sac-256", "sac", "", numbers, 1},
		{"sac-1024", "sac", "net_arch.qf=[1024,1024]", numbers, 1},
		{"crossq", "crossq", "", numbers, 1},
	} {
		for _, device := range []string{"gpu", "cpu"} {
			b.Run(c.title+"/"+device, func(b *testing.B) {
				l := makers[c.name].New(b, c.open(b, c.envs), c.changes, algos.Options{Steps: 1e6, Device: device})
				algotest.Train(b, l, 120)
				var updating float64
				for b.Loop() {
					report, err := l.Iterate(b.Context())
					algotest.Must(b, err)
					updating += report.UpdateTime.Seconds()
				}
				b.ReportMetric(1e6*updating/float64(b.N), "µs-updating/op")
			})
		}
	}
}
