package ad

import (
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

const maxAxes = 8

// strided cuts its input into blocks of Size elements, and copies an array from each, as
// NumPy's as_strided views one. That transposes, slices, flips, repeats and unfolds windows.
type strided struct {
	linear
	Size    int   `json:"size"`
	From    int   `json:"from,omitempty"`
	Shape   []int `json:"shape"`
	Strides []int `json:"strides"`

	// The array is runs of run adjacent elements, which begin at starts.
	run    int
	starts []int32
}

// swapAxes turns blocks of a × b × width into b × a × width.
func swapAxes(x Value, a, b, width int) Value {
	return apply(&strided{Size: a * b * width, Shape: []int{b, a, width}, Strides: []int{width, b * width, 1}}, x)
}

func (op *strided) shape(in []*node) shape {
	arity(in, 1, 1)
	require(op.Size > 0 && in[0].size()%op.Size == 0, "%v is not made of blocks of %d", in[0].shape, op.Size)
	axes := len(op.Shape)
	require(1 <= axes && axes <= maxAxes && len(op.Strides) == axes, "it needs 1 to %d axes, with a stride for each", maxAxes)
	size := product(in[0].size()/op.Size, product(op.Shape...))
	first, last := int64(op.From), int64(op.From)
	for i, stride := range op.Strides {
		require(-maxSize <= stride && stride <= maxSize, "a stride of %d is not possible", stride)
		reach := int64(op.Shape[i]-1) * int64(stride)
		first, last = first+min(reach, 0), last+max(reach, 0)
	}
	require(0 <= first && first <= last && last < int64(op.Size), "it reaches outside its blocks of %d", op.Size)
	return in[0].withRows(size / op.Shape[axes-1]).withCols(op.Shape[axes-1])
}

// locate finds the runs. It waits until a plan needs them, since a file may ask for very many.
func (op *strided) locate() {
	if op.starts != nil {
		return
	}
	axes := len(op.Shape)
	for op.run = 1; axes > 0 && (op.Strides[axes-1] == op.run || op.Shape[axes-1] == 1); axes-- {
		op.run *= op.Shape[axes-1]
	}
	const shortestRun = 4 // below this, a loop over the elements beats a call
	if op.run < shortestRun {
		op.run, axes = 1, len(op.Shape)
	}
	op.starts = []int32{int32(op.From)}
	for axis, count := range op.Shape[:axes] {
		finer := make([]int32, 0, len(op.starts)*count)
		for _, start := range op.starts {
			for i := range count {
				finer = append(finer, start+int32(i*op.Strides[axis]))
			}
		}
		op.starts = finer
	}
}

func (op *strided) plan(n *node) work {
	op.locate()
	return work{}.costing(n, 3*elementCost*n.size())
}

func (op *strided) forward(n *node, s span) {
	dst := n.part(s)
	for block := range slices.Chunk(n.in[0].part(s), op.Size) {
		if op.run == 1 {
			for i, start := range op.starts {
				dst[i] = block[start]
			}
		} else {
			for i, start := range op.starts {
				copy(dst[i*op.run:][:op.run], block[start:])
			}
		}
		dst = dst[len(op.starts)*op.run:]
	}
}

func (op *strided) backward(n *node, dy Value, _ int) Value {
	return apply(stridedGradient{of: op, like: n.in[0].shape}, dy)
}

// stridedGradient adds each element to the one that it was copied from.
type stridedGradient struct {
	linear
	of   *strided
	like shape
}

func (op stridedGradient) shape([]*node) shape { return op.like }

func (op stridedGradient) plan(n *node) work { return op.of.plan(n.in[0]) }

func (op stridedGradient) forward(n *node, s span) {
	dy, run := n.in[0].part(s), op.of.run
	for block := range slices.Chunk(n.part(s), op.of.Size) {
		if clear(block); run == 1 {
			for i, start := range op.of.starts {
				block[start] += dy[i]
			}
		} else {
			for i, start := range op.of.starts {
				sums := block[start:][:run]
				kernel.Add(sums, sums, dy[i*run:])
			}
		}
		dy = dy[len(op.of.starts)*run:]
	}
}

func (op stridedGradient) backward(_ *node, dy Value, _ int) Value { return apply(op.of, dy) }
