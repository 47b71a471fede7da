package algos_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// counter shows its step count in leaves of every kind, and pays it.
type counter struct{ time int }

func (*counter) Spec() envs.Spec {
	states := envs.Discrete(100_000)
	states.Low, states.High = envs.Bounds{-5}, envs.Bounds{99_994}
	return envs.Spec{Action: envs.Discrete(2), MaxSteps: 9, Observation: envs.Dict(map[string]envs.Space{
		"a": states, "b": envs.Box([]float64{0}, []float64{9}), "c": envs.Image(1, 2), "d": envs.MultiDiscrete(3, 10), "e": envs.MultiBinary(1),
	})}
}

func (*counter) Seed(uint64) {}

func (e *counter) Reset() (envs.Observation, error) {
	e.time = 0
	return counterShows(0), nil
}

func (e *counter) Step([]float64) (envs.Step, error) {
	e.time++
	return envs.Step{Observation: counterShows(e.time), Reward: float64(e.time)}, nil
}

func counterShows(time int) envs.Observation {
	t := float64(time)
	return envs.Observation{Values: []float64{11_111*t - 5, t, float64(time % 3), t, float64(time % 2)}, Pixels: []uint8{uint8(time), 7}}
}

func newCounterReplay(t *testing.T, size int) (*algos.Collector, *algos.Replay) {
	t.Helper()
	return newCounterReplayOn(t, "cpu", size)
}

func newCounterReplayOn(t *testing.T, device string, size int) (*algos.Collector, *algos.Replay) {
	t.Helper()
	env, err := envs.NewVector(new(counter))
	algotest.Must(t, err)
	settings := dqn.Default().Settings
	settings.NetArch, settings.CNN = []int{1}, "none"
	c, err := algos.NewCollector(env, agent.Design{Algo: "dqn", Head: agent.QValues}, settings, algos.Options{Steps: 1, Threads: 1, Device: device})
	algotest.Must(t, err)
	t.Cleanup(c.Close)
	c.KeepOnGPU()
	replay, err := algos.NewReplay(c, size)
	algotest.Must(t, err)
	return c, replay
}

func TestAReplayStoresIndicesAndGivesBackOneHotCodes(t *testing.T) {
	c, replay := newCounterReplay(t, 1_000_000) // as codes, these would take 800 GB
	for range 9 {
		transition, err := c.Step(t.Context(), c.Agent.Choose)
		algotest.Must(t, err)
		algotest.Must(t, replay.Add(transition))
	}
	if got := len(*replay.State()["records"].(*[]float32)); got != 9*(2*5+3) {
		t.Errorf("9 steps take %d floats, want 13 each", got)
	}
	var batch algos.Batch
	want := make([]float32, c.Width())
	for range 10 { // each batch is written over the last
		algotest.Must(t, replay.Sample(&batch, 3, 1, 1))
		for row, reward := range batch.Rewards {
			for later, inputs := range [][]float32{batch.Inputs, batch.NextInputs} {
				time := int(reward) - 1 + later
				if c.Agent.Encode(want, counterShows(time)); !slices.Equal(inputs[row*c.Width():][:c.Width()], want) {
					t.Fatalf("the observation of step %d has changed", time)
				}
			}
		}
	}
}

