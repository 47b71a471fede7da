package ad_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// node returns a stored node. Its args are in JSON, without the braces.
func node(op, args string, in ...int) netfile.Node {
	return netfile.Node{Op: op, In: in, Args: json.RawMessage("{" + args + "}")}
}

// stored applies some nodes to each row of x, which is node 0, and flattens the last.
func stored(x *expression, cols int, f func(row []float64, j int) float64, nodes ...netfile.Node) *expression {
	nodes = slices.Concat([]netfile.Node{node("input", fmt.Sprint(`"cols":`, x.cols))}, nodes, []netfile.Node{node("reshape", "", len(nodes))})
	function := &netfile.Function{Nodes: nodes, Outputs: []int{len(nodes) - 1}}
	return eachRow(x, cols, func(x ad.Value) ad.Value { return ad.Replay(function, x, nil)[0] }, f)
}

func (r *generator) strided(x *expression) *expression {
	shape, strides, from, size := make([]int, 3), make([]int, 3), r.IntN(2), 2
	for i := range shape {
		shape[i], strides[i] = 1+r.IntN(5), []int{1, 1, 1, 0, -1, 2, -3, 5}[r.IntN(8)]
		from, size = from-min(0, (shape[i]-1)*strides[i]), size+(shape[i]-1)*max(strides[i], -strides[i])
	}
	count := shape[0] * shape[1] * shape[2]
	args := fmt.Sprintf(`"size":%d,"from":%d,"shape":[%d,%d,%d],"strides":[%d,%d,%d]`, size, from, shape[0], shape[1], shape[2], strides[0], strides[1], strides[2])
	return stored(r.dense(x, 2*size), 2*count, func(row []float64, j int) float64 {
		return row[j/count*size+from+j/shape[2]/shape[1]%shape[0]*strides[0]+j/shape[2]%shape[1]*strides[1]+j%shape[2]*strides[2]]
	}, node("strided", args, 0))
}

func (r *generator) matmul(x *expression) *expression {
	m, k, n, form := 1+r.IntN(4), 1+r.IntN(5), 1+r.IntN(4), r.IntN(3)
	split, end := 2*m*k, 2*m*k+2*k*n
	return stored(tanh(r.dense(x, end)), 2*m*n, func(row []float64, at int) float64 {
		a, b, i, j := row[at/n/m*m*k:], row[split+at/n/m*k*n:], at/n%m, at%n
		return total(k, func(l int) float64 {
			return a[[]int{i*k + l, l*m + i, i*k + l}[form]] * b[[]int{l*n + j, l*n + j, j*k + l}[form]]
		})
	},
		node("columns", fmt.Sprint(`"to":`, split), 0), node("reshape", fmt.Sprint(`"cols":`, []int{k, m, k}[form]), 1),
		node("columns", fmt.Sprintf(`"from":%d,"to":%d`, split, end), 0), node("reshape", fmt.Sprint(`"cols":`, []int{n, n, k}[form]), 3),
		node("matmul", fmt.Sprintf(`"rows":%d,"inner":%d,"cols":%d,"transpose_a":%t,"transpose_b":%t`, m, k, n, form == 1, form == 2), 2, 4))
}

// reduce reduces two runs of rows, and repeats each result.
func (r *generator) reduce(x *expression) *expression {
	rows, cols, kind := 1+r.IntN(4), []int{1, 3, 17}[r.IntN(3)], []string{"sum", "max", "amax"}[r.IntN(3)]
	return stored(r.dense(x, 2*rows*cols), 4*cols, func(row []float64, j int) float64 {
		run := fill(1, rows, func(_, i int) float64 { return row[(j/cols/2*rows+i)*cols+j%cols] })[0]
		if kind == "sum" {
			return total(rows, func(i int) float64 { return run[i] })
		}
		return slices.Max(run)
	}, node("reshape", fmt.Sprint(`"cols":`, cols), 0), node("reduce", fmt.Sprintf(`"rows":%d,"kind":%q`, rows, kind), 1), node("repeat", `"rows":2`, 2))
}

func gelu(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }

func (r *generator) curve(x *expression) *expression {
	i := r.IntN(5)
	f := []func(float64) float64{gelu, math.Erf, math.Sin, math.Cos, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }}[i]
	name := []string{"gelu", "erf", "sin", "cos", "sigmoid"}[i]
	return stored(x, x.cols, func(row []float64, j int) float64 { return f(row[j]) }, node("function", fmt.Sprintf(`"name":%q`, name), 0))
}

