package bridge_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gymbridge/gymbridge/bridge"
	"github.com/gymbridge/gymbridge/envs"
)

// clocks has envs that show their step in the episode, which ends after rank + 3.
const clocks = `
import os, time
import gymnasium, numpy as np
from gymnasium import spaces, vector

class Clock(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 99, (2,)), spaces.Discrete(2)
    told = 0

    def __init__(self, rank=0, fault="", marker=""):
        self.rank, self.fault, self.marker = rank, fault, marker

    def set_training_step(self, step):
        self.told = step

    def action_masks(self):
        return [True, self.t % 2 == 0]

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0, self.told]), {}

    def step(self, action):
        self.t += 1
        if self.fault and self.rank == 1 and self.t == 2 and not os.path.exists(self.marker):
            open(self.marker, "w").close()
            exec(self.fault)
        return np.float32([self.t, self.told]), 1.0, self.t == self.rank + 3, False, {"t": self.t}

def fickle(**args):
    env = Clock(**args)
    if os.path.exists(env.marker):
        env.action_masks = None
    return env

def batch(mode, kind="SyncVectorEnv"):
    if kind == "lists":
        return gymnasium.wrappers.vector.DictInfoToList(batch(mode))
    return getattr(vector, kind)([lambda rank=rank: Clock(rank) for rank in range(3)], autoreset_mode=mode)

def sized(num_envs):
    return gymnasium.make_vec("CartPole-v1", num_envs)
`

func openClocks(t *testing.T, name string, opts bridge.Options) bridge.Vector {
	t.Helper()
	file := filepath.Join(t.TempDir(), "clocks.py")
	if err := os.WriteFile(file, []byte(clocks), 0o644); err != nil {
		t.Fatal(err)
	}
	opts.Env = file + ":" + name
	v := open(t, opts)
	err := v.SetTrainingStep(t.Context(), 7)
	if err == nil {
		_, err = v.Reset(t.Context(), envs.Seeds(1, "test", v.Len()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// times returns, for each env, what its clock showed after each step: -1 for a skipped one.
func times(t *testing.T, v envs.Vector, steps int) [][]float64 {
	t.Helper()
	shown := make([][]float64, v.Len())
	for range steps {
		results, err := v.Step(t.Context(), make([]float64, v.Len()))
		if err != nil {
			t.Fatal(err)
		}
		for i, r := range results {
			clock := r.Observation.Values[0]
			if r.Next.Values[1] != 7 || r.Skipped && (r.Reward != 0 || !r.Truncated || r.Next.Values[0] != 0) || !r.Skipped && r.Info["t"] != clock {
				t.Fatalf("env %d gave %+v", i, r)
			}
			if !r.Done() && !slices.Equal(r.Next.Mask, []bool{true, int(clock)%2 == 0}) {
				t.Fatalf("env %d has the mask %v at %v", i, r.Next.Mask, clock)
			}
			if r.Skipped {
				clock = -1
			}
			shown[i] = append(shown[i], clock)
		}
	}
	return shown
}

func TestAWorkerThatFailsIsReplacedAndNoOtherIsTouched(t *testing.T) {
	for fault, words := range map[string]string{"1/0": "ZeroDivisionError", "os._exit(3)": "died", "time.sleep(99)": "no answer", "self.t = np.nan": "NaN"} {
		var failures []string
		v := openClocks(t, "Clock", bridge.Options{
			Envs: 2, Workers: 2, FirstIndex: new(0), MaskSource: "auto", StepTimeout: 2 * time.Second,
			Args:    envs.Args{"rank": "{index}", "fault": fault, "marker": filepath.Join(t.TempDir(), "failed")},
			Restart: func(failure error) bool { failures = append(failures, failure.Error()); return true },
		})
		got := times(t, v, 5)
		if !slices.Equal(got[0], []float64{1, 2, 3, 1, 2}) || !slices.Equal(got[1], []float64{1, -1, 1, 2, 3}) {
			t.Errorf("%s: the clocks showed %v", fault, got)
		}
		if len(failures) != 1 || !strings.Contains(failures[0], words) {
			t.Errorf("%s: the failures were %q", fault, failures)
		}
	}
}

func TestAnEnvThatComesBackChangedIsNotTriedAgain(t *testing.T) {
	restarts := 0
	v := openClocks(t, "fickle", bridge.Options{
		MaskSource: "auto", Args: envs.Args{"rank": 1, "fault": "1/0", "marker": filepath.Join(t.TempDir(), "failed")},
		Restart: func(error) bool { restarts++; return restarts < 5 },
	})
	times(t, v, 1)
	if _, err := v.Step(t.Context(), []float64{0}); restarts != 1 || err == nil || strings.Count(err.Error(), "masks from its method") != 1 {
		t.Errorf("after %d restarts: %v", restarts, err)
	}
}

func TestAVectorEnvIsTakenAsABatch(t *testing.T) {
	atOnce, later := []float64{1, 2, 3, 4, 1, 2, 3}, []float64{1, 2, 3, 4, -1, 1, 2}
	for _, c := range []struct {
		mode, kind string
		want       []float64
	}{{"SameStep", "SyncVectorEnv", atOnce}, {"Disabled", "SyncVectorEnv", atOnce}, {"NextStep", "SyncVectorEnv", later}, {"NextStep", "AsyncVectorEnv", later}, {"NextStep", "lists", later}} {
		v := openClocks(t, "batch", bridge.Options{Envs: 2, Workers: 2, MaskSource: "auto", Args: envs.Args{"mode": c.mode, "kind": c.kind}})
		if got := times(t, v, 7); len(got) != 3 || !slices.Equal(got[1], c.want) {
			t.Errorf("%+v: the clocks showed %v", c, got)
		}
	}
	if v := openClocks(t, "sized", bridge.Options{Envs: 5, Workers: 2}); v.Len() != 5 || len(v.Groups()) != 1 {
		t.Errorf("a factory with num_envs gave groups of %v", v.Groups())
	}
}
