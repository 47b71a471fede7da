package pg

import (
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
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
	LastMoved   int // the step of the last update that was not stalled
}

// Diagnose reports on an update.
func (l *Learner) Diagnose(u Outcome) {
	kl, entropy := u.After.KL, u.Before.Entropy
	_, logProbStd := floats.MeanStd(l.OldLogProb)
	r := &l.Report
	l.checkRewards()
	r.Add("losses/entropy", entropy)
	r.Add("losses/loss_before", u.Before.Loss)
	r.Add("losses/loss_after", u.After.Loss)
	r.Add("losses/loss_change", u.After.Loss-u.Before.Loss)
	r.Add("losses/mean_kl", kl)
	r.Add("policy/log_prob_std", logProbStd)
	spread := entropy
	if len(l.logStd()) > 0 || l.head == agent.Normal {
		if spread = l.std(); l.head == agent.Normal { // the geometric mean
			spread = math.Exp(entropy/float64(l.spec.Action.Size())) / math.Sqrt(2*math.Pi*math.E)
		}
		r.Add("policy/std", spread)
	}
	if l.symptoms.FirstSpread == 0 {
		l.symptoms.FirstSpread = spread
	}
	l.checkPolicy(u, kl, spread/l.symptoms.FirstSpread)
}

func (l *Learner) checkRewards() {
	s := &l.symptoms
	s.Rewarded = s.Rewarded || l.Report.Reward != 0 || slices.ContainsFunc(l.Rollout.Rewards, func(r float32) bool { return r != 0 })
	if s.NoReward.Persists(!s.Rewarded && l.Steps() > health.UnrewardedSteps, 1, 1) {
		l.warn("%s", health.NoReward(l.Steps()))
	}
}

// checkPolicy takes the share of its first entropy, or σ, that the policy has left.
func (l *Learner) checkPolicy(u Outcome, kl, spreadLeft float64) {
	s, stepSize := &l.symptoms, "learning_rate"
	if u.KLLimit > 0 {
		stepSize = "learning_rate or target_kl"
	}
	// A policy that has settled, or whose schedule has run out, rightly stands still.
	// So does one whose episodes have all become equally good.
	stalled := s.Rewarded && kl < 1e-10 && !u.Refused && spreadLeft > 0.5 && l.Progress() < 0.9
	if stalled && l.settings.RobustReward {
		_, advantageStd := floats.MeanStd(l.Advantages)
		stalled = advantageStd >= 0.01
	}
	if !stalled {
		s.LastMoved = l.Steps()
	}
	// REINFORCE's updates are single episodes, and a few may well go unrewarded.
	if still := l.Steps() - s.LastMoved; s.ZeroKL.Persists(stalled && still > 5000, 10, 10) {
		l.warn("KL is zero: the policy has not moved for %d steps; check that the rewards depend on the actions, or try a higher %s", still, stepSize)
	}
	limit := 1.0
	if u.KLLimit > 0 {
		limit = 10 * u.KLLimit
	}
	need := 3
	if kl > 10*limit { // one such leap can wreck a policy, which then stands still
		need = 1
	}
	if s.LargeKL.Persists(kl > limit, need, 5) {
		l.warn("KL is far over its limit: an update moved the policy by %.3g, where %.3g is already too far; try a lower learning_rate", kl, limit)
	}
	if s.Collapse.Persists(spreadLeft < 0.01 && l.Progress() < 0.1, 3, 3) {
		l.warn("entropy has collapsed early: the policy stopped exploring in the first tenth of the run; unless it has solved the task, try a higher ent_coef or a lower %s", stepSize)
	}
}

// DiagnoseValues reports on the values from before the update.
func (l *Learner) DiagnoseValues(valueLoss float64) {
	l.Report.Add("losses/value_loss", valueLoss)
	n := float64(len(l.Returns))
	mean, std := floats.MeanStd(l.Returns)
	if std == 0 {
		return
	}
	bias, squares := mean-floats.Mean(l.Values[:len(l.Returns)]), 0.0
	for i, target := range l.Returns {
		residual := float64(target) - float64(l.Values[i]) - bias
		squares += residual * residual
	}
	residualStd := math.Sqrt(squares / (n - 1))
	explained := 1 - residualStd*residualStd/(std*std)
	l.Report.Add("losses/explained_variance", explained)
	// Once a task is mastered its returns hardly vary, and the ratio is noise.
	if l.values != nil {
		mean += l.values.Returns.Mean / l.values.Returns.Std()
	}
	matters := l.symptoms.Rewarded && residualStd > 0.1*math.Abs(mean)
	if l.symptoms.PoorValues.Persists(explained < -0.1 && matters, 20, 20) {
		remedy := "another learning_rate"
		if !l.settings.NormalizeReward {
			remedy = "normalize_reward=true, or " + remedy
		}
		if !l.settings.NormalizeObs {
			remedy = "normalize_obs=true, or " + remedy
		}
		l.warn("explained variance stays negative: for 20 updates the values have been worse than a constant; try %s", remedy)
	}
}

func (l *Learner) warn(format string, args ...any) {
	l.Report.Warnings = append(l.Report.Warnings, fmt.Sprintf(format, args...))
}
