package algos_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// judge changes what a vector answers to its nth request for rewards.
type judge struct {
	envs.Vector
	asked  int
	answer func(n int, g *goalenv.Pairs) error
}

func (*judge) CheckGoals() error { return nil }

func (v *judge) ComputeRewards(ctx context.Context, g *goalenv.Pairs) error {
	v.asked++
	return errors.Join(goalenv.Native(v.Vector).ComputeRewards(ctx, g), v.answer(v.asked, g))
}

func failingAt(t *testing.T, request int, err error) *judge {
	return &judge{Vector: openMarch(t, 1, envs.Discrete(2)), answer: func(n int, _ *goalenv.Pairs) error {
		if n == request {
			return err
		}
		return nil
	}}
}

func TestAFailedRequestLosesNoUpdate(t *testing.T) {
	broken := errors.New("broken")
	for _, failure := range []error{nil, goalenv.ErrRestarting, broken} {
		env, updates, failures := failingAt(t, 3, failure), 0, 0
		l := newLoop(t, env, func(s *algos.OffPolicySettings) { s.TrainFreq, s.GradientSteps = 4, 3 }, func(*algos.Batch) { updates++ })
		for l.Steps() < 20 {
			if _, err := l.Iterate(t.Context()); err != nil {
				if failures++; !errors.Is(err, broken) || !strings.Contains(err.Error(), "or set her=false") || algos.StatusOf(l).PendingSteps != 3 {
					t.Fatalf("got %v with %d steps pending", err, algos.StatusOf(l).PendingSteps)
				}
				l.Restart()
			}
		}
		if updates != 15 || (failures == 1) != errors.Is(failure, broken) {
			t.Errorf("after %v: %d updates and %d failures", failure, updates, failures)
		}
		if failure == nil && env.asked != 4+5 {
			t.Errorf("a trial for each of 4 goals and 5 rounds took %d requests", env.asked)
		}
	}
}

// respec gives a vector another spec.
type respec struct {
	envs.Vector
	change func(*envs.Spec)
}

func (v respec) Unwrap() envs.Vector { return v.Vector }

func (v respec) Spec() envs.Spec {
	spec := v.Vector.Spec()
	v.change(&spec)
	return spec
}

