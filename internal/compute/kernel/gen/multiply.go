package main

// The registers of multiply.
const (
	blockPtr gp = iota
	row
	col
	tailLen
	aLow  // rows 0 to 3 of the tile
	aHigh // rows 4 to 7
	aRows1
	aRows2
	aRows3
	aStep
	cursor // walks down b, and down start, y and dst
	cursorStep
	count
)

func multiply(w *writer) {
	w.do(set, blockPtr, w.arg("p"))
	w.stride(aStep, "aStep")
	w.stride(aRows1, "aStride")
	w.do(set, aRows2, aRows1)
	w.do(plus, aRows2, aRows1)
	w.do(set, aRows3, aRows2)
	w.do(plus, aRows3, aRows1)
	product{w, w.panel, w.strip, 8, tile.accumulate}.cover()
}

// product is one way of adding up a·b.
type product struct {
	*writer
	usual, widest int // widths of its tiles, in vectors
	tallest       int // in rows
	accumulate    func(tile)
}

// cover covers a block with panels of columns, and each panel with tiles whose
// sums stay in registers.
func (w product) cover() {
	w.do(set, col, 0)

	w.label("panel")
	w.do(set, row, 0)
	w.do(set, tailLen, field("cols"))
	w.do(minus, tailLen, col)
	w.jumpIf(tailLen, atMost, field("panel"), "choose")
	w.do(set, tailLen, field("panel"))
	w.label("choose")
	w.jumpIf(tailLen, unequal, w.usual*w.lanes, "ragged")
	w.tiles(w.usual, false, 6, 5, 4, 3, 2, 1)

	w.label("ragged")
	for vectors := 1; vectors <= w.widest; vectors++ {
		wider := newLabel("wider")
		if vectors < w.widest {
			w.jumpIf(tailLen, greater, vectors*w.lanes, wider)
		}
		w.do(minus, tailLen, (vectors-1)*w.lanes)
		w.setTail(tailLen)
		switch {
		case vectors < w.panel:
			w.tiles(vectors, true, max(w.tallest, 6), 4, 2, 1)
		case vectors == w.panel:
			w.tiles(vectors, true, 6, 4, 2, 1)
		default:
			w.tiles(vectors, true, 1)
		}
		if vectors < w.widest {
			w.label(wider)
		}
	}

	w.label("next")
	w.do(plus, col, field("panel"))
	w.jumpIf(col, less, field("cols"), "panel")
}

func (w *writer) stride(d gp, name field) {
	w.do(set, d, name)
	w.do(shift, d, 2)
}

// tiles covers one panel, with the tallest tile that still fits.
func (w product) tiles(vectors int, ragged bool, heights ...int) {
	for _, rows := range heights {
		if rows > w.tallest {
			continue
		}
		again, shorter := newLabel("tile"), newLabel("shorter")
		w.label(again)
		w.do(set, count, field("rows"))
		w.do(minus, count, row)
		w.jumpIf(count, less, rows, shorter)
		t := tile{w.writer, rows, vectors, ragged}
		t.start()
		w.accumulate(t)
		t.finish()
		w.do(plus, row, rows)
		w.jump(again)
		w.label(shorter)
		w.jumpIf(count, equal, 0, "next")
	}
}

// tile is rows × vectors sums. If it is ragged, its last vector is a tail.
type tile struct {
	*writer
	rows, vectors int
	ragged        bool
}

func (t tile) sum(i, j int) vec  { return vec(i*t.vectors + j) }
func (t tile) spare(n int) vec   { return vec(t.rows*t.vectors + n) }
func (t tile) isTail(j int) bool { return t.ragged && j == t.vectors-1 }

// each visits the sums.
func (t tile) each(visit func(sum vec)) {
	for sum := range t.spare(0) {
		visit(sum)
	}
}

// walk visits the sums, each with its place in the named matrix.
func (t tile) walk(matrix field, visit func(sum vec, place addr, tail bool)) {
	t.do(set, cursor, row)
	t.do(times, cursor, matrix+"Stride")
	t.do(plus, cursor, col)
	t.do(shift, cursor, 2)
	t.do(plus, cursor, matrix)
	t.stride(cursorStep, matrix+"Stride")
	for i := range t.rows {
		if i > 0 {
			t.do(plus, cursor, cursorStep)
		}
		for j := range t.vectors {
			visit(t.sum(i, j), at(cursor, j*t.bytes()), t.isTail(j))
		}
	}
}

func (t tile) start() {
	zero, done := newLabel("zero"), newLabel("started")
	t.do(set, cursor, field("start"))
	t.jumpIf(cursor, equal, 0, zero)
	t.walk("start", t.loadPart)
	t.jump(done)
	t.label(zero)
	t.each(func(sum vec) { t.apply(xor, sum, sum, sum) })
	t.label(done)
}

func (t tile) accumulate() {
	t.do(set, aLow, row)
	t.do(times, aLow, aRows1)
	t.do(plus, aLow, field("a"))
	if t.rows > 4 {
		t.do(set, aHigh, aLow)
		t.do(plus, aHigh, aRows2)
		t.do(plus, aHigh, aRows2)
	}
	t.findB()
	t.stride(cursorStep, "bStride")
	t.do(set, count, field("depth"))
	if t.rows >= 6 && (!t.ragged || t.vectors == 1) {
		t.repeat(count, 4, func() {
			for range 4 {
				t.step()
			}
		})
	}
	t.repeat(count, 1, t.step)
}

