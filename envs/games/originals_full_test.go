//go:build full

package games

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

func TestFullTwinsFollowTheirOriginals(t *testing.T) {
	const spread, reference, speaker = "mpe2.simple_spread_v4:parallel_env", "mpe2.simple_reference_v3:parallel_env", "mpe2.simple_speaker_listener_v4:parallel_env"
	for _, c := range []struct {
		id    string
		args  envs.Args
		steps int
	}{
		{"pettingzoo.classic.connect_four_v3:env", nil, 3000},
		{"pettingzoo.classic.tictactoe_v3:env", nil, 1500},
		{spread, nil, 1000},
		{"mpe/simple_spread-v4", envs.Args{"N": 5, "local_ratio": 0.2, "max_cycles": 40, "continuous_actions": true}, 400},
		{spread, envs.Args{"N": 1, "terminate_on_success": true}, 2000},
		{reference, nil, 500},
		{"mpe/simple_reference-v3", envs.Args{"local_ratio": 0.1, "continuous_actions": true}, 200},
		{speaker, nil, 500},
		{"mpe/simple_speaker_listener-v4", envs.Args{"max_cycles": 7, "continuous_actions": true}, 200},
	} {
		t.Run(fmt.Sprint(c.id, c.args), func(t *testing.T) {
			original := must(bridge.Open(t.Context(), bridge.Options{Env: c.id, Args: c.args, Render: true, Python: testenv.EnvsPython(t), Stderr: io.Discard})).(envs.GameVector)
			defer original.Close()
			sideBySide(t, must(envs.MakeVector(c.id, c.args, 1)).(envs.GameVector), original, c.steps)
		})
	}
}

func sideBySide(t *testing.T, twin, original envs.GameVector, steps int) {
	spec, random := original.Spec(), rand.New(rand.NewPCG(1, 2))
	describe := func(s envs.Spec) string { return fmt.Sprint(s.Agents, s.State, s.TurnBased, s.MaxSteps, s.RenderFPS) }
	if got, want := describe(twin.Spec()), describe(spec); got != want {
		t.Fatalf("the spec is %s, want %s", got, want)
	}
	got, want := must(twin.ResetGames(t.Context(), []uint64{7})), must(original.ResetGames(t.Context(), []uint64{7}))
	exact, endings := 0, map[string]int{}
	for step := range steps {
		a, b := numbers(got[0]), numbers(want[0])
		if !slices.EqualFunc(a, b, func(x, y float64) bool { return math.Abs(x-y) <= 0x1p-23*max(1, math.Abs(y)) }) {
			t.Fatalf("step %d: got %+v, want %+v", step, got[0], want[0])
		} else if slices.Equal(a, b) {
			exact++
		}
		if ended := want[0].Ended; len(ended) > 0 {
			endings[fmt.Sprintf("terminated=%t truncated=%t", ended[0].Terminated, ended[0].Truncated)]++
		}
		var actions []float64
		for _, agent := range got[0].Acting {
			if random.IntN(20) == 0 { // The move may then be illegal.
				agent.Observation.Mask = nil
			}
			actions = conformance.AppendRandom(actions, spec.Agents[agent.Role].Action.Leaves(), agent.Observation.Mask, random)
		}
		got, want = must(twin.StepGames(t.Context(), actions)), must(original.StepGames(t.Context(), actions))
	}
	t.Logf("%d of %d steps agree in every bit; the episodes ended with %v", exact, steps, endings)
	if both := spec.TurnBased || spec.Args["terminate_on_success"] == true; len(endings) == 0 || both && len(endings) < 2 {
		t.Error("the episodes must end in every way")
	}
}

// numbers returns all of a result, with its rewards rounded as a learner's are.
func numbers(r envs.GameResult) (all []float64) {
	bit := map[bool]float64{true: 1}
	slices.SortFunc(r.Ended, func(a, b envs.AgentStep) int { return a.Agent - b.Agent })
	for _, s := range slices.Concat(r.Ended, r.Acting) {
		all = append(all, float64(s.Agent), float64(float32(s.Reward)), bit[s.First], bit[s.Terminated], bit[s.Truncated])
		all = append(all, s.Observation.Values...)
	}
	if len(r.Ended) > 0 {
		all = append(all, r.EndState.Values...)
	}
	return append(append(all, bit[r.Over]), r.State.Values...)
}
