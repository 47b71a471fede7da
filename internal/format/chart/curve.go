package chart

import (
	"fmt"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
)

// curvePoints is about as much detail as the eye can use.
const curvePoints = 200

// Curve saves the learning curve of one run.
func Curve(path, title, label string, steps, returns []float64) error {
	if len(steps) != len(returns) {
		return fmt.Errorf("drawing %s: got %d steps for %d returns", path, len(steps), len(returns))
	}
	return Chart{Title: title, XLabel: StepsLabel, YLabel: label, Lines: []Line{Smooth(steps, returns)}}.Save(path)
}

// Smooth returns the line of a value at each step. A long one is drawn as the means
// of equal stretches, in a band from their lowest value to their highest.
func Smooth(steps, values []float64) (line Line) {
	n := min(len(steps), curvePoints)
	for i := range n {
		from, to := i*len(steps)/n, (i+1)*len(steps)/n
		stretch := values[from:to]
		line.X, line.Y = append(line.X, steps[to-1]), append(line.Y, stat.Mean(stretch, nil))
		line.Low, line.High = append(line.Low, floats.Min(stretch)), append(line.High, floats.Max(stretch))
	}
	return line
}
