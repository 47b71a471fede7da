package agent

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// largestScale keeps the scale of a feature in tiny units finite in float32.
const largestScale = 1e30

// statistics are what an agent's normalizer follows.
type statistics struct {
	moments  *floats.Moments // of each feature; nil unless the design normalises
	channels []channelMoments
	// scalars are the features that are standardised one by one. One-hot features and
	// bits have a known scale, and pixels share that of their channel.
	scalars []int
	bulks   []bulk // one for each of the scalars, if the design is robust
}

// scaleFree reports whether the variances have no floor. Robust statistics never have one.
func (d *Design) scaleFree() bool { return d.ScaleFree || d.Robust }

// startStatistics gives the agent those that its design asks for.
func (a *Agent) startStatistics() {
	d, width := &a.design, a.all.width
	if !slices.ContainsFunc(a.all.leaves, func(l featureLeaf) bool { return !l.image }) {
		d.Normalize = false // statistics that no pixel uses would be slow to keep
	}
	for _, image := range d.ScaledImages {
		bytes := slices.ContainsFunc(a.all.leaves, func(l featureLeaf) bool { return l.lo == image.Offset && l.image })
		a.channels = append(a.channels, newChannelMoments(image, d.Robust && !bytes))
	}
	if d.Normalize || len(a.channels) > 0 {
		a.normalizer = identity(width, d.Robust)
	}
	if !d.Normalize {
		return
	}
	a.moments = floats.NewMoments(width, d.scaleFree())
	for _, l := range a.all.leaves {
		scaled := slices.ContainsFunc(d.ScaledImages, func(image nn.Tower) bool { return image.Offset == l.lo })
		for j := l.lo; j < l.hi && l.Kind == envs.KindBox && !l.image && !scaled; j++ {
			a.scalars = append(a.scalars, j)
		}
	}
	if d.Robust {
		a.bulks = make([]bulk, len(a.scalars))
	}
}

// Observe adds rows of features to the running statistics, if the agent normalises.
func (a *Agent) Observe(features []float32) {
	a.ObserveLater(features)
	for i, j := range a.scalars {
		mean, variance, n := a.moments.Mean[j], a.moments.Variance(j), &a.normalizer
		if n.mean[j] = float32(mean); a.design.scaleFree() {
			n.scale[j] = inverse(variance, mean)
		} else {
			n.scale[j] = float32(1 / math.Sqrt(variance+1e-8))
		}
		if n.robust() {
			n.scale[j], n.zoomCenter[j], n.zoomScale[j] = a.bulks[i].adjust(n.mean[j], n.scale[j])
		}
	}
	for i := range a.channels {
		a.channels[i].write(a.normalizer, a.design.ScaledImages[i])
	}
}

// inverse returns 1/deviation, whatever the units. It is 0 for a constant, from
// which nothing has been learned, and it does not magnify float32's rounding.
func inverse(variance, mean float64) float32 {
	if !(variance > 0) {
		return 0
	}
	return float32(min(1/math.Sqrt(variance+1e-12*mean*mean), largestScale))
}

// ObserveLater adds rows to the statistics, but leaves Normalize as it is until
// the next [Agent.Observe], which may be of no rows.
func (a *Agent) ObserveLater(features []float32) {
	size := sampleSize(len(a.bulks))
	for width := a.all.width; a.normalizer.mean != nil && len(features) > 0; features = features[width:] {
		if a.moments != nil {
			a.moments.Add(features[:width])
		}
		for i := range a.bulks {
			a.bulks[i].add(features[a.scalars[i]], size)
		}
		for i := range a.channels {
			a.channels[i].add(features, a.design.ScaledImages[i])
		}
	}
}
