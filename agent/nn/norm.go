package nn

import (
	"cmp"

	"github.com/gymbridge/gymbridge/agent/ad"
)

// normEps is PyTorch's.
const normEps = 1e-5

// LayerNorm standardises each row, and then applies a gain and a bias.
func (l *Layers) LayerNorm(x ad.Value) ad.Value {
	y := ad.Standardize(x, normEps)
	gain, bias := l.gainAndBias(l.name("layer_norm"), x.Cols())
	return ad.Add(ad.Mul(y, gain), bias)
}

func (l *Layers) gainAndBias(name string, cols int) (gain, bias ad.Value) {
	return l.add(name+".weight", 1, cols, "constant", 1), l.Param(name+".bias", 1, cols, nil)
}

// BatchNorm standardises each column, or each channel of a convolution's
// output, as PyTorch does: by the batch's moments in training, and otherwise by
// running ones. Each batch moves those the share momentum of the way to its own.
func (l *Layers) BatchNorm(x ad.Value, momentum float64) ad.Value {
	return l.normalizeBatch(l.name("batch_norm"), x, momentum, func(gain, bias, _, _ ad.Value) (ad.Value, ad.Value) { return gain, bias })
}

// BatchRenorm is batch renormalisation (Ioffe, 2017), which corrects the batch's
// moments towards the running ones, so that training sees what acting will. It
// is plain BatchNorm for the first warmUp batches.
func (l *Layers) BatchRenorm(x ad.Value, momentum float64, warmUp int) ad.Value {
	const maxRatio, maxShift = 3, 5
	name := l.name("batch_renorm")
	batches := l.Buffer(name+".batches", 1, 0)
	if warmUp > 1<<24 {
		ad.Failf("the warm-up can last %d batches at most, not %d", 1<<24, warmUp) // a float32 counts no further
	}
	return l.normalizeBatch(name, x, momentum, func(gain, bias, ratio, shift ad.Value) (ad.Value, ad.Value) {
		warming := ad.Less(batches, warmUp)
		r := ad.Where(warming, 1, ad.Clamp(ratio, 1.0/maxRatio, maxRatio))
		d := ad.Where(warming, 0, ad.Clamp(shift, -maxShift, maxShift))
		ad.Assign(batches, ad.Add(batches, 1))
		return ad.Mul(gain, r), ad.Add(bias, ad.Mul(gain, d))
	})
}

// normalizeBatch lets correct change the gain and the bias in training. Ratio and
// shift are the batch's deviation and mean, in units of the running ones, and constants.
func (l *Layers) normalizeBatch(name string, x ad.Value, momentum float64, correct func(gain, bias, ratio, shift ad.Value) (ad.Value, ad.Value)) ad.Value {
	if !(0 < momentum && momentum <= 1) {
		ad.Failf("the momentum must be in (0, 1], such as PyTorch's 0.1, not %g", momentum)
	}
	width := x.Cols()
	layout, isImage := x.Image()
	if isImage {
		if layout.Planes > 1 {
			ad.Failf("it needs an image whose channels come last, as a convolution's do; this one has %d planes", layout.Planes)
		}
		x = ad.Reshape(x, layout.Depth)
	}
	runningMean, runningVar := l.Buffer(name+".running_mean", x.Cols(), 0), l.Buffer(name+".running_var", x.Cols(), 1)
	gain, bias := l.gainAndBias(name, x.Cols())
	eps := cmp.Or(l.BatchEps, normEps)
	knownStd := ad.Sqrt(ad.Add(runningVar, eps))

	factor := ad.Div(gain, knownStd)
	y := ad.Add(ad.Mul(x, factor), ad.Sub(bias, ad.Mul(runningMean, factor)))
	if l.Training() {
		mean, variance := ad.ColumnMoments(x)
		gain, bias = correct(gain, bias, ad.Div(ad.Sqrt(ad.Add(variance, eps)), knownStd), ad.Div(ad.Sub(mean, runningMean), knownStd))
		y = ad.StandardizeColumns(x, gain, bias, eps)

		n := ad.Rows(x)
		unbiased := ad.Mul(variance, ad.Div(n, ad.Max(ad.Sub(n, 1), 1)))
		ad.Assign(runningMean, ad.Add(runningMean, ad.Mul(momentum, ad.Sub(mean, runningMean))))
		ad.Assign(runningVar, ad.Add(runningVar, ad.Mul(momentum, ad.Sub(unbiased, runningVar))))
	}
	y = ad.Reshape(y, width)
	if isImage {
		return ad.AsImage(y, layout)
	}
	return y
}
