// Package ranking reads the setting best_by, by which a run picks its best policy and a sweep its best run.
package ranking

import (
	"math"
	"strings"
)

// Score returns the figure that best_by names, such that more is better. The return breaks ties, so its own
// score is 0. An evaluation that lacks the figure has the lowest score: a success rate of 0, or else -Inf.
func Score(bestBy string, successRate *float64, info, infoMean map[string]float64) (score float64, found bool) {
	name, lowest := strings.CutPrefix(bestBy, "-")
	switch group, key, _ := strings.Cut(name, "/"); {
	case group == "info":
		score, found = info[key]
	case group == "info_mean":
		score, found = infoMean[key]
	case group == "success_rate" && successRate != nil:
		return *successRate, true
	default:
		return 0, group == "return"
	}
	if !found {
		return math.Inf(-1), false
	} else if lowest {
		return -score, true
	}
	return score, true
}
