package compare

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

func (s *search) readRunFolder(dir string) error {
	var config map[string]any
	if _, err := decodeFile(filepath.Join(dir, runfolder.Config), yaml.Unmarshal, &config); err != nil {
		return err
	}
	algo, _ := config["algo"].(string)
	env, _ := config["env"].(string)
	if algo == "" || env == "" {
		s.note("Skipped %s: no %s beside it names an algo and an env.", filepath.Join(dir, runfolder.Metrics), runfolder.Config)
		return nil
	}
	s.withhold(dir, config)
	run := &Member{Dir: dir, env: env, algo: strings.ToLower(algo), Seed: spell(config["seed"]), args: argsOf(env, config), settings: settingsOf(algo, config)}
	run.wrappers, run.ignored = wrappersOf(config), ignoredOf(algo, config)
	for key := range quietDefaults {
		if config[key] == nil {
			run.predates = append(run.predates, key)
		}
	}
	if err := run.readOutcome(); err != nil {
		return err
	}
	s.runs = append(s.runs, run)
	return nil
}

// readOutcome reads the metrics, and the result if the run has one.
func (r *Member) readOutcome() error {
	var result struct {
		Steps      int      `json:"steps"`
		Seconds    float64  `json:"train_seconds"`
		Training   *float64 `json:"train_return"`
		Evaluation *float64 `json:"eval_return_mean"`
		Success    *float64 `json:"eval_success_rate"`
		Failed     int      `json:"eval_failed_episodes"`
	}
	finished, err := decodeFile(filepath.Join(r.Dir, runfolder.Result), json.Unmarshal, &result)
	if err != nil {
		return err
	}
	if err := r.readMetrics(!finished); err != nil {
		return err
	}
	// A run that is being extended has logged past its old result.
	if r.Unfinished = !finished || result.Steps > 0 && r.Steps > result.Steps; !r.Unfinished {
		r.Steps, r.Seconds = max(r.Steps, result.Steps), max(r.Seconds, result.Seconds)
		r.trainingScore, r.evaluatedScore = cmp.Or(result.Training, r.trainingScore), result.Evaluation
		r.evaluatedSuccess, r.FailedEpisodes = result.Success, result.Failed
	}
	return nil
}

func decodeFile(path string, unmarshal func([]byte, any) error, target any) (found bool, err error) {
	text, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil {
		err = unmarshal(text, target)
	}
	if err != nil {
		return false, fmt.Errorf("reading %s: %w", path, err)
	}
	return true, nil
}

func (r *Member) readMetrics(live bool) error {
	_, rows, err := layout{
		required: []string{"step", "time/train_seconds"},
		optional: []string{"charts/episodic_return", "charts/episodes", "eval/episodic_return", "charts/success_rate", "eval/success_rate", "eval/failed_episodes"},
		live:     live,
	}.read(filepath.Join(r.Dir, runfolder.Metrics))
	slices.SortStableFunc(rows, func(a, b []float64) int { return cmp.Compare(a[0], b[0]) })
	for _, row := range rows {
		step, seconds, episodes := row[0], row[1], row[3]
		r.Steps, r.Seconds = int(step), seconds
		if !(episodes >= 1) {
			episodes = 1
		}
		r.training.add(point{step, seconds, row[2], episodes})
		r.evaluation.add(point{step, seconds, row[4], 1})
		r.trainingSuccess.add(point{step, seconds, row[5], episodes})
		r.evaluationSuccess.add(point{step, seconds, row[6], 1})
		if row[7] > 0 {
			r.FailedEpisodes = int(row[7])
		} else if !math.IsNaN(row[4]) {
			r.FailedEpisodes = 0
		}
	}
	r.trainingScore = r.training.finalScore()
	return err
}
