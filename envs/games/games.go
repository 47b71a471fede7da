// Package games provides Go implementations of games from PettingZoo and mpe2. Importing it
// registers them with package envs, under the names that open the Python originals:
//
//	pettingzoo.classic.connect_four_v3:env
//	pettingzoo.classic.tictactoe_v3:env
//	mpe2.simple_spread_v4:parallel_env             N=3, local_ratio=0.5, terminate_on_success=false
//	mpe2.simple_reference_v3:parallel_env          local_ratio=0.5
//	mpe2.simple_speaker_listener_v4:parallel_env
//
// They also have their ids in PettingZoo's registry, such as classic/connect_four-v3 and mpe/simple_spread-v4.
// The last three also take max_cycles=25 and continuous_actions=false. Given the same seed
// and actions, each game matches its original. Each is an [envs.Snapshotter] and an [envs.Drawer].
//
// The match with PettingZoo 1.28 and mpe2 1.2.0 is exact on amd64, with rewards compared as float32. This checks it:
//
//	go test -tags full -run Twins ./envs/games
//
// The package also registers opponents for the board games, native or not:
// "two-ply" and "four-ply" search, and "perfect" play of tic-tac-toe.
package games

import (
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/envs"
)

func init() {
	register := func(factory envs.GameFactory, name, id string) {
		envs.RegisterGame(name, factory)
		envs.RegisterGame(id, factory)
	}
	register(connectFour.newGame, "pettingzoo.classic.connect_four_v3:env", "classic/connect_four-v3")
	register(ticTacToe.newGame, "pettingzoo.classic.tictactoe_v3:env", "classic/tictactoe-v3")
	register(newSpread, "mpe2.simple_spread_v4:parallel_env", "mpe/simple_spread-v4")
	register(newReference, "mpe2.simple_reference_v3:parallel_env", "mpe/simple_reference-v3")
	register(newSpeakerListener, "mpe2.simple_speaker_listener_v4:parallel_env", "mpe/simple_speaker_listener-v4")

	envs.RegisterOpponent("two-ply", Search(2))
	envs.RegisterOpponent("four-ply", Search(4))
	envs.RegisterOpponent("perfect", perfect)
}

var errDamaged = errors.New("the snapshot is damaged, or of another game")

// choice returns a Discrete action, if it is one of n.
func choice(action []float64, n int) (int, error) {
	if len(action) != 1 || !(action[0] >= 0 && action[0] < float64(n)) || action[0] != float64(int(action[0])) {
		return 0, fmt.Errorf("the action %v is not in Discrete(%d)", action, n)
	}
	return int(action[0]), nil
}
