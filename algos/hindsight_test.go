package algos_test

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
)

// march moves on by 1 with each step, and each episode starts at the next hundred,
// so a place tells its episode and its time. By turns, an episode ends by reaching
// its goal, by a crash, and by a time limit, each after marchSteps.
type march struct {
	Place, Episodes float64

	action envs.Space
	pays   float64 // at a goal
}

const marchSteps, crashCost = 6, 8

func openMarch(t *testing.T, n int, action envs.Space) envs.Vector {
	t.Helper()
	var copies []envs.Env
	for i := range n {
		copies = append(copies, &march{Episodes: float64(30 * i), action: action, pays: 1})
	}
	env, err := envs.NewVector(copies...)
	algotest.Must(t, err)
	return env
}

func marchStart(place float64) float64 { return math.Floor(place/100) * 100 }
func marchEnding(place float64) string {
	return []string{"goal", "crash", "limit"}[int(place/100)%3]
}

func marchGoal(place float64) float64 {
	if marchEnding(place) == "goal" {
		return marchStart(place) + marchSteps
	}
	return marchStart(place) + 50
}

func (e *march) Spec() envs.Spec {
	one := envs.Box([]float64{0}, []float64{1e6})
	return envs.Spec{Observation: envs.Dict(map[string]envs.Space{goalenv.AchievedGoal: one, goalenv.DesiredGoal: one}), Action: e.action, MaxSteps: marchSteps}
}

func (e *march) Seed(uint64)                   {}
func (e *march) Snapshot() ([]byte, error)     { return msgpack.Marshal(e) }
func (e *march) Restore(snapshot []byte) error { return msgpack.Unmarshal(snapshot, e) }

func (e *march) Reset() (envs.Observation, error) {
	e.Episodes++
	e.Place = 100 * e.Episodes
	return envs.Observation{Values: []float64{e.Place, marchGoal(e.Place)}}, nil
}

func (e *march) Step([]float64) (envs.Step, error) {
	e.Place++
	values := []float64{e.Place, marchGoal(e.Place)}
	reward, reached := e.ComputeReward(values[:1], values[1:])
	crashed := marchEnding(e.Place) == "crash" && e.Place == marchStart(e.Place)+marchSteps
	if crashed {
		reward -= crashCost
	}
	return envs.Step{Observation: envs.Observation{Values: values}, Reward: reward, Terminated: reached || crashed}, nil
}

func (e *march) ComputeReward(achieved, desired []float64) (float64, bool) {
	if achieved[0] == desired[0] {
		return e.pays, true
	}
	return 0, false
}

// newLoop returns the shared loop, with an update that only looks at its batch.
func newLoop(t *testing.T, env envs.Vector, change func(*algos.OffPolicySettings), look func(*algos.Batch)) *spy {
	t.Helper()
	s := dqn.Default().OffPolicySettings
	s.HER, s.NetArch, s.LearningStarts, s.TrainFreq, s.Gamma = new(true), []int{2}, 0, 1, 0.5
	change(&s)
	loop, err := algos.NewOffPolicy(env, agent.Design{Algo: "dqn", Head: agent.QValues}, &s, algos.Options{Steps: 1, Threads: 1})
	algotest.Must(t, err)
	t.Cleanup(loop.Close)
	return &spy{loop.Models, loop, firstAction{}, func() { look(&loop.Batch) }}
}

type firstAction struct{}

func (firstAction) Explore(t *algos.Transition) { clear(t.Actions) }

