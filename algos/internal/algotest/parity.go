package algotest

import (
	"embed"
	"encoding/json"
	"io/fs"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
)

//go:embed testdata/parity*.json
var parityFiles embed.FS

type parityFile struct {
	Tapes map[string][][]tapeStep
	Cases []*Case
}

// Case is an update as testdata/make_parity.py has computed it with PyTorch.
type Case struct {
	Algo, Tape, Settings string
	// Start and Weights are the parameters before and after, by their names in the State.
	Start, Weights map[string][]float32
	// Orders are the shuffles of a rollout, and Batches the samples of a replay.
	Orders  [][]int
	Batches []Sample
	// Gradients are those of the last step, before clipping.
	Gradients Gradients
	// Metrics go by the last part of their names.
	Metrics map[string][]float32

	tape [][]tapeStep
}

// Gradients maps a network's name to its gradient.
type Gradients map[string][]float32

// Sample is the randomness of one update from a replay.
type Sample struct {
	Rows      []int
	Noise     []float32
	NextNoise []float32 `json:"next_noise"`
}

// Parity checks each of a learner's cases. Update gets a learner L with the
// starting weights, on envs that play the case's tape, and on $GYMBRIDGE_TEST_DEVICE.
func Parity[L algos.Learner](t *testing.T, algo string, maker Maker, update func(*testing.T, L, *Case) (*algos.Report, Gradients)) {
	var file parityFile
	paths, _ := fs.Glob(parityFiles, "testdata/*.json")
	for _, path := range paths {
		text, _ := parityFiles.ReadFile(path)
		part := parityFile{Tapes: file.Tapes}
		Must(t, json.Unmarshal(text, &part))
		file = parityFile{part.Tapes, append(file.Cases, part.Cases...)}
	}
	cases := slices.DeleteFunc(file.Cases, func(c *Case) bool { return c.Algo != algo })
	if len(cases) == 0 {
		t.Fatalf("no cases for %s", algo)
	}
	for _, c := range cases {
		t.Run(c.Tape+" "+c.Settings, func(t *testing.T) {
			c.tape = file.Tapes[c.Tape]
			l := maker.New(t, openTape(t, c.Tape, c.tape), "net_arch=[5,4] "+c.Settings, algos.Options{Steps: 1, Threads: 1, Device: os.Getenv("GYMBRIDGE_TEST_DEVICE")})
			for name, weights := range c.Start {
				copy(l.State()[name].([]float32), weights)
			}
			report, gradients := update(t, l.(L), c)
			c.check(t, report, gradients, l.State())
		})
	}
}

func (c *Case) check(t *testing.T, report *algos.Report, gradients Gradients, state algos.State) {
	metrics := map[string][]float32{}
	for _, m := range report.Metrics {
		metrics[path.Base(m.Name)] = append(metrics[path.Base(m.Name)], float32(m.Value))
	}
	for name, want := range c.Metrics {
		checkClose(t, "metric "+name, metrics[name], want, 1e-5)
	}
	for name, want := range c.Gradients {
		checkClose(t, "gradient "+name, gradients[name], want, 1e-5)
	}
	for name, want := range c.Weights {
		checkClose(t, "weights "+name, state[name].([]float32), want, 1e-5)
	}
}

// checkClose allows tolerance times the largest wanted value, or times 1 if that is more.
func checkClose(t testing.TB, name string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s has %d values, want %d", name, len(got), len(want))
		return
	}
	scale := 1.0
	for _, x := range want {
		scale = max(scale, math.Abs(float64(x)))
	}
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance*scale) {
			t.Errorf("%s[%d] = %g, want %g", name, i, got[i], want[i])
			return
		}
	}
}

// Play yields the tape's steps as the collector takes them.
func (c *Case) Play(t testing.TB, collector *algos.Collector) iter.Seq[*algos.Transition] {
	return func(yield func(*algos.Transition) bool) {
		for step := range c.tape[0] {
			transition, err := collector.Step(t.Context(), func(actions, _ []float32, _ []bool, _ *rand.Rand) {
				c.appendActions(actions[:0], step)
			})
			if Must(t, err); !yield(transition) {
				return
			}
		}
	}
}

