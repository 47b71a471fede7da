package algos_test

import (
	"bytes"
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

func TestARestoredReplayKeepsItsStepsBetweenEnvsAndRecordedStreams(t *testing.T) {
	const streams, size = 4, 40
	settings := dqn.Default()
	settings.NetArch, settings.BufferSize, settings.LearningStarts = []int{4}, size, 10
	settings.BatchSize, settings.NSteps, settings.PrioritizedReplay = 8, 3, true
	task := algotest.Task{Action: envs.Discrete(2), Reward: numbered, Length: 4}
	features := task.Open(t, 1).Spec().Observation.Size()
	var saved bytes.Buffer
	// open returns a learner that continues the one before, and checks that it has all of that one's steps.
	open := func(env envs.Vector, x *algos.Experience) algos.Learner {
		l, err := dqn.New(env, settings, algos.Options{Steps: 1000, Threads: 1, Experience: x})
		algotest.Must(t, err)
		t.Cleanup(l.Close)
		if saved.Len() > 0 {
			algotest.Must(t, algos.Restore(&saved, l))
			if l.Restart(); len(storedRewards(l, features)) != size {
				t.Fatalf("the restored replay has the rewards %v, want %d", storedRewards(l, features), size)
			}
		}
		return l
	}
	env := task.Open(t, streams)
	l := open(env, nil)
	algotest.Train(t, l, 100)
	algotest.Must(t, algos.Save(&saved, l))

	x, err := algos.NewExperience(env.Spec(), streams)
	algotest.Must(t, err)
	l = open(nil, x)
	obs := envs.Observation{Values: make([]float64, features)}
	var want []float32
	for i := range size {
		want = append(want, float32(1000+i))
		algotest.Must(t, x.Reward(record(t, x, 2, obs, 0), float64(want[i])))
	}
	algotest.Must(t, x.End(2, obs, true))
	drain(t, l)
	algotest.Must(t, algos.Save(&saved, l))

	l = open(task.Open(t, streams), nil)
	if got := storedRewards(l, features); !slices.Equal(got, want) {
		t.Errorf("the replay has the rewards %v, want those of the one stream that was recorded, %v", got, want)
	}
	algotest.Train(t, l, 300)
	if got := storedRewards(l, features); len(got) != size || slices.Max(got) >= 1000 {
		t.Errorf("the replay has the rewards %v, want %d from the envs", got, size)
	}
}

// storedRewards returns those in the replay of a learner whose actions have one element, in ascending order.
func storedRewards(l algos.Learner, features int) (rewards []float32) {
	const unwritten = 3
	width := 2*features + 3
	for record := range slices.Chunk(*l.State()["replay.records"].(*[]float32), width) {
		if record[width-1] != unwritten {
			rewards = append(rewards, record[width-2])
		}
	}
	slices.Sort(rewards)
	return rewards
}

// With γ = 0.5, the smallest discount in a large batch tells its n.
func TestNStepsFallsFromItsInitialValue(t *testing.T) {
	short := map[int]float64{10: 4, 18: 4, 22: 3, 38: 3, 42: 2, 99: 2}
	for _, c := range []struct {
		her                    bool
		length, trainFreq, end int
		want                   map[int]float64
	}{
		{false, 100, 1, 100, short},
		{true, 100, 1, 100, short},
		{false, 1e6, 2000, 104_000, map[int]float64{47_999: 4, 53_999: 3, 97_999: 3, 103_999: 2}},
	} {
		s := dqn.Default().OffPolicySettings
		s.HER, s.NetArch, s.LearningStarts, s.TrainFreq, s.Gamma = &c.her, []int{2}, 5, c.trainFreq, 0.5
		s.NStepsInit, s.NSteps = 4, 2
		loop, err := algos.NewOffPolicy(openMarch(t, 1, envs.Discrete(2)), agent.Design{Algo: "dqn", Head: agent.QValues}, &s, algos.Options{Steps: c.length, Threads: 1})
		algotest.Must(t, err)
		t.Cleanup(loop.Close)
		got := map[int]float64{}
		algotest.Train(t, &spy{loop.Models, loop, firstAction{}, func() {
			discounts := slices.DeleteFunc(slices.Clone(loop.Batch.Discounts), func(d float32) bool { return d == 0 })
			got[loop.Steps()] = -math.Log2(float64(slices.Min(discounts)))
		}}, c.end)
		for step, want := range c.want {
			if got[step] != want {
				t.Errorf("with her=%v in a run of %d steps, n is %g at step %d, want %g", c.her, c.length, got[step], step, want)
			}
		}
	}
}
