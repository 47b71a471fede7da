package floats_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

func TestStatisticsMatchGonum(t *testing.T) {
	values, wide, moments := make([]float32, 5000), make([]float64, 5000), floats.NewMoments(1, false)
	floats.FillNormal(values, rand.New(rand.NewPCG(1, 2)))
	for i := range values {
		values[i] = 20 + 3*values[i]
		wide[i] = float64(values[i])
		moments.Add(values[i : i+1])
	}
	wantMean, wantStd := stat.MeanStdDev(wide, nil)
	if mean, std := floats.MeanStd(values); math.Abs(mean-wantMean) > 1e-9 || math.Abs(std-wantStd) > 1e-9 {
		t.Errorf("MeanStd = %v, %v; want %v, %v", mean, std, wantMean, wantStd)
	}
	if want := stat.PopVariance(wide, nil); math.Abs(moments.Mean[0]-wantMean) > 1e-5 || math.Abs(moments.Variance(0)-want) > 1e-4 {
		t.Errorf("the moments are %v, %v; want %v, %v", moments.Mean[0], moments.Variance(0), wantMean, want)
	}
}

func TestArgMaxTakesTheFirstAllowed(t *testing.T) {
	values := []float32{-3, 5, 5, float32(math.Inf(-1))}
	for want, mask := range [][]bool{{true, false, false, true}, nil, {true, false, true, true}, {false, false, false, true}} {
		if got := floats.ArgMax(values, mask); got != want {
			t.Errorf("with the mask %v: got %d, want %d", mask, got, want)
		}
	}
}

func TestAllFinite(t *testing.T) {
	for x, want := range map[float64]bool{math.MaxFloat32: true, math.Inf(-1): false, math.NaN(): false} {
		if floats.AllFinite([]float32{0, float32(x)}) != want || floats.AllFinite(append(make([]float32, 100), float32(x))) != want {
			t.Errorf("for %v, want %v", x, want)
		}
	}
}
