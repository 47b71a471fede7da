package ad_test

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
)

// matrix is a value of the reference, which works in float64 by the plainest
// loops and has no derivatives: tests take differences of it.
type matrix [][]float64

func fill(rows, cols int, f func(i, j int) float64) matrix {
	m := make(matrix, rows)
	for i := range m {
		for j := range cols {
			m[i] = append(m[i], f(i, j))
		}
	}
	return m
}

func (m matrix) at(i, j int) float64 { return m[i%len(m)][j%len(m[0])] } // repeats a row or a column
func (m matrix) cols() int           { return len(m[0]) }

func (m matrix) reshape(cols int) matrix {
	flat := slices.Concat(m...)
	return fill(len(flat)/cols, cols, func(i, j int) float64 { return flat[i*cols+j] })
}

func total(n int, f func(k int) float64) (sum float64) {
	for k := range n {
		sum += f(k)
	}
	return sum
}

// expression is one function written twice: for ad, and for the reference.
type expression struct {
	cols  int
	trace func(*tracing) ad.Value
	eval  func(*evaluation) matrix
}

type tracing struct {
	g      *ad.Graph
	x      ad.Value
	params [2]*ad.Params
	memo   map[*expression]ad.Value
}

type evaluation struct {
	x      matrix
	params [2][]float64
	memo   map[*expression]matrix
}

func (t *tracing) of(e *expression) ad.Value {
	if _, ok := t.memo[e]; !ok {
		t.memo[e] = e.trace(t)
	}
	return t.memo[e]
}

func (v *evaluation) of(e *expression) matrix {
	if v.memo[e] == nil {
		v.memo[e] = e.eval(v)
	}
	return v.memo[e]
}

// generator makes random expressions over one batch and two networks' parameters.
type generator struct {
	*rand.Rand
	made    []*expression // all of them batches
	tensors [2][][2]int   // the range of each
}

func (r *generator) size(network int) int {
	if n := len(r.tensors[network]); n > 0 {
		return r.tensors[network][n-1][1]
	}
	return 0
}

func (r *generator) param(network, rows, cols int) *expression {
	offset := r.size(network)
	r.tensors[network] = append(r.tensors[network], [2]int{offset, offset + rows*cols})
	scale := 1 / math.Sqrt(float64(rows))
	p := &expression{cols,
		func(t *tracing) ad.Value { return t.g.Param(t.params[network], offset, rows, cols) },
		func(v *evaluation) matrix {
			return fill(rows, cols, func(i, j int) float64 { return v.params[network][offset+i*cols+j] })
		}}
	if r.IntN(4) > 0 {
		return p
	}
	return each(p, func(x ad.Value) ad.Value { return ad.Mul(x, scale) }, func(x float64) float64 { return x * scale })
}

func unary(x *expression, cols int, trace func(ad.Value) ad.Value, eval func(matrix) matrix) *expression {
	return &expression{cols, func(t *tracing) ad.Value { return trace(t.of(x)) }, func(v *evaluation) matrix { return eval(v.of(x)) }}
}

func binary(a, b *expression, cols int, trace func(a, b ad.Value) ad.Value, eval func(a, b matrix) matrix) *expression {
	return &expression{cols, func(t *tracing) ad.Value { return trace(t.of(a), t.of(b)) }, func(v *evaluation) matrix { return eval(v.of(a), v.of(b)) }}
}

func each(x *expression, trace func(ad.Value) ad.Value, f func(float64) float64) *expression {
	return unary(x, x.cols, trace, func(m matrix) matrix { return fill(len(m), m.cols(), func(i, j int) float64 { return f(m[i][j]) }) })
}

func eachPair(a, b *expression, trace func(a, b ad.Value) ad.Value, f func(a, b float64) float64) *expression {
	cols := max(a.cols, b.cols)
	return binary(a, b, cols, trace, func(a, b matrix) matrix {
		return fill(max(len(a), len(b)), cols, func(i, j int) float64 { return f(a.at(i, j), b.at(i, j)) })
	})
}

func eachRow(x *expression, cols int, trace func(ad.Value) ad.Value, f func(row []float64, j int) float64) *expression {
	return unary(x, cols, trace, func(m matrix) matrix { return fill(len(m), cols, func(i, j int) float64 { return f(m[i], j) }) })
}

func add(a, b *expression) *expression {
	return eachPair(a, b, ad.Add[ad.Value, ad.Value], func(a, b float64) float64 { return a + b })
}

