//go:build soak

package disguise

import (
	"flag"
	"testing"
)

var (
	first = flag.Uint64("first", 1000, "the seed of the first task")
	tasks = flag.Uint64("tasks", 30, "tasks for each learner")
)

// TestSoakDisguises reports each learner's pass rate on a large sample.
func TestSoakDisguises(t *testing.T) {
	for _, l := range learners {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			passed := uint64(0)
			for seed := *first; seed < *first+*tasks; seed++ {
				if task, regret, err := l.solve(t, seed); err != nil || regret > mostRegret {
					t.Logf("task %d (%v): regret %.2f, error %v", seed, task, regret, err)
				} else {
					passed++
				}
			}
			if t.Logf("%s passed %d of %d", l.name, passed, *tasks); 10*passed < 9**tasks {
				t.Error("that is under 90%")
			}
		})
	}
}
