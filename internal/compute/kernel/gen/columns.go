package main

import "math"

// eachColumn describes a routine on the columns of matrices with no gaps. Its body handles some
// vectors of columns, and calls down for each pass over their rows. That has the pointers in registers 0, 1, …
func (w *writer) eachColumn(vectors int, matrices []string, body func(p *pass, down func(step func()))) {
	const top, rows, rowBytes gp = 4, 7, 8
	var tops []gp
	for i, name := range matrices {
		tops = append(tops, top+gp(i))
		w.do(set, tops[i], w.base(name))
	}
	w.do(set, count, w.arg("cols"))
	w.do(set, rowBytes, count)
	w.do(shift, rowBytes, 2)
	w.stream(vectors, 0, tops, func(p *pass) {
		body(p, func(step func()) {
			for i, pointer := range tops {
				w.do(set, gp(i), pointer)
			}
			w.do(set, rows, w.arg("rows"))
			free := p.free
			w.repeat(rows, 1, func() {
				step()
				for i := range tops {
					w.do(plus, gp(i), rowBytes)
				}
			})
			p.free = free
		})
	})
}

func softmaxDown(w *writer) {
	w.eachColumn(min(4, w.regs/6), []string{"dst"}, func(p *pass, down func(func())) {
		top, sum := p.unary(p.fresh(), move, p.constant(float32(math.Inf(-1)))), p.unary(p.fresh(), move, p.constant(0))
		down(func() { p.let(top, top, maximum, p.read(dst)) })
		down(func() {
			x := p.read(dst)
			p.let(sum, sum, add, exp(p, p.let(x, x, sub, top)))
			p.write(dst, x)
		})
		p.let(sum, p.constant(1), div, sum)
		down(func() {
			x := p.read(dst)
			p.write(dst, p.let(x, x, mul, sum))
		})
	})
}

func softmaxDownSlope(w *writer) {
	w.eachColumn(4, dstAndX, func(p *pass, down func(func())) {
		mean := p.unary(p.fresh(), move, p.constant(0))
		down(func() { p.mulAdd(mean, 1, p.read(dst), p.read(src), mean) })
		down(func() {
			d := p.read(dst)
			p.write(dst, p.let(d, p.let(d, d, sub, mean), mul, p.read(src)))
		})
	})
}
