package ad

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// lowered is a stored primitive that a plan computes in a way that suits its device.
type lowered interface{ lower(in []Value) Value }

// replayer traces a stored function. To that, each row of its argument x is a sample.
type replayer struct {
	*netfile.Function
	x      Value
	param  func(netfile.Tensor) Value
	ops    []primitive
	traced []Value
	at     int // the node that an error is about
}

// Replay undoes [Record]: it traces a stored function on the batch x, and asks param for its parameters.
func Replay(f *netfile.Function, x Value, param func(netfile.Tensor) Value) []Value {
	r := &replayer{Function: f, x: x, param: param, traced: make([]Value, len(f.Nodes))}
	checkEarlier(f.Outputs, len(f.Nodes))
	defer func() {
		if cause := recover(); cause != nil {
			Failf("node %d (%.20s): %v", r.at, f.Nodes[r.at].Op, cause)
		}
	}()
	hasPadding := false
	for i, n := range f.Nodes {
		r.at = i
		r.ops = append(r.ops, decode(n))
		checkEarlier(n.In, i)
		hasPadding = hasPadding || presentInput(r.ops[i], len(n.In)) > 0
	}
	sets := make([]*node, len(f.Nodes))
	if hasPadding && x.canPack() {
		// What needs no parameter goes first, since it says which entities the layers can skip.
		for i, n := range f.Nodes {
			if _, isTensor := r.ops[i].(tensor); !isTensor && !slices.Contains(r.values(n.In), Value{}) {
				r.trace(i, nil)
			}
		}
		sets = r.choosePacking()
	}
	for i, set := range sets {
		if r.traced[i].node == nil {
			r.trace(i, set)
		}
	}
	return r.values(f.Outputs)
}

func checkEarlier(indices []int, limit int) {
	for _, i := range indices {
		require(0 <= i && i < limit, "there is no earlier node %d", i)
	}
}

func decode(n netfile.Node) primitive {
	zero, ok := actingPrimitives[n.Op]
	if !ok {
		zero, ok = trainingPrimitives[n.Op]
	}
	require(ok, "the operation is unknown; upgrade gymbridge")
	op := reflect.New(reflect.TypeOf(zero))
	err := n.DecodeArgs(op.Interface())
	require(err == nil, "%v", err)
	sizes := struct{ Rows, Cols int }{1, 1}
	_ = json.Unmarshal(n.Args, &sizes) // DecodeArgs has checked them
	require(sizes.Rows != 0 && sizes.Cols != 0, "its rows and cols cannot be 0")
	return op.Elem().Interface().(primitive)
}

func (r *replayer) values(indices []int) (values []Value) {
	for _, i := range indices {
		values = append(values, r.traced[i])
	}
	return values
}

// trace traces node i, for only the entities in a set if there is one.
func (r *replayer) trace(i int, set *node) {
	r.at = i
	op, in := r.ops[i], r.values(r.Nodes[i].In)
	if r.x.rows > 1 {
		op = r.forSeveralRows(op, in)
	}
	if set != nil {
		r.traced[i] = replayPacked(op, in, set)
	} else {
		r.traced[i] = r.replay(op, in)
	}
}

// forSeveralRows adapts the arguments that refer to a whole sample, since each of x's holds several of the function's.
func (r *replayer) forSeveralRows(op primitive, in []Value) primitive {
	rowsOf := func(x Value) int {
		if x.batch {
			return x.unpacked().rows / r.x.rows
		}
		return x.rows
	}
	switch op := op.(type) {
	case broadcast:
		if op.Batch {
			op.Rows = product(op.Rows, r.x.rows)
		}
		return op
	case rowCount:
		if op.Batch {
			op.Rows = product(op.Rows, r.x.rows)
		}
		return op
	case reshape:
		op.Cols = cmp.Or(op.Cols, rowsOf(in[0])*in[0].cols)
		return op
	case reduce:
		op.Rows = cmp.Or(op.Rows, rowsOf(in[0]))
		return op
	case attention:
		op.Queries, op.Keys = cmp.Or(op.Queries, rowsOf(in[0])), cmp.Or(op.Keys, rowsOf(in[1]))
		return op
	}
	return op
}

func (r *replayer) replay(op primitive, in []Value) Value {
	g := r.x.g
	s := op.shape(g.operands(in))
	switch op := op.(type) {
	case argument:
		require(s.cols == r.x.cols && r.x.batch, "the network takes batch×%d, not %v", op.Cols, r.x)
		return r.x
	case tensor:
		return r.param(netfile.Tensor(op))
	case columns:
		return Columns(in[0], op.From, op.To)
	case lowered:
		return op.lower(in)
	case assignment:
		if op.Tau == 0 {
			Assign(in[0], in[1])
		} else {
			Blend(in[0], in[1], op.Tau)
		}
		return in[1]
	}
	return g.apply(op, in...)
}
