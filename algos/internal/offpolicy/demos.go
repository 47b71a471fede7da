package offpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// AddDemos puts demonstrations in the replay, as if the envs had shared them out and played them.
// Its errors follow the data's name.
func (l *Learner) AddDemos(data *demos.Data) error {
	if err := data.CheckTransitions(); err != nil {
		return err
	}
	total, anyLast := 0, false
	for e := range data.Episodes() {
		total, anyLast = total+knownSteps(e), anyLast || e.HasLast
	}
	if l.her.Hindsight != nil && !anyLast {
		return errors.New("has no final_observations or next_observations, and hindsight needs the goal that each episode ended at")
	}
	if total > l.settings.BufferSize {
		return fmt.Errorf("has %d steps, of which the replay keeps only %d; raise buffer_size", total, l.settings.BufferSize)
	}
	n, width, size := l.envs, l.Width(), l.spec.Action.Size()
	t := &algos.Transition{
		Features: make([]float32, n*width), NextFeatures: make([]float32, n*width), Actions: make([]float32, n*size),
		Times: make([]int, n), Results: slices.Repeat([]envs.Result{{Skipped: true}}, n),
	}
	added := make([]int, n)
	var obs envs.Observation
	var action []float64
	for e := range data.Episodes() {
		env, steps := slices.Index(added, slices.Min(added)), knownSteps(e)
		data.Observation(&obs, e.First)
		for i := range steps {
			features, last := floats.Row(t.Features, env, width), i == steps-1
			l.Agent.Encode(features, obs)
			l.Agent.ObserveLater(features)
			action = data.Action(action, e.First+i)
			l.Agent.EncodeAction(floats.Row(t.Actions, env, size), action)
			if i+1 < e.Steps {
				data.Observation(&obs, e.First+i+1)
			} else if e.HasLast {
				data.Last(&obs, e)
			}
			mask := l.Agent.Encode(floats.Row(t.NextFeatures, env, width), obs)
			t.NextMasks = slices.Repeat(mask, n)
			step := envs.Step{Reward: data.Reward(e.First + i), Terminated: last && e.Terminated, Truncated: last && !e.Terminated}
			if atari := l.spec.Atari; atari != nil && atari.ClipReward {
				step.Reward = float64(cmp.Compare(step.Reward, 0))
			}
			if mask == nil {
				t.NextMasks = nil
			}
			t.Times[env], t.Results[env] = i, envs.Result{Step: step}
			if err := l.Replay.Add(t); err != nil {
				return fmt.Errorf("has a step that the replay refuses: %w", err)
			}
			l.observe(t)
		}
		t.Results[env], added[env] = envs.Result{Skipped: true}, added[env]+steps
	}
	l.Agent.Observe(nil)
	if l.Replay.Len() < total {
		return fmt.Errorf("has %d steps, of which the replay keeps only %d; raise buffer_size", total, l.Replay.Len())
	}
	return nil
}

// knownSteps leaves out an episode's last step if its target needs an observation that the data lacks.
func knownSteps(e demos.Span) int {
	if e.HasLast || e.Terminated {
		return e.Steps
	}
	return e.Steps - 1
}
