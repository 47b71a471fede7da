package online_test

import (
	"slices"
	"syscall"
	"testing"
)

// A limit on the size of files stands for a full disk.
func TestAFullDiskCostsOnlyRecords(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, choice, with("dqn"))
	var usual syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	free := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }
	defer free()
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 300, Max: usual.Max}))
	play(t, l, 300, paysMatch)
	eventually(t, "the loss", func() bool { return l.Stats().UnloggedRecords == 900 && l.Err() != nil })
	free()
	play(t, l, 200, paysMatch)
	check(t, l.Close())
	if logged := len(slices.Collect(logOf(dir).Episodes())); logged != 200 || l.Stats().Steps != 500 {
		t.Errorf("the log has %d decisions, with %+v", logged, l.Stats())
	}
}
