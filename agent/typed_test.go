package agent_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

// joints is the observation of everyHead, with its fields in another order.
type joints struct {
	Gear   int
	Angles [3]float64
}

func someJoints(n int) (typed []joints, flat []envs.Observation) {
	rng := rand.New(rand.NewPCG(7, 8))
	for range n {
		j := joints{1 + rng.IntN(2), [3]float64{rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64()}}
		typed, flat = append(typed, j), append(flat, values(j.Angles[0], j.Angles[1], j.Angles[2], float64(j.Gear)))
	}
	return typed, flat
}

func agreesWithPlainActor[A any](t *testing.T, d agent.Design, flatten func(A) []float64) {
	t.Helper()
	policy := varied(t, d, 4)
	actor, plain := must(agent.NewTypedActor[joints, A](policy, 9)), policy.Actor(9)
	same := func(method string, got []A, want []float64) {
		t.Helper()
		var flat []float64
		for _, action := range got {
			flat = append(flat, flatten(action)...)
		}
		if !slices.Equal(flat, want) {
			t.Errorf("%s, %s: got %v, want %v", d.Head, method, flat, want)
		}
	}
	typed, flat := someJoints(20)
	for i, obs := range typed {
		same("Act", []A{must(actor.Act(obs))}, must(plain.Act(flat[i])))
		same("Sample", []A{must(actor.Sample(obs))}, must(plain.Sample(flat[i])))
	}
	for _, n := range []int{3, 20, 0, 1} {
		same("ActBatch", must(actor.ActBatch(typed[:n])), must(plain.ActBatch(flat[:n])))
		same("SampleBatch", must(actor.SampleBatch(typed[:n])), must(plain.SampleBatch(flat[:n])))
	}
}

func TestATypedActorAgreesWithThePlainOne(t *testing.T) {
	type (
		pair   struct{ First, Second uint8 }
		torque struct{ Hip, Knee float32 }
	)
	for _, d := range everyHead() {
		switch d.Env.Action.Kind {
		case envs.KindBox:
			agreesWithPlainActor(t, d, func(a torque) []float64 { return []float64{float64(a.Hip), float64(a.Knee)} })
		case envs.KindDiscrete:
			agreesWithPlainActor(t, d, func(a int) []float64 { return []float64{float64(a)} })
		case envs.KindMultiDiscrete:
			agreesWithPlainActor(t, d, func(a pair) []float64 { return []float64{float64(a.First), float64(a.Second)} })
		}
	}
}

func TestATypedActorRefusesWhatDoesNotMatch(t *testing.T) {
	policy := varied(t, everyHead()[1])
	_, err := agent.NewTypedActor[struct{ Gear int }, [2]float32](policy, 0)
	wantError(t, err, `no field for the key "angles"`)
	_, err = agent.NewTypedActor[joints, struct{ Hip, Knee, Ankle float32 }](policy, 0)
	wantError(t, err, "action field Ankle")

	actor := must(agent.NewTypedActor[joints, [2]float32](policy, 0))
	_, err = actor.Act(joints{Gear: 3})
	wantError(t, err, `observation["gear"] has 3`)
	_, err = actor.Sample(joints{1, [3]float64{math.NaN()}})
	wantError(t, err, `observation["angles"] has NaN`)
	_, err = actor.ActBatch([]joints{{Gear: 1}, {Gear: 0}})
	wantError(t, err, `row 1: observation["gear"] has 0`)
}

type maskedView struct {
	Screen [210][160][3]uint8
	Legal  [3]bool `gym:"mask"`
}

func maskedPolicy(t *testing.T) *agent.Policy {
	const pixels = 210 * 160 * 3
	a := newAgent(t, design(agent.Categorical, envs.Image(210, 160, 3), envs.Discrete(3)))
	a.Encode(make([]float32, pixels), envs.Observation{Pixels: make([]uint8, pixels), Mask: make([]bool, 3)})
	return a.Policy()
}

func TestATypedActorNeedsAndHonoursMasks(t *testing.T) {
	policy := maskedPolicy(t)
	_, err := agent.NewTypedActor[[210][160][3]uint8, int](policy, 0)
	wantError(t, err, `gym:"mask"`)

	actor := must(agent.NewTypedActor[maskedView, int](policy, 0))
	for only := range 3 {
		var view maskedView
		view.Legal[only] = true
		if best, drawn := must(actor.Act(view)), must(actor.Sample(view)); best != only || drawn != only {
			t.Errorf("with only %d allowed, got %d and %d", only, best, drawn)
		}
	}
	_, err = actor.Act(maskedView{})
	wantError(t, err, "allows no action")
}

func TestAMaskAmongTheKeysNeedsNoTag(t *testing.T) {
	d := design(agent.Categorical, envs.Dict(map[string]envs.Space{"action_mask": envs.MultiBinary(3), "x": unit(1)}), envs.Discrete(3))
	d.Env.MaskSource = envs.MaskFromObservation
	a := newAgent(t, d)
	a.Encode(make([]float32, 4), envs.Observation{Values: make([]float64, 4), Mask: make([]bool, 3)})
	type view struct {
		X          float32
		ActionMask [3]bool
	}
	actor := must(agent.NewTypedActor[view, int](a.Policy(), 0))
	batch := []view{{1, [3]bool{2: true}}, {1, [3]bool{0: true}}, {1, [3]bool{1: true}}}
	if got := must(actor.SampleBatch(batch)); !slices.Equal(got, []int{2, 0, 1}) {
		t.Errorf("got %v", got)
	}
	if got := must(actor.Probabilities(batch...)); !slices.Equal(got, []float64{0, 0, 1, 1, 0, 0, 0, 1, 0}) {
		t.Errorf("the probabilities are %v", got)
	}
}

func TestATypedActorAllocatesNothing(t *testing.T) {
	actor := must(agent.NewTypedActor[maskedView, int](maskedPolicy(t), 0))
	batch := slices.Repeat([]maskedView{{Legal: [3]bool{true}}}, 3)
	if n := testing.AllocsPerRun(5, func() {
		must(actor.ActBatch(batch))
		must(actor.SampleBatch(batch))
		view := maskedView{Legal: [3]bool{true, true}}
		must(actor.Act(view))
		must(actor.Sample(view))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestATypedActorGivesEachObservationItsOwnValues(t *testing.T) {
	policy := newAgent(t, design(agent.QValues, unit(1), envs.Discrete(3))).Policy()
	want := must(policy.Actor(0).Values(envs.Observation{Values: []float64{0.25}}, envs.Observation{Values: []float64{1}}))
	got := must(must(agent.NewTypedActor[float32, int](policy, 0)).Values(0.25, 1))
	if !slices.Equal(got, want) || slices.Equal(got[:3], got[3:]) {
		t.Errorf("got %v, not %v", got, want)
	}
}
