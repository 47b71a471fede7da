package disguise

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

// A task shows a cue from -1 to 1 and a number that means nothing. The best discrete action
// names the cue's sign, and the best continuous one is 0.6 times the cue. None of the
// disguises changes that.
type task struct {
	continuous bool
	sign       float64 // of the best answer to a positive cue
	length     int

	rewardShift, rewardScale float64
	// A delayed task pays at the end, and shows the time and the score so far.
	delayed bool
	// A risky task offers a bonus that a rare loss more than cancels.
	risky bool

	obsShift, obsScale float64
	// A rare cue shows on few steps. On the others the reading is 0, and no action is paid.
	rare bool
	// On this share of the steps the reading is about outlier, and no action is paid.
	outlierShare, outlier, outlierNoise float64

	bound float64 // of the actions
}

const (
	bonus, loss, lossChance = 0.4, 100, 0.01
	rareShare               = 0.02
)

// newTask draws a task, with each disguise on about a third of the time.
func newTask(seed uint64, continuous bool) task {
	rng := rand.New(rand.NewPCG(seed, 1))
	sometimes := func() bool { return rng.IntN(3) == 0 }
	sign := func() float64 { return float64(2*rng.IntN(2) - 1) }
	power := func(low, high float64) float64 { return math.Pow(10, low+(high-low)*rng.Float64()) }
	t := task{continuous: continuous, sign: sign(), length: 1 + 4*rng.IntN(2), rewardScale: 1, obsScale: 1, bound: 1}
	if sometimes() {
		t.rewardShift = sign() * power(1, 3)
	}
	if sometimes() {
		t.rewardScale = power(-4, 4)
	}
	if sometimes() {
		t.obsShift = sign() * power(1, 4)
	}
	if sometimes() {
		t.obsScale = power(-4, 4)
	}
	if sometimes() {
		t.outlierShare, t.outlier, t.outlierNoise = 0.02+0.28*rng.Float64(), sign()*power(3, 9), 0.1*float64(rng.IntN(2))
	}
	if wide := power(1.5, 3); sometimes() && continuous {
		t.bound = wide
	}
	// Each of these makes the task need more steps, so a task has at most one.
	switch rng.IntN(5) {
	case 0:
		t.delayed, t.length = true, 3
	case 1:
		t.risky = true
	case 2:
		t.rare = true
	}
	return t
}

func (t task) String() string {
	parts := []string{fmt.Sprint("length ", t.length)}
	add := func(on bool, format string, args ...any) {
		if on {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(t.rewardShift != 0, "rewards %+.3g", t.rewardShift)
	add(t.rewardScale != 1, "rewards ×%.3g", t.rewardScale)
	add(t.delayed, "delayed")
	add(t.risky, "risky")
	add(t.obsShift != 0, "observations %+.3g", t.obsShift)
	add(t.obsScale != 1, "observations ×%.3g", t.obsScale)
	add(t.rare, "rare")
	add(t.outlierShare > 0, "%.0f%% outliers of %.3g", 100*t.outlierShare, t.outlier)
	add(t.bound != 1, "bounds ±%.3g", t.bound)
	return strings.Join(parts, ", ")
}

// judge returns the undisguised reward of an action, without the bonus, and how much of the risk it takes.
func (t task) judge(cue float64, action []float64) (reward, risk float64) {
	if t.continuous {
		miss := action[0] - 0.6*t.sign*cue
		if t.risky {
			risk = min(max((action[1]+1)/2, 0), 1)
		}
		return -4 * min(miss*miss, 1e4), risk
	}
	if choice := int(action[0]); (choice%2 == 1) == (t.sign*cue > 0) {
		reward = 1
	}
	return reward, math.Floor(action[0] / 2)
}

// regret returns how much expected reward a policy loses on the steps that show a cue, as a share
// of what a policy that ignores the cue loses.
func (t task) regret(policy *agent.Policy) (float64, error) {
	best, blind := 1.0, 0.5
	if t.continuous {
		best, blind = 0, 4*0.36/3
	}
	e, actor := &env{task: t}, policy.Actor(0)
	const cues = 1000
	total := 0.0
	obs, _ := e.Reset()
	for seen := 0; seen < cues; {
		action, err := actor.Act(obs)
		if err != nil {
			return 0, err
		}
		if reward, risk := t.judge(e.cue, action); e.shown {
			total, seen = total+best-reward-risk*(bonus-lossChance*loss), seen+1
		}
		step, _ := e.Step(action)
		if obs = step.Observation; step.Terminated {
			obs, _ = e.Reset()
		}
	}
	return total / cues / blind, nil
}

type env struct {
	task
	rng        envs.Rand
	time       int
	cue, score float64
	shown      bool
	values     [4]float64
}

func (e *env) Spec() envs.Spec {
	choices, numbers := 2, 1
	if e.risky {
		choices, numbers = 4, 2
	}
	action := envs.Discrete(choices)
	if e.continuous {
		action = envs.Box([]float64{-e.bound}, []float64{e.bound}, numbers)
	}
	return envs.Spec{Observation: envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)}, len(e.values)), Action: action}
}

func (e *env) Seed(seed uint64) { e.rng.Seed(seed) }

func (e *env) Reset() (envs.Observation, error) {
	e.time, e.score = 0, 0
	return e.observe(), nil
}

func (e *env) Step(action []float64) (envs.Step, error) {
	reward := 0.0
	if own, risk := e.judge(e.cue, action); e.shown {
		if reward = own + risk*bonus; e.rng.Uniform(0, 1) < risk*lossChance {
			reward -= loss
		}
	}
	e.time++
	ended := e.time == e.length
	if e.delayed {
		if e.score, reward = e.score+reward, 0; ended {
			reward = e.score
		}
	}
	return envs.Step{Observation: e.observe(), Reward: (reward + e.rewardShift) * e.rewardScale, Terminated: ended}, nil
}

func (e *env) observe() envs.Observation {
	e.cue, e.shown = e.rng.Uniform(-1, 1), true
	reading := e.cue
	if e.rare {
		if reading += 3; e.rng.Uniform(0, 1) > rareShare {
			reading, e.shown = 0, false
		}
	}
	if e.rng.Uniform(0, 1) < e.outlierShare {
		reading, e.shown = e.outlier*(1+e.outlierNoise*e.rng.Uniform(-1, 1)), false
	}
	e.values = [4]float64{(reading + e.obsShift) * e.obsScale, e.rng.Uniform(-1, 1)}
	if e.delayed {
		e.values[2], e.values[3] = float64(e.time), e.score
	}
	return envs.Observation{Values: e.values[:]}
}
