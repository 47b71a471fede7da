package typed

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/structs"
)

// Game is like [envs.Game], with observations of type O.
type Game[O any] interface {
	Seed(seed uint64)
	Reset() error
	Observe(agent int) O
}

// Simultaneous is like [envs.Simultaneous]. The action of an agent that is not in the game is the zero A.
type Simultaneous[O, A any] interface {
	Game[O]
	Step(actions []A, outcomes []envs.Outcome) error
}

// TurnBased is like [envs.TurnBased].
type TurnBased[O, A any] interface {
	Game[O]
	Turn() int
	Move(action A, outcomes []envs.Outcome) error
}

// WrapSimultaneous is [Wrap] for a game. The spec must name the Agents, and may leave out their spaces.
// A vector finds the optional methods of the game inside, such as those of an [envs.Snapshotter].
func WrapSimultaneous[O, A any](game Simultaneous[O, A], spec envs.Spec) (envs.Game, error) {
	w, err := wrapGame[O, A](game, spec)
	if err != nil {
		return nil, err
	}
	return &simultaneous[O, A]{w, game}, nil
}

// WrapTurnBased is like [WrapSimultaneous], for a turn-based game.
func WrapTurnBased[O, A any](game TurnBased[O, A], spec envs.Spec) (envs.Game, error) {
	w, err := wrapGame[O, A](game, spec)
	if err != nil {
		return nil, err
	}
	return &turnBased[O, A]{w, game}, nil
}

type gameWrapper[O, A any] struct {
	Game[O]
	spec envs.Spec
	// These have an entry for each agent.
	codecs  []*structs.Codec[O, A]
	flat    []envs.Observation
	actions []A

	observation O // The codec takes a pointer, which would move a local variable to the heap.
}

func wrapGame[O, A any](game Game[O], spec envs.Spec) (*gameWrapper[O, A], error) {
	spec.Agents = slices.Clone(spec.Agents)
	w := &gameWrapper[O, A]{Game: game, spec: spec, actions: make([]A, len(spec.Agents))}
	for i := range spec.Agents {
		agent := &spec.Agents[i]
		codec, err := structs.New[O, A](agent.Observation, agent.Action)
		if err != nil {
			return nil, fmt.Errorf("agent %s: %w", agent.Name, err)
		}
		agent.Observation, agent.Action = codec.Observation, codec.Action
		w.codecs, w.flat = append(w.codecs, codec), append(w.flat, codec.NewObservation())
	}
	return w, nil
}

func (w *gameWrapper[O, A]) Spec() envs.Spec { return w.spec }

func (w *gameWrapper[O, A]) Observe(agent int) envs.Observation {
	w.observation = w.Game.Observe(agent)
	w.codecs[agent].Encode(w.flat[agent], &w.observation)
	return w.flat[agent]
}

// TypedEnv lets a vector find the optional methods of the game inside.
func (w *gameWrapper[O, A]) TypedEnv() any { return w.Game }

type simultaneous[O, A any] struct {
	*gameWrapper[O, A]
	game Simultaneous[O, A]
}

func (s *simultaneous[O, A]) Step(actions [][]float64, outcomes []envs.Outcome) error {
	for agent, action := range actions {
		if action == nil {
			clear(s.actions[agent:][:1])
		} else if err := s.codecs[agent].Decode(&s.actions[agent], action); err != nil {
			return fmt.Errorf("agent %s: %w", s.spec.Agents[agent].Name, err)
		}
	}
	return s.game.Step(s.actions, outcomes)
}

type turnBased[O, A any] struct {
	*gameWrapper[O, A]
	game TurnBased[O, A]
}

func (t *turnBased[O, A]) Turn() int { return t.game.Turn() }

func (t *turnBased[O, A]) Move(action []float64, outcomes []envs.Outcome) error {
	agent := t.game.Turn()
	if err := t.codecs[agent].Decode(&t.actions[agent], action); err != nil {
		return err
	}
	return t.game.Move(t.actions[agent], outcomes)
}
