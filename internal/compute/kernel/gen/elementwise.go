package main

import (
	"math"
	"slices"
)

// value is one quantity in each of the vectors that a loop handles at a time.
// Writing their instructions side by side hides the latency of long formulas.
// A value of one vec, such as a constant, is shared by all of them.
type value []vec

func (v value) at(i int) vec { return v[i%len(v)] }

// pass is one trip round a loop over slices.
type pass struct {
	*writer
	vectors int
	tail    bool
	free    vec
}

func (p *pass) constant(x float32) value { return value{p.float(x)} }

func (p *pass) fresh() (v value) {
	for range p.vectors {
		v = append(v, p.free)
		p.free++
	}
	if int(p.free) > p.regs {
		panic("out of vector registers")
	}
	return v
}

func (p *pass) read(from gp) value {
	v := p.fresh()
	for i := range v {
		p.loadPart(v[i], at(from, i*p.bytes()), p.tail)
	}
	return v
}

func (p *pass) write(to gp, v value) {
	for i := range v {
		p.storePart(at(to, i*p.bytes()), v[i], p.tail)
	}
}

// let sets d = a op b and returns d.
func (p *pass) let(d, a value, o op, b value) value {
	for i := range p.vectors {
		p.apply(o, d.at(i), a.at(i), b.at(i))
	}
	return d
}

func (p *pass) unary(d value, o op, x value) value { return p.let(d, x, o, x) }

// mulAdd sets d = c + sign·a·b and returns d.
func (p *pass) mulAdd(d value, sign int, a, b, c value) value {
	for i := range p.vectors {
		p.fma(d[i], sign, a.at(i), b.at(i), c.at(i))
	}
	return d
}

// clear zeroes d where a ≤ b and returns it.
func (p *pass) clear(d, a, b value) value {
	for i := range d {
		p.zeroWhere(d[i], a.at(i), b.at(i))
	}
	return d
}

func (p *pass) clamp(x value, low, high float32) value {
	p.let(x, p.constant(low), maximum, x)
	return p.let(x, p.constant(high), minimum, x)
}

// polynomial sets d from coefficients that start with the constant term.
func (p *pass) polynomial(d, x value, coefficients ...float32) value {
	last, sum := len(coefficients)-1, d
	for i, c := range slices.Backward(coefficients) {
		if i == last {
			sum = p.constant(c)
		} else {
			sum = p.mulAdd(d, 1, sum, x, p.constant(c))
		}
	}
	return d
}

// stream runs body over count floats and advances the pointers. The registers
// from free up are the body's. Every element meets the same instructions,
// whichever of the three loops it falls in.
func (w *writer) stream(vectors int, free vec, pointers []gp, body func(p *pass)) {
	for _, n := range slices.Compact([]int{vectors, 1}) {
		w.repeat(count, n*w.lanes, func() {
			body(&pass{w, n, false, free})
			for _, pointer := range pointers {
				w.do(plus, pointer, n*w.bytes())
			}
		})
	}
	done := newLabel("done")
	w.jumpIf(count, equal, 0, done)
	w.setTail(count)
	body(&pass{w, 1, true, free})
	w.label(done)
}

// over streams over the named slices, whose pointers go in registers 0, 1, …
func (w *writer) over(vectors int, free vec, names []string, body func(p *pass)) {
	var pointers []gp
	for i, name := range names {
		w.do(set, gp(i), w.base(name))
		pointers = append(pointers, gp(i))
	}
	w.do(set, count, w.len(names[0]))
	w.stream(vectors, free, pointers, body)
}

// splat puts the named arguments in vector registers 0, 1, …
func (w *writer) splat(names ...string) map[string]value {
	args := map[string]value{}
	for i, name := range names {
		w.splatArg(vec(i), w.arg(name))
		args[name] = value{vec(i)}
	}
	return args
}

const dst, src gp = 0, 1

var dstAndX = []string{"dst", "x"}

// mapping describes dst = f(x), where f holds at most that many values.
func mapping(values int, f func(p *pass, x value) value) func(*writer) {
	return func(w *writer) {
		w.over(min(4, w.regs/values), 0, dstAndX, func(p *pass) { p.write(dst, f(p, p.read(src))) })
	}
}

// tanh is a minimax ratio of polynomials. The limit is the least x at which
// that rounds to 1, so no result is larger.
func tanh(p *pass, x value) value {
	const limit = 8.10788
	square := p.let(p.fresh(), p.clamp(x, -limit, limit), mul, x)
	t := p.fresh()
	p.let(x, x, mul, p.polynomial(t, square, 1, 0.13428353, 0.0035520827, 2.1555268e-05, 1.47113735e-08))
	return p.let(x, x, div, p.polynomial(t, square, 1, 0.4676168, 0.026091121, 0.0003378662, 8.3212683e-07))
}

