package dqn

import (
	"fmt"
	"math"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/envs"
)

// A hold lasts 1 + 1/2 + … + 1/longest steps on average, and half of the new
// holds change the action.
func TestRandomActionsAreHeld(t *testing.T) {
	for longest, meanHold := range map[int]float64{1: 1, 3: 11.0 / 6, 20: 3.5977} {
		env := algotest.Task{Action: envs.Discrete(2)}.Open(t, 1)
		l := algotest.MakerOf(Default, New).New(t, env, fmt.Sprint("exploration_repeat=", longest), algos.Options{Steps: 1, Threads: 1}).(*learner)
		const steps = 50_000
		action, changes := []float32{0}, 0.0
		step := &algos.Transition{Streams: []int{0}, Times: []int{1}, Inputs: make([]float32, 2), Actions: action}
		for range steps {
			before := action[0]
			if l.q.Explore(step); action[0] != before {
				changes++
			}
		}
		if got := steps / (2 * changes); math.Abs(got/meanHold-1) > 0.05 {
			t.Errorf("holds of up to %d steps last %.2f, want %.2f", longest, got, meanHold)
		}
		for range 100 {
			allowed := 1 - action[0]
			step.Masks = []bool{allowed == 0, allowed == 1}
			if l.q.Explore(step); action[0] != allowed {
				t.Fatal("a hold outlasted its action's place in the mask")
			}
		}
	}
}

// With episodes of one step, every step draws its own action, so half differ
// from the one before. Holds of up to 20 steps would make that a seventh.
func TestAHoldEndsWithItsEpisode(t *testing.T) {
	for name, length := range map[string]int{"ending": 1, "restarted": 0} {
		const steps = 4000
		var before, changes float64
		task := algotest.Task{Action: envs.Discrete(2), Length: length, Reward: func(_ algotest.Scene, action []float64) float64 {
			changes, before = changes+math.Abs(action[0]-before), action[0]
			return 0
		}}
		const settings = "exploration_repeat=20 exploration_final_eps=1 train_freq=1"
		l := algotest.MakerOf(Default, New).New(t, task.Open(t, 1), settings, algos.Options{Steps: steps, Threads: 1})
		for l.Steps() < steps {
			if algotest.Train(t, l, l.Steps()+1); length == 0 {
				l.Restart()
			}
		}
		if share := changes / steps; math.Abs(share-0.5) > 0.05 {
			t.Errorf("in %s episodes, %.2f of the steps change the action, want 0.5", name, share)
		}
	}
}
