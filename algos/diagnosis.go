package algos

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// Diagnosis is what the Diagnose hook sees of a stored run, and how it reports on it. A number that is not known is 0.
type Diagnosis struct {
	// Steps is the run's length, and Envs the number of its envs.
	Steps, Envs int
	// Poor means that the run does no better than random play, or has lost what it learned. WarmStart means that it has init_from.
	Poor, WarmStart bool
	// EpisodeLength is the mean length of an episode, in the part of the run where that was largest.
	EpisodeLength float64
	// These come from random play. The sizes are absolute values, and leave images out.
	LargestObservation, LargestReward float64
	// Masked means that the env gives action masks, and Uncontrolled that its observations do not depend on the actions.
	Masked, Uncontrolled bool

	// Metric returns the values of a column of metrics.csv, oldest first. Plot adds a panel with that column to the figure.
	Metric func(name string) []float64
	Plot   func(title, metric string)
	// Blame names a setting as a cause. It takes a pointer to a field of the config, and the rest of a sentence, such as "is too low: …".
	Blame func(setting any, reason string)
	// Limit blames a number that differs from the preset's and lies below low or above high, for the effect that goes with that side.
	Limit func(setting any, low, high float64, tooLow, tooHigh string)
	// Symptom reports what the metrics show, and what to try.
	Symptom func(format string, args ...any)
}

// noLimit is a bound of [Diagnosis.Limit] that no setting passes.
const noLimit = 1e300

// Late returns the median of a metric over the last quarter of its rows, and false if it has fewer than four.
func (d *Diagnosis) Late(metric string) (float64, bool) {
	values := d.Metric(metric)
	return median(values[len(values)-len(values)/4:]), len(values) >= 4
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return stat.Quantile(0.5, stat.Empirical, slices.Sorted(slices.Values(values)), nil)
}

func diagnoseShared(config any, d *Diagnosis) {
	if s := embedded[QSettings](config); s != nil {
		s.diagnose(d)
	} else if s := embedded[OffPolicySettings](config); s != nil {
		d.Limit(&s.Tau, 5e-4, 0.2, "the target networks hardly move, so the values cannot grow", "the targets follow the critics too closely, which makes the values unstable")
	}
	if s := embedded[OffPolicySettings](config); s != nil {
		s.diagnose(d)
	}
	if s := embedded[RolloutSettings](config); s != nil {
		s.diagnose(d)
	}
	if s := embedded[OnPolicySettings](config); s != nil {
		s.diagnose(d)
	}
	if s := embedded[Settings](config); s != nil {
		s.diagnose(d)
	}
}

const smallSteps, largeSteps = "the updates are too small to change the networks within the run", "the updates overshoot, and wreck what has been learned"

func (s *Settings) diagnose(d *Diagnosis) {
	d.Limit(&s.LearningRate, 2e-5, 0.03, smallSteps, largeSteps)
	d.Limit(&s.AdamEps, 0, 5e-3, "", smallSteps)
	if s.MaxGradNorm > 0 {
		d.Limit(&s.MaxGradNorm, 5e-3, noLimit, "the clipped gradient is lost beside Adam's ε, so "+smallSteps, "")
	}
	// A short horizon is right where an action has no lasting effect.
	if horizon := 1 / (1 - s.Gamma); !d.Uncontrolled && d.EpisodeLength > 2*horizon {
		lowest := 0.85
		if d.Poor && d.EpisodeLength > 10*horizon {
			lowest = 0.96
		}
		d.Limit(&s.Gamma, lowest, 1, fmt.Sprintf("the learner looks about %.1f steps ahead, and episodes last %.0f, so it ignores later rewards", horizon, d.EpisodeLength), "")
	} else if d.Poor {
		d.Limit(&s.Gamma, 0, 0.9995, "", "with so little discounting, the values are noisy and may grow without limit")
	}
	for _, widths := range []*[]int{&s.NetArch, &s.NetArchPi, &s.NetArchVF, &s.NetArchQF} {
		if len(*widths) > 0 && slices.Min(*widths) <= 4 {
			d.Blame(widths, "has a layer that is too narrow to carry what the task needs")
		}
	}
	if !s.NormalizeObs && d.LargestObservation > 300 {
		d.Blame(&s.NormalizeObs, fmt.Sprintf("leaves observations as large as %.3g unscaled, which saturates the networks; turn it on", d.LargestObservation))
	} else if !s.NormalizeObs && d.LargestObservation > 0 && d.LargestObservation < 0.01 {
		d.Blame(&s.NormalizeObs, fmt.Sprintf("leaves observations as small as %.3g unscaled, so the networks hardly see them; turn it on", d.LargestObservation))
	}
}

func diagnoseRewards(d *Diagnosis, normalize *bool) {
	if size := d.LargestReward; !*normalize && (size > 500 || size > 0 && size < 2e-3) {
		d.Blame(normalize, fmt.Sprintf("leaves rewards of size %.3g unscaled, and the learner's settings suit a size of about 1; turn it on", size))
	}
}

func diagnoseMasks(d *Diagnosis, honoured *bool) {
	if d.Masked && !*honoured {
		d.Blame(honoured, "ignores the env's action masks, so the policy takes actions that are not allowed; turn it on")
	}
}

