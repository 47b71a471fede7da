package algos_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// grouped is an envs.Async made of plain vectors, which step at an uneven pace.
type grouped struct {
	groups []envs.Vector
	steps  []int // that each group was asked for
	// before, if set, runs before a step of a group, and can fail it.
	before func(ctx context.Context, group, step int) error
	// overlaps counts the calls of StepWhile, and apart reports one of StepGroup.
	overlaps int
	apart    []bool
}

func group(t *testing.T, task algotest.Task, sizes ...int) *grouped {
	t.Helper()
	g := &grouped{steps: make([]int, len(sizes)), apart: make([]bool, len(sizes))}
	for _, n := range sizes {
		g.groups = append(g.groups, task.Open(t, n))
	}
	return g
}

func (g *grouped) Spec() envs.Spec       { return g.groups[0].Spec() }
func (g *grouped) Close() error          { return nil }
func (g *grouped) Is(v envs.Vector) bool { return v == envs.Vector(g) }

func (g *grouped) Len() (n int) {
	for _, size := range g.Groups() {
		n += size
	}
	return n
}

func (g *grouped) Groups() (sizes []int) {
	for _, v := range g.groups {
		sizes = append(sizes, v.Len())
	}
	return sizes
}

func (g *grouped) Reset(ctx context.Context, seeds []uint64) (all []envs.Observation, _ error) {
	for _, v := range g.groups {
		observations, err := v.Reset(ctx, seeds[len(all):][:v.Len()])
		if all = append(all, observations...); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (g *grouped) Step(ctx context.Context, actions []float64) (all []envs.Result, _ error) {
	size := len(actions) / g.Len()
	for i, v := range g.groups {
		results, err := g.step(ctx, i, actions[len(all)*size:][:v.Len()*size])
		if all = append(all, results...); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (g *grouped) StepWhile(ctx context.Context, actions []float64, work func()) ([]envs.Result, error) {
	g.overlaps++
	results, err := g.Step(ctx, actions)
	work()
	return results, err
}

func (g *grouped) StepGroup(ctx context.Context, i int, actions []float64) ([]envs.Result, error) {
	g.apart[i] = true
	for range rand.IntN(1 + 4*i) {
		runtime.Gosched()
	}
	return g.step(ctx, i, actions)
}

func (g *grouped) step(ctx context.Context, i int, actions []float64) ([]envs.Result, error) {
	if g.steps[i]++; g.before != nil {
		if err := g.before(ctx, i, g.steps[i]); err != nil {
			return nil, err
		}
	}
	return g.groups[i].Step(ctx, actions)
}

func TestGroupsDoNotChangeTheResult(t *testing.T) {
	const steps = 3000 // the last rollouts are past the warm-up
	check := func(task algotest.Task) func(*testing.T, string) {
		task.Noise, task.Info = 3, map[string]float64{"height": 2}
		return func(t *testing.T, name string) {
			changes := "normalize_obs=true normalize_reward=true n_steps=75"
			if slices.Contains(offPolicy, name) {
				changes = "normalize_obs=true train_freq=50"
			}
			plain := newSmall(t, name, task.Open(t, 4), steps, changes)
			want := algotest.Train(t, plain, steps)
			for _, sizes := range [][]int{{4}, {1, 3}, {1, 1, 1, 1}} {
				env := group(t, task, sizes...)
				l := newSmall(t, name, env, steps, changes)
				if !reflect.DeepEqual(algotest.Train(t, l, steps), want) || !bytes.Equal(policyBytes(t, l), policyBytes(t, plain)) {
					t.Errorf("groups of %v give another report or policy", sizes)
				}
				if env.overlaps == 0 && env.apart[0] != (len(sizes) > 1) {
					t.Errorf("groups of %v stepped apart: %v", sizes, env.apart)
				}
				if slices.Contains(offPolicy, name) && env.overlaps == 0 {
					t.Error("no update ran beside a step")
				}
			}
		}
	}
	t.Run("masked", func(t *testing.T) { forEach(t, discrete[1:], check(masked)) })
	t.Run("Box", func(t *testing.T) {
		forEach(t, continuous[1:], check(algotest.Task{Action: usualAction("sac"), Reward: paysTheCue, Limit: 7}))
	})
}

func TestAGroupDoesNotWaitForASlowOne(t *testing.T) {
	env, done := group(t, masked, 1, 1), make(chan struct{})
	env.before = func(_ context.Context, group, step int) error {
		if group == 0 && step == 2 {
			<-done // in lockstep this would wait for ever
		} else if group == 1 && step == 100 {
			close(done)
		}
		return nil
	}
	algotest.Train(t, newSmall(t, "ppo", env, 200, "n_steps=100"), 200)
}

func TestAFailingGroupCostsWhatItWouldInLockstep(t *testing.T) {
	task := algotest.Task{Action: envs.Discrete(2), Reward: paysTheCue, Length: 7}
	train := func(sizes ...int) []byte {
		env, failed := group(t, task, sizes...), false
		env.before = func(_ context.Context, group, step int) error {
			if group == len(sizes)-1 && step == 41 && !failed {
				failed = true
				return errHiccup
			}
			return nil
		}
		l := newSmall(t, "ppo", env, 300, "n_steps=100")
		if _, err := l.Iterate(t.Context()); !errors.Is(err, errHiccup) || l.Steps() != 3*40 {
			t.Fatalf("groups of %v: got %v after %d steps", sizes, err, l.Steps())
		}
		l.Restart()
		algotest.Train(t, l, 300)
		return policyBytes(t, l)
	}
	if !bytes.Equal(train(1, 1, 1), train(3)) {
		t.Error("the policy depends on how far the other groups had got")
	}
}

func TestAFailureDoesNotWaitForALaterStepThatHangs(t *testing.T) {
	env, hanging := group(t, masked, 1, 1), make(chan struct{})
	env.before = func(ctx context.Context, group, step int) error {
		switch {
		case group == 0 && step == 3:
			<-hanging
			return errHiccup
		case group == 1 && step == 6:
			close(hanging)
			<-ctx.Done()
		}
		return ctx.Err()
	}
	l := newSmall(t, "ppo", env, 200, "n_steps=100")
	if _, err := l.Iterate(t.Context()); !errors.Is(err, errHiccup) || l.Steps() != 2*2 {
		t.Errorf("got %v after %d steps", err, l.Steps())
	}
}

func TestGroupsThatCannotActNameTheCause(t *testing.T) {
	stuck := algotest.Task{Action: envs.Discrete(2), Mask: func(s algotest.Scene) []bool { return []bool{s.Time < 5, false} }}
	_, err := newSmall(t, "ppo", group(t, stuck, 1, 1), 100, "").Iterate(t.Context())
	checkError(t, err, "env 0, step 5: action_mask allows no action")

	env := group(t, algotest.Task{Action: usualAction("sac")}, 1, 1)
	c, err := algos.NewCollector(env, agent.Design{Head: agent.Gaussian}, algos.DefaultSettings(1, "tanh", 4), algos.Options{Steps: 1})
	algotest.Must(t, err)
	defer c.Close()
	var rollout algos.Rollout
	algotest.Must(t, rollout.Collect(t.Context(), c, 2))
	c.Agent.Params()[0] = float32(math.NaN())
	if err := rollout.Collect(t.Context(), c, 2); !errors.Is(err, algos.ErrNotFinite) || env.steps[0] != 2 {
		t.Errorf("got %v, and the env took %d steps", err, env.steps[0])
	}
}

// shaped overrides Step alone, as a wrapper round a vecenv.Bridged might.
type shaped struct {
	*grouped
	calls int
}

func (s *shaped) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	s.calls++
	return s.grouped.Step(ctx, actions)
}

func TestAWrapperIsNotBypassed(t *testing.T) {
	forEach(t, []string{"ppo", "dqn"}, func(t *testing.T, name string) {
		env := &shaped{grouped: group(t, masked, 1, 1)}
		if algotest.Train(t, newSmall(t, name, env, 256, ""), 256); env.calls != 128 {
			t.Errorf("the wrapper saw %d steps of 128", env.calls)
		}
	})
}

func TestStatisticsStandStillInARolloutAndThenCatchUp(t *testing.T) {
	settings := algos.DefaultSettings(1, "tanh", 4)
	settings.NormalizeObs = true
	// The second feature is 0 in the first observation of the one long episode, and then 1.
	c, err := algos.NewCollector(algotest.Task{Action: envs.Discrete(2)}.Open(t, 2), agent.Design{Head: agent.Categorical}, settings, algos.Options{Steps: 1})
	algotest.Must(t, err)
	defer c.Close()
	var r algos.Rollout
	for i := range 3 {
		algotest.Must(t, r.Collect(t.Context(), c, 1024))
		first, last := float64(r.Inputs[2*2+1]), float64(r.Inputs[2*r.Len()-1])
		if (first == last) != (i > 0) {
			t.Errorf("in rollout %d, the same feature becomes %g and %g", i, first, last)
		}
		if i > 0 { // one 0 among n observations leaves a 1 at 1/√(n-1) deviations
			checkNear(t, "the input", last, 1/math.Sqrt(float64(1024*i)), 1e-4)
		}
	}
}
