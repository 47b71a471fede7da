package envs

import (
	"maps"
	"math/rand/v2"
	"sync"
)

// Player chooses the actions of agents in a game. The action must stay valid until its next call.
type Player func(turn Turn) ([]float64, error)

// Turn is what a [Player] knows when an agent must act. It is valid only during the call.
type Turn struct {
	// AgentStep has the agent's Name and Observation. First marks its first turn in an episode.
	AgentStep
	// Spec is the game as this agent sees it (see [Spec.ForAgent]).
	Spec *Spec
	// Game is the number of the game's copy in its vector.
	Game int
	// Rand is the stream to draw from, which makes a match repeatable.
	Rand *rand.Rand
}

var opponents = struct {
	sync.RWMutex
	players map[string]Player
}{players: map[string]Player{}}

// RegisterOpponent gives a player a name, by which an evaluation can play against it. It replaces any earlier one of that name.
func RegisterOpponent(name string, player Player) {
	opponents.Lock()
	defer opponents.Unlock()
	opponents.players[name] = player
}

// Opponents returns the registered opponents, by name.
func Opponents() map[string]Player {
	opponents.RLock()
	defer opponents.RUnlock()
	return maps.Clone(opponents.players)
}
