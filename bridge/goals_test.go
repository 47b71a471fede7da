package bridge_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/goalenv"
	"github.com/gymbridge/gymbridge/internal/protocol/wire"
)

// Each env's reward is minus the city-block distance, and a task ends at a distance of 0.
const goalEnvs = `
import os
import gymnasium, numpy as np
from gymnasium import spaces, vector

class Bare(gymnasium.Env):
    goal = spaces.Box(0, 9, (2,))
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(achieved_goal=goal, desired_goal=goal)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}

class Reach(Bare):
    def __init__(self, code="-np.abs(a - d).sum(-1)", marker=""):
        self.code, self.marker = compile(code, "reward", "eval"), marker

    def reset(self, *, seed=None, options=None):
        self.first = self.observation_space.sample()
        return self.first, {}

    def step(self, action):
        info = {"cost": action, "arm": {"torque": np.float32([action, 2])}, "mode": "fast", "is_success": True, "scan": np.zeros(999), "set": {1}}
        return self.observation_space.sample(), 0.0, False, False, info | ({"bump": np.True_} if action else {})

    def set_training_step(self, step):
        self.level = step

    def compute_reward(self, a, d, info):
        if self.marker and not os.path.exists(self.marker):
            open(self.marker, "w").close()
            os._exit(1)
        return eval(self.code)

    def compute_terminated(self, a, d, info):
        return bool(np.array_equal(a, d))

class Endless(Reach):
    def compute_terminated(self, a, d, info):
        return False

class Nested(Reach):
    goal = spaces.Dict(x=spaces.Discrete(9), y=spaces.Box(0, 9, (1,), np.float64))
    observation_space = spaces.Dict(achieved_goal=goal, desired_goal=goal)

    def compute_reward(self, a, d, info):
        return -abs(a["x"] - d["x"]) - abs(a["y"] - d["y"])[..., 0]

    def compute_terminated(self, a, d, info):
        return a == d

class Abstract(Reach):
    def compute_reward(self, a, d, info):
        raise NotImplementedError

class Counting(Bare):
    calls = 0

    def compute_reward(self, a, d, info):
        self.calls += 1
        return -np.abs(a - d).sum(-1)

    def compute_terminated(self, a, d, info):
        raise NotImplementedError

    def step(self, action):
        return self.observation_space.sample(), self.calls, False, False, {}

class Tallying(Counting):
    def __init__(self, log):
        self.log = open(log, "ab", buffering=0)

    def compute_reward(self, a, d, info):
        self.log.write(b".")
        return -np.abs(a - d).sum(-1)

class Lone(Counting):
    def __init__(self, lock):
        os.mkdir(lock)

class Numbered(Counting):
    def __init__(self, rank):
        self.rank = rank

    def compute_reward(self, a, d, info):
        return self.rank - np.abs(a - d).sum(-1)

class NoInfo(Reach):
    def compute_terminated(self, a, d):
        return False

class Forwarding(gymnasium.Wrapper):
    def compute_terminated(self, a, d, info):
        return self.env.compute_terminated(a, d, info)

def forwarding():
    return Forwarding(NoInfo())

def wrapped(**args):
    return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.Wrapper(Reach(**args)))

def batch(kind, **args):
    return getattr(vector, kind)([lambda: wrapped(**args)] * 2)
`

func goalsFile(t *testing.T) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "goals.py")
	must(t, os.WriteFile(file, []byte(goalEnvs), 0o644))
	return file
}

func openGoals(t *testing.T, name string, opts bridge.Options) bridge.Vector {
	t.Helper()
	opts.Env = goalsFile(t) + ":" + name
	v := open(t, opts)
	must(t, run(t.Context(), v, 0))
	return v
}

func somePairs(n int) *goalenv.Pairs {
	g, random := new(goalenv.Pairs), rand.New(rand.NewPCG(1, uint64(n)))
	for range 2 * n {
		g.Achieved, g.Desired = append(g.Achieved, float64(random.IntN(3))), append(g.Desired, float64(random.IntN(3)))
	}
	return g
}

func distance(a, d []float64) float64 { return math.Abs(a[0]-d[0]) + math.Abs(a[1]-d[1]) }

func wantDistances(t *testing.T, v goalenv.Vector, sizes ...int) {
	t.Helper()
	for _, n := range sizes {
		g := somePairs(n)
		must(t, v.ComputeRewards(t.Context(), g))
		for i := range n {
			if want := -distance(g.Achieved[2*i:], g.Desired[2*i:]); g.Rewards[i] != want || g.Terminated[i] != (want == 0) {
				t.Fatalf("pair %d of %d gives %g and %t, want %g", i, n, g.Rewards[i], g.Terminated[i], want)
			}
		}
	}
}

