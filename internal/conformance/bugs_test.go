package conformance

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gymbridge/gymbridge/envs"
)

// reach moves a point to a goal, and has the bug that it is given.
type reach struct {
	bug      string
	random   envs.Rand
	at, goal [2]float64
	start    [2]float64
	steps    int
	total    float64
	first    envs.Observation
}

func (e *reach) Seed(seed uint64) { e.random.Seed(seed) }

func (e *reach) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Box([]float64{-1}, []float64{1}, len(e.observe().Values)), Action: envs.Box([]float64{-1}, []float64{1}, 2)}
}

func (e *reach) observe() envs.Observation {
	goal := map[string][]float64{"no goal": {}, "copied element": {e.at[0], e.at[1]}, "constant element": {e.goal[0], 0}}[e.bug]
	if goal == nil {
		goal = e.goal[:]
	}
	return envs.Observation{Values: slices.Concat(e.at[:], goal)}
}

func (e *reach) Reset() (envs.Observation, error) {
	draw := func() [2]float64 { return [2]float64{e.random.Uniform(-1, 1), e.random.Uniform(-1, 1)} }
	if e.bug == "constant seed" {
		e.random.Seed(42)
	}
	if e.bug != "counter kept" {
		e.steps = 0
	}
	if e.bug != "state kept" {
		e.at, e.goal = draw(), draw()
	}
	e.start, e.total, e.first = e.at, 0, e.observe()
	return e.first, nil
}

func (e *reach) Step(action []float64) (envs.Step, error) {
	before := e.observe()
	for i, push := range action {
		switch e.bug {
		case "action ignored":
			push = 0.3
		case "element unread":
			push = action[0]
		case "action rounded":
			push = math.Trunc(push) + 0.3
		}
		e.at[i] = min(max(e.at[i]+0.1*push, -1), 1)
	}
	distance := func(p [2]float64) float64 { return math.Hypot(p[0]-e.goal[0], p[1]-e.goal[1]) }
	e.steps++
	step := envs.Step{Observation: e.observe(), Reward: -distance(e.at), Terminated: distance(e.at) < 0.15 && e.bug != "state kept", Truncated: e.steps >= 40}
	if e.total += step.Reward; step.Terminated {
		step.Info = map[string]float64{"is_success": 1}
	}
	switch e.bug {
	case "frozen":
		step.Observation = e.first
	case "rounded", "noise":
		for i, x := range step.Observation.Values {
			step.Observation.Values[i] = map[string]float64{"rounded": math.Round(x), "noise": e.random.Uniform(-1, 1)}[e.bug]
		}
	case "lag":
		step.Observation = before
	case "sign":
		step.Reward = -step.Reward
	case "running total":
		step.Reward = e.total
	case "stale reward":
		step.Reward = -distance(e.start)
	case "unrelated reward":
		step.Reward, step.Terminated, step.Info = e.random.Uniform(0, 1), false, nil
	case "flags swapped":
		step.Terminated, step.Truncated = step.Truncated, step.Terminated
	case "never terminates":
		step.Terminated, step.Truncated = false, step.Done()
	}
	return step, nil
}

// checkAtLeisure runs on a fake clock, so that a busy machine cuts no play short.
func checkAtLeisure(t *testing.T, open func() envs.Env) (r Report) {
	t.Helper()
	defer func(steps int) { surveyBudget.steps = steps }(surveyBudget.steps)
	surveyBudget.steps = 6000
	synctest.Test(t, func(t *testing.T) {
		var err error
		if r, err = Check(t.Context(), func() (envs.Vector, error) { return envs.NewVector(open()) }); err != nil {
			t.Fatal(err)
		}
	})
	return r
}

