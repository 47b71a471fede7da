package floats

import "slices"

// Moments keeps the running mean and variance of vectors, by Welford's method.
type Moments struct {
	Count         float64
	Mean, Squares []float64
}

// NewMoments starts from mean 0 and variance 1 with a tiny weight, as
// Stable-Baselines3 and Gymnasium do. That would swamp tiny values, so scale-free
// moments start from nothing.
func NewMoments(width int, scaleFree bool) *Moments {
	weight := 1e-4
	if scaleFree {
		weight = 0
	}
	return &Moments{Count: weight, Mean: make([]float64, width), Squares: slices.Repeat([]float64{weight}, width)}
}

// Add takes in one vector.
func (m *Moments) Add(vector []float32) {
	m.Count++
	weight := 1 / m.Count
	for j, x := range vector {
		before := float64(x) - m.Mean[j]
		m.Mean[j] += before * weight
		m.Squares[j] += before * (float64(x) - m.Mean[j])
	}
}

// Variance returns the population variance of element j.
func (m *Moments) Variance(j int) float64 { return m.Squares[j] / m.Count }
