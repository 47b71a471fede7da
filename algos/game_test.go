package algos_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/games"
)

const spread, speakerListener = "mpe2.simple_spread_v4:parallel_env", "mpe2.simple_speaker_listener_v4:parallel_env"

func nativeGames(t testing.TB, id string, copies int) envs.GameVector {
	t.Helper()
	env, err := envs.MakeVector(id, nil, copies)
	algotest.Must(t, err)
	return env.(envs.GameVector)
}

// says returns an action as a number from -1 to 1.
func says(s *script, action []float64) float64 {
	if s.action.Kind == envs.KindBox {
		return action[0]
	}
	return action[0] - 1
}

// Both agents see a coin. The first is paid for naming it, and the second for naming the other side.
func TestEveryLearnerTrainsSeparatePolicies(t *testing.T) {
	forEach(t, all, func(t *testing.T, name string) {
		game := script{agents: 2, action: usualAction(name), observe: func(s *script, _ int) []float64 { return []float64{s.coin, 0} }}
		game.play = func(s *script, actions [][]float64, outcomes []envs.Outcome) error {
			outcomes[s.time].Reward = s.coin * says(s, actions[0]) * float64(1-2*s.time)
			return terminateAll(outcomes, s.time == 1)
		}
		l := newGame(t, openScript[inTurns](t, game, 2), 1600, smallLearner(name, ""), "policies=separate")
		playUntil(t, l, 1600)
		for i, sign := range []float64{1, -1} {
			policy, err := l.Policy().For(fmt.Sprint("agent_", i))
			algotest.Must(t, err)
			for _, coin := range []float64{1, -1} {
				action, err := policy.Actor(0).Act(envs.Observation{Values: []float64{coin, 0}})
				if algotest.Must(t, err); says(&game, action)*coin*sign < 0.4 {
					t.Errorf("agent %d answers %g with %v", i, coin, action)
				}
			}
		}
	})
}

// Each agent sees the coin on its first turn only, and must name it on its last. Episodes have uneven lengths.
func TestAgentsRememberAcrossTurns(t *testing.T) {
	game := script{agents: 2, action: envs.Discrete(3)}
	game.observe = func(s *script, agent int) []float64 {
		if s.time < 2 {
			return []float64{s.coin * float64(1-2*agent), 0}
		}
		return []float64{0, 1}
	}
	game.play = func(s *script, actions [][]float64, outcomes []envs.Outcome) error {
		if s.time >= 2 {
			outcomes[s.time%2].Reward = s.coin * float64(1-2*(s.time%2)) * says(s, actions[0])
		}
		return terminateAll(outcomes, s.time == 5 || s.time >= 3 && s.random.Uniform(0, 1) < 0.5)
	}
	const recurrent = "recurrent=gru lstm_hidden_size=8 net_arch=[8] sequence_length=8 refresh_states=true central_value=true "
	l := newGame(t, openScript[inTurns](t, game, 3), 6000, smallLearner("ppo", recurrent), "self_play=true", "policies=separate")
	if _, metrics := playUntil(t, l, 6000); meanOfLast(100, metrics["charts/episodic_return/agent_1"]) < 1 {
		t.Errorf("the second agent earns %g of 1.25", meanOfLast(100, metrics["charts/episodic_return/agent_1"]))
	}

	// If each sequence is one agent's steps from the right state, the policy unrolls to the one that acted.
	for _, copies := range []int{1, 3} {
		l = newGame(t, openScript[together](t, threeEndings, copies), 100, smallLearner("ppo", recurrent+"init=uniform n_steps=24 n_epochs=1 batch_size=1000"))
		_, metrics := playUntil(t, l, 1)
		checkNear(t, "the first KL", metrics["losses/approx_kl"][0], 0, 1e-9)
	}
}

