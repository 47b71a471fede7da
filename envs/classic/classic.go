// Package classic holds native twins of Gymnasium's classic-control envs.
// Importing it registers them with package envs:
//
//	CartPole-v0, CartPole-v1   sutton_barto_reward=false
//	Acrobot-v1
//	MountainCar-v0             goal_velocity=0
//	MountainCarContinuous-v0   goal_velocity=0
//	Pendulum-v1                g=10
//
// Given the same seed and actions they follow Gymnasium on NumPy 2, its
// roundings included. Each is an [envs.Snapshotter] and an [envs.Drawer].
//
// One more has no twin in Gymnasium. It is an [envs.GoalEnv], for trying hindsight:
//
//	BitFlipping-v0             n_bits=15
//
// CartPole and both MountainCar envs match Gymnasium 1.4 with NumPy 2.4 in every bit. Pendulum and Acrobot match on
// 99% of steps, and otherwise differ in the last bit of a float32. With GYMBRIDGE_TEST_PYTHON set, this measures it:
//
//	go test ./envs/classic -run SideBySide -v -episodes 90
package classic

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/envs/internal/canvas"
)

func init() {
	envs.Register("CartPole-v0", func(args envs.Args) (envs.Env, error) { return newCartPole(args, 200, 195) })
	envs.Register("CartPole-v1", func(args envs.Args) (envs.Env, error) { return newCartPole(args, 500, 475) })
	envs.Register("Acrobot-v1", newAcrobot)
	envs.Register("MountainCar-v0", newMountainCar)
	envs.Register("MountainCarContinuous-v0", newContinuousCar)
	envs.Register("Pendulum-v1", newPendulum)
	envs.Register("BitFlipping-v0", newBitFlipping)
}

// physics is what tells one task from another. S is its state: a struct of
// exported fields of fixed size, which encoding/binary can save.
type physics[S any] interface {
	start(random *envs.Rand) S
	advance(s *S, action float64) (reward float64, terminated bool)
	observe(values []float64, s *S)
	draw(s *S) *canvas.Canvas
}

// env makes an [envs.Env] of a physics.
type env[S any] struct {
	physics physics[S]
	state   S
	choices float64 // of a Discrete action, and 0 for a force
	random  envs.Rand
	values  []float64
	spec    *envs.Spec // It lies apart, so that the copies of a vector take little cache.
}

// newEnv reads args into targets, which may point into p.
func newEnv[S any](p physics[S], spec envs.Spec, args envs.Args, targets map[string]any) (envs.Env, error) {
	if err := args.Read(targets); err != nil {
		return nil, err
	}
	e := &env[S]{physics: p, spec: &spec, values: make([]float64, spec.Observation.Size())}
	if spec.Action.Kind == envs.KindDiscrete {
		e.choices = float64(spec.Action.Choices(0))
	}
	return e, nil
}

func (e *env[S]) Spec() envs.Spec  { return *e.spec }
func (e *env[S]) Seed(seed uint64) { e.random.Seed(seed) }

func (e *env[S]) Reset() (envs.Observation, error) {
	e.state = e.physics.start(&e.random)
	return envs.Observation{Values: e.observe(e.values)}, nil
}

func (e *env[S]) Step(action []float64) (envs.Step, error) {
	if len(action) != 1 || !e.accepts(action[0]) {
		return envs.Step{}, fmt.Errorf("the action %v is not in %v", action, e.spec.Action)
	}
	reward, terminated := e.physics.advance(&e.state, single(action[0]))
	return envs.Step{Observation: envs.Observation{Values: e.observe(e.values)}, Reward: reward, Terminated: terminated}, nil
}

// StepCopies is how a vector steps many copies at once. Its short loops let the
// processor overlap the copies' divisions, and it copies no observation.
func (*env[S]) StepCopies(copies []envs.Env, actions []float64, skip []bool, results []envs.Result) bool {
	for i, c := range copies {
		if e, ok := c.(*env[S]); !ok || !e.accepts(actions[i]) {
			return false
		}
	}
	for i, c := range copies {
		if e, r := c.(*env[S]), &results[i]; !skip[i] {
			r.Reward, r.Terminated = e.physics.advance(&e.state, single(actions[i]))
			r.Truncated = false
		}
	}
	for i, c := range copies {
		e, obs := c.(*env[S]), &results[i].Observation
		obs.Values = e.observe(slices.Grow(obs.Values[:0], len(e.values))[:len(e.values)])
	}
	return true
}

// accepts lets a force pass its bounds, since the physics clips it.
func (e *env[S]) accepts(a float64) bool {
	return e.choices == 0 || a >= 0 && a < e.choices && a == float64(int(a))
}

func (e *env[S]) observe(values []float64) []float64 {
	e.physics.observe(values, &e.state)
	for i, x := range values {
		values[i] = single(x)
	}
	return values
}

func (e *env[S]) Snapshot() ([]byte, error) {
	state, stateErr := binary.Append(nil, binary.LittleEndian, e.state)
	random, randomErr := e.random.MarshalBinary()
	return slices.Concat(state, random), errors.Join(stateErr, randomErr)
}

func (e *env[S]) Restore(snapshot []byte) error {
	var state S
	n, err := binary.Decode(snapshot, binary.LittleEndian, &state)
	if err == nil {
		err = e.random.UnmarshalBinary(snapshot[n:])
	}
	if err != nil {
		return fmt.Errorf("the snapshot is damaged, or of another env: %w", err)
	}
	e.state = state
	return nil
}

// symmetricBox returns the space from -high to high.
func symmetricBox(high ...float64) envs.Space {
	low := make([]float64, len(high))
	for i, x := range high {
		low[i] = -x
	}
	return envs.Box(low, high)
}
