// Package diagnosis finds out from a run's metrics how well it learns, and draws them.
// It knows no learner's settings or losses: those come from the learner's Diagnose hook.
package diagnosis

import (
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/internal/conformance"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Health is the content of a run's [store.HealthFile].
type Health struct {
	Random *Random `json:"random,omitempty"`
	// Warnings are the learner's.
	Warnings []Warning `json:"warnings,omitempty"`
	// Failure is the error that ended the run, until it is resumed.
	Failure string `json:"failure,omitempty"`
	// SharedEnv means that the run has evaluated on the envs that train, as it does if the env allows no other copy.
	SharedEnv bool `json:"shared_env,omitempty"`
	// NoBetterAt is the step at which the run first said that it does no better than random play.
	NoBetterAt int `json:"no_better_at,omitempty"`
}

// Random is how random play does, and says which of the run's returns were earned on the same task.
type Random struct {
	conformance.Baseline
	AsTraining   bool `json:"as_training"`
	AsEvaluation bool `json:"as_evaluation"`
}

// Warning is one that a learner gave at a step.
type Warning struct {
	Step int    `json:"step"`
	Text string `json:"text"`
}

// The columns that are read here, beside those that the store names.
const (
	evalColumn     = "eval/episodic_return"
	episodesColumn = "charts/episodes"
	lengthColumn   = "charts/episodic_length"
	successColumn  = "charts/success_rate"
	scoreColumn    = "eval/score/random"
)

// Run is what a run has stored about its progress.
type Run struct {
	Health
	// EvalEpisodes is the number of episodes in an evaluation.
	EvalEpisodes int

	result struct {
		Mean *float64 `json:"eval_return_mean"`
		Std  float64  `json:"eval_return_std"`
	}
	header  []string
	columns map[string][]float64 // NaN stands for an empty cell.
}

// Read reads a run folder, which may have no metrics yet.
func Read(folder store.Run, evalEpisodes int) (*Run, error) {
	r := &Run{EvalEpisodes: evalEpisodes, columns: map[string][]float64{}}
	if _, err := folder.ReadJSON(store.HealthFile, &r.Health); err != nil {
		return nil, err
	}
	if _, err := folder.ReadJSON(store.ResultFile, &r.result); err != nil {
		return nil, err
	}
	table, err := folder.Metrics()
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	r.header = table.Header
	for _, name := range table.Header {
		if r.columns[name], err = table.Numbers(name); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Steps returns the step of the last row.
func (r *Run) Steps() int {
	steps, _ := r.Last(store.StepColumn)
	return int(steps)
}

// series returns a column's values, and their steps.
func (r *Run) series(name string) (steps, values []float64) {
	for i, value := range r.columns[name] {
		if !math.IsNaN(value) {
			steps, values = append(steps, r.columns[store.StepColumn][i]), append(values, value)
		}
	}
	return steps, values
}

// Values returns those of a column, oldest first.
func (r *Run) Values(name string) []float64 {
	_, values := r.series(name)
	return values
}

// Last returns a column's latest value.
func (r *Run) Last(name string) (value float64, found bool) {
	if values := r.Values(name); len(values) > 0 {
		return values[len(values)-1], true
	}
	return 0, false
}

// byPolicy returns the columns of a metric. In a game with several policies, each has one.
func (r *Run) byPolicy(metric string) []string {
	return slices.DeleteFunc(slices.Clone(r.header), func(name string) bool { return name != metric && !strings.HasPrefix(name, metric+"/") })
}

// EpisodeLength returns the mean length of an episode in the tenth of the run where that was largest, or 0 if none has ended.
func (r *Run) EpisodeLength() (longest float64) {
	for _, part := range r.tenths(lengthColumn) {
		longest = max(longest, part.Mean)
	}
	return longest
}

type sample = conformance.Sample

// tenths splits the run into up to ten parts, and pools the episodes of each.
// A part has at least ten episodes, unless it is the only one.
func (r *Run) tenths(name string) (parts []sample) {
	var part sample
	end := r.Steps()
	for i, mean := range slices.Backward(r.columns[name]) {
		if step := int(r.columns[store.StepColumn][i]); part.N >= 10 && step <= end-r.Steps()/10 {
			parts, part, end = append(parts, part), sample{}, step
		}
		if !math.IsNaN(mean) {
			part = pool(part, sample{Mean: mean, Std: r.cell(name+"_std", i), N: max(int(r.cell(episodesColumn, i)), 1)})
		}
	}
	if part.N >= 10 || part.N > 0 && len(parts) == 0 {
		parts = append(parts, part)
	}
	slices.Reverse(parts)
	return parts
}

// cell returns 0 for an empty or absent one.
func (r *Run) cell(name string, row int) float64 {
	if column := r.columns[name]; column != nil && !math.IsNaN(column[row]) {
		return column[row]
	}
	return 0
}

func pool(a, b sample) sample {
	if a.N == 0 {
		return b
	}
	share, gap := float64(b.N)/float64(a.N+b.N), b.Mean-a.Mean
	variance := (1-share)*a.Std*a.Std + share*b.Std*b.Std + share*(1-share)*gap*gap
	return sample{Mean: a.Mean + share*gap, Std: math.Sqrt(variance), N: a.N + b.N}
}

// evaluations returns each of the run's.
func (r *Run) evaluations() (all []sample) {
	for i, mean := range r.columns[evalColumn] {
		if !math.IsNaN(mean) {
			all = append(all, sample{Mean: mean, Std: r.cell(evalColumn+"_std", i), N: max(r.EvalEpisodes, 1)})
		}
	}
	return all
}

// final returns the evaluation of the run's result, which may be of an earlier policy, or else its latest.
func (r *Run) final() sample {
	if r.result.Mean != nil {
		return sample{Mean: *r.result.Mean, Std: r.result.Std, N: max(r.EvalEpisodes, 1)}
	}
	return latest(r.evaluations())
}

// latest returns the last sample, or an empty one.
func latest(samples []sample) sample {
	if len(samples) == 0 {
		return sample{}
	}
	return samples[len(samples)-1]
}
