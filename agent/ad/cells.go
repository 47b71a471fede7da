package ad

import "github.com/gymbridge/gymbridge/internal/compute/kernel"

func block(x []float32, i, width int) []float32 { return x[i*width:][:width:width] }

// sigmoid works in place, as ½ + ½·tanh(x/2).
func sigmoid(x []float32) {
	kernel.Scale(x, 0.5)
	kernel.TanhOf(x, x)
	for i := range x {
		x[i] = 0.5 + 0.5*x[i]
	}
}

// lstm records h', c', h, c, the input, forget, candidate and output gates, and tanh c'.
type lstm struct{}

func (lstm) sizes() (state, gates, record, gradient int) { return 2, 4, 9, 4 }

func (lstm) step(record, fromInput []float32, n int) {
	nextH, nextC, c, gates, squashed := block(record, 0, n), block(record, 1, n), block(record, 3, n), block(record, 1, 4*n), block(record, 8, n)
	input, forget, candidate, output := block(gates, 0, n), block(gates, 1, n), block(gates, 2, n), block(gates, 3, n)
	kernel.Add(gates, gates, fromInput)
	sigmoid(gates[:2*n])
	sigmoid(output)
	kernel.TanhOf(candidate, candidate)
	for j := range nextC {
		nextC[j] = forget[j]*c[j] + input[j]*candidate[j]
	}
	kernel.TanhOf(squashed, nextC)
	kernel.Times(nextH, output, squashed)
}

func (lstm) unstep(gradient, dState, record []float32, n int) {
	c, squashed := block(record, 3, n), block(record, 8, n)
	input, forget, candidate, output := block(record, 4, n), block(record, 5, n), block(record, 6, n), block(record, 7, n)
	dInput, dForget, dCandidate, dOutput := block(gradient, 0, n), block(gradient, 1, n), block(gradient, 2, n), block(gradient, 3, n)
	dH, dC := block(dState, 0, n), block(dState, 1, n)
	for j := range dH {
		i, f, g, o, s := input[j], forget[j], candidate[j], output[j], squashed[j]
		dNextC := dC[j] + dH[j]*o*(1-s*s)
		dInput[j], dForget[j] = dNextC*g*i*(1-i), dNextC*c[j]*f*(1-f)
		dCandidate[j], dOutput[j] = dNextC*i*(1-g*g), dH[j]*s*o*(1-o)
		dH[j], dC[j] = 0, dNextC*f
	}
}

// gru records h', h, the reset and update gates, what h adds to the candidate, and the candidate.
type gru struct{}

func (gru) sizes() (state, gates, record, gradient int) { return 1, 3, 6, 6 }

func (gru) step(record, fromInput []float32, n int) {
	nextH, h, gates := block(record, 0, n), block(record, 1, n), block(record, 1, 2*n)
	reset, update, fromH, candidate := block(record, 2, n), block(record, 3, n), block(record, 4, n), block(record, 5, n)
	kernel.Add(gates, gates, fromInput[:2*n])
	sigmoid(gates)
	kernel.Times(candidate, reset, fromH)
	kernel.Add(candidate, candidate, block(fromInput, 2, n))
	kernel.TanhOf(candidate, candidate)
	for j := range nextH {
		nextH[j] = candidate[j] + update[j]*(h[j]-candidate[j])
	}
}

func (gru) unstep(gradient, dH, record []float32, n int) {
	h, reset, update, fromH, candidate := block(record, 1, n), block(record, 2, n), block(record, 3, n), block(record, 4, n), block(record, 5, n)
	dReset, dUpdate, dCandidate, dFromH := block(gradient, 0, n), block(gradient, 1, n), block(gradient, 2, n), block(gradient, 5, n)
	for j := range h {
		r, z, g := reset[j], update[j], candidate[j]
		d := dH[j] * (1 - z) * (1 - g*g)
		dReset[j], dUpdate[j], dCandidate[j], dFromH[j] = d*fromH[j]*r*(1-r), dH[j]*(h[j]-g)*z*(1-z), d, d*r
		dH[j] *= z
	}
	copy(gradient[3*n:], gradient[:2*n])
}
