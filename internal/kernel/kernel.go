// Package kernel holds the float32 arithmetic that training spends its time in.
package kernel

import "math"

// Matrix is a row-major view: element (i, j) is Data[i*Stride+j].
type Matrix struct {
	Rows, Cols, Stride int
	Data               []float32
}

// Dense views the start of data as a matrix with no gap between rows.
func Dense(rows, cols int, data []float32) Matrix {
	return Matrix{rows, cols, cols, data[:rows*cols]}
}

// RowRange views rows lo to hi-1.
func (m Matrix) RowRange(lo, hi int) Matrix {
	return Matrix{hi - lo, m.Cols, m.Stride, m.Data[min(lo*m.Stride, len(m.Data)):]}
}

// ColRange views columns lo to hi-1.
func (m Matrix) ColRange(lo, hi int) Matrix {
	return Matrix{m.Rows, hi - lo, m.Stride, m.Data[min(lo, len(m.Data)):]}
}

func (m Matrix) row(i int) []float32 { return m.Data[i*m.Stride:][:m.Cols] }

// Activation is a layer's nonlinearity.
type Activation uint8

// The activations.
const (
	Identity Activation = iota
	ReLU
	Tanh
)

// Mul sets dst = act(a·b + bias). The bias may be nil.
func Mul(dst, a, b Matrix, bias []float32, act Activation) {
	for i := range dst.Rows {
		d := dst.row(i)
		clear(d)
		copy(d, bias)
		for k, x := range a.row(i) {
			Axpy(d, x, b.row(k))
		}
		switch act {
		case ReLU:
			for j := range d {
				d[j] = max(d[j], 0)
			}
		case Tanh:
			TanhOf(d, d)
		}
	}
}

// MulTransA sets dst = aᵀ·b.
func MulTransA(dst, a, b Matrix) {
	for i := range dst.Rows {
		d := dst.row(i)
		clear(d)
		for k := range a.Rows {
			Axpy(d, a.Data[k*a.Stride+i], b.row(k))
		}
	}
}

// MulTransB sets dst = (a·bᵀ) ⊙ act'(y), where y is the activation's output.
func MulTransB(dst, a, b, y Matrix, act Activation) {
	for i := range dst.Rows {
		d := dst.row(i)
		for j := range d {
			d[j] = Dot(a.row(i), b.row(j))
		}
		if act != Identity {
			MulSlope(d, y.row(i), act)
		}
	}
}

// MulAdd adds a·b to dst.
func MulAdd(dst, a, b Matrix) {
	for i := range dst.Rows {
		for k, x := range a.row(i) {
			Axpy(dst.row(i), x, b.row(k))
		}
	}
}

// SumRows sets dst to the sum of the rows of m.
func SumRows(dst []float32, m Matrix) {
	clear(dst)
	for i := range m.Rows {
		Axpy(dst, 1, m.row(i))
	}
}

// MulSlope multiplies dst by act'(y), where y is the activation's output.
func MulSlope(dst, y []float32, act Activation) {
	for i := range dst {
		if act == Tanh {
			dst[i] *= 1 - y[i]*y[i]
		} else if act == ReLU && y[i] <= 0 {
			dst[i] = 0
		}
	}
}

// TanhOf sets dst = tanh(x).
func TanhOf(dst, x []float32) {
	for i := range dst {
		dst[i] = float32(math.Tanh(float64(x[i])))
	}
}

// Exp sets dst = exp(x).
func Exp(dst, x []float32) {
	for i := range dst {
		dst[i] = flush(float32(math.Exp(float64(x[i]))), 0x1p-126)
	}
}

// Log sets dst = ln(x).
func Log(dst, x []float32) {
	for i := range dst {
		dst[i] = float32(math.Log(float64(x[i])))
	}
}

// Softmax sets each row of dst to the softmax of that row of x.
func Softmax(dst, x Matrix) {
	for i := range dst.Rows {
		d, top, sum := dst.row(i), float32(math.Inf(-1)), float32(0)
		for _, v := range x.row(i) {
			top = max(top, v)
		}
		for j, v := range x.row(i) {
			d[j] = v - top
		}
		Exp(d, d)
		for _, v := range d {
			sum += v
		}
		Scale(d, 1/sum)
	}
}

// Dot returns a·b.
func Dot(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}

// Axpy adds alpha·x to dst.
func Axpy(dst []float32, alpha float32, x []float32) {
	for i := range dst {
		dst[i] += alpha * x[i]
	}
}

// Scale multiplies dst by alpha.
func Scale(dst []float32, alpha float32) {
	for i := range dst {
		dst[i] *= alpha
	}
}

// Polyak moves target the fraction tau of the way to source.
func Polyak(target, source []float32, tau float32) {
	for i := range target {
		target[i] += tau * (source[i] - target[i])
	}
}

// AdamStep holds the constants of one Adam update.
type AdamStep struct{ GradScale, Beta1, Beta2, StepSize, InvSqrtBias2, Eps, Decay float32 }

// Adam updates params and the moments m and v.
func Adam(params, grads, m, v []float32, s *AdamStep) {
	for i := range params {
		g := s.GradScale * grads[i]
		m[i] = flush(s.Beta1*m[i]+(1-s.Beta1)*g, 1e-30)
		v[i] = flush(s.Beta2*v[i]+(1-s.Beta2)*g*g, 1e-30)
		params[i] = params[i]*s.Decay - s.StepSize*m[i]/(float32(math.Sqrt(float64(v[i])))*s.InvSqrtBias2+s.Eps)
	}
}

func flush(x, tiny float32) float32 {
	if -tiny < x && x < tiny {
		return 0
	}
	return x
}

// Name returns the path in use.
func Name() string { return "generic" }

// Err reports a path that was asked for and cannot be used.
func Err() error { return nil }
