package features

import (
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

const (
	// largestScale keeps the scale of a feature in tiny units finite in float32.
	largestScale = 1e30
	// priorWeight is how many observations a trained policy's statistics count for, so
	// that the first of a new run do not move the ground under its weights.
	priorWeight = 1e6
)

// Scaling says which statistics to keep. agent.Design documents the fields.
type Scaling struct {
	Scalars, ScaleFree, Robust bool
	Images                     []Image
}

// Image is the features from Offset on, as an array of Planes × Height × Width × Depth.
type Image struct{ Offset, Planes, Height, Width, Depth int }

// Scaler is a [Normalizer] that follows the running statistics of the features.
type Scaler struct {
	Normalizer
	Scaling  Scaling
	width    int
	moments  *floats.Moments // of each feature; nil unless Scaling.Scalars
	channels []channelMoments
	// scalars are the features that are standardised one by one. One-hot features and
	// bits have a known scale, and pixels share that of their channel.
	scalars []int
	bulks   []bulk // one for each of the scalars, if the scaling is robust
	sets    []setScaler
}

// NewScaler returns a scaler that has observed nothing.
func NewScaler(e Encoder, scaling Scaling) *Scaler {
	// Statistics that no pixel uses would be slow to keep. Robust statistics never have a floor.
	scaling.Scalars = scaling.Scalars && slices.ContainsFunc(e.Leaves, func(l Leaf) bool { return l.Encoding != Pixels })
	scaling.ScaleFree = scaling.ScaleFree || scaling.Robust
	s := &Scaler{Scaling: scaling, width: e.Width}
	for _, image := range scaling.Images {
		bytes := slices.ContainsFunc(e.Leaves, func(l Leaf) bool { return l.Lo == image.Offset && l.Encoding == Pixels })
		s.channels = append(s.channels, newChannelMoments(image, scaling.Robust && !bytes))
	}
	if scaling.Scalars || len(s.channels) > 0 {
		s.Normalizer = Identity(e.Width, scaling.Robust)
		s.Sets = e.Sets()
	}
	if !scaling.Scalars {
		return s
	}
	s.moments = floats.NewMoments(e.Width, scaling.ScaleFree)
	for _, l := range e.Leaves {
		if l.Encoding == Entities {
			s.sets = append(s.sets, setScaler{l.set(), NewScaler(*l.Item, Scaling{Scalars: true, ScaleFree: scaling.ScaleFree, Robust: scaling.Robust})})
			continue
		}
		scaled := slices.ContainsFunc(scaling.Images, func(image Image) bool { return image.Offset == l.Lo })
		for j := l.Lo; j < l.Hi && l.Kind == envs.KindBox && l.Encoding != Pixels && !scaled; j++ {
			s.scalars = append(s.scalars, j)
		}
	}
	if scaling.Robust {
		s.bulks = make([]bulk, len(s.scalars))
	}
	return s
}

// Observe adds rows of features to the running statistics, if there are any.
func (s *Scaler) Observe(features []float32) {
	s.ObserveLater(features)
	for i, j := range s.scalars {
		mean, variance := s.moments.Mean[j], s.moments.Variance(j)
		if s.ObsMean[j] = float32(mean); s.Scaling.ScaleFree {
			s.ObsScale[j] = inverse(variance, mean)
		} else {
			s.ObsScale[j] = float32(1 / math.Sqrt(variance+1e-8))
		}
		if s.Scaling.Robust {
			s.ObsScale[j], s.ZoomCenter[j], s.ZoomScale[j] = s.bulks[i].adjust(s.ObsMean[j], s.ObsScale[j])
		}
	}
	for i := range s.channels {
		s.channels[i].write(s.Normalizer, s.Scaling.Images[i])
	}
	for _, set := range s.sets {
		set.write(s.Normalizer)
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
// the next [Scaler.Observe], which may be of no rows.
func (s *Scaler) ObserveLater(features []float32) {
	size := sampleSize(len(s.bulks))
	for ; s.ObsMean != nil && len(features) > 0; features = features[s.width:] {
		if s.moments != nil {
			s.moments.Add(features[:s.width])
		}
		for i := range s.bulks {
			s.bulks[i].add(features[s.scalars[i]], size)
		}
		for i := range s.channels {
			s.channels[i].add(features, s.Scaling.Images[i])
		}
		for _, set := range s.sets {
			set.add(features)
		}
	}
}

// Imitate works out the statistics that would give a trained policy's normalizer, as far as the scaling allows.
func (s *Scaler) Imitate(theirs Normalizer) {
	variance := func(j int, scaleFree bool) float64 {
		mean, scale, floor := float64(theirs.ObsMean[j]), float64(theirs.ObsScale[j]), 1e-8
		if scale == 0 {
			return 0
		} else if scaleFree {
			floor = 1e-12 * mean * mean
		}
		return max(1/(scale*scale)-floor, 1e-6*floor)
	}
	for j := 0; j < s.width && s.moments != nil; j++ {
		s.moments.Count, s.moments.Mean[j], s.moments.Squares[j] = priorWeight, float64(theirs.ObsMean[j]), priorWeight*variance(j, s.Scaling.ScaleFree)
	}
	for i := range s.bulks {
		s.bulks[i] = priorBulk(theirs, s.scalars[i])
	}
	for i, image := range s.Scaling.Images {
		for c := range s.channels[i] {
			j := image.Offset + c/image.Depth*image.Height*image.Width*image.Depth + c%image.Depth
			mean, count := float64(theirs.ObsMean[j]), priorWeight*float64(image.Height*image.Width)
			own := &s.channels[i][c]
			own.Count, own.Mean, own.Squares, own.Low, own.High = count, mean, count*variance(j, true), mean, mean
			if own.Bulk != nil {
				*own.Bulk = priorBulk(theirs, j)
			}
		}
	}
	for _, set := range s.sets {
		set.imitate(theirs)
	}
	s.Observe(nil)
}

// Statistics returns what a checkpoint must keep, in the form of algos.State.
func (s *Scaler) Statistics() map[string]any {
	state := map[string]any{}
	for i, vector := range s.Vectors() {
		state[[...]string{"mean", "scale", "zoom_center", "zoom_scale"}[i]] = vector
	}
	if s.moments != nil {
		state["moments"] = s.moments
	}
	if len(s.bulks) > 0 {
		state["bulks"] = &s.bulks
	}
	if len(s.channels) > 0 {
		state["channels"] = &s.channels
	}
	for i, set := range s.sets {
		for name, entry := range set.Statistics() {
			state[fmt.Sprint("sets.", i, ".", name)] = entry
		}
	}
	return state
}
