package study

import (
	"context"
	"os"
	"slices"

	"github.com/gymbridge/gymbridge/internal/settings/usage"
	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// CompareConfig describes a comparison.
type CompareConfig struct {
	// Dirs are searched, with all the folders below them, for run folders and for Stable-Baselines3's monitor files.
	Dirs []string
	Measure
	// Out, if set, is the folder to write Markdown, CSV files and charts to.
	Out string
	// FrameSkip is the number of frames that make a step in the monitor files of Atari games.
	FrameSkip int
}

// CompareResult is the outcome of a comparison. Private values are redacted in it.
type CompareResult struct {
	Envs []*Env `json:"envs"`
	// Notes tell what the search left out or had to assume.
	Notes []string `json:"notes,omitempty"`
	// Files lists the paths that were written.
	Files []string `json:"files,omitempty"`

	found logs.Collection
}

// Env compares the runs on one env with the same arguments.
type Env struct {
	// ID includes the arguments, if other runs have the same env with others.
	ID           string            `json:"env"`
	Args         map[string]string `json:"env_args,omitempty"`
	EvalArgs     map[string]string `json:"eval_env_args,omitempty"`
	ResetOptions map[string]string `json:"reset_options,omitempty"`
	Measure
	// Score is "evaluation" or "training": the episodes that every run is measured by.
	Score string `json:"score"`
	// Groups come in the order of their IQM, best first.
	Groups      []*Group     `json:"groups"`
	Comparisons []Comparison `json:"comparisons,omitempty"`
	Notes       []string     `json:"notes,omitempty"`

	// charts has the names of the PNG files that were written.
	charts []string
}

// Group is the runs that differ only in their seed.
type Group struct {
	Label string `json:"label"`
	// N counts the runs behind the figures, and Steps is their median length.
	N     int `json:"n"`
	Steps int `json:"steps"`
	// Mean and IQM, the interquartile mean, are nil without a run. Std, the sample deviation, is nil without two.
	Mean *float64  `json:"mean"`
	Std  *float64  `json:"std"`
	IQM  *Estimate `json:"iqm"`
	// SuccessRate and SuccessStd are like Mean and Std, over the runs that have a success rate.
	SuccessRate *float64 `json:"success_rate,omitempty"`
	SuccessStd  *float64 `json:"success_rate_std,omitempty"`
	// Runs includes those that do not count.
	Runs []*Member `json:"runs"`
}

// Member is one run of a group.
type Member struct {
	Dir     string  `json:"dir"`
	Seed    string  `json:"seed,omitempty"`
	Steps   int     `json:"steps"`
	Seconds float64 `json:"seconds"`
	// Score is nil for a run that does not count.
	Score *float64 `json:"score"`
	// SuccessRate is of the same episodes as Score, if the env reports success.
	SuccessRate  *float64 `json:"success_rate,omitempty"`
	Unfinished   bool     `json:"unfinished"`
	NeverLearned bool     `json:"never_learned"`
	// MissedTarget means that Score is only the least that the run would have needed.
	MissedTarget bool `json:"missed_target,omitempty"`
	// FailedEpisodes counts those of its last evaluation. With any, Score is that of the worst run.
	FailedEpisodes int `json:"eval_failed_episodes,omitempty"`

	log *logs.Run
}

// Comparison judges one pair of groups.
type Comparison struct {
	A string `json:"a"`
	B string `json:"b"`
	// Improvement is the probability that a run of A beats a run of B.
	Improvement Estimate `json:"probability_of_improvement"`
	PValue      float64  `json:"p_value"`
	// Verdict is "better", "within the noise" or "too few seeds to say".
	Verdict string `json:"verdict"`
}

// Compare groups the runs that differ only in their seed, and tests which groups
// differ by more than the noise. A run that cannot be read is left out, with a note.
func Compare(ctx context.Context, config CompareConfig) (*CompareResult, error) {
	if err := config.check(); err != nil {
		return nil, err
	} else if config.FrameSkip < 0 {
		return nil, usage.Errorf("--frame-skip is %d; give 1 or more", config.FrameSkip)
	} else if info, err := os.Stat(config.Out); err == nil && !info.IsDir() {
		return nil, usage.Errorf("%s is a file; name a folder for the output", config.Out)
	}
	found, err := logs.Find(ctx, config.Dirs, config.FrameSkip)
	if err != nil {
		return nil, err
	}
	result := &CompareResult{Notes: found.Notes, found: *found}
	for _, task := range found.Tasks {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		result.Envs = append(result.Envs, judge(task, config.Measure))
	}
	if config.By == bySuccess && !slices.ContainsFunc(result.Envs, (*Env).hasSuccess) {
		return nil, usage.Errorf("no run has a success rate, which needs is_success or success in the env's info; give another --by")
	}
	if config.Out != "" {
		if err := result.write(ctx, config.Out); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (e *Env) hasSuccess() bool {
	return slices.ContainsFunc(e.Groups, func(g *Group) bool { return g.SuccessRate != nil })
}

// scored returns the groups that have a score, best first.
func (e *Env) scored() []*Group { return seq.Filter(e.Groups, func(g *Group) bool { return g.N > 0 }) }

// counted returns the runs that have a score.
func (g *Group) counted() []*Member {
	return seq.Filter(g.Runs, func(r *Member) bool { return r.Score != nil })
}

func (g *Group) scores() []float64 {
	return seq.Map(g.counted(), func(r *Member) float64 { return *r.Score })
}
