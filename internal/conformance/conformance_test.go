package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/gymbridge/gymbridge/envs"
)

// toy is a sound env until a test gives it a fault.
type toy struct {
	spec      envs.Spec
	random    envs.Rand
	fault     func(action []float64, step *envs.Step) error
	firstMask []bool
	forgets   bool // its snapshots
	closeErr  error
}

func (e *toy) Spec() envs.Spec           { return e.spec }
func (e *toy) Seed(seed uint64)          { e.random.Seed(seed) }
func (e *toy) Close() error              { return e.closeErr }
func (e *toy) Snapshot() ([]byte, error) { return e.random.MarshalBinary() }

func (e *toy) Restore(snapshot []byte) error {
	if e.forgets {
		return nil
	}
	return e.random.UnmarshalBinary(snapshot)
}

func (e *toy) Reset() (envs.Observation, error) {
	return envs.Observation{Values: []float64{0}, Mask: e.firstMask}, nil
}

func (e *toy) Step(action []float64) (envs.Step, error) {
	effect := math.Abs(math.Sin(floats.Sum(action)))
	step := envs.Step{Observation: envs.Observation{Values: []float64{e.random.Uniform(0, 1) * effect}}, Reward: effect}
	err := e.fault(action, &step)
	return step, err
}

func opener(change func(*toy)) func() (envs.Vector, error) {
	return func() (envs.Vector, error) {
		e := &toy{
			spec:  envs.Spec{Observation: envs.Box([]float64{0}, []float64{1}), Action: envs.Discrete(3), MaxSteps: 10},
			fault: func([]float64, *envs.Step) error { return nil },
		}
		change(e)
		return envs.NewVector(e)
	}
}

func check(t *testing.T, change func(*toy)) Report {
	t.Helper()
	report, err := Check(t.Context(), opener(change))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func onStep(change func(*envs.Step)) func(*toy) {
	return func(e *toy) {
		e.fault = func(_ []float64, step *envs.Step) error { change(step); return nil }
	}
}

func printed(t *testing.T, r Report) string {
	t.Helper()
	var out strings.Builder
	if err := r.Print(&out, [2]string{"learners", "ppo"}); err != nil {
		t.Fatal(err)
	}
	if _, err := json.Marshal(r); err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}

func TestSoundEnv(t *testing.T) {
	r := check(t, onStep(func(s *envs.Step) { s.Info = map[string]float64{"z": rand.Float64(), "a": 1} }))
	text := printed(t, r)
	for _, want := range []string{
		"action Discrete(3) step limit 10 random return 5.8",
		"info a, z same seed same results other seed other results snapshots exact learners ppo No contract violations.",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %q", want, text)
		}
	}
}

func TestEachFinding(t *testing.T) {
	for want, change := range map[string]func(*toy){
		"violation: env 0, step 1: broken": func(e *toy) {
			e.fault = func([]float64, *envs.Step) error { return errors.New("broken") }
		},
		"violation: env 0, reset: observation has 1 values": func(e *toy) { e.spec.Observation = envs.MultiBinary(2) },
		"violation: env 0, step 1: reward is NaN":           onStep(func(s *envs.Step) { s.Reward = math.NaN() }),
		"violation: env 0: action_mask allows no action":    onStep(func(s *envs.Step) { s.Observation.Mask = make([]bool, 3) }),
		"violation: the env panicked: oh":                   onStep(func(*envs.Step) { panic("oh") }),
		"violation: closing the env: stuck":                 func(e *toy) { e.closeErr = errors.New("stuck") },
		"violation: an env restored from a snapshot left":   func(e *toy) { e.forgets = true },

		"warning: observation left its bounds at index 0": onStep(func(s *envs.Step) { s.Observation.Values[0]-- }),
		"warning: observation reaches a size of 1e+06": func(e *toy) {
			e.spec.Observation.High[0] = math.Inf(1)
			onStep(func(s *envs.Step) { s.Observation.Values[0] += 1e6 })(e)
		},
		"warning: rewards reach a size of 1e+05":                     onStep(func(s *envs.Step) { s.Reward -= 1e5 }),
		"warning: every reward in":                                   onStep(func(s *envs.Step) { s.Reward = 0 }),
		"warning: all 2000 random episodes had the same return, 10,": onStep(func(s *envs.Step) { s.Reward = 1 }),
		"warning: no episode ended":                                  func(e *toy) { e.spec.MaxSteps = 0 },
		"warning: action is unbounded at index 1": func(e *toy) {
			e.spec.Action = envs.Box([]float64{0, 0}, []float64{1, math.MaxFloat32})
		},
		"warning: the same env, seeded again, gave other results after 1 ": onStep(func(s *envs.Step) { s.Reward = rand.Float64() }),
		"warning: a new env with the same seed gave other": func(e *toy) {
			reward := rand.Float64()
			onStep(func(s *envs.Step) { s.Reward += reward })(e)
		},
	} {
		r := check(t, change)
		if text := printed(t, r); !strings.Contains(text, want) || len(r.Violations)+len(r.Warnings) != 1 {
			t.Errorf("want only %q, got %q", want, text)
		}
	}
}