func TestASavedGameLearnerContinuesExactly(t *testing.T) {
	const ticTacToe = "pettingzoo.classic.tictactoe_v3:env"
	for _, c := range []struct{ name, id, changes, game string }{
		{"ppo", speakerListener, "normalize_obs=true n_steps=7", ""},
		{"ppo", ticTacToe, "recurrent=lstm lstm_hidden_size=4 n_steps=8 normalize_obs=true", "self_play=true pool_size=2 policies=separate"},
		{"reinforce", ticTacToe, "", "self_play=true pool_size=1"},
		{"dqn", spread, "n_steps=3", "policies=separate"},
	} {
		open := func(copies int) (envs.GameVector, *algos.GameLearner) {
			env := nativeGames(t, c.id, copies)
			return env, newGame(t, env, 900, smallLearner(c.name, c.changes), strings.Fields(c.game)...)
		}
		_, unbroken := open(3)
		playUntil(t, unbroken, 900)
		env, l := open(3)
		for l.Steps() < 900 {
			playUntil(t, l, min(l.Steps()+130, 900))
			snapshot, err := env.(envs.Snapshotter).Snapshot()
			algotest.Must(t, err)
			file := saved(t, l)
			env, l = open(3)
			algotest.Must(t, algos.Restore(file, l))
			algotest.Must(t, env.(envs.Snapshotter).Restore(snapshot))
		}
		if !bytes.Equal(policyBytes(t, l), policyBytes(t, unbroken)) {
			t.Errorf("%s on %s differs after being restored", c.name, c.id)
		}
		if _, other := open(2); algos.Restore(saved(t, l), other) == nil {
			t.Errorf("%s on %s is restored into fewer games", c.name, c.id)
		}
	}
}

func TestAGameStepAllocatesNothing(t *testing.T) {
	l := newGame(t, nativeGames(t, spread, 4), 1e6, watching("n_steps=500", func(*watcher) {}))
	playUntil(t, l, 12_000)
	if n := testing.AllocsPerRun(2, func() { playUntil(t, l, l.Steps()+1) }); n > 100 {
		t.Errorf("500 steps of the games, with 80 episodes, allocate %g times", n)
	}
}

func TestPoliciesAreAssigned(t *testing.T) {
	for _, c := range []struct{ id, change, want string }{
		{spread, "policies=shared", "agent[agent_0 agent_1 agent_2]"},
		{speakerListener, "policies=shared", "speaker[speaker_0]listener[listener_0]"},
		{spread, "policies=separate", "agent_0[agent_0]agent_1[agent_1]agent_2[agent_2]"},
		{spread, `policies={"*": "team", "agent_1": "scout"}`, "team[agent_0 agent_2]scout[agent_1]"},
		{spread, "policies={agent_0: a}", "gives the agent agent_1 no policy"},
		{spread, "policies={agnet_*: a, *: b}", "agnet_* is the first match of no agent"},
		{spread, "policies=each", "it must be shared, separate, or a map"},
		{speakerListener, "policies={*: both}", "their spaces differ"},
		{spread, "self_play=true", "only for a game of two agents"},
	} {
		l, err := tryGame(t, nativeGames(t, c.id, 1), 100, smallLearner("ppo", ""), c.change)
		got := fmt.Sprint(err)
		for i := 0; err == nil && i < len(l.Policies()); i++ {
			got += fmt.Sprint(l.Policies()[i].Name, l.Policies()[i].Agents)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s gives %s, want %s", c.change, got, c.want)
		}
	}
}

func TestZeroSumGamesAreFound(t *testing.T) {
	for name, c := range map[string]struct {
		pay  func(s *script) (first, second float64)
		want bool
	}{
		"won or lost":    {func(s *script) (float64, float64) { return s.coin, -s.coin }, true},
		"mostly drawn":   {func(s *script) (float64, float64) { x := float64(int(s.random.Uniform(0, 1.05))); return x, -x }, true},
		"never paid":     {func(*script) (float64, float64) { return 0, 0 }, false},
		"cooperative":    {func(s *script) (float64, float64) { return s.coin, s.coin }, false},
		"zero half-time": {func(s *script) (float64, float64) { return 1, s.coin }, false},
	} {
		game := script{agents: 2, play: func(s *script, _ [][]float64, outcomes []envs.Outcome) error {
			if s.time == 0 { // The second agent is paid before its first turn.
				outcomes[0].Reward, outcomes[1].Reward = c.pay(s)
			}
			return terminateAll(outcomes, s.time == 2)
		}}
		if got, err := algos.ZeroSum(t.Context(), openScript[inTurns](t, game, 2)); got != c.want || err != nil {
			t.Errorf("%s: got %t and %v", name, got, err)
		}
	}
}