func TestBugsAreNamed(t *testing.T) {
	for bug, want := range map[string]string{
		"":                 "No contract violations",
		"frozen":           "violation: the observation never changes within an episode, although the rewards do",
		"action ignored":   "violation: the action changes nothing",
		"counter kept":     "ended on its first step; let reset clear the step counter",
		"state kept":       "warning: reset returns the last observation of the previous episode",
		"element unread":   "warning: the action has no effect at index 1:",
		"action rounded":   "warning: random actions all have the same effect",
		"lag":              "warning: the observation lags one step behind",
		"rounded":          "warning: the observation stays the same on",
		"noise":            "note: the observation looks like noise",
		"constant seed":    "note: another seed gives the same episodes",
		"sign":             "warning: the reward favours failure",
		"running total":    "warning: the size of the reward only ever grows",
		"stale reward":     "warning: the reward differs between episodes, but never changes within one",
		"unrelated reward": "warning: the rewards do not depend on the actions",
		"flags swapped":    "warning: terminated and truncated seem to be swapped",
		"never terminates": "note: episodes are truncated at many different steps",
		"no goal":          "warning: the reward depends on something that the observation lacks",
		"copied element":   "note: the observation at index 2, 3 always equals an earlier element",
		"constant element": "note: the observation is constant at index 3;",
	} {
		r := checkAtLeisure(t, func() envs.Env { return &reach{bug: bug} })
		text := printed(t, r)
		if !strings.Contains(text, want) || (len(r.Violations) > 0) != slices.Contains([]string{"frozen", "action ignored", "counter kept"}, bug) {
			t.Errorf("%s: want %q, got %q", bug, want, text)
		}
		if bug == "" && (len(r.Warnings) > 0 || strings.Contains(text, "lacks")) {
			t.Errorf("the sound env: %s", text)
		}
	}
}

// scripted has three actions and episodes of 50 steps. Its functions may keep state in x, which a reset clears.
type scripted struct {
	size   int // of the observation, which is the start of x
	start  func(e *scripted)
	reward func(e *scripted, action int) float64

	source envs.Rand
	random *rand.Rand
	t      int
	x      [60]float64
}

func (e *scripted) Spec() envs.Spec {
	return envs.Spec{Observation: envs.Box([]float64{math.Inf(-1)}, []float64{math.Inf(1)}, e.size), Action: envs.Discrete(3), MaxSteps: 50}
}

func (e *scripted) Seed(seed uint64) { e.source.Seed(seed) }

func (e *scripted) Reset() (envs.Observation, error) {
	if e.t, e.x, e.random = 0, [60]float64{}, rand.New(&e.source); e.start != nil {
		e.start(e)
	}
	return envs.Observation{Values: e.x[:e.size]}, nil
}

func (e *scripted) Step(action []float64) (envs.Step, error) {
	e.t++
	reward := e.reward(e, int(action[0]))
	return envs.Step{Observation: envs.Observation{Values: e.x[:e.size]}, Reward: reward}, nil
}

func checkScript(t *testing.T, script scripted) Report {
	t.Helper()
	return checkAtLeisure(t, func() envs.Env { return new(script) })
}

func TestUnusualEnvsDoNotFail(t *testing.T) {
	coin := func(e *scripted, chance float64) float64 { return math.Floor(e.random.Float64() + chance) }
	for name, script := range map[string]scripted{
		"a bandit with close arms":   {size: 1, reward: func(e *scripted, a int) float64 { return coin(e, 0.5+0.001*float64(a)) }},
		"a bandit with a wide dummy": {size: 4, reward: func(e *scripted, a int) float64 { return coin(e, 0.5+0.01*float64(a)) }},
		"a bandit whose arms drift": {size: 1, reward: func(e *scripted, a int) float64 {
			e.x[1+e.random.IntN(3)] += e.random.NormFloat64()
			return e.x[1+a]
		}},
		"a context for each episode": {
			size:   3,
			start:  func(e *scripted) { e.x[e.random.IntN(3)] = 1 },
			reward: func(e *scripted, a int) float64 { return e.x[a] + e.random.NormFloat64() },
		},
		"a market": {size: 1, reward: func(e *scripted, a int) float64 {
			e.x[0] = 0.5*e.x[0] + e.random.NormFloat64()
			return float64(a-1) * e.x[0]
		}},
		"an effect at the end": {size: 1, reward: func(e *scripted, a int) float64 {
			e.x[0], e.x[e.t] = float64(e.t), float64(a)
			return e.x[1] * float64(e.t/50)
		}},
		"a lock that chance never opens": {size: 1, reward: func(e *scripted, a int) float64 {
			e.x[0], e.x[1] = float64(e.t), e.x[1]+math.Abs(float64(a-e.t%3))
			return float64(e.t/50) * max(1-e.x[1], 0)
		}},
		"a rare chance to act": {size: 1, reward: func(e *scripted, a int) float64 {
			e.x[0] = e.random.Float64()
			return e.x[0] + float64(a)*coin(e, 0.001)
		}},
		"no seed": {size: 1, reward: func(e *scripted, a int) float64 {
			e.x[0] = rand.Float64()
			return float64(a) * e.x[0]
		}},
	} {
		if r := checkScript(t, script); len(r.Violations) > 0 {
			t.Errorf("%s: %s", name, printed(t, r))
		}
	}
}