// ln 2 in two parts, the first short enough that its multiples are exact.
const (
	ln2High = 0x1.62ep-1
	ln2Low  = math.Ln2 - ln2High
)

// exp is 2ⁿ⁻¹ · 2eʳ for x = n·ln 2 + r. The first factor is finite for every
// finite result, and is 0 for every result that would be denormal.
func exp(p *pass, x value) value {
	// Adding this rounds to a whole n and leaves the exponent of 2ⁿ⁻¹ in the low bits.
	rounder := p.constant(0x1.8p23 + 126)
	power := p.mulAdd(p.fresh(), 1, p.constant(math.Log2E), p.clamp(x, -87.3, 89), rounder)
	n := p.let(p.fresh(), power, sub, rounder)
	p.mulAdd(x, -1, n, p.constant(ln2High), x)
	p.mulAdd(x, -1, n, p.constant(ln2Low), x)
	series := p.polynomial(n, x, 2, 2, 2./2, 2./6, 2./24, 2./120, 2./720, 2./5040)
	return p.let(x, series, mul, p.unary(power, shiftUp, power))
}

// logarithm is n·ln 2 + 2·atanh((m−1)/(m+1)) for x = 2ⁿ·m with m near 1.
func logarithm(p *pass, x value) value {
	one, t := p.constant(1), p.fresh()
	only := func(d value, c float32, below float32) value {
		return p.clear(p.unary(d, move, p.constant(c)), p.constant(below), x)
	}
	// special is 0 for a finite positive x, and otherwise the answer.
	special := p.unary(p.fresh(), sqrt, x)
	p.clear(special, special, p.constant(math.MaxFloat32))
	p.let(special, special, add, only(t, float32(math.Inf(-1)), math.SmallestNonzeroFloat32))

	// Denormals are scaled up first.
	n := only(p.fresh(), -23, 0x1p-126)
	p.let(x, x, mul, p.let(t, only(t, 0x1p23, 0x1p-126), maximum, one))
	p.unary(t, shiftDown, p.let(t, x, subInt, p.constant(math.Sqrt2/2)))
	u := p.fresh()
	p.let(x, x, subInt, p.unary(u, shiftUp, t))
	p.let(n, n, add, p.unary(t, toFloat, t))

	p.let(t, x, add, one)
	p.let(x, p.let(x, x, sub, one), div, t)
	p.let(x, x, mul, p.polynomial(u, p.let(t, x, mul, x), 2, 2./3, 2./5, 2./7, 2./9))
	p.mulAdd(x, 1, n, p.constant(ln2Low), x)
	p.mulAdd(x, 1, n, p.constant(ln2High), x)
	return p.let(x, x, add, special)
}

func mulReLUSlope(w *writer) {
	w.over(4, 0, dstAndX, func(p *pass) { p.write(dst, p.clear(p.read(dst), p.read(src), p.constant(0))) })
}

func mulTanhSlope(w *writer) {
	w.over(4, 0, dstAndX, func(p *pass) {
		d, y := p.read(dst), p.read(src)
		p.write(dst, p.let(d, d, mul, p.mulAdd(y, -1, y, y, p.constant(1))))
	})
}

func axpy(w *writer) {
	alpha := w.splat("alpha")["alpha"]
	w.over(4, 1, dstAndX, func(p *pass) {
		d := p.read(dst)
		p.write(dst, p.mulAdd(d, 1, alpha, p.read(src), d))
	})
}

func scale(w *writer) {
	alpha := w.splat("alpha")["alpha"]
	w.over(4, 1, []string{"dst"}, func(p *pass) {
		d := p.read(dst)
		p.write(dst, p.let(d, d, mul, alpha))
	})
}

func polyak(w *writer) {
	tau := w.splat("tau")["tau"]
	w.over(4, 1, dstAndX, func(p *pass) {
		d, x := p.read(dst), p.read(src)
		p.write(dst, p.mulAdd(d, 1, tau, p.let(x, x, sub, d), d))
	})
}

// dotProduct leaves in vector register 0 the product of count floats at a and b.
func (w *writer) dotProduct(a, b gp) {
	sums := value{0, 1, 2, 3}
	for _, v := range sums {
		w.apply(xor, v, v, v)
	}
	w.stream(4, 4, []gp{a, b}, func(p *pass) { p.mulAdd(sums, 1, p.read(a), p.read(b), sums) })
	w.apply(add, 0, 0, 1)
	w.apply(add, 2, 2, 3)
	w.apply(add, 0, 0, 2)
	w.reduce(add, 0)
}

func dot(w *writer) {
	w.do(set, 0, w.base("a"))
	w.do(set, 1, w.base("b"))
	w.do(set, count, w.len("a"))
	w.dotProduct(0, 1)
	w.result(resolve(w.signature.Results().At(0)), 0)
}

