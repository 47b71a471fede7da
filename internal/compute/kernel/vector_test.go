package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

var inf, nan = float32(math.Inf(1)), float32(math.NaN())

func TestElementwiseAtEveryLength(t *testing.T) {
	cases := map[string]struct {
		run  func(dst, x []float32)
		want func(dst, x float64) float64
	}{
		"TanhOf":     {TanhOf, func(_, x float64) float64 { return math.Tanh(x) }},
		"Exp":        {Exp, func(_, x float64) float64 { return math.Exp(x) }},
		"Log":        {func(d, x []float32) { Exp(d, x); Log(d, d) }, func(_, x float64) float64 { return x }},
		"Erf":        {Erf, func(_, x float64) float64 { return math.Erf(x) }},
		"GELU":       {GELU, func(_, x float64) float64 { return exactGELU(x) }},
		"GELUSlope":  {func(d, x []float32) { GELUSlope(d, d, x) }, func(d, x float64) float64 { return d * exactGELUSlope(x) }},
		"Sigmoid":    {Sigmoid, func(_, x float64) float64 { return 1 / (1 + math.Exp(-x)) }},
		"Axpy":       {func(d, x []float32) { Axpy(d, 3, x) }, func(d, x float64) float64 { return d + 3*x }},
		"Scale":      {func(d, _ []float32) { Scale(d, -3) }, func(d, _ float64) float64 { return -3 * d }},
		"Polyak":     {func(d, x []float32) { Polyak(d, x, 0.25) }, func(d, x float64) float64 { return 0.75*d + 0.25*x }},
		"no slope":   {func(d, _ []float32) { MulSlope(d, nil, Identity) }, func(d, _ float64) float64 { return d }},
		"ReLU slope": {func(d, y []float32) { MulSlope(d, y, ReLU) }, func(d, y float64) float64 { return d * slope(y, ReLU) }},
		"tanh slope": {func(d, y []float32) { MulSlope(d, y, Tanh) }, func(d, y float64) float64 { return d * slope(y, Tanh) }},
	}
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for n := range 9*active.lanes + 2 {
			dst, x, cut := random(t, r, 1, n), random(t, r, 1, n).Data, r.IntN(n+1)
			before := slices.Clone(dst.Data)
			for name, c := range cases {
				copy(dst.Data, before)
				c.run(dst.Data, x)
				dst.check(t, fmt.Sprint(name, n), 5e-7, func(_, j int) float64 { return c.want(float64(before[j]), float64(x[j])) })

				parts := slices.Clone(before)
				c.run(parts[:cut], x[:cut])
				c.run(parts[cut:], x[cut:])
				checkSame(t, fmt.Sprint(name, n), dst.Data, parts)
			}
			want := floats.Dot(widen(before), widen(x))
			if got := Dot(before, x); !(math.Abs(float64(got)-want) < 1e-5) {
				t.Fatalf("Dot of %d is %v, want %v", n, got, want)
			}
		}
	})
}

func widen(x []float32) []float64 { return Dense(1, len(x), x).exact().RawRowView(0)[:len(x)] }

func TestFunctionsOverAllMagnitudes(t *testing.T) {
	x := []float32{0, inf, -inf, nan, 1, -1e30, 88.72, 88.73, -86.9, -87.4, math.MaxFloat32, math.SmallestNonzeroFloat32}
	for bits := uint64(0); bits < 1<<32; bits += 100_003 {
		x = append(x, math.Float32frombits(uint32(bits)))
	}
	for v := float32(-10); v < 10; v += 0.001 {
		x = append(x, v)
	}
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		for _, c := range []struct {
			name       string
			run        func(dst, x []float32)
			exact      func(float64) float64
			ulps, zero float64
		}{{"TanhOf", TanhOf, math.Tanh, 5, 0}, {"Exp", Exp, math.Exp, 2, 1.7e-38}, {"Log", Log, math.Log, 3, 0}} {
			got := slices.Clone(x)
			c.run(got, got)
			for i, y := range got {
				want := c.exact(float64(x[i]))
				size := float32(math.Abs(want))
				ulp := float64(math.Nextafter32(size, inf) - size)
				ok := y == float32(want) || math.Abs(float64(y)-want) <= c.ulps*ulp || math.IsNaN(want) && math.IsNaN(float64(y))
				if c.zero > 0 && want < c.zero {
					ok = y == 0 || ok && y >= 0x1p-126
				}
				if !ok {
					t.Fatalf("%s(%v) = %v, want %v", c.name, x[i], y, want)
				}
			}
		}
	})
}