// Every row is held to what marching from its place to its goal would have given.
// The smaller ring is shorter than an episode, so it overwrites the start of each.
func TestHindsightRowsAreTrue(t *testing.T) {
	for _, strategy := range []string{"future", "final", "episode"} {
		for _, c := range []struct{ slots, nSteps int }{{100, 1}, {100, 3}, {9, 3}, {4, 2}, {1, 2}} {
			t.Run(fmt.Sprint(strategy, c), func(t *testing.T) {
				var l *spy
				var rows, kept float64
				offsets := map[float64]bool{}
				l = newLoop(t, openMarch(t, 2, envs.Discrete(2)), func(s *algos.OffPolicySettings) {
					s.BufferSize, s.NSteps, s.GoalSelectionStrategy = 2*c.slots, c.nSteps, strategy
				}, func(b *algos.Batch) {
					for i := range b.Rewards {
						place, goal := float64(b.Inputs[2*i]), float64(b.Inputs[2*i+1])
						start, stored := marchStart(place), float64(l.Steps()/2)
						earlier := (math.Mod(start/100, 30) - 1) * marchSteps // the env's steps before this episode
						oldest, newest := start+max(0, stored-float64(c.slots)-earlier), start+min(marchSteps, stored-earlier)

						if marchEnding(place) != "goal" {
							if rows++; goal == marchGoal(place) {
								kept++
							}
						}
						if goal != marchGoal(place) {
							offsets[goal-place] = true
							if lowest := map[string]float64{"future": place + 1, "final": newest, "episode": oldest + 1}[strategy]; goal < lowest || goal > newest {
								t.Fatalf("the row at %g has the goal %g, want %g to %g", place, goal, lowest, newest)
							}
						}
						next := min(place+float64(c.nSteps), newest)
						reward, discount := 0.0, math.Pow(0.5, next-place)
						if place < goal && goal <= next {
							next, reward, discount = goal, math.Pow(0.5, goal-place-1), 0
						}
						if marchEnding(place) == "crash" && next == start+marchSteps {
							reward, discount = reward-crashCost*math.Pow(0.5, next-place-1), 0
						}
						got := []float32{b.NextInputs[2*i], b.NextInputs[2*i+1], b.Rewards[i], b.Discounts[i]}
						if want := []float32{float32(next), float32(goal), float32(reward), float32(discount)}; !slices.Equal(got, want) {
							t.Fatalf("from %g to the goal %g, the next place and goal, the reward and the discount are %v, want %v", place, goal, got, want)
						}
					}
				})
				algotest.Train(t, l, 120)
				if math.Abs(kept/rows-0.2) > 0.03 {
					t.Errorf("%g of %g rows keep their goal, want a fifth", kept, rows)
				}
				want := min(c.slots, marchSteps)
				if strategy == "episode" {
					want = 2*want - 1
				}
				if len(offsets) != want {
					t.Errorf("the goals lie %v from their rows, want %d distances", offsets, want)
				}
			})
		}
	}
}

// unreached never meets its own goal, which is always the same.
type unreached struct{ march }

func (e *unreached) Reset() (envs.Observation, error) {
	e.Place = 0
	return envs.Observation{Values: []float64{0, 7}}, nil
}

func (e *unreached) Step([]float64) (envs.Step, error) {
	e.Place++
	return envs.Step{Observation: envs.Observation{Values: []float64{e.Place, 7}}}, nil
}

func TestNormalisationKnowsTheNewGoalsAndRewards(t *testing.T) {
	env, err := envs.NewVector(&unreached{march{action: envs.Discrete(2), pays: 1000}})
	algotest.Must(t, err)
	l := newLoop(t, env, func(s *algos.OffPolicySettings) {
		s.NormalizeObs, s.ScaleFree, s.NormalizeReward, s.LearningStarts = true, true, true, 30
	}, func(b *algos.Batch) {
		goals := map[float32]bool{}
		for i := range b.Rewards {
			goals[b.Inputs[2*i+1]] = true
		}
		if len(goals) < marchSteps || slices.Max(b.Inputs) > 3 || slices.Min(b.Inputs) < -3 {
			t.Fatalf("the network sees the goals as %v", goals)
		}
		if highest := slices.Max(b.Rewards); math.Abs(float64(highest)-1) > 1e-6 {
			t.Fatalf("a goal pays %g, want 1", highest)
		}
	})
	if updates := len(algotest.Train(t, l, 40).Metrics["charts/learning_rate"]); updates != 10 {
		t.Errorf("got %d updates, want 10", updates)
	}
}

// kinds has a goal of every kind of leaf, after an image that is none, and checks what it is asked to judge.
type kinds struct {
	t    *testing.T
	time float64
}

func (e *kinds) Spec() envs.Spec {
	choice := envs.Discrete(9)
	choice.Low, choice.High = envs.Bounds{-4}, envs.Bounds{4}
	goal := envs.Tuple(choice, envs.Image(1, 2), envs.MultiDiscrete(9, 2), envs.MultiBinary(1))
	return envs.Spec{
		Observation: envs.Dict(map[string]envs.Space{"a": envs.Image(2, 1), goalenv.AchievedGoal: goal, goalenv.DesiredGoal: goal}),
		Action:      envs.Discrete(2), MaxSteps: 5,
	}
}

func (e *kinds) Seed(uint64) {}

func (e *kinds) Reset() (envs.Observation, error) {
	e.time = -1
	step, err := e.Step(nil)
	return step.Observation, err
}