// The higher action wins. Of two snapshots, the first takes action 1 and the second action 0, as the latest policy does.
func TestThePoolFavoursSnapshotsThatWin(t *testing.T) {
	var l *algos.GameLearner
	var games [2]float64
	game := script{agents: 2, play: func(_ *script, actions [][]float64, outcomes []envs.Outcome) error {
		if l.Steps() > 5000 && l.Steps() < 6000 {
			games[int(actions[0][0]+actions[1][0])]++
		}
		outcomes[0].Reward, outcomes[1].Reward = actions[0][0]-actions[1][0], actions[1][0]-actions[0][0]
		return terminateAll(outcomes, true)
	}}
	l = newGame(t, openScript[together](t, game, 2), 6000, watching("central_value=false", func(w *watcher) {
		if w.prefer(0, 1); l.Steps() > 2100 {
			w.prefer(0, -1)
		}
	}), "self_play=true", "snapshot_every=2000", "play_latest=0")
	playUntil(t, l, 6000)
	checkNear(t, "the share of the snapshot that wins", games[1]/(games[0]+games[1]), 0.79, 0.06) // That is 1.01 against 0.26.
}

// newcomers is a game that lists one agent. Each step brings another, which acts twice and is paid its number.
type newcomers struct {
	envs.GameVector
	time int
}

func (*newcomers) Len() int { return 1 }

func (*newcomers) Spec() envs.Spec {
	spec := (&script{agents: 1}).Spec()
	spec.OpenEnded = true
	return spec
}

func (g *newcomers) ResetGames(ctx context.Context, _ []uint64) ([]envs.GameResult, error) {
	g.time = -1
	return g.StepGames(ctx, nil)
}

func (g *newcomers) StepGames(context.Context, []float64) ([]envs.GameResult, error) {
	g.time++
	var r envs.GameResult
	for born := max(g.time-2, 0); born <= g.time; born++ {
		age, kind := g.time-born, float64(born%2)
		step := envs.AgentStep{Agent: 1 + born%3, Name: fmt.Sprint("guest_", born), First: age == 0}
		step.Step = envs.Step{Observation: envs.Observation{Values: []float64{kind, float64(age)}}, Reward: kind, Terminated: age == 2}
		if step.Terminated {
			r.Ended = append(r.Ended, step)
		} else {
			r.Acting = append(r.Acting, step)
		}
	}
	return []envs.GameResult{r}, nil
}

func TestAgentsThatTheGameDidNotListAreTrained(t *testing.T) {
	got := map[string]bool{}
	l := newGame(t, &newcomers{}, 500, watching("", func(w *watcher) { w.steps(got) }))
	playUntil(t, l, 500)
	checkSet(t, "steps", got, "[0 0] 0 [0 1]", "[0 1] 0 []", "[1 0] 1 [1 1]", "[1 1] 1 []")
	if _, err := l.Policy().For("guest_77"); err != nil {
		t.Error(err)
	}
}

// With two policies each has half of the steps, but their schedules span the run.
func TestSchedulesFollowTheWholeRun(t *testing.T) {
	l := newGame(t, nativeGames(t, speakerListener, 1), 640, smallLearner("ppo", "n_epochs=1"))
	_, metrics := playUntil(t, l, 640)
	for _, name := range []string{"speaker", "listener"} {
		rates := metrics["charts/learning_rate/"+name]
		checkNear(t, "the first rate", slices.Max(rates), 0.01, 1e-9)
		checkNear(t, "the last rate", slices.Min(rates), 0.001, 1e-9)
	}
}

// BenchmarkGame takes the agent steps of simple_spread, with light updates.
func BenchmarkGame(b *testing.B) {
	const light = "net_arch=[64,64] n_steps=50 n_epochs=1 batch_size=1200 normalize_obs=true robust_obs=true normalize_reward=true robust_reward=true"
	l := newGame(b, nativeGames(b, spread, 32), 1e9, smallLearner("ppo", light))
	playUntil(b, l, b.N)
}
