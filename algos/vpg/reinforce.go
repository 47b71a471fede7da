package vpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/pg"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/sysmem"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// ReinforceConfig holds REINFORCE's settings.
type ReinforceConfig struct {
	algos.OnPolicySettings
	WeightDecay        float64 `key:"weight_decay" range:"[0,inf)" help:"AdamW's weight decay"`
	LossReduction      string  `key:"loss_reduction" oneof:"sum mean" help:"sum or average the loss over an episode"`
	NormalizeAdvantage bool    `key:"normalize_advantage" help:"normalize an episode's returns to mean 0 and standard deviation 1; robust_reward uses the statistics of earlier episodes"`
	MaxEpisodeLength   int     `key:"max_episode_length" range:"[1,1e7]" help:"steps after which an unfinished episode is trained on as if it had ended"`
}

// DefaultReinforce returns the reference preset.
func DefaultReinforce() ReinforceConfig {
	cfg := ReinforceConfig{WeightDecay: 0.01, LossReduction: "sum", MaxEpisodeLength: 10_000}
	cfg.Settings = algos.DefaultSettings(1e-3, "relu", 64)
	cfg.ActionMask = true
	return cfg
}

type reinforce struct {
	*algos.Models
	cfg      *ReinforceConfig
	loop     *algos.OnPolicy
	pi       *pg.Policy
	gradient *policyGradient
	episodes []episode // Each stream has one under way.
	rewards  []float32
	past     pastReturns // Only robust_reward uses it.
	// longest is max_episode_length, or less if that would not fit in memory.
	longest        int
	warnedOfMemory bool
}

// episode's fields are exported for checkpoints.
type episode struct {
	Inputs, Actions, Rewards []float32
	Masks                    []bool
}

func (e *episode) clear() {
	e.Inputs, e.Actions, e.Masks, e.Rewards = e.Inputs[:0], e.Actions[:0], e.Masks[:0], e.Rewards[:0]
}

// NewReinforce returns a REINFORCE learner, which updates whenever an episode
// ends. With several envs, an episode may span other envs' updates.
func NewReinforce(env envs.Vector, cfg ReinforceConfig, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	if cfg.NetArchVF != nil || cfg.NetArchQF != nil {
		return nil, errors.New("net_arch.vf and net_arch.qf size networks that this learner does not have; use pi")
	}
	if len(cfg.CriticOnly) > 0 {
		return nil, errors.New("critic_only needs a value function, which reinforce does not have; use vpg or ppo")
	}
	// REINFORCE collects episodes itself, and lays each into the loop's rollout to learn from it.
	s := &algos.RolloutSettings{OnPolicySettings: cfg.OnPolicySettings, NSteps: 1, NormalizeAdvantage: cfg.NormalizeAdvantage, CentralValue: new(false)}
	loop, pi, err := pg.New(env, agent.Design{Algo: "reinforce"}, s, pg.Noise{}, opts)
	if err != nil {
		return nil, err
	}
	pi.Adam.WeightDecay = cfg.WeightDecay
	l := &reinforce{Models: loop.Models, cfg: &cfg, loop: loop, pi: pi, episodes: make([]episode, loop.Streams)}
	l.longest = l.longestThatFits()
	reduce := map[string]func(ad.Value) ad.Value{"sum": ad.Sum, "mean": ad.Mean}[cfg.LossReduction]
	l.gradient, err = newPolicyGradient(loop, pi, reduce, cfg.EntCoef)
	return l.OrClose(l, err)
}

// longestThatFits halves max_episode_length until such episodes fit in memory.
// Refusing it instead would turn away envs whose episodes never get that long.
func (l *reinforce) longestThatFits() int {
	// Buffers that grow leave garbage, and a checkpoint encodes the episodes.
	const episodeCopies, updateCopies = 8, 3
	bytesPerStep := episodeCopies*4*float64(l.Width()*len(l.episodes)) + updateCopies*l.BytesPerRow
	steps := l.cfg.MaxEpisodeLength
	for steps > 1 && sysmem.Fit(float64(steps)*bytesPerStep, "an episode", "lower max_episode_length") != nil {
		steps /= 2
	}
	return steps
}

