package algos_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// script is a game that a test describes by functions. By default an agent observes its number and the time.
type script struct {
	agents  int
	action  envs.Space
	observe func(s *script, agent int) []float64
	// play gets the action of each agent, or of the mover alone.
	play func(s *script, actions [][]float64, outcomes []envs.Outcome) error

	time   int
	coin   float64 // It is ±1, drawn for each episode.
	random envs.Rand
}

func (s *script) Spec() (spec envs.Spec) {
	action := s.action
	if action.Kind == "" {
		action = envs.Discrete(2)
	}
	for i := range s.agents {
		spec.Agents = append(spec.Agents, envs.Agent{Name: fmt.Sprint("agent_", i), Observation: envs.Box([]float64{-1e4}, []float64{1e4}, 2), Action: action})
	}
	return spec
}

func (s *script) Seed(seed uint64) { s.random.Seed(seed) }

func (s *script) Reset() error {
	s.time, s.coin = 0, float64(s.random.Uint64()>>63)*2-1
	return nil
}

func (s *script) Observe(agent int) envs.Observation {
	if s.observe != nil {
		return envs.Observation{Values: s.observe(s, agent)}
	}
	return envs.Observation{Values: []float64{float64(agent), float64(s.time)}}
}

// together is a script whose agents act at once, and inTurns one whose agents take turns.
type (
	together struct{ *script }
	inTurns  struct{ *script }
)

func (g together) Step(actions [][]float64, outcomes []envs.Outcome) error {
	defer func() { g.time++ }()
	return g.play(g.script, actions, outcomes)
}

func (g inTurns) Turn() int { return g.time % g.agents }

func (g inTurns) Move(action []float64, outcomes []envs.Outcome) error {
	return together(g).Step([][]float64{action}, outcomes)
}

func openScript[G together | inTurns](t testing.TB, s script, copies int) envs.GameVector {
	t.Helper()
	var games []envs.Game
	for range copies {
		games = append(games, any(G{new(s)}).(envs.Game))
	}
	env, err := envs.NewGameVector(games...)
	algotest.Must(t, err)
	return env
}

func terminateAll(outcomes []envs.Outcome, ends bool) error {
	for i := range outcomes {
		outcomes[i].Terminated = ends
	}
	return nil
}

func tryGame(t testing.TB, env envs.GameVector, steps int, newLearner func(algos.Options) (algos.Learner, error), changes ...string) (*algos.GameLearner, error) {
	t.Helper()
	s := algos.DefaultGameSettings()
	algotest.Must(t, settings.Of(&s).Change(changes))
	l, err := algos.NewGameLearner(t.Context(), env, s, algos.Options{Steps: steps, Seed: 1, Threads: 1}, newLearner)
	if err == nil {
		t.Cleanup(l.Close)
	}
	return l, err
}

func newGame(t testing.TB, env envs.GameVector, steps int, newLearner func(algos.Options) (algos.Learner, error), changes ...string) *algos.GameLearner {
	t.Helper()
	l, err := tryGame(t, env, steps, newLearner, changes...)
	algotest.Must(t, err)
	return l
}

// smallLearner makes a built-in learner with the small settings.
func smallLearner(name, changes string) func(algos.Options) (algos.Learner, error) {
	return func(opts algos.Options) (algos.Learner, error) {
		return makers[name](nil, smallSettings(name, changes), opts)
	}
}

// playUntil iterates up to a step, and returns the episodes and the metrics.
func playUntil(t testing.TB, l algos.Learner, step int) (episodes []algos.Episode, metrics map[string][]float64) {
	t.Helper()
	metrics = map[string][]float64{}
	for l.Steps() < step {
		report, err := l.Iterate(t.Context())
		algotest.Must(t, err)
		episodes = append(episodes, report.Episodes...)
		for _, m := range report.Metrics {
			metrics[m.Name] = append(metrics[m.Name], m.Value)
		}
	}
	return episodes, metrics
}

// watcher is an on-policy learner with a linear policy, which shows its rollouts to a test in place of learning.
type watcher struct {
	*algos.OnPolicy
	see func(w *watcher)
}

func watching(changes string, see func(w *watcher)) func(algos.Options) (algos.Learner, error) {
	return func(opts algos.Options) (algos.Learner, error) {
		s := &algos.RolloutSettings{NSteps: 8}
		s.Settings = algos.DefaultSettings(1e-3, "tanh", []int{}...)
		if changes != "" {
			if err := settings.Of(s).Change([]string{changes}); err != nil {
				return nil, err
			}
		}
		loop, err := algos.NewOnPolicy(nil, agent.Design{Algo: "watcher"}, s, opts)
		return &watcher{loop, see}, err
	}
}

func (w *watcher) Iterate(ctx context.Context) (*algos.Report, error) {
	return w.OnPolicy.Iterate(ctx, nil, w)
}

func (w *watcher) Learn() error { w.see(w); return nil }

// input returns a row of the rollout's inputs, or nil for the successor of a terminal step.
func (w *watcher) input(row int) []float32 {
	if row < 0 {
		return nil
	}
	return slices.Clone(w.Rollout.Inputs[row*w.Width():][:w.Width()])
}

// steps adds the distinct steps of the rollout to a set, each as "input reward next".
func (w *watcher) steps(set map[string]bool) {
	for row, next := range w.Rollout.Next {
		if next != row {
			set[fmt.Sprint(w.input(row), " ", w.Rollout.Rewards[row], " ", w.input(next))] = true
		}
	}
}
