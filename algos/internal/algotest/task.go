// Package algotest holds the envs and helpers that the learners' tests share.
package algotest

import (
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/gymbridge/gymbridge/envs"
)

// Task is a tiny env whose true values can be worked out by hand.
type Task struct {
	Action envs.Space
	// Reward pays for an action, in the env's own units. Nil pays nothing.
	Reward func(s Scene, action []float64) float64
	// Mask, if not nil, gives the action mask.
	Mask func(s Scene) []bool
	// An episode terminates after Length steps and is truncated after Limit; 0 means never.
	Length, Limit int
	// Noise is how many more values an observation has, all of them random.
	Noise int
	// Info, if not nil, is given with every step.
	Info map[string]float64
}

// Scene is the state of a [Task].
type Scene struct {
	// Cue is 0 or 1, drawn afresh for every step.
	Cue int
	// Time counts the steps of the episode, and Total those of all episodes.
	Time, Total int
}

// Observation shows the cue as ±1, and whether the episode's first step is over.
func (s Scene) Observation() [2]float64 {
	return [2]float64{float64(2*s.Cue - 1), float64(min(s.Time, 1))}
}

// Open returns n copies of the task, which offer snapshots.
func (task Task) Open(t testing.TB, n int) envs.Vector {
	t.Helper()
	copies := make([]envs.Env, n)
	for i := range copies {
		copies[i] = &taskEnv{task: task, values: make([]float64, 2+task.Noise)}
	}
	return newVector(t, copies)
}

func newVector(t testing.TB, copies []envs.Env) envs.Vector {
	t.Helper()
	env, err := envs.NewVector(copies...)
	Must(t, err)
	return env
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// taskEnv's exported fields are its snapshot.
type taskEnv struct {
	Scene Scene
	Rand  envs.Rand

	task   Task
	values []float64
}

func (e *taskEnv) Spec() envs.Spec {
	return envs.Spec{ID: "Task", Observation: envs.Box([]float64{-1}, []float64{1}, len(e.values)), Action: e.task.Action, MaxSteps: e.task.Limit}
}

func (e *taskEnv) Seed(seed uint64) { e.Rand.Seed(seed) }

func (e *taskEnv) Reset() (envs.Observation, error) {
	e.Scene.Time = 0
	return e.observe(), nil
}

func (e *taskEnv) Step(action []float64) (envs.Step, error) {
	step := envs.Step{Info: e.task.Info}
	if e.task.Reward != nil {
		step.Reward = e.task.Reward(e.Scene, action)
	}
	e.Scene.Time++
	e.Scene.Total++
	step.Observation, step.Terminated = e.observe(), e.Scene.Time == e.task.Length
	return step, nil
}

func (e *taskEnv) observe() envs.Observation {
	e.Scene.Cue = int(e.Rand.Uint64() >> 63)
	shown := e.Scene.Observation()
	for i := copy(e.values, shown[:]); i < len(e.values); i++ {
		e.values[i] = e.Rand.Uniform(-1, 1)
	}
	obs := envs.Observation{Values: e.values}
	if e.task.Mask != nil {
		obs.Mask = e.task.Mask(e.Scene)
	}
	return obs
}

func (e *taskEnv) Snapshot() ([]byte, error)     { return msgpack.Marshal(e) }
func (e *taskEnv) Restore(snapshot []byte) error { return msgpack.Unmarshal(snapshot, e) }