func TestTanhSaturatesAtOne(t *testing.T) {
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		x := []float32{inf, 20}
		for v := float32(7.7); v < 8.2 && active.id != generic; v = math.Nextafter32(v, inf) {
			x = append(x, v)
		}
		TanhOf(x, x)
		if top := slices.Max(x); top != 1 || x[0] != 1 || x[1] != 1 {
			t.Fatalf("tanh reaches %v, and ends at %v", top, x[:2])
		}
	})
}

func TestReLUSlopeAtZeroIsZero(t *testing.T) {
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		y, want := []float32{0, float32(math.Copysign(0, -1)), 1e-30, nan}, []float32{0, 0, 1, 1}
		plain, fused := []float32{1, 1, 1, 1}, make([]float32, 4)
		MulTransB(Dense(1, 4, fused), Dense(1, 1, plain), Dense(4, 1, plain), Dense(1, 4, y), ReLU)
		MulSlope(plain, y, ReLU)
		if !slices.Equal(plain, want) || !slices.Equal(fused, want) {
			t.Fatalf("slopes are %v and, fused, %v; want %v", plain, fused, want)
		}
	})
}

func TestSoftmax(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for _, cols := range []int{1, 2, 3, 4, 7, 8, 16, 17, 51, 101} {
			x, dst := random(t, r, 45, cols), random(t, r, 45, cols)
			for i := range x.Rows {
				for j := range cols {
					x.row(i)[j] = 5*x.row(i)[j] + float32(i%3-1)*1000
				}
			}
			if cols > 1 {
				x.row(0)[1], x.row(1)[0] = -inf, -1e30
			}
			Softmax(dst.Matrix, x.Matrix)
			dst.check(t, fmt.Sprint(cols), 5e-7, func(i, j int) float64 {
				return math.Exp(float64(x.row(i)[j]) - floats.LogSumExp(widen(x.row(i))))
			})
			for i := range x.Rows {
				Softmax(x.RowRange(i, i+1), x.RowRange(i, i+1))
				checkSame(t, fmt.Sprint(cols), dst.row(i), x.row(i))
			}
			x.row(0)[0] = nan
			if Softmax(dst.Matrix, x.Matrix); !math.IsNaN(float64(dst.row(0)[cols-1])) {
				t.Fatalf("a NaN among %d columns was lost", cols)
			}
		}
	})
}

var someStep = AdamStep{GradScale: 0.5, Beta1: 0.875, Beta2: 0.75, StepSize: 0.125, InvSqrtBias2: 1.5, Eps: 0.25, Decay: 0.9375}

func TestAdam(t *testing.T) {
	onEachPath(t, func(t *testing.T, r *rand.Rand) {
		for n := range 3*active.lanes + 2 {
			p, g, m, v := random(t, r, 1, n), random(t, r, 1, n).Data, random(t, r, 1, n), random(t, r, 1, n)
			Exp(v.Data, v.Data)
			wantP, wantM, wantV := widen(p.Data), widen(m.Data), widen(v.Data)
			for i, grad := range widen(g) {
				wantM[i] = 0.875*wantM[i] + 0.125*grad/2
				wantV[i] = 0.75*wantV[i] + 0.25*grad*grad/4
				wantP[i] = 0.9375*wantP[i] - 0.125*wantM[i]/(1.5*math.Sqrt(wantV[i])+0.25)
			}
			p2, m2, v2, cut := p.clone().Data, m.clone().Data, v.clone().Data, r.IntN(n+1)
			Adam(p.Data, g, m.Data, v.Data, &someStep)
			p.check(t, "params", 3e-7, func(_, j int) float64 { return wantP[j] })
			m.check(t, "m", 3e-7, func(_, j int) float64 { return wantM[j] })
			v.check(t, "v", 3e-7, func(_, j int) float64 { return wantV[j] })

			Adam(p2[:cut], g[:cut], m2[:cut], v2[:cut], &someStep)
			Adam(p2[cut:], g[cut:], m2[cut:], v2[cut:], &someStep)
			checkSame(t, "Adam", slices.Concat(p.Data, m.Data, v.Data), slices.Concat(p2, m2, v2))
		}
	})
}

func TestAdamMomentsDecayToZeroWithoutDenormals(t *testing.T) {
	onEachPath(t, func(t *testing.T, _ *rand.Rand) {
		params, grads, moments := make([]float32, 3), []float32{0, 0, nan}, []float32{1, -1, 0, 1, 1, 0}
		for range 1000 {
			Adam(params, grads, moments[:3], moments[3:], &someStep)
			if slices.ContainsFunc(moments, func(x float32) bool { return x != 0 && math.Abs(float64(x)) < 0x1p-126 }) {
				t.Fatalf("denormal moments: %v", moments)
			}
		}
		if got := fmt.Sprint(moments, params[2]); got != "[0 0 NaN 0 0 NaN] NaN" {
			t.Fatalf("the moments and the last parameter end at %s", got)
		}
	})
}