func TestAReplayNamesTheFieldThatItCannotStore(t *testing.T) {
	nan := float32(math.NaN())
	for want, spoil := range map[string]func(*algos.Transition){
		"Results has 0 values":              func(s *algos.Transition) { s.Results = nil },
		"Streams has 1":                     func(s *algos.Transition) { s.Streams = []int{1} },
		"Times has 0 values":                func(s *algos.Transition) { s.Times = nil },
		"Actions has 2 values; it needs 1":  func(s *algos.Transition) { s.Actions = []float32{0, 0} },
		": Features has 0 values":           func(s *algos.Transition) { s.Features = nil },
		"NextFeatures has 1 values":         func(s *algos.Transition) { s.NextFeatures = []float32{0} },
		"NextMasks has 3 values":            func(s *algos.Transition) { s.NextMasks = make([]bool, 3) },
		"Reward is NaN":                     func(s *algos.Transition) { s.Results[0].Reward = math.NaN() },
		"Reward is 1e+300":                  func(s *algos.Transition) { s.Results[0].Reward = 1e300 },
		"Actions has 2 at 0":                func(s *algos.Transition) { s.Actions[0] = 2 },
		"Actions has 0.5 at 0":              func(s *algos.Transition) { s.Actions[0] = 0.5 },
		"Actions has -1 at 0":               func(s *algos.Transition) { s.Actions[0] = -1 },
		"Actions has NaN":                   func(s *algos.Transition) { s.Actions[0] = nan },
		"of Features has NaN at 100000":     func(s *algos.Transition) { s.Features[100_000] = nan },
		"of NextFeatures is not one-hot":    func(s *algos.Transition) { s.NextFeatures[3] = 1 },
		"of Features is not one-hot from 0": func(s *algos.Transition) { s.Features[0] = 4 },
	} {
		c, replay := newCounterReplay(t, 10)
		transition, err := c.Step(t.Context(), c.Agent.Choose)
		algotest.Must(t, err)
		spoil(transition)
		if err := replay.Add(transition); err == nil || !strings.Contains(err.Error(), want) || replay.Len() != 0 {
			t.Errorf("got %v and %d stored steps, want %q and none", err, replay.Len(), want)
		}
	}
}

func TestAReplayIsUsedInAnyOrderWithoutAPanic(t *testing.T) {
	c, replay := newCounterReplay(t, 10)
	var batch algos.Batch
	if replay.Add(nil) == nil || replay.Sample(&batch, 1, 1, 1) == nil {
		t.Error("a nil transition, or sampling an empty replay, gives no error")
	}
	for range 2 {
		transition, err := c.Step(t.Context(), c.Agent.Choose)
		algotest.Must(t, err)
		algotest.Must(t, replay.Add(transition))
	}
	if replay.Sample(nil, 1, 1, 1) == nil || replay.Sample(&batch, -1, 1, 1) == nil || replay.Sample(&batch, 1, 0, 1) == nil || replay.Sample(&batch, 1, 1, math.NaN()) == nil {
		t.Error("a bad argument of Sample gives no error")
	}
	replay.Prioritize()
	if algotest.Must(t, replay.Sample(&batch, 20, 1, 1)); !slices.Contains(batch.Rewards, 1) || !slices.Contains(batch.Rewards, 2) {
		t.Errorf("the steps from before Prioritize are drawn as %v", batch.Rewards)
	}
}

func TestATargetsStateIsItsParameters(t *testing.T) {
	c, _ := newCounterReplay(t, 1)
	target := c.NewActor("Q-network").NewTarget()
	state := target.State()
	if state["params"].([]float32)[0] = 7; len(state) != 1 || target.Params.Values[0] != 7 {
		t.Errorf("the state has %d entries, and does not restore the target", len(state))
	}
}

// Stream 0 takes nine steps in ten, in one long episode. A step shows its number and pays it.
func TestAReplayKeepsTheLatestStepsOfUnevenStreams(t *testing.T) {
	const streams, size, steps = 1000, 50, 205
	c, x := collectorWithoutEnv(t, streams)
	replay, err := algos.NewReplay(c, size)
	algotest.Must(t, err)
	want := map[float32]float32{} // It has the sum of two rewards from each step on.
	for i := range steps {
		stream, next := 0, i+1
		if i%10 == 0 {
			stream = 1 + i
		} else if next%10 == 0 {
			next++
		}
		algotest.Must(t, x.Reward(record(t, x, stream, see(float64(i)/256, 0), 0), float64(i)))
		if stream > 0 || next == steps {
			algotest.Must(t, x.End(stream, see(0, 0), true))
			next = 0
		}
		want[float32(i)] = float32(i + next)
	}
	var order []float32
	for range steps {
		transition, err := c.Step(t.Context(), nil)
		algotest.Must(t, err)
		algotest.Must(t, replay.Add(transition))
		order = append(order, float32(transition.Results[0].Reward))
	}
	for _, old := range order[:steps-size] {
		delete(want, old)
	}
	var b algos.Batch
	algotest.Must(t, replay.Sample(&b, 2000, 2, 1))
	got := map[float32]float32{}
	for row, reward := range b.Rewards {
		got[256*b.Inputs[2*row]] = reward
	}
	if replay.Len() != size || !maps.Equal(got, want) {
		t.Errorf("%d stored steps give the sums %v, want %d and %v", replay.Len(), got, size, want)
	}
}
