package compat_test

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/internal/store"
)

// The run's env pays 50 times minus the distance between two MultiDiscrete goals, which its release stored as one-hot codes.
func TestAStoredReplayKeepsItsDiscreteObservations(t *testing.T) {
	file := must(store.OpenCheckpoint("testdata/v2/runs/sac-goals-broken/checkpoint.safetensors"))
	defer file.Close()
	var records []float32
	check(file.Get("learner.replay.records", &records))
	const observation = 2 + 2 + 2 // achieved_goal, desired_goal and noise
	const size = 2*observation + 2 + 2
	if len(records) != 120*size {
		t.Fatalf("120 records take %d floats, want %d each", len(records), size)
	}
	for r := range slices.Chunk(records, size) {
		desired, achieved, reward := r[2:4], r[observation:], r[size-2]
		if want := -50 * (max(achieved[0]-desired[0], desired[0]-achieved[0]) + max(achieved[1]-desired[1], desired[1]-achieved[1])); reward != want {
			t.Fatalf("the record %v should pay %v", r, want)
		}
	}
}