func TestAnEnvIsToldWhatHindsightLacks(t *testing.T) {
	goals := func() envs.Vector { return openMarch(t, 1, envs.Discrete(2)) }
	methodless, err := envs.NewVector(struct{ envs.Env }{&march{action: envs.Discrete(2)}})
	algotest.Must(t, err)
	for _, c := range []struct {
		env           envs.Vector
		changes, want string
	}{
		{native(t, "CartPole-v1"), "", "a Box, and not a Dict"},
		{respec{goals(), func(s *envs.Spec) { s.Observation.Keys[1] = "target" }}, "", "lacks desired_goal; the keys are: achieved_goal, target"},
		{respec{goals(), func(s *envs.Spec) { s.Observation.Parts[1] = envs.Discrete(2) }}, "", "differ in shape or kind"},
		{respec{goals(), func(s *envs.Spec) { s.FrameStack = 1 }}, "", "frame_stack"},
		{methodless, "", "no method ComputeReward"},
		{goals(), "n_sampled_goal=0", "n_sampled_goal is 0; it must be a whole number ≥ 1"},
		{goals(), "goal_selection_strategy=past", "one of future, final, episode"},
		{openMarch(t, 1, usualAction("sac")), "critic_only=[desired_goal]", "critic_only hides desired_goal"},
	} {
		name := "dqn"
		if c.env.Spec().Action.Kind == envs.KindBox {
			name = "sac"
		}
		if _, err := makers[name](c.env, "her=true "+c.changes, algos.Options{Steps: 1}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}

	needsInfo := goalenv.NoGoalsError("it reads info")
	if _, err := newSmall(t, "dqn", failingAt(t, 1, needsInfo), 9, "her=true").Iterate(t.Context()); !errors.Is(err, needsInfo) {
		t.Errorf("got %v, want %v", err, needsInfo)
	}
	doubled := &judge{Vector: goals(), answer: func(_ int, g *goalenv.Pairs) error { g.Rewards[0], g.Rewards[1] = 2, 2; return nil }}
	for _, c := range []struct {
		env  envs.Vector
		want string
	}{
		{goals(), "[the env has goals and computes their rewards, so her=auto turns hindsight on; her=false turns it off] []"},
		{native(t, "CartPole-v1"), "[] []"},
		{methodless, "leaves hindsight off: it has no method"},
		{failingAt(t, 1, needsInfo), "[the env has goals, but her=auto leaves hindsight off: it reads info] []"},
		{failingAt(t, 3, needsInfo), "leaves hindsight off: it reads info"},
		{doubled, "leaves hindsight off: its compute_reward gives 2 for a step that paid 0"},
	} {
		log := algotest.Train(t, newSmall(t, "dqn", c.env, 20, "her=auto learning_starts=0"), 20)
		if got := fmt.Sprint(log.Notes, log.Warnings); !strings.Contains(got, c.want) || len(log.Metrics["losses/td_loss"]) != 10 {
			t.Errorf("got %s and %d updates, want %q and 10", got, len(log.Metrics["losses/td_loss"]), c.want)
		}
	}
}

// misjudging is a march whose steps pay as usual, but which computes rewards otherwise.
type misjudging struct {
	march
	compute func(e *march, achieved, desired []float64) (float64, bool)
}

func (e *misjudging) ComputeReward(achieved, desired []float64) (float64, bool) {
	return e.compute(&e.march, achieved, desired)
}

// The first step of each is judged rightly.
func TestWrongRewardsEndHindsight(t *testing.T) {
	for want, compute := range map[string]func(*march, []float64, []float64) (float64, bool){
		"": (*march).ComputeReward,
		"gives 0.01 for a step that paid 1": func(e *march, achieved, desired []float64) (float64, bool) {
			reward, _ := e.ComputeReward(achieved, desired)
			return reward / 100, false
		},
		"now that the env has another goal": func(e *march, achieved, desired []float64) (float64, bool) {
			if achieved[0] == desired[0] && math.Mod(desired[0], 100) == 50 { // which no step reaches
				return e.Episodes, true
			}
			return e.ComputeReward(achieved, desired)
		},
		"it must depend on its arguments alone": func(e *march, achieved, _ []float64) (float64, bool) {
			return e.ComputeReward(achieved, []float64{marchGoal(e.Place)})
		},
	} {
		for _, first := range []float64{0, 2} { // the first episode crashes, or reaches its goal
			for _, her := range []*bool{nil, new(true)} {
				env, err := envs.NewVector(&misjudging{march{Episodes: first, action: envs.Discrete(2), pays: 1}, compute})
				algotest.Must(t, err)
				relabelled := false // in the latest batch
				l := newLoop(t, env, func(s *algos.OffPolicySettings) { s.HER = her }, func(b *algos.Batch) {
					relabelled = slices.ContainsFunc(slices.Collect(slices.Chunk(b.Inputs, 2)), func(row []float32) bool { return float64(row[1]) != marchGoal(float64(row[0])) })
				})
				var notes []string
				for err == nil && l.Steps() < 30 {
					var report *algos.Report
					if report, err = l.Iterate(t.Context()); err == nil {
						notes = append(notes, report.Notes...)
					}
				}
				stops := her != nil && want != ""
				if (err != nil) != stops || !strings.Contains(fmt.Sprint(notes, err), want) || !stops && relabelled != (want == "") {
					t.Errorf("got %v and the notes %q, want %q; rows have new goals: %t", err, notes, want, relabelled)
				}
			}
		}
	}
}

// fidgeting counts the calls of ComputeReward among its episodes, which moves its next start.
type fidgeting struct{ march }

func (e *fidgeting) ComputeReward(achieved, desired []float64) (float64, bool) {
	e.Episodes++
	return e.march.ComputeReward(achieved, desired)
}

func TestComputingRewardsLeavesAGoEnvAsItWas(t *testing.T) {
	inner := &fidgeting{march{action: envs.Discrete(2), pays: 1}}
	env, err := envs.NewVector(inner)
	algotest.Must(t, err)
	if algotest.Train(t, newLoop(t, env, func(*algos.OffPolicySettings) {}, func(*algos.Batch) {}), 2*marchSteps); inner.Episodes != 3 {
		t.Errorf("the env is in episode %g, want 3", inner.Episodes)
	}
}

// costly is a vector of marches that pay their place as a cost, and show that cost only in
// GoalInfo. Its first steps come without one, as demonstrations do.
type costly struct {
	envs.Vector
	steps int
}

func (v *costly) Step(ctx context.Context, actions []float64) ([]envs.Result, error) {
	results, err := v.Vector.Step(ctx, actions)
	v.steps++
	if results[0].Reward -= float64(v.steps); v.steps > 3 {
		results[0].GoalInfo = []byte{byte(v.steps)}
	}
	return results, err
}

func (*costly) CheckGoals() error { return nil }

func (v *costly) ComputeRewards(ctx context.Context, g *goalenv.Pairs) error {
	err := goalenv.Native(v.Vector).ComputeRewards(ctx, g)
	for i := range g.Rewards {
		if len(g.Infos) == 0 || len(g.Infos[i]) == 0 {
			g.Rewards[i] = math.NaN()
		} else {
			g.Rewards[i] -= float64(g.Infos[i][0])
		}
	}
	return err
}

func TestANewGoalIsJudgedWithItsStepsInfo(t *testing.T) {
	relabelled := 0
	env := &costly{Vector: openMarch(t, 1, envs.Discrete(2))}
	l := newLoop(t, env, func(s *algos.OffPolicySettings) { s.BufferSize = 4 }, func(b *algos.Batch) {
		for i, reward := range b.Rewards {
			place, goal := b.Inputs[2*i], b.Inputs[2*i+1]
			step := place - 100 + 1
			want := -step
			if goal == place+1 {
				want++
			}
			if goal != 150 {
				relabelled++
			}
			if reward != want || goal != 150 && step <= 3 {
				t.Fatalf("step %g has the goal %g and pays %g, want %g", step, goal, reward, want)
			}
		}
	})
	if algotest.Train(t, l, marchSteps); relabelled == 0 {
		t.Error("no row got a new goal")
	}
}
