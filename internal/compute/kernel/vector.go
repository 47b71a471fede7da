package kernel

import "math"

// Activation is a layer's nonlinearity.
type Activation uint8

// The activations.
const (
	Identity Activation = iota
	ReLU
	Tanh
)

// MulSlope multiplies dst by act'(y), where y is the activation's output.
func MulSlope(dst, y []float32, act Activation) {
	switch act {
	case ReLU:
		mulReLUSlope(dst, like(dst, y))
	case Tanh:
		mulTanhSlope(dst, like(dst, y))
	}
}

// TanhOf sets dst = tanh(x), within 5 ulp and never past ±1. dst may be x.
func TanhOf(dst, x []float32) { tanh(dst, like(dst, x)) }

// Exp sets dst = eˣ, within 2 ulp. Results below 1.7e-38 may be 0, and none is
// denormal. dst may be x.
func Exp(dst, x []float32) { exp(dst, like(dst, x)) }

// Log sets dst = ln x, within 3 ulp. dst may be x.
func Log(dst, x []float32) { log(dst, like(dst, x)) }

// Softmax sets each row of dst to the softmax of that row of x. dst may be x.
func Softmax(dst, x Matrix) {
	require(dst.is(x.Rows, x.Cols) && x.is(dst.Rows, dst.Cols))
	if dst.Cols == 0 {
		return
	}
	// Each pass covers many rows, so that their latencies overlap, but no more
	// than stay in the first cache.
	step := 1 + cached/2/dst.Cols
	for i := 0; i < dst.Rows; i += step {
		d := dst.RowRange(i, min(i+step, dst.Rows))
		subtractMax(d.Data, x.from(i, 0), d.Stride, x.Stride, d.Rows, d.Cols)
		inPlace(exps, d.Data, d.Stride, d.Rows, d.Cols)
		divideBySum(d.Data, d.Data, d.Stride, d.Stride, d.Rows, d.Cols)
	}
}

// Dot returns a·b.
func Dot(a, b []float32) float32 { return dot(a, like(a, b)) }

// Axpy adds alpha·x to dst.
func Axpy(dst []float32, alpha float32, x []float32) { axpy(dst, like(dst, x), alpha) }

// Scale multiplies dst by alpha.
func Scale(dst []float32, alpha float32) { scale(dst, alpha) }

// Polyak moves target the fraction tau of the way to source.
func Polyak(target, source []float32, tau float32) { polyak(target, like(target, source), tau) }

// AdamStep holds the constants of one Adam update.
type AdamStep struct {
	GradScale    float32 // multiplies the gradients first
	Beta1, Beta2 float32
	StepSize     float32 // the learning rate over 1 − Beta1ᵗ
	InvSqrtBias2 float32 // 1/√(1 − Beta2ᵗ)
	Eps          float32
	Decay        float32 // multiplies the parameters first: 1 for no weight decay
}

const usualBeta1, usualBeta2 = 0.9, 0.999

var logBeta1, logBeta2 = math.Log(usualBeta1), math.Log(usualBeta2)

// NewAdamStep returns the constants of step t, counted from 1. A beta1 of 0 means 0.9.
func NewAdamStep(t int, learningRate, beta1, eps, weightDecay float64) AdamStep {
	b1, logB1 := usualBeta1, logBeta1
	if beta1 != 0 {
		b1, logB1 = beta1, math.Log(beta1)
	}
	return AdamStep{
		GradScale: 1, Beta1: float32(b1), Beta2: usualBeta2, Eps: float32(eps),
		StepSize:     float32(learningRate / -math.Expm1(float64(t)*logB1)),
		InvSqrtBias2: float32(1 / math.Sqrt(-math.Expm1(float64(t)*logBeta2))),
		Decay:        float32(1 - learningRate*weightDecay),
	}
}

// tinyMoment is where Adam's moments drop to 0, well before they decay into
// denormals, which are many times slower.
const tinyMoment = 1e-30

// Adam updates the moments m and v, and then sets
// params = params·Decay − StepSize·m/(√v·InvSqrtBias2 + Eps).
func Adam(params, grads, m, v []float32, s *AdamStep) {
	adam(params, like(params, grads), like(params, m), like(params, v),
		s.GradScale, s.Beta1, 1-s.Beta1, s.Beta2, 1-s.Beta2, s.StepSize, s.InvSqrtBias2, s.Eps, s.Decay, tinyMoment)
}

// like returns as much of x as dst needs.
func like(dst, x []float32) []float32 {
	require(len(x) >= len(dst))
	return x[:len(dst)]
}

// LogSoftmax sets each row of dst to the log of the softmax of that row of x.
// Scratch needs one more element than dst for each row.
func LogSoftmax(dst, x []float32, cols int, scratch []float32) {
	rows, x := denseRows(dst, cols), like(dst, x)
	powers, sums := scratch[:len(dst)], scratch[len(dst):][:rows]
	if cols >= 8 {
		subtractMax(dst, x, cols, cols, rows, cols)
	} else { // a column at a time, so that the vectors are full
		copyColumn(sums, x, 1, cols, rows)
		for j := 1; j < cols && rows > 0; j++ {
			copyColumn(powers, x[j:], 1, cols, rows)
			maximum(sums, sums, powers[:rows])
		}
		Spread(powers, sums)
		sub(dst, x, powers)
	}
	exp(powers, dst)
	RowSums(sums, powers)
	log(sums, sums)
	Spread(powers, sums)
	sub(dst, dst, powers)
}

// RowSums sets each element of a column to the sum of that row of x.
func RowSums(column, x []float32) {
	if len(column) == 0 {
		return
	}
	// Going down a few columns at a time, no addition waits for the one before.
	clear(column)
	cols, j := len(x)/len(column), 0
	for ; j+4 <= cols; j += 4 {
		for i := range column {
			four := x[i*cols+j:][:4]
			column[i] += (four[0] + four[1]) + (four[2] + four[3])
		}
	}
	for ; j < cols; j++ {
		for i := range column {
			column[i] += x[i*cols+j]
		}
	}
}

// Spread fills each row of dst with that element of a column.
func Spread(dst, column []float32) {
	if len(column) == 0 {
		return
	}
	// On short rows, such as most actions', a call for each costs more than plain loops.
	if cols := len(dst) / len(column); cols >= 16 {
		for i, x := range column {
			fill(dst[i*cols:][:cols], x)
		}
	} else {
		for j := range cols {
			copyColumn(dst[j:], column, cols, 1, len(column))
		}
	}
}
