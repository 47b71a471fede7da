package main

// gather gives the registers that multiply steps through a with to the six rows
// of a tile, and reads the place of each column from a table.
func gather(w *writer) {
	w.do(set, blockPtr, w.arg("p"))
	product{w, w.panel, w.panel, 6, tile.gather}.cover()
}

func (t tile) gather() {
	const firstRow, column, entry, word = aLow, cursorStep, count, 8
	t.do(set, entry, row)
	t.do(shift, entry, 3)
	t.do(plus, entry, field("rowAt"))
	for i := range t.rows {
		t.do(set, firstRow+gp(i), at(entry, i*word))
		t.do(plus, firstRow+gp(i), field("a"))
	}
	t.findB()
	t.do(set, entry, field("colAt"))
	steps := func(n int) {
		again, done := newLabel("again"), newLabel("done")
		t.do(plus, entry, (n-1)*word) // to the last of the n
		t.jumpIf(entry, greater, field("lastCol"), done)
		t.label(again)
		for k := range n {
			t.do(set, column, at(entry, (k+1-n)*word))
			t.addOuter(func(i int) addr { return addr{base: firstRow + gp(i), index: column} })
			t.do(plus, cursor, field("bBytes"))
		}
		t.do(plus, entry, n*word)
		t.jumpIf(entry, atMost, field("lastCol"), again)
		t.label(done)
		t.do(minus, entry, (n-1)*word)
	}
	if t.rows == 6 {
		steps(4)
	}
	steps(1)
}
