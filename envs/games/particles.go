package games

import (
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/internal/canvas"
)

// The physics of the particle world.
const (
	timeStep, damping, thrust   = 0.1, 0.25, 5
	contactForce, contactMargin = 100, 1e-3
	directions                  = 5 // stay, left, right, down and up
)

// vector is a point or a direction in the plane. The conversions in its methods forbid a fused multiply-add.
type vector struct{ X, Y float64 }

func (a vector) plus(b vector) vector   { return vector{a.X + b.X, a.Y + b.Y} }
func (a vector) minus(b vector) vector  { return vector{a.X - b.X, a.Y - b.Y} }
func (a vector) times(k float64) vector { return vector{float64(a.X * k), float64(a.Y * k)} }
func (a vector) square() float64        { return float64(a.X*a.X) + float64(a.Y*a.Y) }
func (a vector) length() float64        { return math.Sqrt(a.square()) }

func (a vector) appendTo(values []float64) []float64 { return append(values, a.X, a.Y) }

// particle is an agent of the world.
type particle struct {
	name          string
	moves, speaks bool
}

// scenario is what tells one task in the particle world from another.
type scenario struct {
	agents []particle
	// words is the length of a message, and goals the number of landmarks that are drawn as goals.
	landmarks, words, goals int
	radius                  float64
	collides                bool
	// observe appends what an agent sees.
	observe func(w *world, values []float64, agent int) []float64
	// judge sets the rewards, and Terminated if the task is done.
	judge func(w *world, outcomes []envs.Outcome)
}

// world is an [envs.Simultaneous] game of a scenario.
type world struct {
	scenario
	worldState
	cycles     int
	continuous bool

	random envs.Rand
	forces []vector
	// seen has the agents' observations end to end, which is also the global state. Each begins at its offset.
	seen    []float64
	offsets []int
}

type worldState struct {
	Steps                   int
	Places, Speeds, Targets []vector // Targets are the landmarks.
	Messages                []float64
	Goals                   []int
	// Spare is the unused half of the latest random number, which NumPy keeps for its next small integer.
	Spare    uint32
	HasSpare bool
	Random   []byte // only in a snapshot
}

// newWorld reads the arguments that all scenarios have, and those of one. It then calls build.
func newWorld(args envs.Args, targets map[string]any, build func() (scenario, error)) (_ envs.Game, err error) {
	w := &world{cycles: 25}
	targets["max_cycles"], targets["continuous_actions"] = &w.cycles, &w.continuous
	if err := args.Read(targets); err != nil {
		return nil, err
	}
	if w.scenario, err = build(); err != nil {
		return nil, err
	}
	n := len(w.agents)
	w.Places, w.Speeds, w.forces, w.Targets = make([]vector, n), make([]vector, n), make([]vector, n), make([]vector, w.landmarks)
	w.Messages, w.Goals, w.offsets = make([]float64, n*w.words), make([]int, w.goals), make([]int, n+1)
	w.look()
	return w, nil
}

func (w *world) Spec() envs.Spec {
	unbounded := func(n int) envs.Space { return envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)}, n) }
	spec := envs.Spec{State: new(unbounded(len(w.seen))), RenderFPS: 10}
	for i, p := range w.agents {
		moves, words := w.actionSizes(p)
		action := envs.Discrete(max(moves, 1) * max(words, 1))
		if w.continuous {
			action = envs.Box([]float64{0}, []float64{1}, moves+words)
		}
		spec.Agents = append(spec.Agents, envs.Agent{Name: p.name, Observation: unbounded(w.offsets[i+1] - w.offsets[i]), Action: action})
	}
	return spec
}

func (w *world) actionSizes(p particle) (moves, words int) {
	if p.moves {
		moves = directions
	}
	if p.speaks {
		words = w.words
	}
	return moves, words
}

func (w *world) Seed(seed uint64) {
	w.random.Seed(seed)
	w.HasSpare = false
}

// integer returns the number below n that NumPy's integers would, by Lemire's method.
func (w *world) integer(n uint32) int {
	for {
		half := w.Spare
		if w.HasSpare = !w.HasSpare; w.HasSpare {
			whole := w.random.Uint64()
			half, w.Spare = uint32(whole), uint32(whole>>32)
		}
		if product := uint64(half) * uint64(n); uint32(product) >= -n%n {
			return int(product >> 32)
		}
	}
}

func (w *world) Reset() error {
	for i := range w.Goals {
		w.Goals[i] = w.integer(uint32(w.landmarks))
	}
	for _, places := range [][]vector{w.Places, w.Targets} {
		for i := range places {
			places[i] = vector{w.random.Uniform(-1, 1), w.random.Uniform(-1, 1)}
		}
	}
	clear(w.Speeds)
	clear(w.Messages)
	w.Steps = 0
	w.look()
	return nil
}