// set makes a slot of entities for each input, which is present if that is positive. It sends them through a
// layer, attention and every pool. Half the time that is a stored function, whose layers skip the padding.
func (r *generator) set(x *expression) *expression {
	const slots, features = inputWidth, 3
	heads, masked, isStored := 1+r.IntN(2), r.IntN(4) > 0, r.IntN(2) == 0
	width := heads * []int{1, 3, 9}[r.IntN(3)]
	entities, context := tanh(r.dense(x, slots*features)), r.dense(x, width)
	weights := []*expression{r.param(0, features, width), r.param(1, width, width), r.param(0, 1, width)}
	network := func(in ad.Value, w []ad.Value) ad.Value {
		e, all := ad.Reshape(ad.Columns(in, 0, slots*features), features), ad.Reshape(ad.Columns(in, in.Cols()-slots, in.Cols()), 1)
		present, mask := ad.Less(0, all), ad.Value{}
		if masked {
			mask = present
		}
		shared := ad.Mul(ad.Columns(in, slots*features, in.Cols()-slots), w[2])
		h := ad.GELU(ad.Add(ad.MatMul(e, w[0]), ad.Repeat(shared, e)))
		h = ad.Add(h, ad.Attention(ad.MatMul(h, w[1]), h, ad.Mul(h, 2), mask, heads))
		zeroed := ad.ZeroPadding(h, present)
		return ad.Concat(ad.PoolMean(h, mask), ad.PoolMax(h, mask), ad.Attention(w[2], h, h, mask, heads), ad.Flatten(zeroed),
			ad.PoolSum(zeroed, ad.Value{}), ad.PoolMax(zeroed, ad.Value{}))
	}
	trace := func(t *tracing) ad.Value {
		in, w := ad.Concat(t.of(entities), t.of(context), t.x), []ad.Value{t.of(weights[0]), t.of(weights[1]), t.of(weights[2])}
		if !isStored {
			return network(in, w)
		}
		f, _, err := ad.Record(in.Cols(), false, func(x ad.Value, param func(netfile.Tensor) ad.Value) []ad.Value {
			var own []ad.Value
			for i, v := range w {
				own = append(own, param(netfile.Tensor{Name: fmt.Sprint(i), Rows: v.RowsPerSample(), Cols: v.Cols()}))
			}
			return []ad.Value{network(x, own)}
		})
		if err != nil {
			ad.Failf("%v", err)
		}
		return ad.Replay(f, in, func(t netfile.Tensor) ad.Value { return w[t.Name[0]-'0'] })[0]
	}
	return &expression{(5 + slots) * width, trace, func(v *evaluation) (y matrix) {
		first, second, row := v.of(weights[0]), v.of(weights[1]), v.of(weights[2])
		for sample, in := range v.x {
			kept := func(m matrix) (rows matrix) {
				for i, row := range m {
					if !masked || in[i] > 0 {
						rows = append(rows, row)
					}
				}
				return rows
			}
			h := matrix{v.of(entities)[sample]}.reshape(features).times(first)
			h = fill(slots, width, func(i, j int) float64 { return gelu(h[i][j] + v.of(context)[sample][j]*row[0][j]) })
			mixed := attend(h.times(second), kept(h), heads)
			h = fill(slots, width, func(i, j int) float64 { return h[i][j] + 2*mixed[i][j] })
			mean, top := make([]float64, width), make([]float64, width)
			for i, entity := range kept(h) {
				for j, x := range entity {
					if mean[j] += x / float64(len(kept(h))); i == 0 || x > top[j] {
						top[j] = x
					}
				}
			}
			zeroed := fill(slots, width, func(i, j int) float64 { return h[i][j] * max(0, math.Copysign(1, in[i])) })
			sums, tops := make([]float64, width), slices.Clone(zeroed[0])
			for i, x := range slices.Concat(zeroed...) {
				sums[i%width], tops[i%width] = sums[i%width]+x, max(tops[i%width], x)
			}
			y = append(y, slices.Concat(mean, top, attend(row, kept(h), heads)[0], slices.Concat(zeroed...), sums, tops))
		}
		return y
	}}
}

func (m matrix) times(w matrix) matrix {
	return fill(len(m), w.cols(), func(i, j int) float64 { return total(len(w), func(k int) float64 { return m[i][k] * w[k][j] }) })
}

// attend takes the keys as the values too.
func attend(queries, keys matrix, heads int) matrix {
	depth := queries.cols() / heads
	return fill(len(queries), queries.cols(), func(i, j int) float64 {
		scores := fill(1, len(keys), func(_, k int) float64 {
			return total(depth, func(d int) float64 { return queries[i][j/depth*depth+d] * keys[k][j/depth*depth+d] }) / math.Sqrt(float64(depth))
		})[0]
		return total(len(keys), func(k int) float64 { return math.Exp(logSoftmax(scores, k)) * keys[k][j] })
	})
}
