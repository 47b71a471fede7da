package pg

import (
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// Outcome describes a policy update that has just been made.
type Outcome struct {
	// Before and After are the policy's scores on the whole rollout.
	Before, After Score
	// KLLimit is the learner's target_kl, or 0 if it has none.
	KLLimit float64
	// Refused means that the learner kept the old policy and has said why.
	Refused bool
}

type symptoms struct {
	NoReward, ZeroKL, LargeKL, PoorValues, Collapse health.Symptom
	// Rewarded reports whether the env has paid anything. Until then, the other symptoms mean nothing.
	Rewarded    bool
	FirstSpread float64
	LastMoved   int // It is the step of the last update that was not stalled.
}

// Diagnose reports on an update.
func (p *Policy) Diagnose(u Outcome) {
	kl, entropy := u.After.KL, u.Before.Entropy
	_, logProbStd := floats.MeanStd(p.OldLogProb)
	r := &p.loop.Report
	p.checkRewards()
	r.Add("losses/entropy", entropy)
	r.Add("losses/loss_before", u.Before.Loss)
	r.Add("losses/loss_after", u.After.Loss)
	r.Add("losses/loss_change", u.After.Loss-u.Before.Loss)
	r.Add("losses/mean_kl", kl)
	r.Add("policy/log_prob_std", logProbStd)
	spread := entropy
	if len(p.logStd()) > 0 || p.sde != nil {
		if spread = p.std(); p.sde != nil { // It takes the geometric mean.
			spread = math.Exp(entropy/float64(p.loop.Spec.Action.Size())) / math.Sqrt(2*math.Pi*math.E)
		}
		r.Add("policy/std", spread)
	}
	if p.symptoms.FirstSpread == 0 {
		p.symptoms.FirstSpread = spread
	}
	p.checkPolicy(u, kl, spread/p.symptoms.FirstSpread)
}

func (p *Policy) checkRewards() {
	s := &p.symptoms
	bonus := p.settings.ExplorationBonus // The rollout's rewards include it, and it needs time to find the env's own.
	s.Rewarded = s.Rewarded || p.loop.Report.Reward != 0 || !bonus && slices.ContainsFunc(p.loop.Rollout.Rewards, func(r float32) bool { return r != 0 })
	if !s.NoReward.Persists(!s.Rewarded && p.loop.Steps() > health.UnrewardedSteps && (!bonus || p.loop.Progress() > 0.5), 1, 1) {
		return
	}
	advice := health.NoReward(p.loop.Steps())
	if !bonus {
		advice += "; on a single-agent env, exploration_bonus=true may find the reward"
	}
	p.warn("%s", advice)
}

// checkPolicy takes the share of its first entropy, or σ, that the policy has left.
func (p *Policy) checkPolicy(u Outcome, kl, spreadLeft float64) {
	s, stepSize := &p.symptoms, "learning_rate"
	if u.KLLimit > 0 {
		stepSize = "learning_rate or target_kl"
	}
	// A policy that has settled, that waits for its critic, or whose schedule has run out, rightly stands still.
	// So does one whose episodes have all become equally good.
	stalled := s.Rewarded && kl < 1e-10 && !u.Refused && p.loop.ActorRate == 1 && spreadLeft > 0.5 && p.loop.Progress() < 0.9
	if stalled && p.settings.RobustReward {
		_, advantageStd := floats.MeanStd(p.loop.Advantages)
		stalled = advantageStd >= 0.01
	}
	if !stalled {
		s.LastMoved = p.loop.Steps()
	}
	// REINFORCE's updates are single episodes, and a few may well go unrewarded.
	if still := p.loop.Steps() - s.LastMoved; s.ZeroKL.Persists(stalled && still > 5000, 10, 10) {
		p.warn("KL is zero: the policy has not moved for %d steps; check that the rewards depend on the actions, or try a higher %s", still, stepSize)
	}
	limit := 1.0
	if u.KLLimit > 0 {
		limit = 10 * u.KLLimit
	}
	need := 3
	if kl > 10*limit { // One such leap can wreck a policy, which then stands still.
		need = 1
	}
	if s.LargeKL.Persists(kl > limit, need, 5) {
		p.warn("KL is far over its limit: an update moved the policy by %.3g, where %.3g is already too far; try a lower learning_rate", kl, limit)
	}
	if s.Collapse.Persists(spreadLeft < 0.01 && p.loop.Progress() < 0.1, 3, 3) {
		p.warn("entropy has collapsed early: the policy stopped exploring in the first tenth of the run; unless it has solved the task, try a higher ent_coef or a lower %s", stepSize)
	}
}

// DiagnoseValues reports on the values from before the update.
func (p *Policy) DiagnoseValues(valueLoss float64) {
	p.loop.Report.Add("losses/value_loss", valueLoss)
	n := float64(len(p.loop.Returns))
	mean, std := floats.MeanStd(p.loop.Returns)
	if std == 0 {
		return
	}
	bias, squares := mean-floats.Mean(p.loop.Values[:len(p.loop.Returns)]), 0.0
	for i, target := range p.loop.Returns {
		residual := float64(target) - float64(p.loop.Values[i]) - bias
		squares += residual * residual
	}
	residualStd := math.Sqrt(squares / (n - 1))
	explained := 1 - residualStd*residualStd/(std*std)
	p.loop.Report.Add("losses/explained_variance", explained)
	// Once a task is mastered its returns hardly vary, and the ratio is noise.
	offset, unit := p.loop.Rewards.ValueUnits()
	mean += offset / unit
	matters := p.symptoms.Rewarded && residualStd > 0.1*math.Abs(mean)
	if p.symptoms.PoorValues.Persists(explained < -0.1 && matters, 20, 20) {
		remedy := "another learning_rate"
		if !p.settings.NormalizeReward {
			remedy = "normalize_reward=true, or " + remedy
		}
		if !p.settings.NormalizeObs {
			remedy = "normalize_obs=true, or " + remedy
		}
		p.warn("explained variance stays negative: for 20 updates the values have been worse than a constant; try %s", remedy)
	}
}

func (p *Policy) warn(format string, args ...any) {
	p.loop.Report.Warnings = append(p.loop.Report.Warnings, fmt.Sprintf(format, args...))
}
