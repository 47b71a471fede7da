// Package ppo implements proximal policy optimisation with the clipped
// objective (Schulman et al., 2017).
package ppo

import (
	"cmp"
	"context"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/pg"
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/settings"
)

type learner struct {
	*algos.Models
	cfg  *Config
	loop *algos.OnPolicy
	pi   *pg.Policy
	// The value function is plain or recurrent. Value is its network.
	plain     *pg.ValueNet
	recurrent *recurrentValue
	value     *algos.Model
	length    int // A sample has this many steps: 1, or those of a sequence.

	// The schedules' values in this iteration.
	clipRange, clipRangeVF float64

	update           *algos.Update
	order, minibatch []int // They index samples of the rollout.
	masks            []bool

	policyLoss, valueLoss, approxKL, clipFraction, stopped ad.Result
}

// New returns a PPO learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	memory, length, err := cfg.memory()
	if err != nil {
		return nil, err
	}
	noise := pg.Noise{SDESettings: &cfg.SDESettings, InEnvUnits: cfg.LogStdEnvUnits}
	loop, pi, err := pg.New(env, agent.Design{Algo: "ppo", Memory: memory}, &cfg.RolloutSettings, noise, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Models: loop.Models, cfg: &cfg, loop: loop, pi: pi, length: length}
	if err = l.newValue(memory.Size()); err == nil {
		l.update, err = l.Trace(l.step)
	}
	if err == nil {
		err = l.pi.SetLoss(func(s pg.Steps) ad.Value { return l.clippedLoss(ad.Exp(ad.Sub(s.LogProb, s.OldLogProb)), s.Advantages) })
	}
	return l.OrClose(l, err)
}

// newValue makes the value function, with a state of that size if the policy has one.
func (l *learner) newValue(stateSize int) (err error) {
	if stateSize > 0 {
		if l.recurrent, err = newRecurrentValue(l.loop, l.pi.Model, stateSize); err == nil {
			l.value = l.recurrent.Model
			l.loop.SetValue(func(x ad.Value) ad.Value { return l.value.Of(x) })
		}
		return err
	}
	if l.plain, err = l.pi.NewValueNet(l.cfg.ShareFeaturesExtractor); err == nil {
		l.value = l.plain.Model
	}
	return err
}

// step is one gradient step on a minibatch.
func (l *learner) step(u *algos.Update) {
	rows := func(all *[]float32, cols int) ad.Value {
		return ad.Reshape(u.Gather(all, l.length*cols, &l.minibatch), cols)
	}
	var outputs, values ad.Value
	if l.recurrent != nil {
		outputs, values = l.recurrent.unroll(rows, l.length)
	} else {
		outputs, values = l.plain.WithPolicy(func() ad.Value { return rows(&l.loop.Rollout.Inputs, l.Width()) })
	}
	pi := l.pi.Distribution(outputs, &l.masks)
	logRatio := ad.Sub(pi.LogProb(rows(&l.loop.Rollout.Actions, l.Spec.Action.Size())), rows(&l.pi.OldLogProb, 1))
	ratio := ad.Exp(logRatio)

	policyLoss := l.clippedLoss(ratio, rows(&l.loop.Advantages, 1))
	valueLoss := l.squaredError(values, rows(&l.loop.Values, 1), rows(&l.loop.Returns, 1))
	loss := ad.Add(ad.Sub(policyLoss, ad.Mul(l.cfg.EntCoef, ad.Mean(pi.Entropy()))), ad.Mul(l.cfg.VFCoef, valueLoss))

	approxKL := ad.Mean(ad.Sub(ad.Sub(ratio, 1), logRatio))
	if l.cfg.TargetKL != nil {
		l.stopped = u.SkipStepsIf(ad.Less(1.5**l.cfg.TargetKL, approxKL))
	}
	l.loop.TrainsOn(u, &l.minibatch)
	u.Minimize(l.pi.WithFloor(loss, pi), &l.loop.LearningRate, l.pi.Model, l.value)

	l.policyLoss, l.valueLoss, l.approxKL = ad.Keep(policyLoss), ad.Keep(valueLoss), ad.Keep(approxKL)
	l.clipFraction = ad.Keep(ad.Mean(ad.Less(u.Scalar(&l.clipRange), ad.Abs(ad.Sub(ratio, 1)))))
}

// clippedLoss is -mean(min(ratio·A, clip(ratio, 1 - ε, 1 + ε)·A)).
func (l *learner) clippedLoss(ratio, advantages ad.Value) ad.Value {
	if l.cfg.NormalizeAdvantage && !l.cfg.RobustReward {
		advantages = reward.Standardize(advantages)
	}
	epsilon := ratio.Graph().Scalar(&l.clipRange)
	clipped := ad.Clamp(ratio, ad.Sub(1, epsilon), ad.Add(1, epsilon))
	return ad.Neg(ad.Mean(ad.Min(ad.Mul(ratio, advantages), ad.Mul(clipped, advantages))))
}