func tanh(x *expression) *expression { return each(x, ad.Tanh, math.Tanh) }

func (r *generator) width() int { return []int{1, 2, 3, 6, 16, 18, 24, 70}[r.IntN(8)] }

func (r *generator) earlier() *expression { return r.made[len(r.made)-1-r.IntN(min(len(r.made), 4))] }

func (r *generator) dense(x *expression, cols int) *expression {
	network := r.IntN(2)
	y := binary(x, r.param(network, x.cols, cols), cols, ad.MatMul, matrix.times)
	if r.IntN(4) == 0 {
		return y
	}
	return add(y, r.param(network, 1, cols))
}

// partner returns something that arithmetic can combine with x.
func (r *generator) partner(x *expression) *expression {
	other := r.earlier()
	switch r.IntN(6) {
	case 0:
		return r.param(r.IntN(2), 1, x.cols)
	case 1:
		return r.param(r.IntN(2), 1, 1)
	case 2:
		return r.dense(other, 1)
	case 3:
		return unary(x, x.cols, ad.ColumnMean, func(m matrix) matrix {
			return fill(1, m.cols(), func(_, j int) float64 { return total(len(m), func(i int) float64 { return m[i][j] }) / float64(len(m)) })
		})
	}
	if other.cols == x.cols && other != x {
		return other
	}
	return r.dense(other, x.cols)
}

func (r *generator) arithmetic(x *expression) *expression {
	a, b := x, r.partner(x)
	if r.IntN(2) == 0 {
		a, b = b, a
	}
	switch r.IntN(7) {
	case 0:
		return add(a, b)
	case 1:
		return eachPair(a, b, ad.Sub[ad.Value, ad.Value], func(a, b float64) float64 { return a - b })
	case 2:
		return eachPair(a, b, func(a, b ad.Value) ad.Value { return ad.Div(a, ad.Add(ad.Square(b), 1)) }, func(a, b float64) float64 { return a / (b*b + 1) })
	case 3: // the offsets keep equal operands, such as two zeros, off the kink
		return eachPair(a, b, func(a, b ad.Value) ad.Value { return ad.Min(a, ad.Add(b, 0.1)) }, func(a, b float64) float64 { return min(a, b+0.1) })
	case 4:
		return eachPair(a, b, func(a, b ad.Value) ad.Value {
			return ad.Where(ad.Less(ad.Add(a, 0.3), b), ad.Sigmoid(a), ad.Max(a, ad.Sub(b, 0.1)))
		},
			func(a, b float64) float64 {
				if a+0.3 < b {
					return 1 / (1 + math.Exp(-a))
				}
				return max(a, b-0.1)
			})
	}
	return eachPair(a, b, ad.Mul[ad.Value, ad.Value], func(a, b float64) float64 { return a * b })
}

func logSoftmax(row []float64, j int) float64 {
	return -math.Log(total(len(row), func(k int) float64 { return math.Exp(row[k] - row[j]) }))
}

func (r *generator) rowwise(x *expression) *expression {
	n := float64(x.cols)
	switch r.IntN(6) {
	case 0:
		return eachRow(x, x.cols, ad.LogSoftmax, logSoftmax)
	case 1:
		return eachRow(x, x.cols, ad.Softmax, func(row []float64, j int) float64 { return math.Exp(logSoftmax(row, j)) })
	case 2:
		return eachRow(x, 1, func(x ad.Value) ad.Value { return ad.Div(ad.RowSum(x), n) },
			func(row []float64, _ int) float64 { return total(len(row), func(k int) float64 { return row[k] }) / n })
	case 3:
		return eachRow(r.dense(x, x.cols), 1, func(x ad.Value) ad.Value { return ad.Pick(x, ad.ArgMax(x)) }, func(row []float64, _ int) float64 { return slices.Max(row) })
	case 4:
		from := r.IntN(x.cols)
		to := from + 1 + r.IntN(x.cols-from)
		return eachRow(x, to-from, func(x ad.Value) ad.Value { return ad.Columns(x, from, to) }, func(row []float64, j int) float64 { return row[from+j] })
	}
	return eachRow(x, x.cols, func(x ad.Value) ad.Value { return ad.Standardize(x, 0.1) }, func(row []float64, j int) float64 {
		mean := total(len(row), func(k int) float64 { return row[k] }) / n
		return (row[j] - mean) / math.Sqrt(total(len(row), func(k int) float64 { return (row[k] - mean) * (row[k] - mean) })/n+0.1)
	})
}

