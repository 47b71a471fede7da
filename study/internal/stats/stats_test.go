package stats

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"
)

func TestAgainstRliable(t *testing.T) {
	var cases []struct {
		X, Y             []float64
		IQM, Improvement Estimate
		P                float64
	}
	data, err := os.ReadFile("testdata/rliable.json")
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	// Values must agree exactly. Intervals come from other random draws.
	agree := func(name string, got, want Estimate) {
		slack := 0.04*(want.High-want.Low) + 1e-9
		if math.Abs(got.Value-want.Value) > 1e-9 || math.Abs(got.Low-want.Low) > slack || math.Abs(got.High-want.High) > slack {
			t.Errorf("%s is %+v, want %+v", name, got, want)
		}
	}
	const resamples = 20000
	for _, c := range cases {
		agree("IQM", IQM(c.X, resamples), c.IQM)
		agree("improvement", Improvement(c.X, c.Y, resamples), c.Improvement)
		if got := PValue(c.X, c.Y, resamples); math.Abs(got-c.P) > 4*math.Sqrt(c.P*(1-c.P)/resamples) {
			t.Errorf("p is %v, want %v", got, c.P)
		}
	}
}

func TestOrderDoesNotMatterAndIsKept(t *testing.T) {
	x, shuffled, y := []float64{1, 2, 4, 8, 16}, []float64{8, 1, 16, 4, 2}, []float64{3, 0}
	if IQM(x, 99) != IQM(shuffled, 99) || Improvement(x, y, 99) != Improvement(shuffled, y, 99) || PValue(x, y, 99) != PValue(shuffled, y, 99) {
		t.Error("the order changed a result")
	}
	if Median(shuffled) != 4 || !slices.Equal(shuffled, []float64{8, 1, 16, 4, 2}) {
		t.Errorf("the median is %v, and the scores are now %v", Median(shuffled), shuffled)
	}
}

func TestSmallestPValue(t *testing.T) {
	if got := SmallestPValue(3, 3); math.Abs(got-0.1) > 1e-12 {
		t.Errorf("3 runs a side give %v", got)
	}
}