func (l *reinforce) State() algos.State {
	state := l.pi.AddState(l.loop.State())
	if state["episodes"] = &l.episodes; l.cfg.RobustReward {
		state["past_returns"] = &l.past
	}
	return state
}

func (l *reinforce) Iterate(ctx context.Context) (*algos.Report, error) {
	l.loop.LearningRate = l.Scheduled(l.cfg.LearningRate, l.cfg.LRSchedule)
	l.Begin()
	for updates := l.pi.Adam.Steps; l.pi.Adam.Steps == updates; {
		t, err := l.loop.Step(ctx, nil)
		if err != nil {
			return nil, err
		}
		for i, stream := range t.Streams {
			if t.Times[i] == 0 { // A restart may have cut an episode off.
				err = cmp.Or(err, l.update(&l.episodes[stream]))
			}
		}
		l.record(t)
		for i, stream := range t.Streams {
			if e := &l.episodes[stream]; t.Results[i].Done() || l.full(e) {
				err = cmp.Or(err, l.update(e))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return l.loop.End()
}

func (l *reinforce) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *reinforce) Config() any { return l.cfg }

// full reports whether an episode that goes on must be learned from now.
func (l *reinforce) full(e *episode) bool {
	if len(e.Rewards) < l.longest {
		return false
	}
	if l.longest < l.cfg.MaxEpisodeLength && !l.warnedOfMemory {
		l.warnedOfMemory = true
		l.Report.Warnings = append(l.Report.Warnings, fmt.Sprintf(
			"a longer episode would not fit in memory, so it is learned from in pieces of %d steps; "+
				"set max_episode_length=%[1]d for the same result on every machine, or shrink the observation", l.longest))
	}
	return true
}

func (l *reinforce) record(t *algos.Transition) {
	n := len(t.Streams)
	for i := range floats.Resize(&l.rewards, n) {
		l.rewards[i] = float32(t.Results[i].Reward)
	}
	l.loop.Rewards.Clip(l.rewards, t.Streams, t.Times)
	for i, stream := range t.Streams {
		if t.Results[i].Skipped {
			continue
		}
		e := &l.episodes[stream]
		mask := floats.Row(t.Masks, i, len(t.Masks)/n)
		e.Masks = append(floats.PadTrue(e.Masks, len(e.Rewards)*len(mask)), mask...)
		e.Inputs = append(e.Inputs, floats.Row(t.Inputs, i, len(t.Inputs)/n)...)
		e.Actions = append(e.Actions, floats.Row(t.Actions, i, len(t.Actions)/n)...)
		e.Rewards = append(e.Rewards, l.rewards[i])
	}
}

// update weights each action by its discounted reward-to-go, and clears the
// episode. With no value function, a truncated one cannot be bootstrapped.
func (l *reinforce) update(e *episode) error {
	if len(e.Rewards) == 0 {
		return nil
	}
	defer e.clear()
	r := &l.loop.Rollout
	r.Inputs, r.Actions, r.Masks, r.Rewards = e.Inputs, e.Actions, e.Masks, e.Rewards
	for i := range floats.Resize(&r.Next, r.Len()) {
		r.Next[i] = i + 1
	}
	r.Next[r.Len()-1] = -1 // The episode does not keep its last observation.
	returns, toGo := floats.Resize(&l.loop.Advantages, r.Len()), 0.0
	for i := r.Len() - 1; i >= 0; i-- {
		toGo = float64(r.Rewards[i]) + l.cfg.Gamma*toGo
		returns[i] = float32(toGo)
	}
	if err := l.weigh(returns); err != nil {
		return err
	}
	return l.gradient.step()
}

// weigh turns the rewards-to-go into the weights of the actions.
func (l *reinforce) weigh(returns []float32) error {
	if !l.cfg.RobustReward {
		return l.loop.ScaleAdvantages()
	}
	if l.cfg.NormalizeAdvantage {
		l.past.subtractBaseline(returns)
	}
	if l.cfg.NormalizeAdvantage || l.cfg.NormalizeReward {
		l.past.scale(returns)
	}
	return nil
}
