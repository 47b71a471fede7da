package algotest

import (
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/envs"
)

// Catch is a game of pixels. A ball falls down a random column of a square
// screen, and a paddle on the last row moves left, stays, or moves right. The
// reward at the end is 1 for a catch and -1 for a miss, so chance scores 2/Side - 1.
type Catch struct {
	// Side is that of the screen, and Stack how many screens an observation has.
	Side, Stack  int
	ChannelsLast bool
	// WithValues puts the image between the ball's row and the paddle's column.
	WithValues bool
}

// Open returns n copies of the game, which offer snapshots.
func (c Catch) Open(t testing.TB, n int) envs.Vector {
	t.Helper()
	copies := make([]envs.Env, n)
	for i := range copies {
		copies[i] = &catchEnv{game: c, Screens: make([]byte, c.Stack*c.Side*c.Side), pixels: make([]byte, c.Stack*c.Side*c.Side)}
	}
	return newVector(t, copies)
}

// catchEnv's exported fields are its snapshot.
type catchEnv struct {
	Row, Column, Paddle int
	Screens             []byte
	Rand                envs.Rand

	game   Catch
	pixels []byte
	values [2]float64
}

func (e *catchEnv) Spec() envs.Spec {
	g := e.game
	space := envs.Image(g.Stack, g.Side, g.Side)
	if g.ChannelsLast {
		space = envs.Image(g.Side, g.Side, g.Stack)
	}
	if place := envs.Box([]float64{0}, []float64{float64(g.Side)}); g.WithValues {
		space = envs.Tuple(place, space, place)
	}
	return envs.Spec{ID: "Catch", Observation: space, Action: envs.Discrete(3)}
}

func (e *catchEnv) Seed(seed uint64) { e.Rand.Seed(seed) }

func (e *catchEnv) Reset() (envs.Observation, error) {
	e.Row, e.Column, e.Paddle = 0, int(e.Rand.Uniform(0, float64(e.game.Side))), e.game.Side/2
	clear(e.Screens)
	return e.observe(), nil
}

func (e *catchEnv) Step(action []float64) (step envs.Step, err error) {
	e.Row, e.Paddle = e.Row+1, min(max(e.Paddle+int(action[0])-1, 0), e.game.Side-1)
	if step.Terminated = e.Row == e.game.Side-1; step.Terminated {
		step.Reward = map[bool]float64{true: 1, false: -1}[e.Paddle == e.Column]
	}
	step.Observation = e.observe()
	return step, nil
}

func (e *catchEnv) observe() envs.Observation {
	side := e.game.Side
	screen := e.Screens[copy(e.Screens, e.Screens[side*side:]):]
	clear(screen)
	screen[(side-1)*side+e.Paddle], screen[e.Row*side+e.Column] = 201, 255
	for i, pixel := range e.Screens {
		if e.game.ChannelsLast {
			i = i%len(screen)*e.game.Stack + i/len(screen)
		}
		e.pixels[i] = pixel
	}
	obs := envs.Observation{Pixels: e.pixels}
	if e.values = [2]float64{float64(e.Row), float64(e.Paddle)}; e.game.WithValues {
		obs.Values = e.values[:]
	}
	return obs
}

func (e *catchEnv) Snapshot() ([]byte, error)     { return msgpack.Marshal(e) }
func (e *catchEnv) Restore(snapshot []byte) error { return msgpack.Unmarshal(snapshot, e) }
