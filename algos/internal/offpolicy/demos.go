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
func (l *Learner) AddDemos(episodes []demos.Episode) error {
	if demos.MeanReturn(episodes) == nil {
		return errors.New("lacks rewards or terminations, which a replay needs; add them, or clone the actions with imitate")
	}
	if l.her.Hindsight != nil && len(episodes[0].Observations) == len(episodes[0].Actions) {
		return errors.New("has no final_observations or next_observations, and hindsight needs the goal that each episode ended at")
	}
	n, width, size := l.envs, l.Width(), l.spec.Action.Size()
	t := &algos.Transition{
		Features: make([]float32, n*width), NextFeatures: make([]float32, n*width), Actions: make([]float32, n*size),
		Times: make([]int, n), Results: slices.Repeat([]envs.Result{{Skipped: true}}, n),
	}
	added, total := make([]int, n), 0
	for _, e := range episodes {
		env, steps := slices.Index(added, slices.Min(added)), len(e.Actions)
		if len(e.Observations) == steps && !e.Terminated {
			steps-- // nothing tells where the last step led
		}
		for i := range steps {
			features, last := floats.Row(t.Features, env, width), i == steps-1
			l.Agent.Encode(features, e.Observations[i])
			l.Agent.ObserveLater(features)
			l.Agent.EncodeAction(floats.Row(t.Actions, env, size), e.Actions[i])
			mask := l.Agent.Encode(floats.Row(t.NextFeatures, env, width), e.Observations[min(i+1, len(e.Observations)-1)])
			t.NextMasks = slices.Repeat(mask, n)
			step := envs.Step{Reward: e.Rewards[i], Terminated: last && e.Terminated, Truncated: last && !e.Terminated}
			if atari := l.spec.Atari; atari != nil && atari.ClipReward {
				step.Reward = float64(cmp.Compare(step.Reward, 0))
			}
			if mask == nil {
				t.NextMasks = nil
			}
			t.Times[env], t.Results[env] = i, envs.Result{Step: step}
			l.Replay.Add(t)
			l.observe(t)
		}
		t.Results[env], added[env], total = envs.Result{Skipped: true}, added[env]+steps, total+steps
	}
	l.Agent.Observe(nil)
	if l.Replay.Len() < total {
		return fmt.Errorf("has %d steps, of which the replay keeps only %d; raise buffer_size", total, l.Replay.Len())
	}
	return nil
}
