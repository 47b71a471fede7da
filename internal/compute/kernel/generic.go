package kernel

import "math"

// These loops are the portable path, and the definition of the assembly
// routines of the same names.

func multiplyGeneric(p *block) {
	p.addUp(func(i, k int) float32 { return p.a[i*p.aStride+k*p.aStep] })
}

func gatherGeneric(p *block) {
	p.addUp(func(i, k int) float32 { return p.a[(p.rowAt[i]+p.colAt[k])/4] })
}

func sparseGeneric(p *block) {
	p.addUp(func(i, k int) float32 {
		if p.nonzero[i]>>k&1 == 0 {
			return 0
		}
		return p.a[i*p.aStride+k]
	})
}

// A row has at most 64 columns.
func findNonzerosGeneric(dst []uint64, x []float32, xStride, cols int) {
	for i := range dst {
		dst[i] = 0
		for j, v := range x[i*xStride:][:cols] {
			if v != 0 {
				dst[i] |= 1 << j
			}
		}
	}
}

func (p *block) addUp(a func(i, k int) float32) {
	for i := range p.rows {
		sums := p.dst[i*p.dstStride:][:p.cols]
		if p.start == nil {
			clear(sums)
		} else {
			copy(sums, p.start[i*p.startStride:])
		}
		b := func(k int) []float32 { return p.b[k*p.bStride:][:len(sums)] }
		k := 0
		for ; k+4 <= p.depth; k += 4 {
			addFour(sums, b(k), b(k+1), b(k+2), b(k+3), a(i, k), a(i, k+1), a(i, k+2), a(i, k+3))
		}
		for ; k < p.depth; k++ {
			axpyGeneric(sums, b(k), a(i, k))
		}
		switch p.finish {
		case rectify:
			for j, sum := range sums {
				sums[j] = max(sum, 0)
			}
		case reluSlope:
			mulReLUSlopeGeneric(sums, p.y[i*p.yStride:])
		case tanhSlope:
			mulTanhSlopeGeneric(sums, p.y[i*p.yStride:])
		}
	}
}

// addFour is four calls of axpyGeneric in one pass. In both, the conversions
// forbid the compiler to fuse, so that the two round alike.
//
//go:noinline
func addFour(dst, x0, x1, x2, x3 []float32, a0, a1, a2, a3 float32) {
	x0, x1, x2, x3 = x0[:len(dst)], x1[:len(dst)], x2[:len(dst)], x3[:len(dst)]
	for j := range dst {
		dst[j] = dst[j] + float32(a0*x0[j]) + float32(a1*x1[j]) + float32(a2*x2[j]) + float32(a3*x3[j])
	}
}

func axpyGeneric(dst, x []float32, alpha float32) {
	for i := range dst {
		dst[i] += float32(alpha * x[i])
	}
}

func dotRowsGeneric(dst, x, v []float32, dstStride, xStride, rows int, bias float32) {
	for i := range rows {
		dst[i*dstStride] = dotGeneric(v, x[i*xStride:]) + bias
	}
}

// The assembly versions stop at the last whole block of lanes × 4.
func transposeGeneric(dst, x []float32, dstStride, xStride, rows, cols int) {
	for j := range cols {
		copyColumn(dst[min(j*dstStride, len(dst)):], x[min(j, len(x)):], 1, xStride, rows)
	}
}

func copyRowsGeneric(dst, x []float32, dstStride, xStride, rows, cols int) {
	for i := range rows {
		copy(dst[i*dstStride:], x[i*xStride:][:cols])
	}
}

func subtractMaxGeneric(dst, x []float32, dstStride, xStride, rows, cols int) {
	for i := range rows {
		row, top := x[i*xStride:][:cols], float32(math.Inf(-1))
		for _, v := range row {
			top = max(top, v)
		}
		for j, v := range row {
			dst[i*dstStride+j] = v - top
		}
	}
}

func divideBySumGeneric(dst, x []float32, dstStride, xStride, rows, cols int) {
	for i := range rows {
		row, sum := x[i*xStride:][:cols], float32(0)
		for _, v := range row {
			sum += v
		}
		for j, v := range row {
			dst[i*dstStride+j] = v / sum
		}
	}
}

func tanhGeneric(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(math.Tanh(float64(v)))
	}
}

func expGeneric(dst, x []float32) {
	for i, v := range x {
		dst[i] = flush(float32(math.Exp(float64(v))), 0x1p-126)
	}
}

func logGeneric(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(math.Log(float64(v)))
	}
}

func mulReLUSlopeGeneric(dst, y []float32) {
	for i := range dst {
		if y[i] <= 0 {
			dst[i] = 0
		}
	}
}

func mulTanhSlopeGeneric(dst, y []float32) {
	for i := range dst {
		dst[i] *= float32(1 - float64(y[i])*float64(y[i]))
	}
}

func scaleGeneric(dst []float32, alpha float32) {
	for i := range dst {
		dst[i] *= alpha
	}
}

func polyakGeneric(dst, x []float32, tau float32) {
	for i := range dst {
		dst[i] += tau * (x[i] - dst[i])
	}
}

func dotGeneric(a, b []float32) float32 {
	var sum float64
	for i := range a {
		sum += float64(a[i] * b[i])
	}
	return float32(sum)
}

func adamGeneric(params, grads, m, v []float32,
	gradScale, beta1, rest1, beta2, rest2, stepSize, invSqrtBias2, eps, decay, tiny float32,
) {
	for i := range params {
		g := gradScale * grads[i]
		m[i] = flush(beta1*m[i]+rest1*g, tiny)
		v[i] = flush(beta2*v[i]+rest2*g*g, tiny)
		root := float32(math.Sqrt(float64(v[i])))
		params[i] = params[i]*decay - stepSize*(m[i]/(root*invSqrtBias2+eps))
	}
}

func flush(x, tiny float32) float32 {
	if math.Abs(float64(x)) <= float64(tiny) {
		return 0
	}
	return x
}

// spinGeneric does n multiply-adds, in chains that do not wait for each other.
func spinGeneric(n int) {
	x := float32(n)
	a, b, c, d, e, f := x+1, x+2, x+3, x+4, x+5, x+6
	g, h, i, j, k, l := a*x, b*x, c*x, d*x, e*x, f*x
	for ; n >= 12; n -= 12 {
		a, b, c, d, e, f = a*x+x, b*x+x, c*x+x, d*x+x, e*x+x, f*x+x
		g, h, i, j, k, l = g*x+x, h*x+x, i*x+x, j*x+x, k*x+x, l*x+x
	}
	require(a+b+c+d+e+f+g+h+i+j+k+l > 0) // Unread sums would not be computed.
}