func TestSeedsThatDoNotMatter(t *testing.T) {
	r := check(t, onStep(func(s *envs.Step) { s.Observation.Values[0] = 0.5 }))
	if !*r.Deterministic || *r.SeedsMatter {
		t.Error(printed(t, r))
	}
}

func TestActionsHonourMasks(t *testing.T) {
	r := check(t, func(e *toy) {
		e.fault = func(action []float64, step *envs.Step) error {
			if action[0] == 0 {
				return errors.New("took a masked action")
			}
			// The last mask of an episode may allow nothing.
			step.Terminated = step.Observation.Values[0] < 0.1
			step.Observation.Mask = []bool{false, !step.Terminated, !step.Terminated}
			return nil
		}
		e.firstMask = []bool{false, false, true}
	})
	if len(r.Violations) > 0 || !r.Masked {
		t.Error(printed(t, r))
	}
	random, space := rand.New(&envs.Rand{}), envs.Space{Kind: envs.KindDiscrete, Low: envs.Bounds{-1}, High: envs.Bounds{1}}
	var got []float64
	for range 50 {
		got = AppendRandom(got, space.Leaves(), []bool{true, false, true}, random)
	}
	if slices.Sort(got); !slices.Equal(slices.Compact(got), []float64{-1, 1}) {
		t.Errorf("drew %v", got)
	}
}

func TestActionsCoverTheirSpace(t *testing.T) {
	lowest, highest := slices.Repeat([]float64{99}, 6), slices.Repeat([]float64{-99}, 6)
	check(t, func(e *toy) {
		box := envs.Box([]float64{10, 5, math.Inf(-1)}, []float64{12, math.Inf(1), math.Inf(1)})
		e.spec.Action = envs.Tuple(box, envs.MultiDiscrete(2, 4), envs.MultiBinary(1))
		e.fault = func(action []float64, _ *envs.Step) error {
			for i, x := range action {
				x = math.Round(10*x) / 10
				lowest[i], highest[i] = min(lowest[i], x), max(highest[i], x)
			}
			return nil
		}
	})
	if !slices.Equal(lowest, []float64{10, 5, -3, 0, 0, 0}) || !slices.Equal(highest, []float64{12, 8, 3, 1, 3, 1}) {
		t.Errorf("actions ran from %v to %v", lowest, highest)
	}
}

func TestSlowEnvIsTimeBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // on a fake clock
		start := time.Now()
		r := check(t, onStep(func(*envs.Step) { time.Sleep(100 * time.Millisecond) }))
		if spent := time.Since(start); spent > 6*time.Second || r.StepsPerSecond != 10 || !*r.SnapshotExact {
			t.Errorf("took %v: %s", spent, printed(t, r))
		}
	})
}

func TestFailuresThatAreNotFindings(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Check(ctx, opener(onStep(func(*envs.Step) { cancel() }))); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	if _, err := Check(t.Context(), opener(func(e *toy) { e.spec.MaxSteps = -1 })); err == nil {
		t.Error("an env that does not open gave no error")
	}
}
