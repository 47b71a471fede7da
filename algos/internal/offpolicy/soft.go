package offpolicy

import (
	"math"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/sde"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// SoftSettings has the fields of sac.Config, which converts to it and documents them.
type SoftSettings struct {
	algos.OffPolicySettings
	EntCoef       *float64
	EntCoefInit   float64
	TargetEntropy *float64
	algos.SDESettings
	LogStdInit     float64
	UseSDEAtWarmup bool
}

// Soft is the actor of SAC, TQC, CrossQ and XQC: a squashed Gaussian, with the entropy coefficient α.
type Soft struct {
	actor
	LogAlpha *algos.Model
	// Noise and NextNoise are standard normal, for the actions in s and in s'. With
	// use_sde, the one matrix Draws serves all of them.
	Noise, NextNoise []float32
	Draws            *ad.Params
	// AutoEntropy is the target of target_entropy=auto, for each action dimension. It may change between updates.
	AutoEntropy float64

	cfg  *SoftSettings
	sde  *sde.Explorer
	held *heldNoise // It is nil unless RepeatNoise has asked for it.
}

// NewSoft returns a loop, and the actor that it trains.
func NewSoft(algo string, env envs.Vector, cfg *SoftSettings, opts algos.Options) (*algos.OffPolicy, *Soft, error) {
	if cfg.UseSDE {
		cfg.Settings = sde.WithHead(cfg.Settings, &cfg.SDESettings, cfg.LogStdInit, true)
	}
	loop, err := algos.NewOffPolicy(env, agent.Design{Algo: algo, Head: agent.Squashed}, &cfg.OffPolicySettings, opts)
	if err != nil {
		return nil, nil, err
	}
	a := &Soft{actor: newActor(loop, &cfg.OffPolicySettings), cfg: cfg, AutoEntropy: -1, LogAlpha: loop.NewParameter("entropy coefficient", math.Log(cfg.EntCoefInit))}
	if cfg.UseSDE {
		if a.sde, err = sde.New(loop.Models, a.Model, &cfg.SDESettings, true); err != nil {
			loop.Close()
			return nil, nil, err
		}
		a.Draws = &ad.Params{Values: make([]float32, len(a.sde.LogStd()))}
	}
	return loop, a, nil
}

// Explore implements [algos.Explorer]. Once learning has started, it samples from the policy.
func (a *Soft) Explore(t *algos.Transition) {
	switch {
	case !a.cfg.UseSDEAtWarmup && a.warmUp(t):
	case a.sde != nil:
		a.sde.Explore(t)
	case a.held != nil:
		a.loop.Agent.Recall(t.Actions, nil, t.Inputs, nil, nil, a.held.generators(t, a.loop.Rand))
	default:
		a.loop.Agent.Choose(t.Actions, t.Inputs, nil, a.loop.Rand)
	}
}

// DrawNoise readies the noise of one update.
func (a *Soft) DrawNoise() {
	if a.sde != nil {
		floats.FillNormal(a.Draws.Values, a.loop.Rand)
		return
	}
	floats.FillNormal(floats.Resize(&a.Noise, len(a.loop.Batch.Actions)), a.loop.Rand)
	floats.FillNormal(floats.Resize(&a.NextNoise, len(a.loop.Batch.Actions)), a.loop.Rand)
}

// Sample returns a ~ π(·|s) and log π(a|s), for the actor's loss.
func (a *Soft) Sample(b algos.Transitions) (action, logProb ad.Value) {
	return a.sample(b.Obs, &a.Noise, true)
}

// SampleNext returns a' ~ π(·|s') and log π(a'|s'), for a target.
func (a *Soft) SampleNext(b algos.Transitions) (action, logProb ad.Value) {
	return a.sample(b.NextObs, &a.NextNoise, false)
}

func (a *Soft) sample(obs ad.Value, noise *[]float32, training bool) (action, logProb ad.Value) {
	outputs, hidden := a.Trace(obs, training)
	n := outputs.Cols() / 2
	if a.sde == nil {
		return dist.NewSquashed(outputs).Sample(obs.Graph().Input(noise, n))
	}
	// Here log σ has no limits, since the noise with which the agent explores has none.
	u := dist.Gaussian{Mean: ad.Columns(outputs, 0, n), LogStd: ad.Columns(outputs, n, 2*n)}
	return u.Squash().Sample(a.sde.Noise(hidden, a.Draws))
}

// Alpha returns α as it is at this point of the update.
func (a *Soft) Alpha(u *algos.Update) ad.Value {
	if a.cfg.EntCoef != nil {
		return u.Scalar(a.cfg.EntCoef)
	}
	return ad.Exp(u.Parameter(a.LogAlpha))
}

// TuneAlpha returns α. One that is learned then steps on log α·(entropy - target).
func (a *Soft) TuneAlpha(u *algos.Update, entropy ad.Value) ad.Value {
	alpha := a.Alpha(u)
	if a.cfg.EntCoef == nil {
		target := ad.Mul(u.Scalar(&a.AutoEntropy), a.loop.Spec.Action.Size())
		if a.cfg.TargetEntropy != nil {
			target = u.Scalar(a.cfg.TargetEntropy)
		}
		loss := ad.Mul(u.Parameter(a.LogAlpha), ad.Sub(entropy, target))
		u.Log("losses/alpha_loss", loss)
		u.Minimize(loss, &a.loop.LearningRate, a.LogAlpha)
	}
	u.Log("losses/entropy", entropy)
	u.Log("losses/alpha", alpha)
	return alpha
}

// Improve steps α, and then the actor on mean(α·log π(a|s) - q(s, a)), in an update of its own.
func (a *Soft) Improve(u *algos.Update, q func(obs, action ad.Value) ad.Value) {
	b := u.Transitions(&a.loop.Batch)
	action, logProb := a.Sample(b)
	alpha := a.TuneAlpha(u, ad.Neg(ad.Mean(logProb)))
	value := q(b.Obs, action)
	loss := ad.Mean(ad.Sub(ad.Mul(alpha, logProb), value))
	u.Minimize(a.Anchored(loss, value, b.Obs), &a.loop.LearningRate, a.Model)
	u.Log("losses/actor_loss", loss)
}

// AddState includes the actor's optimiser, its noise and α in a learner's state.
func (a *Soft) AddState(state algos.State) {
	a.addState(state.Add("alpha.adam", a.LogAlpha.AdamState()))
	if state["alpha.log"] = a.LogAlpha.Params.Values; a.sde != nil {
		state.Add("sde", a.sde.State())
	}
	if a.held != nil {
		state["holds"] = &a.held.holds
	}
}