func (w *world) Step(actions [][]float64, outcomes []envs.Outcome) error {
	for i, action := range actions {
		if err := w.apply(i, action); err != nil {
			return fmt.Errorf("%s: %w", w.agents[i].name, err)
		}
	}
	if w.collides {
		w.collide()
	}
	for i, force := range w.forces {
		w.Places[i] = w.Places[i].plus(w.Speeds[i].times(timeStep))
		w.Speeds[i] = w.Speeds[i].times(1 - damping).plus(force.times(timeStep))
	}
	w.Steps++
	w.judge(w, outcomes)
	for i := range outcomes {
		outcomes[i].Truncated = w.Steps >= w.cycles && !outcomes[i].Terminated
	}
	w.look()
	return nil
}

// apply sets an agent's force and message. A discrete action is a direction, plus a word times the number of directions.
func (w *world) apply(agent int, action []float64) error {
	moves, words := w.actionSizes(w.agents[agent])
	var push [directions]float32
	message := w.message(agent)[:words]
	if w.continuous {
		if len(action) != moves+words || slices.ContainsFunc(action, math.IsNaN) {
			return fmt.Errorf("the action %v is not %d numbers", action, moves+words)
		}
		for i, x := range action {
			if clipped := float32(min(max(x, 0), 1)); i < moves {
				push[i] = clipped
			} else {
				message[i-moves] = float64(clipped)
			}
		}
	} else {
		moves = max(moves, 1)
		chosen, err := choice(action, moves*max(words, 1))
		if err != nil {
			return err
		}
		push[chosen%moves] = 1
		if clear(message); words > 0 {
			message[chosen/moves] = 1
		}
	}
	w.forces[agent] = vector{float64(push[2] - push[1]), float64(push[4] - push[3])}.times(thrust)
	return nil
}

// collide adds the forces that push overlapping agents apart.
func (w *world) collide() {
	for a := range w.Places {
		for b := a + 1; b < len(w.Places); b++ {
			apart := w.Places[a].minus(w.Places[b])
			distance := apart.length()
			overlap := (2*w.radius - distance) / contactMargin
			if overlap < -120 { // The force is too small for a float32 to show.
				continue
			}
			depth := (max(overlap, 0) + math.Log1p(math.Exp(-math.Abs(overlap)))) * contactMargin
			force := vector{contactForce * apart.X / distance, contactForce * apart.Y / distance}.times(depth)
			w.forces[a], w.forces[b] = w.forces[a].plus(force), w.forces[b].minus(force)
		}
	}
}

func (w *world) message(agent int) []float64 { return w.Messages[agent*w.words:][:w.words] }

// look brings the observations up to date.
func (w *world) look() {
	w.seen = w.seen[:0]
	for i := range w.agents {
		w.seen = w.observe(w, w.seen, i)
		w.offsets[i+1] = len(w.seen)
	}
	for i, x := range w.seen {
		w.seen[i] = float64(float32(x))
	}
}

func (w *world) Observe(agent int) envs.Observation {
	return envs.Observation{Values: w.seen[w.offsets[agent]:w.offsets[agent+1]]}
}

func (w *world) State() envs.Observation { return envs.Observation{Values: w.seen} }

func (w *world) Snapshot() (_ []byte, err error) {
	state := w.worldState
	if state.Random, err = w.random.MarshalBinary(); err != nil {
		return nil, err
	}
	return json.Marshal(state)
}

func (w *world) Restore(snapshot []byte) error {
	var s worldState
	sizes := func(s *worldState) [5]int {
		return [5]int{len(s.Places), len(s.Speeds), len(s.Targets), len(s.Messages), len(s.Goals)}
	}
	unknown := func(goal int) bool { return goal < 0 || goal >= w.landmarks }
	if json.Unmarshal(snapshot, &s) != nil || sizes(&s) != sizes(&w.worldState) || slices.ContainsFunc(s.Goals, unknown) || w.random.UnmarshalBinary(s.Random) != nil {
		return errDamaged
	}
	w.worldState = s
	w.look()
	return nil
}

// Draw shows an agent in the colour of the landmark that it should reach, if it has one.
func (w *world) Draw() image.Image {
	reach := 1.0
	for _, p := range slices.Concat(w.Places, w.Targets) {
		reach = max(reach, math.Abs(p.X), math.Abs(p.Y))
	}
	c, colors := canvas.New(480, 480, 0, 2*(reach+0.2)), []color.RGBA{canvas.Orange, canvas.Green, canvas.Blue}
	for i, p := range w.Places {
		fill, partner := canvas.Blue, len(w.Places)-1-i
		if partner < w.goals {
			fill = colors[w.Goals[partner]]
		} else if w.goals > 0 {
			fill = canvas.Ground
		}
		c.Disc(fill, complex(p.X, p.Y), w.radius)
	}
	for i, p := range w.Targets {
		if c.Disc(canvas.Ink, complex(p.X, p.Y), 0.045); w.goals > 0 {
			c.Disc(colors[i], complex(p.X, p.Y), 0.03)
		}
	}
	return c.Picture
}
