package envtest_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
	"github.com/gymbridge/gymbridge/envs/envtest"
)

// recorder keeps what Check says, in place of failing the test.
type recorder struct {
	testing.TB
	failures, logs string
}

func (r *recorder) Error(args ...any) { r.failures += fmt.Sprintln(args...) }
func (r *recorder) Log(args ...any)   { r.logs += fmt.Sprintln(args...) }

func TestNativeEnvsPass(t *testing.T) {
	for _, id := range envs.IDs() {
		r := &recorder{TB: t}
		envtest.Check(r, func(args envs.Args) (envs.Env, error) { return envs.Make(id, args) }, nil)
		sparse := strings.Count(r.logs, "\n") == 1 && strings.Contains(r.logs, "had the same return")
		if r.failures != "" || r.logs != "" && !sparse {
			t.Errorf("%s: %s%s", id, r.failures, r.logs)
		}
	}
}

// rewarding replaces the rewards of an env.
type rewarding struct {
	envs.Env
	reward func() float64
}

func (e rewarding) Step(action []float64) (envs.Step, error) {
	step, err := e.Env.Step(action)
	step.Reward = e.reward()
	return step, err
}

func TestFaultsFailAndWarningsDoNot(t *testing.T) {
	for _, c := range []struct {
		reward       func() float64
		failure, log string
	}{
		{math.NaN, "reward is NaN", ""},
		{rand.Float64, "not deterministic", "seeded again"},
		{func() float64 { return 1e9 }, "", "rewards reach"},
		{nil, "cannot start", ""},
	} {
		r := &recorder{TB: t}
		envtest.Check(r, func(args envs.Args) (envs.Env, error) {
			if c.reward == nil {
				return nil, errors.New("cannot start")
			}
			env, err := envs.Make("Pendulum-v1", args)
			return rewarding{env, c.reward}, err
		}, envs.Args{"g": 1})
		if !strings.Contains(r.failures, c.failure) || (r.failures == "") != (c.failure == "") || !strings.Contains(r.logs, c.log) {
			t.Errorf("got failures %q and logs %q; want %q and %q", r.failures, r.logs, c.failure, c.log)
		}
	}
}
