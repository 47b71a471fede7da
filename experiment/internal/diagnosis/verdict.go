package diagnosis

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/format/digits"
	"github.com/gymbridge/gymbridge/internal/store"
)

// A Verdict says whether a run does better than random play.
type Verdict string

// The verdicts. Unknown also stands for too few episodes to tell.
const (
	Better   Verdict = "better"
	NoBetter Verdict = "no better"
	Unknown  Verdict = "unknown"
)

// noise returns the standard error of the difference between two means, and a margin for the 8 digits of metrics.csv.
func noise(a, b sample) float64 {
	variance := func(s sample) float64 { return s.Std * s.Std / float64(max(s.N-1, 1)) }
	return math.Sqrt(variance(a)+variance(b)) + 1e-7*max(math.Abs(a.Mean), math.Abs(b.Mean))
}

// exceeds reports whether a lies above b by more than chance explains.
func exceeds(a, b sample) bool { return a.N > 0 && b.N > 0 && a.Mean-b.Mean > 2.5*noise(a, b) }

func compare(policy, random sample) Verdict {
	const enough = 5
	switch {
	case policy.N == 0 || random.N < 2:
		return Unknown
	case exceeds(policy, random):
		return Better
	case min(policy.N, random.N) < enough:
		return Unknown
	case policy.Mean+2*noise(policy, random) > random.Mean+max(random.Std, 1e-6*math.Abs(random.Mean)):
		return Unknown // The policy may yet be better by a whole deviation.
	}
	return NoBetter
}

// Versus compares the end of the run with random play, and gives the figures in words.
// The policy is better if its last evaluation is, or the last tenth of its training.
func (r *Run) Versus() (Verdict, string) {
	if scores := r.Values(scoreColumn); len(scores) > 0 {
		return versusInMatches(scores[max(len(scores)-3, 0):], r.EvalEpisodes)
	}
	if r.Random == nil {
		return Unknown, ""
	}
	random, unit := r.Random.Return, "return"
	training, evaluation := latest(r.tenths(store.ReturnColumn)), r.final()
	if rewards := r.Values(store.RewardColumn); training.N == 0 && random.N == 0 { // Episodes do not end.
		random, unit = r.Random.Reward, "reward per step"
		training, evaluation = conformance.SampleOf(rewards[len(rewards)-min(len(rewards), max(len(rewards)/10, 5)):]), sample{}
	}
	if !r.Random.AsTraining {
		training = sample{}
	}
	if !r.Random.AsEvaluation {
		evaluation = sample{}
	}
	byEvaluation, byTraining := compare(evaluation, random), compare(training, random)
	describe := func(name string, s sample) string {
		return fmt.Sprintf("its %s %s is %s, and that of random play is %s", name, unit, digits.Spread(s.Mean, s.Std), digits.Spread(random.Mean, random.Std))
	}
	switch {
	case byEvaluation == Better:
		return Better, describe("evaluation", evaluation)
	case byTraining == Better:
		return Better, describe("training", training)
	case byEvaluation == NoBetter:
		return NoBetter, describe("evaluation", evaluation)
	case byTraining == NoBetter && (evaluation.N == 0 || evaluation.Mean <= random.Mean+random.Std):
		return NoBetter, describe("training", training)
	}
	return Unknown, ""
}

// versusInMatches takes the scores of the latest matches against random play, of at least so many games each.
func versusInMatches(scores []float64, games int) (Verdict, string) {
	score := sample{Mean: conformance.SampleOf(scores).Mean, Std: 0.5, N: games * len(scores)}
	figures := fmt.Sprintf("it scores %.0f%% against random play", 100*score.Mean)
	switch {
	case exceeds(score, sample{Mean: 0.5, N: 1}):
		return Better, figures
	case score.Mean < 0.55 && score.N >= 30:
		return NoBetter, figures
	}
	return Unknown, ""
}

// Returns gives the mean of the last tenth of training, of the last evaluation, and of random play. Each may be nil.
func (r *Run) Returns() (training, evaluation, random *float64) {
	mean := func(s sample) *float64 {
		if s.N == 0 {
			return nil
		}
		return &s.Mean
	}
	if r.Random != nil {
		random = mean(r.Random.Return)
	}
	return mean(latest(r.tenths(store.ReturnColumn))), mean(r.final()), random
}
