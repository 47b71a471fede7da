package main

import "math"

// erf is tanh(x·P(x²)), for a minimax polynomial P. It is exactly ±1 at the limit.
func erf(p *pass, x value) value {
	const limit = 4
	free := p.free
	square := p.let(p.fresh(), p.clamp(x, -limit, limit), mul, x)
	p.let(x, x, mul, p.polynomial(p.fresh(), square,
		1.12837927, 0.102769056, -1.91830308e-4, -6.19785118e-4, 8.7637511e-5, -5.66850712e-6, 1.41854097e-7))
	p.free = free
	tanh(p, x)
	p.free = free
	return x
}

// normalCDF returns Φ(x), and keeps x.
func normalCDF(p *pass, x value) value {
	y := erf(p, p.let(p.fresh(), x, mul, p.constant(1/math.Sqrt2)))
	return p.let(y, p.let(y, y, add, p.constant(1)), mul, p.constant(0.5))
}

func gelu(p *pass, x value) value { return p.let(x, x, mul, normalCDF(p, x)) }

// geluSlope is dy·(Φ(x) + x·φ(x)).
func geluSlope(w *writer) {
	w.over(min(4, w.regs/6), 0, []string{"dst", "a", "b"}, func(p *pass) {
		x := p.read(2)
		slope, power := normalCDF(p, x), p.let(p.fresh(), x, mul, x)
		exp(p, p.let(power, power, mul, p.constant(-0.5)))
		p.mulAdd(slope, 1, p.let(x, x, mul, p.constant(1/(math.Sqrt2*math.SqrtPi))), power, slope)
		p.write(dst, p.let(slope, slope, mul, p.read(1)))
	})
}

func sigmoid(p *pass, x value) value {
	exp(p, p.let(x, p.constant(80), minimum, p.let(x, x, mul, p.constant(-1))))
	return p.let(x, p.constant(1), div, p.let(x, x, add, p.constant(1)))
}
