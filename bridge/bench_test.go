package bridge_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// BenchmarkStepping measures the bridge alone under random actions, with each
// worker at its own pace, as in a rollout. On HalfCheetah it then runs one bare
// Python loop for each worker, side by side, over as many steps.
func BenchmarkStepping(b *testing.B) {
	const cheetah = "HalfCheetah-v5"
	script := filepath.Join(testenv.Root(), "bridge", "testdata", "bare_loop.py")
	b.Chdir(b.TempDir()) // MuJoCo may write a log
	for _, size := range []struct {
		env           string
		envs, workers int
	}{{cheetah, 1, 1}, {cheetah, 16, 2}, {"PongNoFrameskip-v4", 8, 2}} {
		b.Run(fmt.Sprintf("%s/envs=%d/workers=%d", size.env, size.envs, size.workers), func(b *testing.B) {
			v, err := bridge.Open(b.Context(), bridge.Options{
				Env: size.env, Envs: size.envs, Workers: size.workers, Python: testenv.Python(b), Stderr: io.Discard,
			})
			if err != nil {
				b.Fatal(err)
			}
			defer v.Close()
			if _, err := v.Reset(b.Context(), envs.Seeds(1, "bench", size.envs)); err != nil {
				b.Fatal(err)
			}
			b.ResetTimer()
			var groups sync.WaitGroup
			for group, n := range v.(envs.Async).Groups() {
				groups.Go(func() {
					random, actions := rand.New(rand.NewPCG(1, uint64(group))), make([]float64, n*v.Spec().Action.Size())
					for range b.N {
						for i := range actions {
							if actions[i] = 2*random.Float64() - 1; size.env != cheetah {
								actions[i] = float64(random.IntN(v.Spec().Action.Choices(0)))
							}
						}
						if _, err := v.(envs.Async).StepGroup(b.Context(), group, actions); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			groups.Wait()
			b.StopTimer()
			steps := b.N * size.envs
			b.ReportMetric(float64(steps)/b.Elapsed().Seconds(), "steps/s")
			if size.env == cheetah {
				b.ReportMetric(bareRate(b, script, size.workers, steps/size.workers), "bare-steps/s")
			}
		})
	}
}

func bareRate(b *testing.B, script string, loops, steps int) (total float64) {
	rates := make([]float64, loops)
	var group sync.WaitGroup
	for i := range rates {
		group.Go(func() {
			out, err := exec.Command(testenv.Python(b), script, strconv.Itoa(steps)).Output()
			if err == nil {
				rates[i], err = strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
			}
			if err != nil {
				b.Error(err)
			}
		})
	}
	group.Wait()
	for _, rate := range rates {
		total += rate
	}
	return total
}
