package games

import (
	"encoding/binary"
	"image"
	"math/bits"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/internal/canvas"
)

// rules are those of a game that the first player with a line of pieces wins. Cells are numbered row by row, from the top.
type rules struct {
	rows, columns int
	// gravity means that a move is a column, in which the piece falls. Otherwise it is a cell.
	gravity bool
	players [2]string
	fps     float64
	// lines has, for each cell, the winning lines through it.
	lines [][]uint64
}

var (
	connectFour = rules{rows: 6, columns: 7, gravity: true, players: [2]string{"player_0", "player_1"}, fps: 2}.withLines(4)
	ticTacToe   = rules{rows: 3, columns: 3, players: [2]string{"player_1", "player_2"}, fps: 1}.withLines(3)
)

func (r rules) withLines(length int) *rules {
	r.lines = make([][]uint64, r.cells())
	for start := range r.cells() {
		for _, direction := range [][2]int{{0, 1}, {1, 0}, {1, 1}, {1, -1}} {
			var line uint64
			for i := range length {
				row, column := start/r.columns+i*direction[0], start%r.columns+i*direction[1]
				if row < r.rows && column >= 0 && column < r.columns {
					line |= 1 << (row*r.columns + column)
				}
			}
			for cell := range r.cells() {
				if line>>cell&1 == 1 && bits.OnesCount64(line) == length {
					r.lines[cell] = append(r.lines[cell], line)
				}
			}
		}
	}
	return &r
}

func (r *rules) cells() int { return r.rows * r.columns }

func (r *rules) moves() int {
	if r.gravity {
		return r.columns
	}
	return r.cells()
}

// position has a bit for each piece of the player to move, and of the other.
type position struct{ Mover, Other uint64 }

func (p position) free(cell int) bool { return (p.Mover|p.Other)>>cell&1 == 0 }
func (p position) pieces() int        { return bits.OnesCount64(p.Mover | p.Other) }

// play returns the position after a legal move, and whether the move wins. A move is legal if the cell of its number is free.
func (r *rules) play(p position, move int) (next position, wins bool) {
	cell := move
	for r.gravity && cell+r.columns < r.cells() && p.free(cell+r.columns) {
		cell += r.columns
	}
	next = position{Mover: p.Other, Other: p.Mover | 1<<cell}
	for _, line := range r.lines[cell] {
		if next.Other&line == line {
			return next, true
		}
	}
	return next, false
}

func (r *rules) agent(player int) envs.Agent {
	flags := func(shape ...int) envs.Space {
		space := envs.Box([]float64{0}, []float64{1}, shape...)
		space.DType = "int8"
		return space
	}
	return envs.Agent{
		Name: r.players[player], Action: envs.Discrete(r.moves()),
		Observation: envs.Dict(map[string]envs.Space{"action_mask": flags(r.moves()), "observation": flags(r.rows, r.columns, 2)}),
	}
}

// observe writes what the player who has the pieces p.Mover sees: the legal moves, and then a pair of flags for each cell.
func (r *rules) observe(obs envs.Observation, p position) {
	clear(obs.Values)
	for move := range obs.Mask {
		if obs.Mask[move] = p.free(move); obs.Mask[move] {
			obs.Values[move] = 1
		}
	}
	for plane, pieces := range [2]uint64{p.Mover, p.Other} {
		for ; pieces != 0; pieces &= pieces - 1 {
			obs.Values[len(obs.Mask)+2*bits.TrailingZeros64(pieces)+plane] = 1
		}
	}
}

func (r *rules) newObservation() envs.Observation {
	return envs.Observation{Values: make([]float64, r.moves()+2*r.cells()), Mask: make([]bool, r.moves())}
}

// board is an [envs.TurnBased] game of some rules.
type board struct {
	*rules
	position
	obs envs.Observation
}

func (r *rules) newGame(args envs.Args) (envs.Game, error) {
	if err := args.Read(nil); err != nil {
		return nil, err
	}
	return &board{rules: r, obs: r.newObservation()}, nil
}

func (b *board) Spec() envs.Spec {
	return envs.Spec{Agents: []envs.Agent{b.agent(0), b.agent(1)}, RenderFPS: b.fps}
}

func (*board) Seed(uint64) {}
func (b *board) Turn() int { return b.pieces() % 2 }

func (b *board) Reset() error {
	b.position = position{}
	return nil
}

// seenBy returns the position with the player's pieces as the mover's.
func (b *board) seenBy(player int) position {
	if player == b.Turn() {
		return b.position
	}
	return position{Mover: b.Other, Other: b.Mover}
}

func (b *board) Observe(player int) envs.Observation {
	b.observe(b.obs, b.seenBy(player))
	return b.obs
}

func (b *board) Move(action []float64, outcomes []envs.Outcome) error {
	move, err := choice(action, b.moves())
	if err != nil {
		return err
	}
	mover, other := &outcomes[b.Turn()], &outcomes[1-b.Turn()]
	if !b.free(move) { // PettingZoo ends the game, and gives the other player nothing.
		*other = envs.Outcome{Terminated: true, Truncated: true}
		*mover = envs.Outcome{Reward: -1, Terminated: true, Truncated: true}
		return nil
	}
	var won bool
	if b.position, won = b.play(b.position, move); won {
		mover.Reward, other.Reward = 1, -1
	}
	over := won || b.pieces() == b.cells()
	mover.Terminated, other.Terminated = over, over
	return nil
}

func (b *board) Snapshot() ([]byte, error) {
	return binary.Append(nil, binary.LittleEndian, b.position)
}

func (b *board) Restore(snapshot []byte) error {
	var p position
	if n, err := binary.Decode(snapshot, binary.LittleEndian, &p); err != nil || n != len(snapshot) || (p.Mover|p.Other)>>b.cells() != 0 {
		return errDamaged
	}
	b.position = p
	return nil
}

func (b *board) Draw() image.Image {
	width, height := float64(b.columns), float64(b.rows)
	side := 420 / b.columns
	c := canvas.New(side*b.columns, side*b.rows, complex(width-1, 1-height)/2, width)
	first := b.seenBy(0)
	for cell := range b.cells() {
		row, column := cell/b.columns, cell%b.columns
		if !b.gravity { // PettingZoo draws tic-tac-toe column by column.
			row, column = column, row
		}
		fill := canvas.Ground
		if first.Mover>>cell&1 == 1 {
			fill = canvas.Orange
		} else if !first.free(cell) {
			fill = canvas.Blue
		}
		c.Disc(fill, complex(float64(column), -float64(row)), 0.42)
	}
	return c.Picture
}
