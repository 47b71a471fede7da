package envs

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
)

// scripted is a game of the agents a, b and c, whose steps have the outcomes of a script. Each agent observes the step count.
type scripted struct {
	script   [][3]Outcome
	turns    []int    // for each count of steps
	present  []string // likewise; the names of the agents
	maxSteps int

	Steps  int
	values [1]float64
}

func (s *scripted) Spec() Spec {
	space := Box([]float64{0}, []float64{100})
	return Spec{MaxSteps: s.maxSteps, State: &space, Agents: []Agent{
		{Name: "a", Observation: space, Action: Discrete(2)},
		{Name: "b", Observation: space, Action: MultiDiscrete(2, 2)},
		{Name: "c", Observation: space, Action: Discrete(2)},
	}}
}

func (*scripted) Seed(uint64)                 {}
func (s *scripted) Reset() error              { s.Steps = 0; return nil }
func (s *scripted) State() Observation        { return s.Observe(0) }
func (s *scripted) Snapshot() ([]byte, error) { return json.Marshal(s) }
func (s *scripted) Restore(data []byte) error { return json.Unmarshal(data, s) }

func (s *scripted) Observe(int) Observation {
	s.values[0] = float64(s.Steps)
	return Observation{Values: s.values[:]}
}

func (s *scripted) advance(outcomes []Outcome) error {
	copy(outcomes, s.script[s.Steps][:])
	s.Steps++
	return nil
}

type scriptedTurns struct{ *scripted }

func (s scriptedTurns) Turn() int                           { return s.turns[s.Steps] }
func (s scriptedTurns) Move(_ []float64, o []Outcome) error { return s.advance(o) }

type scriptedSteps struct{ *scripted }

func (s scriptedSteps) Present(agent int) bool {
	return strings.Contains(s.present[s.Steps], "abc"[agent:agent+1])
}

func (s scriptedSteps) Step(actions [][]float64, outcomes []Outcome) error {
	for agent, action := range actions {
		if want := map[bool]int{true: 1 + agent%2}[s.Present(agent)]; len(action) != want {
			return fmt.Errorf("agent %d got the action %v", agent, action)
		}
	}
	return s.advance(outcomes)
}

// describeGame writes each agent's step as its name, its observation, its reward, and its flags.
func describeGame(r GameResult) string {
	var words []string
	add := func(steps []AgentStep, state Observation) {
		for _, s := range steps {
			flag := func(set bool, text string) string { return map[bool]string{true: text}[set] }
			words = append(words, fmt.Sprintf("%s@%v%+g", s.Name, s.Observation.Values[0], s.Reward)+flag(s.First, ",first")+flag(s.Terminated, ",terminated")+
				flag(s.Truncated, ",truncated")+flag(len(s.Info) > 0, fmt.Sprint(",", s.Info))+flag(state.Values[0] != s.Observation.Values[0], ",wrong state"))
		}
	}
	if add(r.Ended, r.EndState); r.Over {
		words = append(words, map[bool]string{false: "over", true: "skipped"}[r.Skipped])
	}
	add(r.Acting, r.State)
	return strings.Join(words, " ")
}

// follow plays a game, and moves it to a new vector by a snapshot before each step.
func follow(t *testing.T, open func() (GameVector, error), want ...string) error {
	t.Helper()
	v, err := open()
	if err != nil {
		return err
	}
	results, err := v.ResetGames(t.Context(), []uint64{0})
	for i := 0; err == nil; i++ {
		if got := describeGame(results[0]); i < len(want) && got != want[i] {
			t.Errorf("after %d steps: got %q, want %q", i, got, want[i])
		}
		if i == len(want)-1 {
			return nil
		}
		var actions []float64
		for _, step := range results[0].Acting {
			actions = append(actions, make([]float64, v.Spec().Agents[step.Role].Action.Size())...)
		}
		snapshot, snapshotErr := v.(Snapshotter).Snapshot()
		v, _ = open()
		if err := errors.Join(snapshotErr, v.(Snapshotter).Restore(snapshot)); err != nil {
			t.Fatal(err)
		}
		results, err = v.StepGames(t.Context(), actions)
	}
	return err
}

