// Package compare sets groups of runs side by side: gymbridge's run folders,
// and Stable-Baselines3's monitor files.
package compare

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/cli/internal/stats"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

// Report is the outcome of a comparison.
type Report struct {
	Envs []*Env `json:"envs"`
	// Notes tell what the search left out or had to assume.
	Notes []string `json:"notes,omitempty"`
	// Files lists the paths written.
	Files []string `json:"files,omitempty"`

	aliases []alias
}

// Env compares the runs on one env.
type Env struct {
	// ID includes the args where other runs have the same env with others.
	ID   string            `json:"env"`
	Args map[string]string `json:"env_args,omitempty"`
	// EvalArgs and ResetOptions change the task as Args do.
	EvalArgs     map[string]string `json:"eval_env_args,omitempty"`
	ResetOptions map[string]string `json:"reset_options,omitempty"`
	Measure
	// Score is "evaluation" or "training": the episodes that every run is measured by.
	Score string `json:"score"`
	// Groups come in order of IQM, best first.
	Groups      []*Group     `json:"groups"`
	Comparisons []Comparison `json:"comparisons,omitempty"`
	Notes       []string     `json:"notes,omitempty"`

	charts []string // the names of its PNG files
}

// Group is the runs that differ only in their seed.
type Group struct {
	Label string `json:"label"`
	// N counts the runs behind the figures, and Steps is their median length.
	N     int `json:"n"`
	Steps int `json:"steps"`
	// Mean and IQM are nil without a run, and Std, the sample deviation, without two.
	Mean *float64        `json:"mean"`
	Std  *float64        `json:"std"`
	IQM  *stats.Estimate `json:"iqm"`
	// SuccessRate and SuccessStd are as Mean and Std, over the runs that have a success rate.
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

	env string
	// args has the env's own, and behind prefixes the evaluation's and the reset options.
	args     map[string]string
	wrappers []wrapper
	algo     string // empty for monitor files
	// settings holds what can change learning.
	settings map[string]string
	// ignored holds the other settings.
	ignored map[string]string
	// predates has the keys of quietDefaults that its config lacks.
	predates []string
	// family is the path that a monitor folder shares with its other seeds.
	family string

	training, evaluation          series
	trainingScore, evaluatedScore *float64
	// finalReturn is the one of those two that the env goes by.
	finalReturn *float64
	// These are the same for the success rate.
	trainingSuccess, evaluationSuccess series
	evaluatedSuccess                   *float64
}

// Comparison judges one pair of groups.
type Comparison struct {
	A string `json:"a"`
	B string `json:"b"`
	// Improvement is the probability that a run of A beats a run of B.
	Improvement stats.Estimate `json:"probability_of_improvement"`
	PValue      float64        `json:"p_value"`
	// Verdict is "better", "within the noise" or "too few seeds to say".
	Verdict string `json:"verdict"`
}

// Options say how to compare.
type Options struct {
	Measure
	// Out, unless it is empty, is the folder to write Markdown, CSV and charts to.
	Out string
	// FrameSkip is how many frames make a step in the monitor files of Atari games, or 0 if that is unknown.
	FrameSkip int
}

// Run compares all the runs in and below dirs. An error that matches
// [fs.ErrNotExist] or [fs.ErrInvalid] lies in the arguments.
func Run(dirs []string, opts Options) (*Report, error) {
	by, outDir := opts.Measure, opts.Out
	if err := by.Check(); err != nil {
		return nil, err
	}
	found := search{visited: map[string]bool{}, frameSkip: opts.FrameSkip}
	for _, dir := range dirs {
		if err := found.start(dir); err != nil {
			return nil, err
		}
	}
	if err := found.checkFrameSkip(); err != nil {
		return nil, err
	}
	if len(found.runs) == 0 && found.anyUnreadable {
		return nil, fmt.Errorf("no run in %q can be read\n%s", dirs, strings.Join(found.notes, "\n"))
	}
	if len(found.runs) == 0 {
		problem := fmt.Sprintf("found no runs in %q; name folders that hold gymbridge runs "+
			"(%s and %s) or Stable-Baselines3 monitor.csv files", dirs, runfolder.Config, runfolder.Metrics)
		return nil, wrongCall(strings.Join(append([]string{problem}, found.notes...), "\n"))
	}
	report := &Report{Notes: found.notes, aliases: found.aliases}
	report.Notes = append(report.Notes, unifyFiles(found.runs)...)
	report.Notes = append(report.Notes, nameFamilies(found.runs)...)
	nameWrappers(found.runs)
	shortenPaths(found.runs)
	for _, runs := range partition(found.runs, func(r *Member) string { return r.env }) {
		report.Envs = append(report.Envs, splitByArgs(runs, by)...)
	}
	if by.By == BySuccess && !slices.ContainsFunc(report.Envs, (*Env).hasSuccess) {
		return nil, wrongCall("no run has a success rate, which needs is_success or success in the env's info; give another --by")
	}
	if outDir != "" {
		if err := report.write(outDir); err != nil {
			return nil, err
		}
	}
	return report, nil
}

type wrongCall string

func (e wrongCall) Error() string { return string(e) }
func (wrongCall) Unwrap() error   { return fs.ErrInvalid }

// partition gathers the items that share a key, in the order of the keys.
func partition[T any, K cmp.Ordered](items []T, key func(T) K) [][]T {
	byKey := map[K][]T{}
	for _, item := range items {
		byKey[key(item)] = append(byKey[key(item)], item)
	}
	var parts [][]T
	for _, k := range slices.Sorted(maps.Keys(byKey)) {
		parts = append(parts, byKey[k])
	}
	return parts
}

func collect[T, U any](items []T, pick func(T) U) []U {
	picked := make([]U, len(items))
	for i, item := range items {
		picked[i] = pick(item)
	}
	return picked
}
