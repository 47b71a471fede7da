package main

import (
	"encoding/json"
	"fmt"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// entities takes three pairs of inputs as a set. Those whose first is negative are padding, so some sets are empty.
func entities(l *nn.Layers, x ad.Value, outputs int) ad.Value {
	pairs := ad.Reshape(x, 2)
	present := ad.Less(0, ad.Columns(pairs, 0, 1))
	h := ad.GELU(l.Dense(ad.Concat(pairs, ad.Repeat(ad.SiLU(l.Dense(x, 3)), pairs)), 8))
	h = l.Transformer(h, present, 2, 12)
	seeds := l.Param("seeds", 2, 8, nil)
	seeds = ad.Add(ad.Attention(seeds, seeds, seeds, ad.Value{}, 1), ad.PoolSum(seeds, ad.Value{}))
	return l.Dense(ad.Concat(
		ad.PoolMean(h, present), ad.PoolMax(h, present), ad.PoolMax(pairs, ad.Value{}),
		ad.Flatten(ad.Attention(seeds, h, h, present, 4)), ad.Flatten(ad.ZeroPadding(l.Dense(h, 2), present)),
	), outputs)
}

// arrays has the primitives that only a network from PyTorch does.
func arrays(l *nn.Layers, x ad.Value, outputs int) ad.Value {
	f := &netfile.Function{}
	add := func(op, args string, in ...int) int {
		f.Nodes = append(f.Nodes, netfile.Node{Op: op, In: in, Args: json.RawMessage("{" + args + "}")})
		return len(f.Nodes) - 1
	}
	in := add("input", `"cols":24`)
	threes, fours := add("reshape", `"cols":3`, in), add("reshape", `"cols":4`, in)
	signs := add("columns", `"to":1`, fours)
	index := add("arg_max", "", add("columns", `"to":2`, fours))
	results := []int{
		add("strided", `"size":12,"from":4,"shape":[2,3,2,2],"strides":[5,-2,0,1]`, in),
		add("repeat", `"rows":3`, add("reduce", `"rows":2,"kind":"max"`, fours)),
		add("reduce", `"rows":3,"kind":"sum"`, fours, signs),
		add("matmul", `"rows":4,"inner":3,"cols":4`, threes, fours),
		add("matmul", `"rows":4,"inner":3,"cols":4,"transpose_a":true`, fours, fours),
		add("matmul", `"rows":4,"inner":3,"cols":4,"transpose_b":true`, threes, threes),
		add("attention", `"queries":3,"keys":3,"heads":2,"scale":0.5`, fours, fours, fours, signs),
		add("pick", `"width":1`, threes, add("arg_max", "", threes)),
		add("pick", `"width":2`, fours, index),
		add("scatter", `"cols":8`, fours, signs),
	}
	for _, name := range []string{"erf", "sin", "cos", "floor"} {
		results = append(results, add("function", fmt.Sprintf(`"name":%q`, name), in))
	}
	for _, result := range results {
		f.Outputs = append(f.Outputs, add("reshape", "", result))
	}
	return l.Dense(ad.Concat(ad.Replay(f, l.Dense(ad.Tanh(x), 24), nil)...), outputs)
}