func opener(s scripted) func() (GameVector, error) {
	return func() (GameVector, error) {
		if own := s; s.turns != nil {
			return NewGameVector(scriptedTurns{&own})
		}
		return NewGameVector(scriptedSteps{new(s)})
	}
}

var dies = Outcome{Terminated: true}

func TestRewardsWaitForTheAgentsNextTurn(t *testing.T) {
	game := scripted{turns: []int{0, 1, 1, 0}, script: [][3]Outcome{
		{{Reward: 1, Info: map[string]float64{"x": math.Inf(1)}}, {Reward: 10}, {Reward: 100}},
		{{Reward: 2}, {Reward: 20}},
		{{Reward: 4}, {Reward: 40}, dies},
		{{Reward: 8, Terminated: true}, {Reward: -80, Truncated: true}},
	}}
	if err := follow(t, opener(game), "a@0+0,first", "b@1+10,first", "b@2+20", "c@3+100,first,terminated a@3+7,map[x:+Inf]",
		"a@4+8,terminated b@4-40,truncated over a@0+0,first", "b@1+10,first"); err != nil {
		t.Error(err)
	}
}

func TestAgentsJoinLeaveAndRunOutOfTime(t *testing.T) {
	game := scripted{maxSteps: 4, present: []string{"a", "ab", "bc", "abc", "abc"}, script: [][3]Outcome{{{Reward: 1}}, {dies, {Reward: 2}}, {}, {1: dies}}}
	if err := follow(t, opener(game), "a@0+0,first", "a@1+1 b@1+0,first", "a@2+0,terminated b@2+2 c@2+0,first", "a@3+0,first b@3+0 c@3+0",
		"a@4+0,truncated b@4+0,terminated,truncated c@4+0,truncated over a@0+0,first"); err != nil {
		t.Error(err)
	}
}

func TestFaultsOfAGameAreNamed(t *testing.T) {
	for want, game := range map[string]scripted{
		"step 1: it is the turn of agent 1, which is not in": {turns: []int{0, 1}, script: [][3]Outcome{{1: dies}}},
		"reset: it is the turn of agent 3":                   {turns: []int{3}},
		"reset: no agent is present":                         {present: []string{""}},
		"agent b got the reward 1 while it was not in":       {present: []string{"a", "a"}, script: [][3]Outcome{{1: {Reward: 1}}}},
		"agent b is no longer present":                       {present: []string{"ab", "a"}, script: [][3]Outcome{{}}},
		"agent a: reward is NaN":                             {present: []string{"a", ""}, script: [][3]Outcome{{{Reward: math.NaN(), Terminated: true}}}},
	} {
		if err := follow(t, opener(game)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := NewGameVector(&scripted{}); err == nil || !strings.Contains(err.Error(), "either the method Step") {
		t.Errorf("a game that cannot step gave %v", err)
	}
}

func TestAFailedGameIsReplaced(t *testing.T) {
	RegisterGame("Faulty-v0", func(Args) (Game, error) {
		return scriptedTurns{&scripted{turns: []int{0, 1, 9}, script: make([][3]Outcome, 2)}}, nil
	})
	defer delete(registry.factories, "Faulty-v0")
	open := func() (GameVector, error) {
		v, err := MakeVectorWith("Faulty-v0", nil, 1, VectorOptions{Restart: func(error) bool { return true }})
		return v.(GameVector), err
	}
	if err := follow(t, open, "a@0+0,first", "b@1+0,first", "skipped a@0+0,first", "b@1+0,first"); err != nil {
		t.Error(err)
	}
	v, _ := open()
	_, resetErr := v.Reset(t.Context(), nil)
	if _, makeErr := Make("Faulty-v0", nil); !errors.Is(makeErr, ErrGame) || !errors.Is(resetErr, ErrGame) {
		t.Errorf("using a game as an env gave %v and %v", makeErr, resetErr)
	}
}
