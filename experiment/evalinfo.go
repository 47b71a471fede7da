package experiment

import (
	"maps"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/experiment/internal/metrics"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/store"
)

// infoTally follows one numeric entry of an env's info through an episode.
type infoTally struct{ last, mean, count float64 }

// addInfo takes in the info of a step.
func (e *episode) addInfo(info map[string]float64) {
	if success, judged := metrics.Success(info); judged {
		e.success, e.judged = success, true
	}
	for key, value := range info {
		if !floats.Finite(value) {
			continue
		} else if e.info == nil {
			e.info = map[string]infoTally{}
		}
		t := e.info[key]
		t.last, t.count = value, t.count+1
		t.mean += value/t.count - t.mean/t.count // A sum could overflow.
		e.info[key] = t
	}
}

// summarizeInfo returns the means of each entry's last and mean values, over the episodes that have that entry.
func summarizeInfo(episodes []episode) (last, mean map[string]float64) {
	counts := map[string]float64{}
	for _, e := range episodes {
		for key := range e.info {
			counts[key]++
		}
	}
	if len(counts) == 0 {
		return nil, nil
	}
	last, mean = map[string]float64{}, map[string]float64{}
	for _, e := range episodes {
		for key, t := range e.info {
			last[key] += t.last / counts[key]
			mean[key] += t.mean / counts[key]
		}
	}
	return last, mean
}

// infoMetrics returns the columns for the evaluation's info, within the run's limit on such keys.
func (r *run) infoMetrics(e *Evaluation) (row []store.Metric) {
	for _, key := range slices.Sorted(maps.Keys(e.Info)) {
		if r.state.Window.AdmitInfo(key) {
			name := strings.ReplaceAll(key, "\r", "") // A CSV reader would drop it from a line break.
			row = append(row, store.Metric{Name: "eval/info/" + name, Value: e.Info[key]}, store.Metric{Name: "eval/info_mean/" + name, Value: e.InfoMean[key]})
		}
	}
	return row
}
