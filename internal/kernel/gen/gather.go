package main

// gather gives the registers that multiply steps through a with to the six rows
// of a tile, and reads the place of each column from a table.
func gather(w *writer) {
	w.do(set, blockPtr, w.arg("p"))
	product{w, w.panel, 6, tile.gather}.cover()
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
	again := newLabel("again")
	t.label(again)
	t.do(set, column, at(entry, 0))
	t.addOuter(func(i int) addr { return addr{base: firstRow + gp(i), index: column} })
	t.do(plus, cursor, field("bBytes"))
	t.do(plus, entry, word)
	t.jumpIf(entry, atMost, field("lastCol"), again)
}
