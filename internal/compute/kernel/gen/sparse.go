package main

import "math/bits"

// sparseVectors is the width of the tile that sparse is fastest on.
const sparseVectors = 8

// sparse takes one row at a time, and visits only the elements of a that its word of block.nonzero names.
// It needs a b of at most one strip, whose stride is its width rounded up to whole vectors.
func sparse(w *writer) {
	w.do(set, blockPtr, w.arg("p"))
	w.stride(aRows1, "aStride")
	product{w, sparseVectors, w.strip, 1, tile.addNonzeros}.cover()
}

func (t tile) addNonzeros() {
	const left, k, top = count, aHigh, aRows2
	t.do(set, left, row)
	t.do(shift, left, 3)
	t.do(plus, left, field("nonzero"))
	t.do(set, left, at(left, 0))
	t.do(set, aLow, row)
	t.do(times, aLow, aRows1)
	t.do(plus, aLow, field("a"))
	t.findB()
	t.do(set, top, cursor)
	t.stride(cursorStep, "bStride")

	again, done := newLabel("again"), newLabel("done")
	t.jumpIf(left, equal, 0, done)
	t.label(again)
	t.takeLowestBit(k, left)
	t.do(set, cursor, k)
	if rowBytes := uint(t.vectors * t.bytes()); bits.OnesCount(rowBytes) == 1 {
		t.do(shift, cursor, bits.TrailingZeros(rowBytes))
	} else {
		t.do(times, cursor, cursorStep)
	}
	t.do(plus, cursor, top)
	t.do(shift, k, 2)
	t.addOuter(func(int) addr { return addr{base: aLow, index: k} })
	t.jumpIf(left, unequal, 0, again)
	t.label(done)
}

func findNonzeros(w *writer) {
	const to, xRow, xStride, rows, word, place, lanes gp = 2, 3, 4, 5, 6, 7, 8
	const zero vec = 0
	w.do(set, to, w.base("dst"))
	w.do(set, rows, w.len("dst"))
	w.do(set, xRow, w.base("x"))
	w.do(set, xStride, w.arg("xStride"))
	w.do(shift, xStride, 2)
	w.apply(xor, zero, zero, zero)
	w.repeat(rows, 1, func() {
		w.do(set, word, 0)
		w.do(set, place, 1)
		w.do(set, src, xRow)
		w.do(set, count, w.arg("cols"))
		w.stream(4, 1, []gp{src}, func(p *pass) {
			for _, v := range p.read(src) {
				w.unequalLanes(lanes, v, zero)
				w.do(times, lanes, place)
				w.do(plus, word, lanes)
				w.do(shift, place, w.lanes)
			}
		})
		w.storeWord(at(to, 0), word)
		w.do(plus, to, 8)
		w.do(plus, xRow, xStride)
	})
}
