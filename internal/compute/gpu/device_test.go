//go:build gpu

package gpu

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func open(t *testing.T) *Device {
	d, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

func TestGPUTransfersMoreThanItCanStage(t *testing.T) {
	d, values := open(t), make([]float32, stagingBytes/4+1001)
	for i := range values {
		values[i] = float32(i % 99_991)
	}
	arena, back := d.NewArena(), make([]float32, len(values))
	from, to, p := arena.New(len(values)), arena.New(len(values)), d.NewProgram(arena)
	p.Copy(to.Rows(1), from.Rows(1))
	p.End()
	d.Write(from, values)
	d.Start(p)
	d.Read(back, to)
	if err := d.Wait(); err != nil || !slices.Equal(back, values) {
		t.Errorf("other values came back (%v)", err)
	}
}

func TestGPURefusesWhatCannotFit(t *testing.T) {
	d := open(t)
	if err := d.Fit(1e15, "a replay", "lower it"); !errors.Is(err, Err) || !strings.HasPrefix(err.Error(), "a replay needs 1000000.0 GB, but the GPU has") {
		t.Errorf("got %v", err)
	}
	d.NewArena().New(maxFloats + 1)
	if err := d.Wait(); !errors.Is(err, Err) || !strings.Contains(err.Error(), "one may take 2.1 GB") {
		t.Errorf("got %v", err)
	}
}
