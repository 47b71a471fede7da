package main

import (
	"testing"

	"github.com/gymbridge/gymbridge/envs/envtest"
	"github.com/gymbridge/gymbridge/experiment"
)

func TestNimKeepsTheContract(t *testing.T) { envtest.CheckGame(t, newNim, nil) }

// Both seats of a match get the same stones, so a flawless player scores exactly 50% against another.
func TestSelfPlayLearnsNim(t *testing.T) {
	config, err := experiment.NewConfig("ppo", "Nim-v0", "steps=150k", "threads=1", "eval_opponent=optimal", "eval_every=0", "eval_episodes=200")
	if err != nil {
		t.Fatal(err)
	}
	result, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	if result.EvalMatch.Score != 0.5 {
		t.Errorf("the match against optimal play went %+v", result.EvalMatch)
	}
}
