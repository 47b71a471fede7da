package algos_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

func checkSet(t *testing.T, what string, got map[string]bool, want ...string) {
	t.Helper()
	if slices.Sort(want); !slices.Equal(slices.Sorted(maps.Keys(got)), want) {
		t.Errorf("the %s are\n%q, want\n%q", what, slices.Sorted(maps.Keys(got)), want)
	}
}

// replayedSteps returns the distinct steps in the replay of a game's only policy, as [watcher.steps] does.
func replayedSteps(t *testing.T, env envs.GameVector) map[string]bool {
	t.Helper()
	l := newGame(t, env, 100, smallLearner("dqn", "learning_starts=1000"), "self_play=false")
	playUntil(t, l, 100)
	var b algos.Batch
	algotest.Must(t, algos.LoopOf(l.Policies()[0].Learner).Replay.Sample(&b, 500, 1, 1))
	set := map[string]bool{}
	for row, reward := range b.Rewards {
		set[fmt.Sprint(b.Inputs[2*row:][:2], " ", reward, " ", b.NextInputs[2*row:][:2*int(b.Discounts[row])])] = true
	}
	return set
}

// checkSteps wants the same steps in rollouts, which end in the middle of episodes, and in a replay.
func checkSteps(t *testing.T, open func() envs.GameVector, want ...string) {
	t.Helper()
	got := map[string]bool{}
	playUntil(t, newGame(t, open(), 300, watching("central_value=false", func(w *watcher) { w.steps(got) }), "self_play=false"), 300)
	checkSet(t, "rollouts' steps", got, want...)
	checkSet(t, "replay's steps", replayedSteps(t, open()), want...)
}

// Move k of fourMoves pays the mover 10^k, and takes twice that from the other.
var fourMoves = script{agents: 2, play: func(s *script, _ [][]float64, outcomes []envs.Outcome) error {
	pay := []float64{1, 10, 100, 1000}[s.time]
	outcomes[s.time%2].Reward, outcomes[1-s.time%2].Reward = pay, -2*pay
	return terminateAll(outcomes, s.time == 3)
}}

func TestARewardGoesToTheMoveThatEarnedIt(t *testing.T) {
	checkSteps(t, func() envs.GameVector { return openScript[inTurns](t, fourMoves, 3) },
		"[0 0] -19 [0 2]", "[0 2] -1900 []", "[1 1] -190 [1 3]", "[1 3] 1000 []")
}

// In threeEndings each step pays 1. Agent 0 dies after one step, agent 1 is truncated after two, and agent 2 dies after three.
var threeEndings = script{agents: 3, play: func(s *script, _ [][]float64, outcomes []envs.Outcome) error {
	for i := s.time; i < 3; i++ {
		outcomes[i].Reward = 1
	}
	outcomes[s.time].Terminated, outcomes[s.time].Truncated = s.time != 1, s.time == 1
	return nil
}}

func TestATruncatedAgentIsBootstrappedAndADeadOneIsNot(t *testing.T) {
	checkSteps(t, func() envs.GameVector { return openScript[together](t, threeEndings, 2) },
		"[0 0] 1 []", "[1 0] 1 [1 1]", "[1 1] 1 [1 2]", "[2 0] 1 [2 1]", "[2 1] 1 [2 2]", "[2 2] 1 []")
}

func TestACentralValueSeesTheLivingAgents(t *testing.T) {
	got := map[string]bool{}
	l := newGame(t, openScript[together](t, threeEndings, 2), 300, watching("", func(w *watcher) { w.steps(got) }))
	playUntil(t, l, 300)
	checkSet(t, "steps", got, "[0 0 0 0 1 0 2 0] 1 []", "[2 2 0 0 0 0 2 2] 1 []",
		"[1 0 0 0 1 0 2 0] 1 [1 1 0 0 1 1 2 1]", "[1 1 0 0 1 1 2 1] 1 [1 2 0 0 1 2 2 2]",
		"[2 0 0 0 1 0 2 0] 1 [2 1 0 0 1 1 2 1]", "[2 1 0 0 1 1 2 1] 1 [2 2 0 0 0 0 2 2]")
	if _, err := l.Policy().Actor(0).Act(envs.Observation{Values: []float64{1, 2}}); err != nil {
		t.Errorf("the policy does not take an agent's own observation: %v", err)
	}
}

func TestATeamsEpisodeCountsOnce(t *testing.T) {
	ended, game := 0, threeEndings
	game.play = func(s *script, actions [][]float64, outcomes []envs.Outcome) error {
		ended += s.time / 2
		return threeEndings.play(s, actions, outcomes)
	}
	l := newGame(t, openScript[together](t, game, 2), 300, watching("", func(*watcher) {}), "policies={agent_2: last, *: rest}")
	episodes, metrics := playUntil(t, l, 300)
	if len(episodes) != ended || l.Steps()/6 < ended || l.Steps()/6 > ended+1 {
		t.Errorf("%d episodes of six actions have ended, but the learner reports %d and %d steps", ended, len(episodes), l.Steps())
	}
	if e := episodes[0]; e.Return != 2 || e.Length != 3 {
		t.Errorf("an episode is %+v, want the mean return 2 and the length 3", e)
	}
	for name, want := range map[string]float64{"last": 3, "rest": 1.5} {
		if got := metrics["charts/episodic_return/"+name]; !slices.Equal(got, slices.Repeat([]float64{want}, ended)) {
			t.Errorf("the returns of %s are %v, want %d of %g", name, got, ended, want)
		}
	}
}