func TestRewardsAreRightHoweverTheEnvComputesThem(t *testing.T) {
	for _, c := range []struct {
		name, env string
		args      envs.Args
	}{
		{"under wrappers", "wrapped", nil},
		{"in a vector env", "batch", envs.Args{"kind": "SyncVectorEnv"}},
		{"nested", "Nested", nil},
		{"one pair only", "Reach", envs.Args{"code": "-float(np.abs(a - d).sum())"}},
		{"the right shape by chance", "Reach", envs.Args{"code": "-abs(a[0] - d[0]) - abs(a[1] - d[1])"}},
		{"batches only, changing them", "Reach", envs.Args{"code": "-np.abs(np.subtract(a, d, out=a)).sum(axis=1)"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantDistances(t, openGoals(t, c.env, bridge.Options{Args: c.args}), 2, 1, 3000, 2, 50)
		})
	}
}

func TestAVectorisedRewardTakesFewCalls(t *testing.T) {
	log := filepath.Join(t.TempDir(), "calls")
	v := openGoals(t, "Tallying", bridge.Options{Args: envs.Args{"log": log}})
	calls := func(pairs int) int {
		g := somePairs(pairs)
		must(t, v.ComputeRewards(t.Context(), g))
		if slices.Contains(g.Terminated, true) {
			t.Error("a task ends, though the env cannot say so")
		}
		dots, err := os.ReadFile(log)
		must(t, err)
		return len(dots)
	}
	if onTrial := calls(3000); calls(10_000)-onTrial != 2 {
		t.Error("after the trial, a batch takes more than its own call and a check")
	}
}

func TestAnEnvThatTrainsComputesNoRewards(t *testing.T) {
	v := openGoals(t, "Counting", bridge.Options{})
	must(t, v.ComputeRewards(t.Context(), somePairs(3)))
	results, err := v.Step(t.Context(), []float64{0})
	if must(t, err); results[0].Reward != 0 || len(results[0].GoalInfo) > 0 {
		t.Errorf("the env that trains got %g calls, and sends the info %v that it never reads", results[0].Reward, results[0].GoalInfo)
	}

	g := &goalenv.Pairs{Achieved: []float64{0, 0}, Desired: []float64{0, 0}}
	must(t, openGoals(t, "Numbered", bridge.Options{Args: envs.Args{"rank": "{index}"}, FirstIndex: new(10)}).ComputeRewards(t.Context(), g))
	if g.Rewards[0] != 12 {
		t.Errorf("copy %g answers, but 10 trains and 11 is for evaluation", g.Rewards[0])
	}
}

func TestTheOnlyCopyComputesRewardsUnlessThatChangesIt(t *testing.T) {
	wantDistances(t, openGoals(t, "Reach", bridge.Options{NoExtraCopy: true}), 3)
	err := openGoals(t, "Lone", bridge.Options{Args: envs.Args{"lock": filepath.Join(t.TempDir(), "lock")}}).ComputeRewards(t.Context(), somePairs(3))
	lack, _ := errors.AsType[goalenv.NoGoalsError](err)
	wantText(t, lack.Error(), "changes its attribute calls")
}

// withInfos gives pair i the info of a step with the action i mod 2.
func withInfos(t *testing.T, v envs.Vector, g *goalenv.Pairs) *goalenv.Pairs {
	t.Helper()
	var infos [2][]byte
	for action := range infos {
		results, err := v.Step(t.Context(), slices.Repeat([]float64{float64(action)}, v.Len()))
		must(t, err)
		infos[action] = slices.Clone(results[v.Len()-1].GoalInfo)
	}
	for i := range len(g.Achieved) / 2 {
		g.Infos = append(g.Infos, infos[i%2])
	}
	return g
}

func TestARewardReadsItsStepsInfoAtTheCurrentLevel(t *testing.T) {
	const all = "info['cost'] + info['arm']['torque'].prod() + info.get('bump', 0) + (info['mode'] == 'slow')"
	for _, c := range []struct {
		name, env string
		args      envs.Args
	}{
		{"one at a time", "Reach", envs.Args{"code": "self.level - np.abs(a - d).sum(-1) - (" + all + ")"}},
		{"in batches", "Reach", envs.Args{"code": "self.level - np.abs(a - d).sum(axis=1) - [" + all + " for info in info]"}},
		{"in a vector env", "batch", envs.Args{"kind": "SyncVectorEnv", "code": "self.level - np.abs(a - d).sum(-1) - 4 * info['cost']"}},
	} {
		v := openGoals(t, c.env, bridge.Options{Args: c.args})
		g := withInfos(t, v, somePairs(5))
		g.Infos[4] = nil
		for _, level := range []int{100, 200} {
			must(t, v.SetTrainingStep(t.Context(), level))
			must(t, v.ComputeRewards(t.Context(), g))
			for i, got := range g.Rewards {
				if want := float64(level-4*(i%2)) - distance(g.Achieved[2*i:], g.Desired[2*i:]); i < 4 && got != want || i == 4 && !math.IsNaN(got) {
					t.Errorf("%s: pair %d gives %g, want %g, or NaN without an info", c.name, i, got, want)
				}
			}
		}
	}
}

