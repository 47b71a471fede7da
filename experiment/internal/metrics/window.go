// Package metrics turns a learner's reports into the rows of metrics.csv.
package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/store"
)

const (
	recentEpisodes = 100
	// maxInfoKeys stops an env that makes up keys from widening the table for ever.
	maxInfoKeys = 100
)

// Window gathers the reports that make one row. Its fields are exported for
// checkpoints.
type Window struct {
	Means []Mean
	// Returns are those of this row, and Recent the last hundred of the run.
	Returns, Recent []float64
	CutOffSteps     int
	// Reward is that of this row's steps, and RewardPerStep the mean over the last row's.
	Reward        Mean
	RewardPerStep *float64
	// Episodes counts all that have ended in the run, and EpisodeSteps their steps.
	Episodes, EpisodeSteps int
	// Seconds is the time in the envs, in acting and in updating.
	Seconds  [3]float64
	InfoKeys []string
	Warned   bool
	// Successes counts those of this row. Once the env ReportsSuccess, an episode that says nothing has failed.
	Successes      int
	ReportsSuccess bool

	index map[string]int
}

// Mean is a running mean.
type Mean struct {
	Name       string
	Sum, Count float64
}

// Add takes in a report, and returns any warning about what it left out.
func (w *Window) Add(report *algos.Report) (warnings []string) {
	for _, m := range report.Metrics {
		w.add(m.Name, m.Value)
	}
	w.CutOffSteps += report.CutOffSteps
	w.Seconds[0] += report.EnvTime.Seconds()
	w.Seconds[1] += report.ActTime.Seconds()
	w.Seconds[2] += report.UpdateTime.Seconds()
	for i := range report.Episodes {
		e := &report.Episodes[i]
		w.Returns, w.Episodes, w.EpisodeSteps = append(w.Returns, e.Return), w.Episodes+1, w.EpisodeSteps+e.Length
		if len(w.Recent) == recentEpisodes {
			w.Recent = slices.Delete(w.Recent, 0, 1)
		}
		w.Recent = append(w.Recent, e.Return)
		success, judged := Success(e.Info)
		if w.ReportsSuccess = w.ReportsSuccess || judged; success {
			w.Successes++
		}
		w.add("charts/episodic_length", float64(e.Length))
		if len(e.Info) > 0 && !w.addInfo(e) && !w.Warned {
			w.Warned = true
			warnings = append(warnings, fmt.Sprintf("the env's info has over %d numeric keys; only the first %[1]d are logged", maxInfoKeys))
		}
	}
	return warnings
}

// AddReward takes in the total reward of so many steps.
func (w *Window) AddReward(total float64, steps int) {
	w.Reward.Sum += total
	w.Reward.Count += float64(steps)
}

// Success reads an env's verdict on an episode, if its info has one.
func Success(info map[string]float64) (success, judged bool) {
	value, judged := info["is_success"]
	if !judged {
		value, judged = info["success"]
	}
	return value > 0, judged
}

// AdmitInfo reports whether a key of the env's info has columns, which it gets while there is room.
func (w *Window) AdmitInfo(key string) bool {
	if slices.Contains(w.InfoKeys, key) {
		return true
	} else if len(w.InfoKeys) == maxInfoKeys {
		return false
	}
	w.InfoKeys = append(w.InfoKeys, key)
	return true
}

func (w *Window) addInfo(e *algos.Episode) (complete bool) {
	complete = true
	for _, key := range slices.Sorted(maps.Keys(e.Info)) {
		if !w.AdmitInfo(key) {
			complete = false
			continue
		}
		name := strings.ReplaceAll(key, "\r", "") // a CSV reader would drop it from a line break
		w.add("info/"+name, e.Info[key])
		w.add("info_mean/"+name, e.InfoMean[key])
	}
	return complete
}

func (w *Window) add(name string, value float64) {
	if w.index == nil {
		w.index = map[string]int{}
		for i, m := range w.Means {
			w.index[m.Name] = i
		}
	}
	i, known := w.index[name]
	if !known {
		i = len(w.Means)
		w.index[name], w.Means = i, append(w.Means, Mean{Name: name})
	}
	w.Means[i].Sum += value
	w.Means[i].Count++
}

// Take returns the row, and starts the next.
func (w *Window) Take() (row []store.Metric) {
	add := func(name string, value float64) { row = append(row, store.Metric{Name: name, Value: value}) }
	add("charts/episodes", float64(len(w.Returns)))
	if len(w.Returns) > 0 {
		add(store.ReturnColumn, stat.Mean(w.Returns, nil))
		add(store.ReturnColumn+"_min", floats.Min(w.Returns))
		add(store.ReturnColumn+"_max", floats.Max(w.Returns))
	}
	if w.ReportsSuccess && len(w.Returns) > 0 {
		add("charts/success_rate", float64(w.Successes)/float64(len(w.Returns)))
	}
	if len(w.Returns) > 1 {
		add(store.ReturnColumn+"_std", stat.PopStdDev(w.Returns, nil))
	}
	if w.Reward.Count > 0 {
		w.RewardPerStep = new(w.Reward.Sum / w.Reward.Count)
		add(store.RewardColumn, *w.RewardPerStep)
	}
	if w.CutOffSteps > 0 {
		add("charts/cut_off_steps", float64(w.CutOffSteps))
	}
	for i, m := range w.Means {
		if m.Count > 0 {
			add(m.Name, m.Sum/m.Count)
		}
		w.Means[i] = Mean{Name: m.Name}
	}
	for i, name := range []string{"time/env_share", "time/act_share", "time/update_share"} {
		add(name, w.Seconds[i]/max(floats.Sum(w.Seconds[:]), 1e-9))
	}
	w.Returns, w.Reward, w.CutOffSteps, w.Successes, w.Seconds = w.Returns[:0], Mean{}, 0, 0, [3]float64{}
	return row
}

// MeanLength returns that of the episodes that have ended, or 0 if none has.
func (w *Window) MeanLength() int { return w.EpisodeSteps / max(w.Episodes, 1) }

// RecentReturn returns the mean of the last hundred episodes, or nil if none has ended.
func (w *Window) RecentReturn() *float64 {
	if len(w.Recent) == 0 {
		return nil
	}
	return new(stat.Mean(w.Recent, nil))
}
