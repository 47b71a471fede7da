package estimate_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/estimate"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

func TestALoggerThatFollowsARuleCoversOnlyOneSideOfIt(t *testing.T) {
	const features = 10
	observe := func(r *rand.Rand) (obs envs.Observation) {
		for range features {
			obs.Values = append(obs.Values, r.NormFloat64())
		}
		return obs
	}
	k := task{envs.Spec{Observation: demos.Unbounded(features), Action: envs.Discrete(2)}, observe, func(r *rand.Rand, _, a []float64) (envs.Observation, float64, bool) {
		return observe(r), a[0] + r.NormFloat64()/10, true
	}}
	for exploration, coverage := range map[float64]float64{0: 0.5, 0.1: 1} {
		log := k.play(1000, 1, func(r *rand.Rand, obs envs.Observation) ([]float64, float64) {
			if obs.Values[0] > 0 || r.Float64() < exploration {
				return []float64{1}, 0
			}
			return []float64{0}, 0
		})
		r := must(estimate.Run(t.Context(), k.policy(agent.Categorical, 0, 1), k.write(t.TempDir(), log), estimate.Options{}))
		if math.Abs(r.Coverage-coverage) > 0.1 || (r.Estimate == nil) != (exploration == 0) {
			t.Errorf("with exploration %v, got %+v; want a coverage of %v", exploration, r, coverage)
		}
	}
}

// A policy that has no env may have its bounds from another log, so they say nothing of what this log's actions did.
func TestActionsBeyondThePolicysBoundsKeepTheirRewards(t *testing.T) {
	observe := func(r *rand.Rand) envs.Observation { return values(r.NormFloat64()) }
	wide := task{envs.Spec{Observation: box(10), Action: box(3)}, observe, func(r *rand.Rand, _, a []float64) (envs.Observation, float64, bool) {
		return observe(r), a[0], true
	}}
	log := wide.play(1000, 1, func(r *rand.Rand, _ envs.Observation) ([]float64, float64) { return []float64{4*r.Float64() - 1}, 0 })
	narrow := wide
	narrow.spec.Action = box(1)
	r := must(estimate.Run(t.Context(), narrow.policy(agent.Gaussian, 5), wide.write(t.TempDir(), log), estimate.Options{}))
	if r.Estimate == nil || r.Estimate.Low > 1 || r.Estimate.High < 1 {
		t.Errorf("got %+v and %+v, want an interval around 1", r, r.Estimate)
	}
}

func TestProbabilitiesExposeALoggerThatSawMore(t *testing.T) {
	observe := func(r *rand.Rand) envs.Observation { return values(r.NormFloat64()) }
	hidden := 0 // It is the reward, and the logger mostly takes it as its action.
	k := task{envs.Spec{Observation: box(10), Action: envs.Discrete(2)}, observe, func(r *rand.Rand, _, _ []float64) (envs.Observation, float64, bool) {
		return observe(r), float64(hidden), true
	}}
	log := k.play(450, 1, func(r *rand.Rand, _ envs.Observation) ([]float64, float64) {
		if hidden = r.IntN(2); r.IntN(10) == 0 {
			return []float64{float64(1 - hidden)}, 0.1
		}
		return []float64{float64(hidden)}, 0.9
	})
	r := must(estimate.Run(t.Context(), k.policy(agent.Categorical, 0, 1), k.write(t.TempDir(), log), estimate.Options{}))
	if r.Estimate != nil || !strings.Contains(r.Reason, "contradict") {
		t.Errorf("got %+v and %+v, for a true value of 0.5", r, r.Estimate)
	}
}

func TestTheLogOfAnotherEnvIsRefused(t *testing.T) {
	ours, theirs := ring(12), ring(12)
	ours.spec.ID, theirs.spec.ID = "Ring-v0", "Circle-v0"
	_, err := estimate.Run(t.Context(), ours.policy(agent.Categorical), theirs.write(t.TempDir(), theirs.play(30, 12, coin)), estimate.Options{})
	if err == nil || !strings.Contains(err.Error(), "was recorded on Circle-v0") {
		t.Errorf("got %v", err)
	}
}