func (s *OnPolicySettings) diagnose(d *Diagnosis) {
	d.Plot("Entropy", "losses/entropy")
	d.Plot("KL divergence of an update", "losses/mean_kl")
	d.Plot("Value error", "losses/value_loss")
	diagnoseRewards(d, &s.NormalizeReward)
	diagnoseMasks(d, &s.ActionMask)
	d.Limit(&s.EntCoef, 0, 0.15, "", "the entropy bonus outweighs the reward, so the policy stays random")
	if std := d.Metric("policy/std"); len(std) > 0 {
		d.Limit(&s.LogStdInit, -3.9, 0.9, "the actions have almost no noise, so the policy does not explore", "the noise is far wider than the action's bounds, so most actions are clipped")
		if late, ok := d.Late("policy/std"); ok && late > 2*std[0] && late > 1.5 {
			d.Symptom("the policy's σ grew from %.2g to %.2g, so most actions are clipped; try a lower ent_coef", std[0], late)
		}
	}
	// A schedule rightly shrinks the later updates.
	if kl := d.Metric("losses/mean_kl"); len(kl) >= 4 && d.Poor && !d.WarmStart && slices.Max(kl[:len(kl)/2]) < 1e-4 {
		d.Symptom("the updates hardly move the policy: their KL is about %.1g, where 0.001 to 0.03 is usual; try a higher learning_rate", median(kl))
	} else if median(kl) > 0.2 {
		d.Symptom("the updates move the policy too far: their KL is about %.2g, where 0.001 to 0.03 is usual; try a lower learning_rate", median(kl))
	}
	if explained, ok := d.Late("losses/explained_variance"); ok && d.Poor && explained < 0.1 && d.LargestReward > 0 {
		d.Symptom("the value function explains only %.0f%% of the variance of the returns; check that the observation holds all that the reward depends on", 100*max(explained, 0))
	}
}

func (s *RolloutSettings) diagnose(d *Diagnosis) {
	switch rollout := s.NSteps * d.Envs; {
	case rollout < 32:
		d.Blame(&s.NSteps, fmt.Sprintf("gives each update only %d steps, so its gradient is mostly noise", rollout))
	case d.Steps > 0 && d.Steps/rollout < 10:
		d.Limit(&s.NSteps, 0, 0, "", fmt.Sprintf("the run has only %d rollouts to learn from", (d.Steps+rollout-1)/rollout))
	}
	if !d.Uncontrolled && d.EpisodeLength > 5 {
		d.Limit(&s.GAELambda, 0.45, 1, "the advantages rest on the value function alone, so a late reward reaches the policy slowly", "")
	}
}

func (s *OffPolicySettings) diagnose(d *Diagnosis) {
	diagnoseRewards(d, &s.NormalizeReward)
	d.Limit(&s.LearningRate, 2e-5, 0.015, smallSteps, largeSteps)
	d.Limit(&s.BufferSize, max(2000, 10*float64(s.BatchSize)), noLimit, "the replay holds only the latest steps, so the learner forgets the rest", "")
	d.Limit(&s.BatchSize, 9, noLimit, "the gradient of so few rows is mostly noise", "")
	for _, n := range []*int{&s.NSteps, &s.NStepsInit} {
		d.Limit(n, 0, 40, "", "such long returns mostly reflect old, exploring actions")
	}
	if d.Steps == 0 {
		return
	}
	updates := max(d.Steps-s.LearningStarts, 0) / s.TrainFreq * s.GradientSteps
	if 2*s.LearningStarts > d.Steps {
		d.Blame(&s.LearningStarts, fmt.Sprintf("leaves the run of %d steps with %d updates; lower it, or raise --steps", d.Steps, updates))
	} else if s.TrainFreq > 50*s.GradientSteps && updates < 10_000 {
		d.Blame(&s.TrainFreq, fmt.Sprintf("leaves the run only %d updates; lower it, or raise gradient_steps", updates))
	}
}

func (s *QSettings) diagnose(d *Diagnosis) {
	d.Plot("Chance of a random action (ε)", "charts/epsilon")
	d.Plot("Mean Q-value", "losses/q_values")
	d.Plot("Value error", "losses/td_loss")
	diagnoseMasks(d, &s.ActionMask)
	d.Limit(&s.ExplorationFinalEps, 0, 0.3, "", "many actions stay random to the end, so the learner seldom sees where good play leads")
	if !d.WarmStart {
		d.Limit(&s.ExplorationInitialEps, 0.1, 1, "the learner hardly ever tries another action than its first guess", "")
	}
	if s.ExplorationFinalEps < 0.01 {
		d.Limit(&s.ExplorationFraction, 0.011, 1, "exploration ends almost at once", "")
	}
	if epsilon, ok := d.Late("charts/epsilon"); ok && d.Poor && epsilon > max(0.5, s.ExplorationFinalEps) {
		d.Symptom("%.0f%% of the actions are still random; try a lower exploration_fraction or schedule_steps", 100*epsilon)
	}
	const slowTarget = "the target network moves only a few times in the run, and each move carries the rewards back by just n_steps"
	if moves := float64(d.Steps) / float64(s.TargetUpdateInterval); d.Steps > 0 && moves < 10 {
		d.Limit(&s.TargetUpdateInterval, 0, 0, "", slowTarget)
	} else if d.Steps > 0 && moves*s.Tau < 5 {
		d.Limit(&s.Tau, 1, 1, "the target network hardly moves, since it is updated only every target_update_interval steps", "")
	}
	if d.Poor && s.Tau > 0.5 {
		d.Limit(&s.TargetUpdateInterval, 20, noLimit, "the target follows the Q-network too closely, which makes the values unstable", "")
	}
}