func (e *kinds) Step([]float64) (envs.Step, error) {
	e.time++
	return envs.Step{Reward: 8 - e.time, Observation: envs.Observation{
		Values: []float64{e.time - 4, e.time, 1, 1, 4, 8, 1, 1}, Pixels: []uint8{9, 9, uint8(e.time), 255, 8, 255},
	}}, nil
}

func (e *kinds) ComputeReward(achieved, desired []float64) (float64, bool) {
	for _, goal := range [][]float64{achieved, desired} {
		if time := goal[0] + 4; time < 1 || !slices.Equal(goal, []float64{time - 4, time, 255, time, 1, 1}) {
			e.t.Fatalf("the env is asked about the goal %v", goal)
		}
	}
	return desired[0] - achieved[0], false
}

func TestGoalsOfEveryKindReachTheEnvAsItGaveThem(t *testing.T) {
	env, err := envs.NewVector(&kinds{t: t})
	algotest.Must(t, err)
	var paid []float32
	algotest.Train(t, newLoop(t, env, func(s *algos.OffPolicySettings) { s.CNN = "none" }, func(b *algos.Batch) { paid = append(paid, b.Rewards...) }), 20)
	if slices.Sort(paid); !slices.Equal(slices.Compact(paid), []float32{0, 1, 2, 3, 4, 5, 6, 7}) {
		t.Errorf("the rows pay %v, want 0 to 4 under new goals and 3 to 7 under their own", paid)
	}
}

func openBits(t *testing.T, bits, n int) envs.Vector {
	t.Helper()
	env, err := envs.MakeVector("BitFlipping-v0", envs.Args{"n_bits": bits}, n)
	algotest.Must(t, err)
	return env
}

func TestHindsightLearnsWhatChanceNeverReaches(t *testing.T) {
	const steps = 12_000
	for her, want := range map[bool]func(float64) bool{true: func(x float64) bool { return x > 0.7 }, false: func(x float64) bool { return x < 0.2 }} {
		changes := fmt.Sprintf("net_arch=[96] gamma=0.8 learning_rate=0.005 buffer_size=20000 exploration_fraction=0.2 her=%t", her)
		returns := algotest.Train(t, newSmall(t, "dqn", openBits(t, 10, 1), steps, changes), steps).Returns
		reached := slices.DeleteFunc(returns[len(returns)-100:], func(x float64) bool { return x == -10 })
		if !want(float64(len(reached)) / 100) {
			t.Errorf("with her=%t, %d of the last 100 episodes reach the goal", her, len(reached))
		}
	}
}

func TestHindsightAndPrioritiesAreExact(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const steps, common = 200, "normalize_obs=true normalize_reward=true n_steps=3 buffer_size=50 learning_starts=20 gradient_steps=2 "
	forEach(t, offPolicy, func(t *testing.T, name string) {
		variants := []string{"her=true goal_selection_strategy=episode critic_only=[achieved_goal]"}
		if slices.Contains(qLearners, name) {
			variants = []string{"her=true", "prioritized_replay=true", "her=true prioritized_replay=true dueling=true"}
		}
		for _, variant := range variants {
			opener := func(threads int) func() (algos.Learner, envs.Vector) {
				return func() (algos.Learner, envs.Vector) {
					env := openMarch(t, 3, usualAction(name))
					if slices.Contains(qLearners, name) {
						env = openBits(t, 4, 3)
					}
					return makers[name].New(t, env, smallSettings(name, common+variant), algos.Options{Steps: steps, Threads: threads}), env
				}
			}
			straight, _ := opener(1)()
			want := algotest.Train(t, straight, steps)
			resumed, got := trainInHops(t, opener(2), steps, 13)
			if !bytes.Equal(policyBytes(t, resumed), policyBytes(t, straight)) || !reflect.DeepEqual(got, want) {
				t.Errorf("with %s, resuming on two threads gives another run", variant)
			}
		}
	})
}

func TestHindsightUpdateMatchesPyTorch(t *testing.T) {
	algotest.Parity(t, "dqn+her", makers["dqn"].WithGoals(), func(t *testing.T, l algos.Learner, c *algotest.Case) (*algos.Report, algotest.Gradients) {
		loop := algos.LoopOf(l)
		c.InHindsight(t, loop, loop.Settings(), func() {
			algotest.Must(t, loop.SampleInHindsight(t.Context()))
			algotest.Must(t, l.(algos.Algorithm).Learn())
		})
		return &loop.Report, algotest.Gradients{"q": loop.ActorGradient()}
	})
}