func reshape(x *expression, cols int) *expression {
	return unary(x, cols, func(x ad.Value) ad.Value { return ad.Reshape(x, cols) }, func(m matrix) matrix { return m.reshape(cols) })
}

// conv pads and convolves an image that it makes from x.
func (r *generator) conv(x *expression) *expression {
	m := ad.Image{Planes: 1 + r.IntN(2), Height: 3 + r.IntN(2), Width: 3 + r.IntN(2), Depth: 1 + r.IntN(3)}
	border, height, width, stride, filters := r.IntN(2), 1+r.IntN(3), 1+r.IntN(3), 1+r.IntN(2), 1+r.IntN(5)
	down, across := (m.Height+2*border-height)/stride+1, (m.Width+2*border-width)/stride+1
	images := r.activate(r.dense(x, m.Planes*m.Height*m.Width*m.Depth))
	weights, bias := r.param(0, m.Planes*height*width*m.Depth, filters), r.param(0, 1, filters)
	return &expression{down * across * filters,
		func(t *tracing) ad.Value {
			padded := ad.AsImage(t.of(images), m)
			if border > 0 {
				padded = ad.Pad(padded, border)
			}
			return ad.Conv(padded, t.of(weights), t.of(bias), height, width, stride)
		},
		func(v *evaluation) matrix {
			x, w := v.of(images), v.of(weights)
			return fill(len(x), down*across*filters, func(i, j int) float64 {
				return v.of(bias)[0][j%filters] + total(len(w), func(k int) float64 {
					plane, y := k/m.Depth/width/height, j/filters/across*stride+k/m.Depth/width%height-border
					column := j/filters%across*stride + k/m.Depth%width - border
					if y < 0 || y >= m.Height || column < 0 || column >= m.Width {
						return 0
					}
					return x[i][((plane*m.Height+y)*m.Width+column)*m.Depth+k%m.Depth] * w[k][j%filters]
				})
			})
		}}
}

func (r *generator) activate(x *expression) *expression {
	switch r.IntN(7) {
	case 0, 1:
		return tanh(x)
	case 2, 3:
		return each(x, ad.ReLU, func(x float64) float64 { return max(x, 0) })
	case 4:
		return each(x, ad.Softplus, func(x float64) float64 { return math.Log1p(math.Exp(x)) })
	case 5:
		return each(x, ad.ELU, func(x float64) float64 { return max(x, 0) + math.Expm1(min(x, 0)) })
	}
	return each(x, func(x ad.Value) ad.Value { return ad.Sqrt(ad.Add(ad.Exp(ad.Tanh(x)), 1)) }, func(x float64) float64 { return math.Sqrt(math.Exp(math.Tanh(x)) + 1) })
}

func (r *generator) grow() {
	x := r.earlier()
	switch r.IntN(13) {
	case 10, 11:
		x = []func(*expression) *expression{r.strided, r.matmul, r.reduce, r.curve}[r.IntN(4)](x)
	case 12:
		x = r.set(x)
	case 0, 1, 2:
		x = r.activate(r.dense(x, r.width()))
	case 3, 4:
		x = r.arithmetic(x)
	case 5:
		x = r.rowwise(x)
	case 6:
		x = r.activate(r.conv(x))
	case 7: // three rows for each sample
		cols := r.width()
		x = r.rowwise(reshape(r.dense(x, 3*cols), cols))
		x = reshape(x, 3*x.cols)
	case 9: // one of three blocks, by the largest of the first inputs
		width := r.width()
		x = binary(r.dense(x, 3*width), r.made[0], width,
			func(all, in ad.Value) ad.Value { return ad.PickBlock(all, ad.ArgMax(ad.Columns(in, 0, 3)), width) },
			func(all, in matrix) matrix {
				return fill(len(all), width, func(i, j int) float64 { return all[i][slices.Index(in[i], slices.Max(in[i][:3]))*width+j] })
			})
	case 8:
		other := r.earlier()
		x = binary(x, other, x.cols+other.cols, func(a, b ad.Value) ad.Value { return ad.Concat(a, b) }, func(a, b matrix) matrix {
			return fill(len(a), a.cols()+b.cols(), func(i, j int) float64 { return slices.Concat(a[i], b[i])[j] })
		})
	}
	r.made = append(r.made, x)
}