// dotRows takes three rows at a time, so that their sums and reductions overlap.
// Each row has two sums either way, so its bits do not depend on its place.
func dotRows(w *writer) {
	const v, to, xRow, dstStride, xStride, rows gp = 3, 4, 5, 6, 7, 8
	const bias vec = 0
	w.matrices(to, xRow, dstStride, xStride, rows)
	w.splatArg(bias, w.arg("bias"))
	for _, height := range []int{3, 1} {
		w.repeat(rows, height, func() {
			pointers, sums := []gp{v}, make([]value, height)
			for i := range sums {
				pointers, sums[i] = append(pointers, gp(i)), value{vec(1 + 2*i), vec(2 + 2*i)}
				w.do(set, gp(i), xRow)
				w.do(plus, xRow, xStride)
				for _, sum := range sums[i] {
					w.apply(xor, sum, sum, sum)
				}
			}
			w.do(set, v, w.base("v"))
			w.do(set, count, w.len("v"))
			w.stream(2, 7, pointers, func(p *pass) {
				shared := p.read(v)
				free := p.free
				for i, sum := range sums {
					p.free = free
					p.mulAdd(sum, 1, p.read(gp(i)), shared, sum)
				}
			})
			for _, sum := range sums {
				w.apply(add, sum[0], sum[0], sum[1])
				w.reduce(add, sum[0])
				w.apply(add, sum[0], sum[0], bias)
				w.storeScalar(at(to, 0), sum[0])
				w.do(plus, to, dstStride)
			}
		})
	}
}

func adam(w *writer) {
	const params, grads, means, squares gp = 0, 1, 2, 3
	s := w.splat("gradScale", "beta1", "rest1", "beta2", "rest2", "stepSize", "invSqrtBias2", "eps", "decay", "tiny")
	w.over(1, vec(len(s)), []string{"params", "grads", "m", "v"}, func(p *pass) {
		g, m, v, t := p.read(grads), p.read(means), p.read(squares), p.fresh()
		p.let(g, g, mul, s["gradScale"])
		p.mulAdd(m, 1, s["rest1"], g, p.let(m, m, mul, s["beta1"]))
		p.mulAdd(v, 1, p.let(t, g, mul, s["rest2"]), g, p.let(v, v, mul, s["beta2"]))
		p.clear(m, p.let(t, m, and, value{p.bits(math.MaxInt32)}), s["tiny"])
		p.clear(v, v, s["tiny"])
		p.let(t, m, div, p.mulAdd(t, 1, p.unary(t, sqrt, v), s["invSqrtBias2"], s["eps"]))
		p.write(means, m)
		p.write(squares, v)
		p.free = g[0]
		x := p.read(params)
		p.write(params, p.mulAdd(x, -1, s["stepSize"], t, p.let(x, x, mul, s["decay"])))
	})
}

// eachRow describes a routine on rows. Its body calls scan for each pass along one.
func (w *writer) eachRow(body func(scan scanner)) {
	const dstRow, xRow, dstStride, xStride, rows gp = 2, 3, 4, 5, 6
	w.matrices(dstRow, xRow, dstStride, xStride, rows)
	w.repeat(rows, 1, func() {
		body(func(vectors int, free vec, body func(p *pass)) {
			w.do(set, dst, dstRow)
			w.do(set, src, xRow)
			w.do(set, count, w.arg("cols"))
			w.stream(vectors, free, []gp{dst, src}, body)
		})
		w.do(plus, dstRow, dstStride)
		w.do(plus, xRow, xStride)
	})
}

func copyRows(w *writer) {
	w.eachRow(func(scan scanner) {
		scan(w.panel, 0, func(p *pass) { p.write(dst, p.read(src)) })
	})
}

func subtractMax(w *writer) {
	const ones gp = 7
	top := value{0}
	w.tableAddr(ones, w.float(1))
	w.eachRow(func(scan scanner) {
		w.apply(move, 0, 0, w.float(float32(math.Inf(-1))))
		scan(3, 1, func(p *pass) {
			x := p.read(src)
			if p.tail { // The lanes past the end hold 0, which must not win.
				lowest := p.unary(p.fresh(), move, p.constant(float32(math.Inf(-1))))
				p.let(x, x, add, p.clear(lowest, p.constant(1), p.read(ones)))
			}
			p.let(top, top, maximum, x)
		})
		w.reduce(maximum, 0)
		scan(3, 1, func(p *pass) {
			x := p.read(src)
			p.write(dst, p.let(x, x, sub, top))
		})
	})
}

func divideBySum(w *writer) {
	sum := value{0}
	w.eachRow(func(scan scanner) {
		w.apply(xor, 0, 0, 0)
		scan(3, 1, func(p *pass) { p.let(sum, sum, add, p.read(src)) })
		w.reduce(add, 0)
		w.apply(div, 0, w.float(1), 0)
		scan(3, 1, func(p *pass) {
			x := p.read(src)
			p.write(dst, p.let(x, x, mul, sum))
		})
	})
}