func (c *Case) appendActions(dst []float32, step int) []float32 {
	for _, steps := range c.tape {
		dst = append(dst, steps[step].Action...)
	}
	return dst
}

// NoLearning is an algorithm that leaves the loop's rollout or batch alone.
type NoLearning struct{}

// Learn implements [algos.Algorithm].
func (NoLearning) Learn() error { return nil }

// Collect fills the loop's rollout from the tape, and rigs the shuffles that follow.
func (c *Case) Collect(t testing.TB, loop *algos.OnPolicy, s *algos.RolloutSettings) {
	s.NSteps = len(c.tape[0])
	_, err := loop.Iterate(t.Context(), nil, NoLearning{})
	Must(t, err)
	rollout := &loop.Rollout
	rollout.Actions = rollout.Actions[:0]
	for step := range c.tape[0] {
		rollout.Actions = c.appendActions(rollout.Actions, step)
	}
	var dice loadedDice
	for _, order := range c.Orders {
		dice.shuffle(order)
	}
	loop.Rand = rand.New(&dice)
}

// Replay stores the tape, and yields the case's samples of it.
func (c *Case) Replay(t testing.TB, collector *algos.Collector, s algos.OffPolicySettings) iter.Seq2[*algos.Batch, Sample] {
	return func(yield func(*algos.Batch, Sample) bool) {
		replay, err := algos.NewReplay(collector, 100)
		Must(t, err)
		for transition := range c.Play(t, collector) {
			Must(t, replay.Add(transition))
		}
		var batch algos.Batch
		for _, sample := range c.Batches {
			var dice loadedDice
			for _, row := range sample.Rows {
				dice.roll(row, replay.Len())
			}
			collector.Rand = rand.New(&dice)
			if Must(t, replay.Sample(&batch, len(sample.Rows), s.NSteps, s.Gamma)); !yield(&batch, sample) {
				return
			}
		}
	}
}

// loadedDice is a source of randomness whose draws are planned.
type loadedDice []uint64

func (d *loadedDice) Uint64() (next uint64) {
	next, *d = (*d)[0], (*d)[1:]
	return next
}

// roll plans that IntN(n) gives i. It reads the low bits if n is a power of
// two, and else the high ones.
func (d *loadedDice) roll(i, n int) {
	*d = append(*d, uint64((float64(i)+0.5)/float64(n)*(1<<32))<<32|uint64(i))
}

// shuffle plans that an inside-out Fisher-Yates shuffle gives order.
func (d *loadedDice) shuffle(order []int) {
	if last := len(order) - 1; last >= 0 {
		at, before := slices.Index(order, last), slices.Clone(order)
		before[at] = order[last]
		d.shuffle(before[:last])
		d.roll(at, last+1)
	}
}

type tapeStep struct {
	Obs, Next             []float64
	Mask                  []bool
	NextMask              []bool `json:"next_mask"`
	Action                []float32
	Reward                float64
	Terminated, Truncated bool
}

// tapeEnv plays its steps, whatever the actions.
type tapeEnv struct {
	action envs.Space
	steps  []tapeStep
}

func openTape(t testing.TB, name string, tape [][]tapeStep) envs.Vector {
	actions := map[string]envs.Space{
		"masked": envs.Discrete(3), "multi": envs.MultiDiscrete(2, 3), "box": envs.Box([]float64{-1}, []float64{1}, 2),
	}
	var copies []envs.Env
	for _, steps := range tape {
		copies = append(copies, &tapeEnv{actions[name], steps})
	}
	return newVector(t, copies)
}

func (e *tapeEnv) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Box([]float64{-2}, []float64{2}, 3), Action: e.action}
}

func (e *tapeEnv) Seed(uint64) {}

func (e *tapeEnv) Reset() (envs.Observation, error) {
	return envs.Observation{Values: e.steps[0].Obs, Mask: e.steps[0].Mask}, nil
}

func (e *tapeEnv) Step([]float64) (envs.Step, error) {
	s := e.steps[0]
	e.steps = e.steps[1:]
	next := envs.Observation{Values: s.Next, Mask: s.NextMask}
	return envs.Step{Observation: next, Reward: s.Reward, Terminated: s.Terminated, Truncated: s.Truncated}, nil
}
