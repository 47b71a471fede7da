package ad

import "math"

// Entities cuts each row of x into slots of that width, and returns a row for each
// slot. Present is a column that is 0 where the slot is all zeros, which is padding, and 1 elsewhere.
//
// Layers and arithmetic treat each entity alike, since each is a row. In a network, those
// whose results are read only together with present are not computed for the padding.
func Entities(x Value, width int) (entities, present Value) {
	entities = Reshape(x, width)
	return entities, Less(0, RowSum(Abs(entities)))
}

// RowsPerSample returns how many rows each sample of a batch has, or all the rows of a fixed shape.
func (v Value) RowsPerSample() int { return v.rows }

// Flatten lays the rows of each sample end to end, in one row.
func Flatten(x Value) Value { return apply(reshape{}, x) }

// Repeat repeats each sample's row of x for each of that sample's rows of like,
// so that every entity can see what they all share.
func Repeat(x, like Value) Value { return repeat{}.lower([]Value{x, like}) }

// ZeroPadding returns x with zeros in the rows where the column present is 0, whatever they held.
func ZeroPadding(x, present Value) Value {
	return reduce{Rows: 1, Kind: sumKind}.lower([]Value{x, present})
}

// PoolSum returns the sum of each sample's rows. It leaves out those where the column present
// is 0, unless that is the zero Value. Here and in the other pools, a sample with no row gives 0.
func PoolSum(x, present Value) Value { return reduce{Kind: sumKind}.lower(withOptional(present, x)) }

// PoolMax returns the maximum of each column over each sample's rows that are present.
func PoolMax(x, present Value) Value {
	return reduce{Kind: sharedMaxKind}.lower(withOptional(present, x))
}

// PoolMean returns the mean of each sample's rows that are present. Present must hold only 0 and 1.
func PoolMean(x, present Value) Value {
	if present.node == nil {
		return Div(PoolSum(x, present), x.rows)
	}
	return Div(PoolSum(x, present), Max(PoolSum(present, Value{}), 1))
}

// Attention is multi-head scaled dot-product attention within each sample. The heads lie side by side in the
// columns of the queries, the keys and the values, and of the result, which has a row for each query. The queries may be
// fixed, such as a parameter. It ignores the keys where the column present is 0, unless that is
// the zero Value. A sample with no key gives 0.
func Attention(queries, keys, values, present Value, heads int) Value {
	require(heads > 0 && queries.cols%heads == 0, "%v cannot be split among %d heads", queries, heads)
	if keys.batch && !queries.batch {
		queries = Reshape(expand(Flatten(queries), batchOf(queries.size())), queries.cols)
	}
	op := attention{Heads: heads, Scale: float32(1 / math.Sqrt(float64(queries.cols/heads)))}
	return op.lower(withOptional(present, queries, keys, values))
}

// withOptional returns the inputs, and then last unless that is the zero Value.
func withOptional(last Value, inputs ...Value) []Value {
	if last.node == nil {
		return inputs
	}
	return append(inputs, last)
}
