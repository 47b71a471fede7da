package envs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
)

// counter observes a running total. It reuses its slice and map, and spoils
// the action that it is handed, as an Env may.
type counter struct {
	seed, closed int
	values       [1]float64
	info         map[string]float64
}

const goal = 10

func (c *counter) Spec() Spec {
	space := Box([]float64{0}, []float64{goal})
	return Spec{Observation: space, Action: space, MaxSteps: 3}
}

func (c *counter) Seed(seed uint64) { c.seed = int(seed) }
func (c *counter) Close() error     { c.closed++; return nil }

func (c *counter) Reset() (Observation, error) {
	c.values[0], c.info = float64(c.seed), map[string]float64{}
	return Observation{Values: c.values[:]}, nil
}

func (c *counter) Step(action []float64) (Step, error) {
	if action[0] < 0 {
		return Step{}, errors.New("backwards")
	}
	clear(c.info)
	if action[0] > 1 {
		c.info["leap"] = action[0]
	}
	c.values[0] += action[0]
	action[0] = -1
	return Step{Observation: Observation{Values: c.values[:]}, Terminated: c.values[0] >= goal, Info: c.info}, nil
}

type savingCounter struct{ counter }

func (c *savingCounter) Snapshot() ([]byte, error) { return []byte{byte(c.values[0])}, nil }
func (c *savingCounter) Restore(snapshot []byte) error {
	c.values[0] = float64(snapshot[0])
	return nil
}

func describe(r Result) string {
	return fmt.Sprint(r.Observation.Values, r.Next.Values, r.Terminated, r.Truncated, r.Info)
}

func TestVectorResetsOnTheStepThatEnds(t *testing.T) {
	v := must(NewVector(&counter{}, &counter{}))
	if first := must(v.Reset(t.Context(), []uint64{0, 5})); first[0].Values[0] != 0 || first[1].Values[0] != 5 {
		t.Fatalf("started at %v", first)
	}
	for i, c := range []struct {
		actions []float64
		want    [2]string
	}{
		{[]float64{1, 6}, [2]string{"[1] [1] false false map[]", "[11] [5] true false map[leap:6]"}},
		{[]float64{1, 1}, [2]string{"[2] [2] false false map[]", "[6] [6] false false map[]"}},
		{[]float64{1, 1}, [2]string{"[3] [0] false true map[]", "[7] [7] false false map[]"}},
		{[]float64{1, 3}, [2]string{"[1] [1] false false map[]", "[10] [5] true true map[leap:3]"}},
	} {
		results := must(v.Step(t.Context(), c.actions))
		if got := [2]string{describe(results[0]), describe(results[1])}; got != c.want || slices.Min(c.actions) < 0 {
			t.Errorf("step %d: got %q, want %q; the actions are now %v", i, got, c.want, c.actions)
		}
	}
}

func TestVectorErrors(t *testing.T) {
	second := &counter{}
	v := must(NewVector(&counter{}, second))
	step := func(ctx context.Context, actions ...float64) error { _, err := v.Step(ctx, actions); return err }
	wantError(t, step(t.Context(), 1, 1), "call Reset")
	_, err := v.Reset(t.Context(), []uint64{1})
	wantError(t, err, "1 seeds for 2 envs")
	must(v.Reset(t.Context(), nil))
	wantError(t, step(t.Context(), 1), "1 action values")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, step(ended, 1, 1), "canceled")
	wantError(t, step(t.Context(), 1, -1), "env 1, step 1: backwards")
	wantError(t, step(t.Context(), math.NaN(), 1), "env 0, step 2: observation has NaN")
	_, err = v.(Renderer).Render(t.Context())
	wantError(t, err, "Draw method")
	if wantError(t, v.Close(), ""); second.closed != 1 {
		t.Errorf("closed %d times", second.closed)
	}
	_, err = NewVector()
	wantError(t, err, "at least one env")
}

func TestVectorSnapshotKeepsTheStepCount(t *testing.T) {
	if _, ok := must(NewVector(&savingCounter{}, &counter{})).(Snapshotter); ok {
		t.Error("a vector offers snapshots that one of its envs cannot take")
	}
	v, twin := must(NewVector(&savingCounter{})), must(NewVector(&savingCounter{}))
	must(v.Reset(t.Context(), nil))
	must(v.Step(t.Context(), []float64{1}))
	must(v.Step(t.Context(), []float64{1}))
	snapshot := must(v.(Snapshotter).Snapshot())
	wantError(t, twin.(Snapshotter).Restore(snapshot[:9]), "damaged")
	wantError(t, must(NewVector(&savingCounter{}, &savingCounter{})).(Snapshotter).Restore(snapshot), "of 1 envs, not 2")
	wantError(t, twin.(Snapshotter).Restore(snapshot), "")
	if got := describe(must(twin.Step(t.Context(), []float64{1}))[0]); got != "[3] [0] false true map[]" {
		t.Errorf("got %s", got)
	}
}

func TestRegistry(t *testing.T) {
	var made []*counter
	Register("Counter-v0", func(args Args) (Env, error) {
		if len(made) == 2 {
			return nil, errors.New("no third")
		}
		made = append(made, &counter{})
		return made[len(made)-1], args.Read(nil)
	})
	for limit, want := range map[any]int{nil: 3, 7: 7, 1e3: 1000, -1: 0} {
		made = nil
		v := must(MakeVector("Counter-v0", Args{"max_episode_steps": limit}, 2))
		if spec := v.Spec(); spec.MaxSteps != want || spec.ID != "Counter-v0" || len(spec.Args) != 1 || v.Len() != 2 {
			t.Errorf("limit %v: got %+v", limit, spec)
		}
	}
	refuses := func(id string, args Args, n int, want string) {
		t.Helper()
		made = nil
		_, err := MakeVector(id, args, n)
		wantError(t, err, want)
	}
	refuses("Counter", nil, 1, " Counter-v0")
	refuses("Counter-v0", nil, 0, "at least one env")
	refuses("Counter-v0", Args{"max_episode_steps": 0}, 1, "positive whole number")
	refuses("Counter-v0", Args{"size": 1}, 1, `Counter-v0: unsupported operation: env argument "size"`)
	if refuses("Counter-v0", nil, 3, "no third"); made[0].closed != 1 || made[1].closed != 1 {
		t.Error("a failure left envs open")
	}
}
