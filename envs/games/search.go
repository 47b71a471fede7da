package games

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// Search returns a player of Connect Four or tic-tac-toe that looks this many moves ahead, counting
// those of both players. It knows only wins and losses: it prefers a sooner win and a later loss, and
// draws at random among equal moves. With two plies, it takes a win and otherwise avoids a loss on the next move.
func Search(plies int) envs.Player {
	return func(turn envs.Turn) ([]float64, error) {
		r, p, err := read(turn)
		if err != nil {
			return nil, err
		}
		var best []int
		bestValue := -r.cells() - 1
		for move := range r.moves() {
			if !p.free(move) {
				continue
			}
			// The window keeps the value exact if the move ties with the best so far.
			switch value := r.value(p, move, max(plies, 1), bestValue-1, r.cells()+1); {
			case value > bestValue:
				best, bestValue = append(best[:0], move), value
			case value == bestValue:
				best = append(best, move)
			}
		}
		if len(best) == 0 {
			return nil, errors.New("the board is full")
		}
		return []float64{float64(best[turn.Rand.IntN(len(best))])}, nil
	}
}

// perfect searches tic-tac-toe to its end.
func perfect(turn envs.Turn) ([]float64, error) {
	if r, _, _ := read(turn); r != ticTacToe {
		return nil, errors.New("it plays only tic-tac-toe")
	}
	return Search(ticTacToe.cells())(turn)
}

// value returns the worth of a move to its player, by negamax with alpha-beta pruning. A win is worth more the fewer pieces it takes.
func (r *rules) value(p position, move, plies, alpha, beta int) int {
	next, wins := r.play(p, move)
	switch {
	case wins:
		return r.cells() - p.pieces()
	case plies == 1 || next.pieces() == r.cells():
		return 0
	}
	for reply := 0; reply < r.moves() && alpha < beta; reply++ {
		if next.free(reply) {
			beta = min(beta, -r.value(next, reply, plies-1, -beta, -alpha))
		}
	}
	return beta
}

// read finds the rules and the position in an observation of a twin or of its original.
func read(turn envs.Turn) (*rules, position, error) {
	for _, leaf := range turn.Spec.Observation.Leaves() {
		for _, r := range []*rules{connectFour, ticTacToe} {
			if leaf.Path != `["observation"]` || leaf.IsImage() || !slices.Equal(leaf.Shape, []int{r.rows, r.columns, 2}) {
				continue
			}
			var p position
			for cell := range r.cells() {
				p.Mover |= uint64(turn.Observation.Values[leaf.Offset+2*cell]) << cell
				p.Other |= uint64(turn.Observation.Values[leaf.Offset+2*cell+1]) << cell
			}
			return r, p, nil
		}
	}
	return nil, position{}, errors.New("it plays only Connect Four and tic-tac-toe, without frame_stack")
}

// TicTacToeLosses plays a deterministic player without memory against every possible sequence of moves,
// from both seats. It returns the games that the player loses, as lists of moves. An illegal move loses.
func TicTacToeLosses(player func(agent string, obs envs.Observation) ([]float64, error)) (losses [][]int, err error) {
	r := ticTacToe
	var explore func(seat int, p position, moves []int) error
	explore = func(seat int, p position, moves []int) error {
		from, to, own := 0, r.moves(), len(moves)%2 == seat
		if own {
			obs := r.newObservation()
			r.observe(obs, p)
			action, err := player(r.players[seat], obs)
			if err == nil {
				from, err = choice(action, r.moves())
			}
			if err != nil {
				return fmt.Errorf("after the moves %v: %w", moves, err)
			}
			to = from + 1
		}
		for move := from; move < to; move++ {
			game := append(slices.Clip(moves), move)
			switch next, wins := r.play(p, move); {
			case own && !p.free(move), !own && p.free(move) && wins:
				losses = append(losses, game)
			case p.free(move) && !wins && len(game) < r.cells():
				if err := explore(seat, next, game); err != nil {
					return err
				}
			}
		}
		return nil
	}
	for seat := 0; seat < len(r.players) && err == nil; seat++ {
		err = explore(seat, position{}, nil)
	}
	return losses, err
}
