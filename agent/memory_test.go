package agent_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

var robot = envs.Spec{
	Observation: envs.Dict(map[string]envs.Space{"angle": envs.Box([]float64{-1}, []float64{1}), "friction": envs.Box([]float64{0}, []float64{1}), "load": envs.Discrete(3)}),
	Action:      envs.Box([]float64{-1}, []float64{1}),
}

// remembering returns a policy with an LSTM, which sees only the robot's angle.
func remembering(t *testing.T) *agent.Policy {
	design := agent.Design{Env: robot, Head: agent.Gaussian, Memory: nn.Memory{Cell: "lstm", Hidden: 4}, CriticOnly: []string{"friction", "load"}}
	a, err := agent.New(design, nn.Architecture{Activation: "tanh", Memory: design.Memory}.Build, rand.New(rand.NewPCG(1, 2)))
	must(t, err)
	return a.Policy()
}

func TestAnActorRemembersUntilItIsReset(t *testing.T) {
	actor, batch := remembering(t).Actor(0), slices.Repeat([]envs.Observation{{Values: []float64{1}}}, 2)
	act := func() []float64 {
		actions, err := actor.ActBatch(batch)
		must(t, err)
		return slices.Clone(actions)
	}
	first, second, third := act()[0], act()[0], act()[0]
	if first == second || second == third {
		t.Fatalf("the same observation gives %g, %g and %g", first, second, third)
	}
	actor.Reset()
	act()
	actor.ResetRow(1)
	if got, want := act(), []float64{second, first}; !slices.Equal(got, want) {
		t.Errorf("after a reset of row 1, the actions are %v, want %v", got, want)
	}

	// A refused call is no step.
	if _, err := actor.Act(batch[0]); err == nil || !strings.Contains(err.Error(), "remembers 2 envs, but got 1") {
		t.Errorf("a batch of another size gives %v", err)
	}
	if _, err := actor.ActBatch([]envs.Observation{batch[0], {}}); err == nil {
		t.Error("an empty observation is taken")
	}
	if got, want := act(), []float64{third, second}; !slices.Equal(got, want) {
		t.Errorf("after refusals, the actions are %v, want %v", got, want)
	}
	if n := testing.AllocsPerRun(10, func() { _, _ = actor.ActBatch(batch); actor.ResetRow(0) }); n > 0 {
		t.Errorf("a step allocates %g times", n)
	}
}

func TestAnEnvMayHaveTheKeysOfTheCriticButNoOthers(t *testing.T) {
	env, part := robot, robot.Observation.Parts[0]
	for keys, fits := range map[string]bool{"angle": true, "angle friction": true, "angle friction load": true, "angle other": false, "friction": false} {
		parts := map[string]envs.Space{}
		for key := range strings.FieldsSeq(keys) {
			parts[key] = part
		}
		env.Observation = envs.Dict(parts)
		if _, err := remembering(t).ActorFor(env, 0); (err == nil) != fits {
			t.Errorf("an env with %s gives %v", keys, err)
		}
	}
}

func TestATypedActorRemembersAndTakesTheFieldsOfTheCritic(t *testing.T) {
	type whole struct{ Friction, Angle float32 }
	policy := remembering(t)
	with, err := agent.NewTypedActor[whole, float32](policy, 0)
	must(t, err)
	without, err := agent.NewTypedActor[struct{ Angle float32 }, float32](policy, 0)
	must(t, err)
	var actions []float32
	for step := range 3 {
		if step == 2 {
			with.Reset()
			without.Reset()
		}
		got, err := with.Act(whole{Friction: float32(step), Angle: 1})
		must(t, err)
		if want, err := without.Act(struct{ Angle float32 }{1}); err != nil || got != want {
			t.Errorf("the action is %g with the field, and %g without: %v", got, want, err)
		}
		actions = append(actions, got)
	}
	if actions[0] == actions[1] || actions[0] != actions[2] {
		t.Errorf("two steps and then a new episode give %v", actions)
	}
	if _, err := agent.NewTypedActor[struct{ Angle, Other float32 }, float32](policy, 0); err == nil || !strings.Contains(err.Error(), "Other") {
		t.Errorf("a field that is no key gives %v", err)
	}
}

func TestAFileWhoseMemoryDoesNotFitIsDamaged(t *testing.T) {
	data, err := remembering(t).MarshalBinary()
	must(t, err)
	for _, memory := range []nn.Memory{{}, {Cell: "gru", Hidden: 4}, {Cell: "rnn", Hidden: 4}, {Cell: "lstm", Hidden: -4}, {Cell: "lstm", Hidden: 1 << 62}} {
		file, err := policyfile.Read(bytes.NewReader(data), int64(len(data)))
		must(t, err)
		file.Memory = memory
		var changed bytes.Buffer
		must(t, file.Write(&changed))
		if _, err := agent.Parse(changed.Bytes()); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("%+v gives %v", memory, err)
		}
	}
}
