package algos

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

// addDemos puts demonstrations in the replay, as if the streams had shared them out and played them.
// They do not count as the learner's steps. Its errors follow the data's name.
func (o *OffPolicy) addDemos(data *demos.Data) error {
	const tooMany = "has %d steps, of which the replay keeps only %d; raise buffer_size"
	if err := data.CheckTransitions(); err != nil {
		return err
	}
	total, anyLast := 0, false
	for e := range data.Episodes() {
		total, anyLast = total+e.Known(), anyLast || e.HasLast
	}
	if o.her != nil && !anyLast {
		return errors.New("has no final_observations or next_observations, and hindsight needs the goal that each episode ended at")
	}
	if total > o.settings.BufferSize {
		return fmt.Errorf(tooMany, total, o.settings.BufferSize)
	}
	added := make([]int, o.experience.len())
	for e := range data.Episodes() {
		stream := slices.Index(added, slices.Min(added))
		if err := o.addEpisode(stream, data, e); err != nil {
			return fmt.Errorf("has a step that the replay refuses: %w", err)
		}
		added[stream] += e.Known()
	}
	o.Agent.Observe(nil)
	if o.Replay.Len() < total {
		return fmt.Errorf(tooMany, total, o.Replay.Len())
	}
	return nil
}

func (o *OffPolicy) addEpisode(stream int, data *demos.Data, e demos.Span) error {
	t := &Transition{
		Streams: []int{stream}, Times: []int{0}, Results: make([]envs.Result, 1),
		Features: make([]float32, o.width), NextFeatures: make([]float32, o.width), Actions: make([]float32, o.actionSize),
	}
	var obs envs.Observation
	var action []float64
	data.Observation(&obs, e.First)
	for i := range e.Known() {
		o.Agent.Encode(t.Features, obs)
		o.Agent.ObserveLater(t.Features)
		action = data.Action(action, e.First+i)
		o.Agent.EncodeAction(t.Actions, action)
		if i+1 < e.Steps {
			data.Observation(&obs, e.First+i+1)
		} else if e.HasLast {
			data.Last(&obs, e)
		}
		t.Times[0], t.NextMasks = i, o.Agent.Encode(t.NextFeatures, obs)
		last := i == e.Known()-1
		t.Results[0].Step = envs.Step{Reward: o.experience.clipReward(data.Reward(e.First + i)), Terminated: last && e.Terminated, Truncated: last && !e.Terminated}
		if err := o.store(t); err != nil {
			return err
		}
	}
	return nil
}
