package sweep

import "math"

// numbered reports whether the run's envs get a number in place of "{index}".
func (r *Run) numbered() bool {
	c := &r.config
	return c.FirstIndex != nil && (c.EnvArgs.Numbered() || c.EvalEnvArgs.Numbered())
}

// numberSpan returns the length of a range that holds the numbers of any of the
// runs. Each takes one for every copy, and one for its evaluation.
func numberSpan(runs []*Run) int {
	first, end := math.MaxInt, 0
	for _, r := range runs {
		if r.numbered() {
			first, end = min(first, *r.config.FirstIndex), max(end, *r.config.FirstIndex+r.config.Envs+1)
		}
	}
	return max(end-first, 0)
}

// shiftNumbers moves the run's numbers past those of the runs that go beside it.
func (r *Run) shiftNumbers(by int) {
	if r.numbered() {
		r.config.FirstIndex = new(*r.config.FirstIndex + by)
	}
}
