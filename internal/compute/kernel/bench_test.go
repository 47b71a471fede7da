package kernel

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// measure reports the best of many short bursts, which other programs disturb
// less than the mean, and the share of the peak for that many multiply-adds.
func measure(b *testing.B, multiplyAdds int, f func()) {
	limit, calls, best := 0.0, 1+2_000_000/(multiplyAdds+20_000), time.Hour
	for b.Loop() {
		limit = max(limit, burst()) // in turn with f, so that both see the same clock speeds
		start := time.Now()
		for range calls {
			f()
		}
		best = min(best, time.Since(start))
	}
	ns := float64(best.Nanoseconds()) / float64(calls)
	b.ReportMetric(ns, "ns/op")
	if multiplyAdds > 0 {
		b.ReportMetric(200*float64(multiplyAdds)/ns/limit, "%peak")
	}
}

func noise(rows, cols int) Matrix {
	m := Dense(rows, cols, make([]float32, rows*cols))
	for i := range m.Data {
		m.Data[i] = (rand.Float32() - 0.5) / 4
	}
	return m
}

func BenchmarkPeak(b *testing.B) {
	var best float64
	for b.Loop() {
		best = max(best, Peak())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(best, "GFLOP/s")
}

// layer is a dense layer's buffers.
type layer struct {
	x, w, y, dx, dw, dy Matrix
	bias, dBias         []float32
}

func newLayer(x, dx Matrix, out int) *layer {
	return &layer{
		x: x, w: noise(x.Cols, out), y: noise(x.Rows, out), bias: noise(1, out).Data,
		dx: dx, dw: noise(x.Cols, out), dy: noise(x.Rows, out), dBias: noise(1, out).Data,
	}
}

// BenchmarkLayer times the three multiplies at batch×inputs×outputs.
func BenchmarkLayer(b *testing.B) {
	for _, s := range [][3]int{
		{256, 256, 256}, {256, 23, 256}, {256, 6, 256}, {256, 256, 12}, {256, 256, 1},
		{64, 64, 64}, {256, 64, 64}, {4000, 64, 64}, {256, 4, 64}, {256, 64, 6}, {256, 64, 2}, {256, 64, 1}, {128, 120, 84}, {128, 84, 202},
		{512, 1024, 1024}, {256, 1024, 1024}, {256, 3136, 512},
	} {
		l, name, work := newLayer(noise(s[0], s[1]), noise(s[0], s[1]), s[2]), fmt.Sprintf("%dx%dx%d/", s[0], s[1], s[2]), s[0]*s[1]*s[2]
		act := ReLU
		if s[2] < 16 { // an output layer
			act = Identity
		}
		b.Run(name+"Mul", func(b *testing.B) { measure(b, work, func() { Mul(l.y, l.x, l.w, l.bias, act) }) })
		b.Run(name+"TransA", func(b *testing.B) { measure(b, work, func() { MulTransA(l.dw, l.x, l.dy) }) })
		b.Run(name+"TransB", func(b *testing.B) { measure(b, work, func() { MulTransB(l.dx, l.dy, l.w, l.x, ReLU) }) })
	}
}

// BenchmarkNet times the learners' networks forward and, on a batch, backward too.
func BenchmarkNet(b *testing.B) {
	for _, c := range []struct {
		batch int
		sizes [4]int
		act   Activation
	}{
		{256, [4]int{23, 256, 256, 1}, ReLU}, {256, [4]int{17, 256, 256, 12}, ReLU}, {100, [4]int{3, 64, 64, 1}, ReLU},
		{64, [4]int{17, 64, 64, 6}, Tanh}, {256, [4]int{4, 64, 64, 2}, Tanh}, {4000, [4]int{4, 64, 64, 2}, Tanh},
		{128, [4]int{4, 120, 84, 2}, ReLU}, {128, [4]int{4, 120, 84, 202}, ReLU},
		{1, [4]int{17, 64, 64, 6}, Tanh}, {1, [4]int{17, 256, 256, 12}, ReLU},
	} {
		var layers []*layer
		x, dx, work := noise(c.batch, c.sizes[0]), Matrix{}, 0
		for i, out := range c.sizes[1:] {
			l := newLayer(x, dx, out)
			layers, x, dx = append(layers, l), l.y, l.dy
			if c.batch > 1 {
				work += c.batch * len(l.w.Data) * min(2+i, 3)
			}
		}
		b.Run(fmt.Sprint(c.batch, c.sizes), func(b *testing.B) {
			measure(b, work, func() {
				for i, act := range []Activation{c.act, c.act, Identity} {
					l := layers[i]
					Mul(l.y, l.x, l.w, l.bias, act)
				}
				for i := 2; i >= 0 && c.batch > 1; i-- {
					l := layers[i]
					MulTransA(l.dw, l.x, l.dy)
					SumRows(l.dBias, l.dy)
					if i > 0 {
						MulTransB(l.dx, l.dy, l.w, l.x, c.act)
					}
				}
			})
		})
	}
}

// BenchmarkVector times 2,048 elements, or 256 rows of 51 for Softmax.
func BenchmarkVector(b *testing.B) {
	data, logits, probabilities := noise(5, 2048), noise(256, 51), noise(256, 51)
	dst, x, m, v, positive := data.row(0), data.row(1), data.row(2), data.row(3), data.row(4)
	clear(v)
	Exp(positive, x)
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"Tanh", func() { TanhOf(dst, x) }}, {"Exp", func() { Exp(dst, x) }}, {"Log", func() { Log(dst, positive) }},
		{"Adam", func() { Adam(dst, x, m, v, &someStep) }}, {"Polyak", func() { Polyak(dst, x, 0.005) }},
		{"Softmax", func() { Softmax(probabilities, logits) }},
	} {
		b.Run(c.name, func(b *testing.B) { measure(b, 0, c.run) })
	}
}

// BenchmarkSparse times the multiplies when only some percent of their left operands are not 0.
func BenchmarkSparse(b *testing.B) {
	for _, s := range [][3]int{{100, 64, 64}, {128, 120, 84}, {256, 256, 256}, {512, 1024, 1024}, {32, 3136, 512}, {256, 3136, 512}} {
		for _, percent := range []int{100, 60, 50, 15} {
			l, name := newLayer(noise(s[0], s[1]), noise(s[0], s[1]), s[2]), fmt.Sprintf("%dx%dx%d/%d%%/", s[0], s[1], s[2], percent)
			for _, m := range []Matrix{l.x, l.dy} {
				for i := range m.Data {
					if rand.IntN(100) >= percent {
						m.Data[i] = 0
					}
				}
			}
			work, full := s[0]*s[1]*s[2], noise(s[0], s[1])
			b.Run(name+"DenseTransA", func(b *testing.B) { measure(b, work, func() { MulTransA(l.dw, full, l.dy) }) })
			b.Run(name+"Mul", func(b *testing.B) { measure(b, work, func() { Mul(l.y, l.x, l.w, l.bias, ReLU) }) })
			b.Run(name+"TransA", func(b *testing.B) { measure(b, work, func() { MulTransA(l.dw, l.x, l.dy) }) })
			b.Run(name+"TransB", func(b *testing.B) { measure(b, work, func() { MulTransB(l.dx, l.dy, l.w, l.x, ReLU) }) })
		}
	}
}
