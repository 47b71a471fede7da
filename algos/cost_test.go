package algos_test

import (
	"slices"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

func TestIterationsAllocateNothing(t *testing.T) {
	check := func(task algotest.Task) func(*testing.T, string) {
		return func(t *testing.T, name string) {
			for _, threads := range []int{1, 2} {
				changes := smallSettings(name, "normalize_obs=true learning_rate=1e-4")
				l := makers[name].New(t, task.Open(t, 2), changes, algos.Options{Steps: 1e6, Threads: threads})
				algotest.Train(t, l, 300)
				allocs := testing.AllocsPerRun(5, func() { // long enough to span episodes and target updates
					for goal := l.Steps() + 64; l.Steps() < goal; {
						_, err := l.Iterate(t.Context())
						algotest.Must(t, err)
					}
				})
				if allocs > 0 {
					t.Errorf("64 steps on %d threads allocate %g times", threads, allocs)
				}
			}
		}
	}
	t.Run("masked", func(t *testing.T) { forEach(t, discrete, check(masked)) })
	t.Run("Box", func(t *testing.T) {
		forEach(t, continuous, check(algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Limit: 4}))
	})
}

func TestWhatCannotFitInMemoryIsRefusedAtTheStart(t *testing.T) {
	refuse := func(change, fix string) func(*testing.T, string) {
		return func(t *testing.T, name string) {
			env := algotest.Task{Action: usualAction(name), Noise: 100_000}.Open(t, 2)
			_, err := makers[name](env, "net_arch=[2] "+change, algos.Options{Steps: 1})
			checkError(t, err, "GB of memory", fix)
		}
	}
	forEach(t, offPolicy, refuse("buffer_size=1e9", "lower buffer_size"))
	forEach(t, onPolicy[1:], refuse("n_steps=1e8", "lower n_steps"))
}

// BenchmarkIterate runs the reference presets on an env of HalfCheetah's sizes,
// or CartPole's for DQN and C51. An iteration holds one update, whose share of
// the time is ns/update.
func BenchmarkIterate(b *testing.B) {
	for _, name := range all {
		b.Run(name, func(b *testing.B) {
			task := algotest.Task{Action: envs.Box([]float64{-1}, []float64{1}, 6), Noise: 15, Reward: paysTheCue, Limit: 1000}
			if slices.Contains(qLearners, name) {
				task.Action, task.Noise = envs.Discrete(2), 2
			}
			changes := ""
			if slices.Contains(offPolicy, name) {
				changes = "learning_starts=1000"
			}
			l := makers[name].New(b, task.Open(b, 1), changes, algos.Options{Steps: 1e6})
			algotest.Train(b, l, 1020)
			var updating time.Duration
			b.ReportAllocs()
			for ctx := b.Context(); b.Loop(); {
				report, err := l.Iterate(ctx)
				algotest.Must(b, err)
				updating += report.UpdateTime
			}
			b.ReportMetric(float64(updating)/float64(b.N), "ns/update")
		})
	}
}
