package agent

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// normalizer maps a feature x to clip((x - mean)·scale). The zero value
// changes nothing.
type normalizer struct{ mean, scale []float32 }

// A row wider than narrow is worth the kernels, which take it in pieces of this length.
const narrow, piece = 32, 1024

var lowest, highest = slices.Repeat([]float32{-policyfile.ObsClip}, piece), slices.Repeat([]float32{policyfile.ObsClip}, piece)

func (n normalizer) apply(dst, features []float32) {
	if n.mean == nil {
		copy(dst, features)
		return
	}
	width := len(n.mean)
	for row := 0; row < len(features); row += width {
		if width <= narrow {
			for j, mean := range n.mean {
				dst[row+j] = floats.Clamp((features[row+j]-mean)*n.scale[j], -policyfile.ObsClip, policyfile.ObsClip)
			}
			continue
		}
		for lo := 0; lo < width; lo += piece {
			hi := min(lo+piece, width)
			x := dst[row+lo : row+hi]
			kernel.Sub(x, features[row+lo:row+hi], n.mean[lo:hi])
			kernel.Times(x, x, n.scale[lo:hi])
			kernel.Max(x, x, lowest[:len(x)])
			kernel.Min(x, x, highest[:len(x)])
		}
	}
}

// statistics are what an agent's normalizer follows.
type statistics struct {
	moments  *floats.Moments // of each feature; nil unless the design normalises
	channels []channelMoments
}

// startStatistics gives the agent those that its design asks for.
func (a *Agent) startStatistics() {
	d, width := &a.design, a.all.width
	if !slices.ContainsFunc(a.all.leaves, func(l featureLeaf) bool { return !l.image }) {
		d.Normalize = false // statistics that no pixel uses would be slow to keep
	}
	if d.Normalize {
		a.moments = floats.NewMoments(width, d.ScaleFree)
	}
	for _, image := range d.ScaledImages {
		a.channels = append(a.channels, newChannelMoments(image))
	}
	if d.Normalize || len(a.channels) > 0 {
		a.normalizer = normalizer{make([]float32, width), slices.Repeat([]float32{1}, width)}
	}
}

// Observe adds rows of features to the running statistics, if the agent
// normalises. Only Box values take part: one-hot features and bits have a known
// scale, and so have pixels unless the design scales their image.
func (a *Agent) Observe(features []float32) {
	a.ObserveLater(features)
	for i := range a.all.leaves {
		if l := &a.all.leaves[i]; a.moments != nil && l.Kind == envs.KindBox && !l.image {
			for j := l.lo; j < l.hi; j++ {
				a.normalizer.mean[j], a.normalizer.scale[j] = float32(a.moments.Mean[j]), a.scaleOf(j)
			}
		}
	}
	for i := range a.channels {
		a.channels[i].write(a.normalizer, a.design.ScaledImages[i])
	}
}

func (a *Agent) scaleOf(feature int) float32 {
	if !a.design.ScaleFree {
		return float32(1 / math.Sqrt(a.moments.Variance(feature)+1e-8))
	}
	return inverse(a.moments.Variance(feature), a.moments.Mean[feature])
}

// inverse returns 1/deviation, whatever the units. It is 0 for a constant, from
// which nothing has been learned, and it does not magnify float32's rounding.
func inverse(variance, mean float64) float32 {
	if !(variance > 0) {
		return 0
	}
	return float32(min(1/math.Sqrt(variance+1e-12*mean*mean), 1e30))
}

// ObserveLater adds rows to the statistics, but leaves Normalize as it is until
// the next [Agent.Observe], which may be of no rows.
func (a *Agent) ObserveLater(features []float32) {
	for width := a.all.width; a.normalizer.mean != nil && len(features) > 0; features = features[width:] {
		if a.moments != nil {
			a.moments.Add(features[:width])
		}
		for i := range a.channels {
			a.channels[i].add(features, a.design.ScaledImages[i])
		}
	}
}

// Normalize turns rows of features into network inputs; dst may be features.
func (a *Agent) Normalize(dst, features []float32) { a.normalizer.apply(dst, features) }
