// Package logs finds the logs of runs, which are gymbridge's run folders and Stable-Baselines3's
// monitor files. It reads their curves, and sorts them into tasks and groups.
package logs

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/format/csvlog"
	"github.com/gymbridge/gymbridge/internal/store"
)

// Run is what one run has logged.
type Run struct {
	Dir, Seed  string
	Steps      int
	Seconds    float64
	Unfinished bool
	// The latest evaluation of an unfinished run stands for its final one.
	Training, Evaluation Episodes
	// FailedEpisodes counts those of the last evaluation in which the env failed.
	FailedEpisodes int
	// SelfPlay means that the evaluations are against a fixed opponent. They stand in for Training too, whose own return measures nothing.
	SelfPlay bool
	// EvalSeed is empty if the run's own seed chose its evaluation episodes.
	EvalSeed string
	// EvalError is the standard error of the final evaluation's mean return, over its episodes.
	EvalError float64
	// Prefixes is [experiment.Result.EvalPrefixes].
	Prefixes []experiment.Prefix

	identity
}

// Episodes sums up a run's episodes of training, or those of evaluation.
type Episodes struct {
	Returns, Successes Series
	// FinalReturn and FinalSuccess are those of the last 100 episodes of training, or of the final evaluation.
	FinalReturn, FinalSuccess *float64
}

// Episodes returns those of the evaluations, or those of training.
func (r *Run) Episodes(evaluated bool) Episodes {
	if evaluated {
		return r.Evaluation
	}
	return r.Training
}

// KeepFirst leaves only the first n episodes in the final evaluation, if the run has the Prefixes for that.
func (r *Run) KeepFirst(n int) {
	if len(r.Prefixes) <= n {
		return
	}
	r.EvalError *= math.Sqrt(float64(len(r.Prefixes)) / float64(n))
	r.Prefixes = r.Prefixes[:n]
	e, first := &r.Evaluation, r.Prefixes[n-1]
	if e.FinalReturn = &first.Mean; e.FinalSuccess != nil {
		e.FinalSuccess = cmp.Or(first.SuccessRate, new(0.0)) // An env may report only its successes.
	}
}

// Repeats reports whether two runs have the same seed and the same training returns.
func (r *Run) Repeats(other *Run) bool {
	return r.Seed != "" && r.Seed == other.Seed && slices.EqualFunc(r.Training.Returns, other.Training.Returns, func(a, b Point) bool {
		return a.Step == b.Step && a.Value == b.Value
	})
}

// Read reads the metrics and the result of a run folder. With an error, it returns what it could read.
func Read(dir string) (*Run, error) {
	config, _ := store.At(dir).Config() // A caller that needs the config reports its error.
	return read(dir, config)
}

func read(dir string, config store.Config) (*Run, error) {
	r := &Run{Dir: dir, Unfinished: true}
	var result experiment.Result
	finished, err := store.At(dir).ReadJSON(store.ResultFile, &result)
	r.SelfPlay = config.Text("self_play") == "true" || config.Text(opponentKey) != ""
	if err = cmp.Or(err, r.readMetrics()); err != nil {
		return r, err
	}
	// A run that is being extended has logged past its old result.
	r.Unfinished = !finished || result.Steps > 0 && r.Steps > result.Steps
	if !r.Unfinished {
		r.Steps, r.Seconds = max(r.Steps, result.Steps), max(r.Seconds, result.TrainSeconds)
		if !r.SelfPlay {
			r.Training.FinalReturn = cmp.Or(result.TrainReturn, r.Training.FinalReturn)
		}
		r.Evaluation.FinalReturn, r.Evaluation.FinalSuccess = result.EvalReturnMean, result.EvalSuccessRate
		r.FailedEpisodes, r.Prefixes = result.EvalFailedEpisodes, result.EvalPrefixes
		episodes, _ := strconv.Atoi(config.Text("eval_episodes"))
		if seed := config.Text("eval_seed"); seed != "auto" && result.EvalReturnStd != nil && episodes > 1 && !r.SelfPlay {
			r.EvalSeed, r.EvalError = seed, *result.EvalReturnStd/math.Sqrt(float64(max(cmp.Or(len(r.Prefixes), episodes)-1, 1)))
		}
	}
	return r, nil
}

func (r *Run) readMetrics() error {
	table, err := store.At(r.Dir).Metrics()
	if err != nil {
		return err
	}
	rows, err := rowsOf(table, store.StepColumn, store.SecondsColumn, "charts/episodes", store.ReturnColumn, "charts/success_rate",
		"eval/episodic_return", "eval/success_rate", "eval/failed_episodes")
	slices.SortStableFunc(rows, func(a, b []float64) int { return cmp.Compare(a[0], b[0]) })
	for _, row := range rows {
		step, seconds, episodes := row[0], row[1], row[2]
		r.Steps, r.Seconds = int(step), seconds
		if !(episodes >= 1) {
			episodes = 1
		}
		if r.SelfPlay {
			row[3], row[4], episodes = row[5], row[6], ScoredEpisodes
		}
		r.Training.add(Point{step, seconds, row[3], episodes}, row[4])
		r.Evaluation.add(Point{step, seconds, row[5], 1}, row[6])
		if row[7] > 0 {
			r.FailedEpisodes = int(row[7])
		} else if !math.IsNaN(row[5]) {
			r.FailedEpisodes = 0
		}
	}
	r.Training.conclude(ScoredEpisodes)
	r.Evaluation.conclude(1)
	return err
}

// rowsOf returns each row's numbers in the named columns.
func rowsOf(table *csvlog.Table, names ...string) ([][]float64, error) {
	rows := slices.Collect(slices.Chunk(make([]float64, len(table.Rows)*len(names)), len(names)))
	for j, name := range names {
		column, err := table.Finite(name)
		if err != nil {
			return nil, err
		}
		for i, x := range column {
			rows[i][j] = x
		}
	}
	return rows, nil
}

// add appends a return and a success rate. It leaves out NaN, which stands for an empty cell.
func (e *Episodes) add(p Point, success float64) {
	if !math.IsNaN(p.Value) {
		e.Returns = append(e.Returns, p)
	}
	p.Value = success
	if !math.IsNaN(success) {
		e.Successes = append(e.Successes, p)
	}
}

// conclude sets the final figures from the last n episodes.
func (e *Episodes) conclude(n float64) {
	e.FinalReturn, e.FinalSuccess = e.Returns.meanOfLast(n), e.Successes.meanOfLast(n)
}