// squaredError is the value loss. With clipping, a value that has moved too far
// from the old one gets no gradient, unless clip_vloss finds it the worse for that.
func (l *learner) squaredError(values, oldValues, returns ad.Value) ad.Value {
	if l.cfg.ClipRangeVF == nil && !l.cfg.ClipVLoss {
		return ad.MSE(values, returns)
	}
	epsilon := values.Graph().Scalar(&l.clipRangeVF)
	clipped := ad.Clamp(values, ad.Sub(oldValues, epsilon), ad.Add(oldValues, epsilon))
	if !l.cfg.ClipVLoss {
		return ad.MSE(clipped, returns)
	}
	return ad.Mul(0.5, ad.Mean(ad.Max(ad.Square(ad.Sub(values, returns)), ad.Square(ad.Sub(clipped, returns)))))
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	l.clipRange = l.Scheduled(l.cfg.ClipRange, l.cfg.ClipSchedule)
	if l.ActorRate > 0 { // The clip range limits an iteration's change, so it shrinks with the learning rate.
		l.clipRange *= l.ActorRate
	}
	l.clipRangeVF = l.Scheduled(*cmp.Or(l.cfg.ClipRangeVF, &l.cfg.ClipRange), l.cfg.ClipSchedule)
	return l.loop.Iterate(ctx, l.pi.Explorer, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// Learn implements [algos.Algorithm]. It takes epochs of steps on the rollout.
func (l *learner) Learn() (err error) {
	var outcome pg.Outcome
	if outcome.Before, err = l.prepare(); err != nil {
		return err
	}

	var policyLoss, valueLoss, approxKL, clipFraction, steps, epochs float64
training:
	for range l.cfg.NEpochs {
		if epochs++; epochs > 1 && l.cfg.RefreshStates && l.recurrent != nil {
			if err := l.recurrent.refresh(); err != nil {
				return err
			}
		}
		for l.minibatch = range slices.Chunk(pg.Shuffle(&l.order, l.loop.Rollout.Len()/l.length, l.Rand), l.cfg.BatchSize/l.length) {
			l.gatherMasks()
			if err := l.update.Run(); err != nil {
				return err
			}
			policyLoss, valueLoss, steps = policyLoss+l.policyLoss.Float(), valueLoss+l.valueLoss.Float(), steps+1
			approxKL, clipFraction = approxKL+l.approxKL.Float(), clipFraction+l.clipFraction.Float()
			if l.cfg.TargetKL != nil && l.stopped.Float() != 0 {
				break training
			}
		}
	}

	if outcome.After, err = l.pi.EstimateScore(outcome.Before); err != nil {
		return err
	}
	if l.cfg.TargetKL != nil {
		outcome.KLLimit = *l.cfg.TargetKL
	}
	l.Report.Add("charts/learning_rate", l.loop.LearningRate)
	l.Report.Add("losses/policy_loss", policyLoss/steps)
	l.Report.Add("losses/approx_kl", approxKL/steps)
	l.Report.Add("losses/clipfrac", clipFraction/steps)
	l.Report.Add("ppo/epochs", epochs)
	l.pi.Diagnose(outcome)
	l.pi.DiagnoseValues(valueLoss / steps)
	return nil
}

// prepare estimates the advantages, and takes the policy for the old one.
func (l *learner) prepare() (pg.Score, error) {
	if l.recurrent == nil {
		if err := l.estimate(l.plain); err != nil {
			return pg.Score{}, err
		}
		return l.plain.Freeze()
	}
	if err := l.estimate(l.recurrent); err != nil {
		return pg.Score{}, err
	}
	if err := l.fitSequences(); err != nil {
		return pg.Score{}, err
	}
	l.recurrent.groupByStream(l.length)
	return l.pi.Freeze()
}

// estimate scales the advantages if robust_reward is set. Otherwise each minibatch scales its own.
func (l *learner) estimate(values pg.Predictor) error {
	if err := l.pi.Estimate(values, l.cfg.GAELambda); err != nil || !l.cfg.RobustReward {
		return err
	}
	return l.loop.ScaleAdvantages()
}

// fitSequences suits their length to the rollout. One that was broken off keeps
// its steps, though the run may have been resumed with another n_steps.
func (l *learner) fitSequences() (err error) {
	if length := l.cfg.sequenceIn(l.loop.Rollout.PerStream); length != l.length {
		l.length = length
		l.update, err = l.Trace(l.step)
	}
	return err
}

func (l *learner) gatherMasks() {
	width := len(l.loop.Rollout.Masks) / l.loop.Rollout.Len() * l.length
	l.masks = l.masks[:0]
	for i := 0; i < len(l.minibatch) && width > 0; i++ {
		l.masks = append(l.masks, floats.Row(l.loop.Rollout.Masks, l.minibatch[i], width)...)
	}
}

func (l *learner) State() algos.State {
	state := l.pi.AddState(l.loop.State()).Add("value", l.value.State())
	if l.recurrent != nil {
		state["value.memory"] = l.recurrent.carried
	}
	return state
}