// findB points the cursor to the top of the tile's columns of b.
func (t tile) findB() {
	t.do(set, cursor, col)
	t.do(shift, cursor, 2)
	t.do(plus, cursor, field("b"))
}

// addOuter adds the outer product of a column of a and the cursor's row of b.
func (t tile) addOuter(a func(i int) addr) {
	loadB := func(d vec, j int) { t.loadPart(d, at(cursor, j*t.bytes()), t.isTail(j)) }
	if t.rows == 1 {
		t.loadScalar(t.spare(0), a(0))
		for j := range t.vectors {
			loadB(t.spare(1), j)
			t.addScaled(t.sum(0, j), t.spare(0), t.spare(1))
		}
		return
	}
	for j := range t.vectors {
		loadB(t.spare(j), j)
	}
	// On AVX2 this is the scratch register, which nothing here needs.
	scalar := t.spare(t.vectors)
	for i := range t.rows {
		t.loadScalar(scalar, a(i))
		for j := range t.vectors {
			t.addScaled(t.sum(i, j), scalar, t.spare(j))
		}
	}
}

func (t tile) step() {
	t.addOuter(func(i int) addr {
		return addr{base: aLow + gp(i/4), index: []gp{noIndex, aRows1, aRows2, aRows3}[i%4]}
	})
	t.do(plus, aLow, aStep)
	if t.rows > 4 {
		t.do(plus, aHigh, aStep)
	}
	t.do(plus, cursor, cursorStep)
}

// The values of block.finish.
const (
	keep = iota
	rectify
	reluSlope
	tanhSlope
)

func (t tile) finish() {
	relu, tanh, store := newLabel("reluSlope"), newLabel("tanhSlope"), newLabel("store")
	zero, y := t.spare(0), t.spare(1)
	t.do(set, count, field("finish"))
	t.jumpIf(count, equal, keep, store)
	t.apply(xor, zero, zero, zero)
	t.jumpIf(count, equal, reluSlope, relu)
	t.jumpIf(count, equal, tanhSlope, tanh)
	t.each(func(sum vec) { t.apply(maximum, sum, zero, sum) })
	t.jump(store)

	t.label(relu)
	t.walk("y", func(sum vec, place addr, tail bool) {
		t.loadPart(y, place, tail)
		t.zeroWhere(sum, y, zero)
	})
	t.jump(store)

	t.label(tanh)
	t.walk("y", func(sum vec, place addr, tail bool) {
		t.loadPart(y, place, tail)
		t.fma(y, -1, y, y, t.float(1))
		t.apply(mul, sum, sum, y)
	})

	t.label(store)
	t.walk("dst", func(sum vec, place addr, tail bool) { t.storePart(place, sum, tail) })
}

// transpose turns blocks of lanes × 4 floats, as 4 × 4 blocks side by side.
func transpose(w *writer) {
	const dst, x, dstStride, xStride, rows, cols, from, to, next gp = 0, 1, 2, 3, 4, 5, 6, 7, 8
	w.matrices(dst, x, dstStride, xStride, rows)
	w.repeat(rows, w.lanes, func() {
		w.do(set, cols, w.arg("cols"))
		w.do(set, next, x)
		w.do(set, to, dst)
		w.repeat(cols, 4, func() {
			w.do(set, from, next)
			for i := range w.lanes {
				w.loadQuad(vec(i%4), i/4, at(from, 0))
				w.do(plus, from, xStride)
			}
			for _, stage := range [][2]vec{{4, 0}, {0, 4}} {
				d, s := stage[0], stage[1]
				for i := range vec(2) {
					w.apply(zipLow, d+2*i, s+i, s+i+2)
					w.apply(zipHigh, d+2*i+1, s+i, s+i+2)
				}
			}
			for v := range vec(4) {
				w.store(at(to, 0), v)
				w.do(plus, to, dstStride)
			}
			w.do(plus, next, 16)
		})
		w.do(set, next, w.lanes)
		w.do(times, next, xStride)
		w.do(plus, x, next)
		w.do(plus, dst, w.bytes())
	})
}

// matrices loads the arguments of a routine on rows, with strides in bytes.
func (w *writer) matrices(dst, x, dstStride, xStride, rows gp) {
	w.do(set, dst, w.base("dst"))
	w.do(set, x, w.base("x"))
	w.do(set, dstStride, w.arg("dstStride"))
	w.do(shift, dstStride, 2)
	w.do(set, xStride, w.arg("xStride"))
	w.do(shift, xStride, 2)
	w.do(set, rows, w.arg("rows"))
}

// spin does nothing but independent multiply-adds.
func spin(w *writer) {
	sums := vec(6 * w.panel)
	for v := range sums + 1 {
		w.apply(xor, v, v, v)
	}
	w.do(set, count, w.arg("n"))
	w.repeat(count, int(sums)*w.lanes, func() {
		for v := range sums {
			w.addScaled(v, sums, sums)
		}
	})
}
