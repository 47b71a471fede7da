package classic

import (
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
)

// bitFlipping is the task of Andrychowicz et al. (2017): flip one bit at a time
// until a row of them matches a goal. Chance all but never does, and nothing else pays.
type bitFlipping struct {
	n      int
	random envs.Rand
	values []float64 // achieved_goal, desired_goal and observation
	info   map[string]float64
}

func newBitFlipping(args envs.Args) (envs.Env, error) {
	const mostBits = 1024
	n := 15
	if err := args.Read(map[string]any{"n_bits": &n}); err != nil {
		return nil, err
	}
	if n < 1 || n > mostBits {
		return nil, fmt.Errorf("n_bits is %d; give 1 to %d", n, mostBits)
	}
	return &bitFlipping{n: n, values: make([]float64, 3*n), info: map[string]float64{}}, nil
}

func (e *bitFlipping) Spec() envs.Spec {
	bits := envs.MultiBinary(e.n)
	return envs.Spec{
		Observation: envs.Dict(map[string]envs.Space{"achieved_goal": bits, "desired_goal": bits, "observation": bits}),
		Action:      envs.Discrete(e.n), MaxSteps: e.n, RenderFPS: 4,
	}
}

func (e *bitFlipping) Seed(seed uint64) { e.random.Seed(seed) }
func (e *bitFlipping) bits() []float64  { return e.values[:e.n] }
func (e *bitFlipping) goal() []float64  { return e.values[e.n : 2*e.n] }

func (e *bitFlipping) Reset() (envs.Observation, error) {
	for {
		for i := range 2 * e.n {
			e.values[i] = float64(e.random.Uint64() >> 63)
		}
		if !slices.Equal(e.bits(), e.goal()) {
			return e.observation(), nil
		}
	}
}

func (e *bitFlipping) Step(action []float64) (envs.Step, error) {
	if len(action) != 1 || !(action[0] >= 0 && action[0] < float64(e.n)) || action[0] != float64(int(action[0])) {
		return envs.Step{}, fmt.Errorf("the action %v is not in %v", action, envs.Discrete(e.n))
	}
	bit := &e.values[int(action[0])]
	*bit = 1 - *bit
	reward, reached := e.ComputeReward(e.bits(), e.goal())
	e.info["is_success"] = reward + 1
	return envs.Step{Observation: e.observation(), Reward: reward, Terminated: reached, Info: e.info}, nil
}

func (*bitFlipping) ComputeReward(achieved, desired []float64) (reward float64, terminated bool) {
	if slices.Equal(achieved, desired) {
		return 0, true
	}
	return -1, false
}

func (e *bitFlipping) observation() envs.Observation {
	copy(e.values[2*e.n:], e.bits())
	return envs.Observation{Values: e.values}
}

// Draw shows the bits above the goal, with black for 1.
func (e *bitFlipping) Draw() image.Image {
	side := 2 * max(1, 300/e.n)
	picture := image.NewGray(image.Rect(0, 0, e.n*side, 2*side))
	for i := range picture.Pix {
		x, y := i%picture.Stride, i/picture.Stride
		if picture.Pix[i] = 128; x%side > 0 && y%side > 0 {
			picture.Pix[i] = uint8(255 * (1 - e.values[y/side*e.n+x/side]))
		}
	}
	return picture
}

func (e *bitFlipping) Snapshot() ([]byte, error) {
	snapshot := make([]byte, 2*e.n)
	for i := range snapshot {
		snapshot[i] = byte(e.values[i])
	}
	random, err := e.random.MarshalBinary()
	return append(snapshot, random...), err
}

func (e *bitFlipping) Restore(snapshot []byte) error {
	if len(snapshot) < 2*e.n || slices.Max(snapshot[:2*e.n]) > 1 || e.random.UnmarshalBinary(snapshot[2*e.n:]) != nil {
		return errors.New("the snapshot is damaged, or of another env")
	}
	for i, bit := range snapshot[:2*e.n] {
		e.values[i] = float64(bit)
	}
	return nil
}