func TestAnEnvSaysWhatItLacksForGoals(t *testing.T) {
	for _, c := range []struct {
		env  string
		args envs.Args
		want string
	}{
		{"Bare", nil, "no method compute_reward"},
		{"Abstract", nil, "compute_reward is not implemented"},
		{"batch", envs.Args{"kind": "AsyncVectorEnv"}, "AsyncVectorEnv"},
		{"Reach", envs.Args{"code": "None"}, "compute_reward returns a value that is None"},
		{"Reach", envs.Args{"code": "a[..., 0] * np.nan"}, "compute_reward returns nan"},
		{"forwarding", nil, "compute_terminated takes (a, d), and not (achieved_goal, desired_goal, info)"},
		{"Reach", envs.Args{"code": "-np.abs(a - d).sum(-1) - len(info.get('scan', ()))"}, "reads info['scan'], but a replay keeps only"},
		{"Reach", envs.Args{"code": "-np.abs(a - d).sum(-1) + info['is_success']"}, "true only of the step's own goal"},
		{"Reach", envs.Args{"code": "-np.abs(a - self.first['desired_goal']).sum(-1)"}, "once the env has another goal"},
		{"Reach", envs.Args{"code": "-np.abs(a - 3).sum(-1)"}, "whatever desired_goal it is given"},
		{"Endless", envs.Args{"code": "info['cost']"}, "whatever desired_goal it is given"},
	} {
		v := openGoals(t, c.env, bridge.Options{Args: c.args})
		lack, ok := errors.AsType[goalenv.NoGoalsError](v.ComputeRewards(t.Context(), withInfos(t, v, somePairs(3))))
		if wantText(t, lack.Error(), c.want); !ok {
			t.Errorf("%s: got no NoGoalsError", c.env)
		}
		must(t, run(t.Context(), v, 1))
	}
}

func TestAFailureInComputeReward(t *testing.T) {
	for code, want := range map[string]string{"1 / 0": "env 0, compute_reward: ZeroDivisionError", "a + None": "env 0, compute_reward: TypeError"} {
		err := openGoals(t, "Reach", bridge.Options{Args: envs.Args{"code": code}}).ComputeRewards(t.Context(), somePairs(3))
		if err == nil {
			t.Fatalf("%s gives no error", code)
		}
		wantText(t, err.Error(), want)
	}

	restarts := 0
	v := openGoals(t, "Reach", bridge.Options{
		Args: envs.Args{"marker": filepath.Join(t.TempDir(), "died")}, Restart: func(error) bool { restarts++; return true },
	})
	if err := v.ComputeRewards(t.Context(), somePairs(3)); !errors.Is(err, goalenv.ErrRestarting) {
		t.Fatalf("got %v, want ErrRestarting", err)
	}
	results, err := v.Step(t.Context(), []float64{0})
	if must(t, err); results[0].Skipped || restarts != 1 {
		t.Errorf("the next step is %+v, after %d restarts", results[0], restarts)
	}
	wantDistances(t, v, 3)
}

// Here and below, the pairs are too many for one request.
func TestAPythonServerComputesRewards(t *testing.T) {
	file := goalsFile(t) + ":Reach"
	v := open(t, bridge.Options{Env: file, Remotes: []string{servePython(t, file).url}})
	wantDistances(t, v, 70_000)
	must(t, run(t.Context(), v, 0))
	must(t, v.ComputeRewards(t.Context(), withInfos(t, v, somePairs(20_000))))
}

func TestAGoServerComputesRewards(t *testing.T) {
	url, _ := serveGo(t, bridge.ServeOptions{Envs: []string{"BitFlipping-v0"}, Args: envs.Args{"n_bits": 2}})
	g := somePairs(300_000)
	for i := range g.Achieved {
		g.Achieved[i], g.Desired[i] = min(g.Achieved[i], 1), min(g.Desired[i], 1)
	}
	must(t, open(t, bridge.Options{Env: "BitFlipping-v0", Remotes: []string{url}}).ComputeRewards(t.Context(), g))
	for i := range 300_000 {
		if reached := distance(g.Achieved[2*i:], g.Desired[2*i:]) == 0; g.Terminated[i] != reached || (g.Rewards[i] == 0) != reached {
			t.Fatalf("pair %d gives %g and %t", i, g.Rewards[i], g.Terminated[i])
		}
	}
}

func TestAnEarlierServerIsToldToUpgrade(t *testing.T) {
	env, err := envs.MakeVector("BitFlipping-v0", nil, 1)
	must(t, err)
	_, err = goalenv.Of(open(t, mockServer(t, wire.Describe(env.Spec(), nil), func(*websocket.Conn) {})))
	wantFailure(t, err, "does not know the request compute_reward; upgrade")
}