func TestNotesOnActionsAndVelocities(t *testing.T) {
	slide := func(e *scripted, a int) float64 {
		e.x[1] += float64(min(a, 1)) - 2.0/3
		e.x[0] += e.x[1]
		return e.x[0] / 1000
	}
	for size, lacks := range map[int]bool{1: true, 2: false} {
		text := printed(t, checkScript(t, scripted{size: size, start: func(e *scripted) { e.x[0] = 100 * e.random.NormFloat64() }, reward: slide}))
		if strings.Contains(text, "seems to lack velocities") != lacks || !strings.Contains(text, "the actions 1, 2 always had the same effect") {
			t.Errorf("with %d values: %s", size, text)
		}
	}
}

func TestANoteOnAnActionThatIsNotHandled(t *testing.T) {
	text := printed(t, checkScript(t, scripted{size: 1, reward: func(e *scripted, a int) float64 {
		e.x[0] += []float64{-1, 1, 0}[a]
		return e.x[0]
	}}))
	if !strings.Contains(text, "never changed after the action 2;") {
		t.Error(text)
	}
}

func TestARunningTotalIsNoHiddenGoal(t *testing.T) {
	text := printed(t, checkScript(t, scripted{size: 1, reward: func(e *scripted, a int) float64 {
		e.x[0] += float64(a-1) + 0.1*e.random.NormFloat64()
		e.x[1] -= math.Abs(e.x[0] - 3)
		return e.x[1]
	}}))
	if !strings.Contains(text, "as a running total does") || strings.Contains(text, "such as a goal") {
		t.Error(text)
	}
}

func TestAFrozenObservationOfIndependentRounds(t *testing.T) {
	r := checkScript(t, scripted{size: 2, start: func(e *scripted) { e.x[0] = e.random.Float64() }, reward: func(e *scripted, a int) float64 {
		return 1 - min(math.Abs(float64(a-e.random.IntN(3))), 1)
	}})
	if len(r.Violations) != 1 || !strings.Contains(r.Violations[0], "never changes within an episode") {
		t.Error(printed(t, r))
	}
}

func TestRandomPlayIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			change          func(*toy)
			episodes, steps int
		}{
			{func(*toy) {}, 100, 1000},
			{func(e *toy) { e.spec.MaxSteps = 0 }, 0, 5000},
			{onStep(func(*envs.Step) { time.Sleep(40 * time.Millisecond) }), 2, 25},
		} {
			steps := 0
			env, _ := opener(func(e *toy) {
				c.change(e)
				inner := e.fault
				e.fault = func(action []float64, step *envs.Step) error { steps++; return inner(action, step) }
			})()
			b, err := PlayRandomly(t.Context(), env, 5000, time.Second)
			if err != nil || b.Return.N != c.episodes || steps != c.steps || math.Abs(b.Reward.Mean-0.58) > 0.2 {
				t.Errorf("want %d episodes in %d steps, got %+v in %d: %v", c.episodes, c.steps, b, steps, err)
			}
		}
	})
}
