package chart

import (
	"bytes"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// shows reports whether the PNG at path has a pixel of the given colour.
func shows(t *testing.T, path string, want color.Color) bool {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	picture, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if color.NRGBAModel.Convert(picture.At(x, y)) == want {
				return true
			}
		}
	}
	return false
}

func TestCurveCopesWithAnyRun(t *testing.T) {
	var long []float64
	for i := range 5000 {
		long = append(long, float64(i))
	}
	for name, c := range map[string]struct {
		steps, returns []float64
		drawn          bool
	}{
		"empty":      {nil, nil, false},
		"one point":  {[]float64{0}, []float64{0}, true},
		"flat":       {[]float64{1, 2}, []float64{-200, -200}, true},
		"not finite": {[]float64{1, 2, 3, 4}, []float64{1, math.NaN(), math.Inf(1), 3e38}, true},
		"long":       {long, long, true},
	} {
		path := filepath.Join(t.TempDir(), "curve.png")
		if err := Curve(path, strings.Repeat(`$\x_`, 100), "Return", c.steps, c.returns); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := shows(t, path, colours[0]); got != c.drawn {
			t.Errorf("%s: drawn is %v", name, got)
		}
	}
	if Curve(filepath.Join(t.TempDir(), "curve.png"), "", "", long, nil) == nil {
		t.Error("drew steps without returns")
	}
}

func TestTicksAreRound(t *testing.T) {
	for want, span := range map[string][2]float64{
		"0 0.2M 0.4M 0.6M 0.8M 1M": {0, 1e6},
		"0 10k 20k 30k 40k 50k":    {0, 50176},
		"-0.1 0 0.1 0.2 0.3":       {-0.12, 0.35},
		"-1500 -1000 -500":         {-1650, -90},
	} {
		var labels []string
		for _, tick := range ticks(span[0], span[1]) {
			labels = append(labels, tick.Label)
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("%v: got %s, want %s", span, got, want)
		}
	}
}

func TestAxisFitsSmallReturns(t *testing.T) {
	for _, returns := range [][]float64{{0.03, 0.03}, {0.03, 0.031}} {
		p, err := Chart{Lines: []Line{{X: []float64{1, 2}, Y: returns}}}.plot()
		if err != nil {
			t.Fatal(err)
		}
		if marks := ticks(p.Y.Min, p.Y.Max); len(marks) < 2 || p.Y.Min < 0.028 || p.Y.Max > 0.032 {
			t.Errorf("%v: the axis runs from %v to %v, with the ticks %v", returns, p.Y.Min, p.Y.Max, marks)
		}
	}
}

func TestFirstLineIsNotHiddenByFaintOnes(t *testing.T) {
	x, path := []float64{0, 1}, filepath.Join(t.TempDir(), "lines.png")
	lines := []Line{{X: x, Y: x}, {X: x, Y: x, Style: 1}, {X: x, Y: []float64{1, 0}, Style: 2, Faint: true}}
	if err := (Chart{Lines: lines}).Save(path); err != nil {
		t.Fatal(err)
	}
	for style, want := range []bool{true, false, false} {
		if got := shows(t, path, colours[style]); got != want {
			t.Errorf("the colour of line %d shows: %v", style, got)
		}
	}
}