// prefer makes a watcher's policy take action 1 if weight·x + bias is positive, where x is its first input.
func (w *watcher) prefer(weight, bias float32) {
	params := w.Agent.Params()
	clear(params)
	params[1], params[len(params)-1] = 1000*weight, 1000*bias
}

// The snapshot takes action 0 and the later policy action 1. So a 0 in a later rollout is the snapshot's move.
func TestAnOpponentsMovesAreNotLearned(t *testing.T) {
	var l *algos.GameLearner
	var played, learned [2][2]int // These count by agent and action.
	counting := func() bool { return l != nil && l.Steps() > 1400 && l.Steps() < 2000 }
	game := script{agents: 2, play: func(s *script, actions [][]float64, outcomes []envs.Outcome) error {
		if counting() {
			played[s.time%2][int(actions[0][0])]++
		}
		return terminateAll(outcomes, s.time == 3)
	}}
	l = newGame(t, openScript[inTurns](t, game, 4), 2000, watching("", func(w *watcher) {
		for row := 0; counting() && row < w.Rollout.Len(); row++ {
			learned[int(w.input(row)[0])][int(w.Rollout.Actions[row])]++
		}
		if w.prefer(0, -1); l.Steps() > 1050 {
			w.prefer(0, 1)
		}
	}), "self_play=true", "snapshot_every=1000", "play_latest=0")
	playUntil(t, l, 2000)
	for agent := range 2 {
		if learned[agent][0] > 0 || learned[agent][1] < 100 {
			t.Errorf("as agent %d, the policy learned from %d of the snapshot's moves and %d of its own", agent, learned[agent][0], learned[agent][1])
		}
		checkNear(t, "the snapshot's share of a seat", float64(played[agent][0])/float64(played[agent][0]+played[agent][1]), 0.5, 0.04)
	}
}

// The policy takes action 1 where its observation is above the mean. After the snapshot, the first moves of
// each episode raise that mean far above the 1 that the later moves observe. Only the snapshot then answers 1.
func TestAnOpponentKeepsItsOwnStatistics(t *testing.T) {
	var l *algos.GameLearner
	var answers [2]float64
	game := script{agents: 2}
	game.observe = func(s *script, _ int) []float64 {
		if s.time >= 2 {
			return []float64{1, 0}
		} else if l != nil && l.Steps() > 1100 {
			return []float64{1000, 0}
		}
		return []float64{-1, 0}
	}
	game.play = func(s *script, actions [][]float64, outcomes []envs.Outcome) error {
		if s.time >= 2 && l.Steps() > 1400 && l.Steps() < 2000 {
			answers[int(actions[0][0])]++
		}
		return terminateAll(outcomes, s.time == 3)
	}
	l = newGame(t, openScript[inTurns](t, game, 4), 2000, watching("normalize_obs=true", func(w *watcher) { w.prefer(1, 0) }),
		"self_play=true", "snapshot_every=1000", "play_latest=0")
	playUntil(t, l, 2000)
	checkNear(t, "the share of answers by the old statistics", answers[1]/(answers[0]+answers[1]), 0.5, 0.02)
}

// Whatever breaks an episode off, no step may lead into the next one.
func TestABrokenEpisodeIsCutOff(t *testing.T) {
	moves, game, got := 0, fourMoves, map[string]bool{}
	game.play = func(s *script, actions [][]float64, outcomes []envs.Outcome) error {
		if moves++; moves%29 == 0 {
			return errors.New("hiccup")
		}
		return fourMoves.play(s, actions, outcomes)
	}
	l := newGame(t, openScript[inTurns](t, game, 2), 600, watching("", func(w *watcher) { w.steps(got) }), "self_play=false")
	cutOff := 0
	for i := 0; l.Steps() < 600; i++ {
		report, err := l.Iterate(t.Context())
		if err != nil || i%3 == 0 {
			l.Restart()
		}
		if err != nil {
			continue
		}
		cutOff += report.CutOffSteps
		for _, e := range report.Episodes {
			if e.Return != (-1919+808)/2.0 || e.Length != 4 {
				t.Fatalf("a broken episode is reported: %+v", e)
			}
		}
	}
	checkSet(t, "steps", got, "[0 0] -19 [0 2]", "[0 2] -1900 []", "[1 1] -190 [1 3]", "[1 3] 1000 []")
	if cutOff == 0 {
		t.Error("no step is reported as cut off")
	}
}
