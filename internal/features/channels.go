package features

import "math"

// channelMoments are the running statistics of each channel of an image. All of
// a channel's pixels share them, as they share a convolution's filters.
type channelMoments []channel

// channel's fields are exported for checkpoints.
type channel struct {
	Count, Mean, Squares, Low, High float64
	// Bulk is nil unless the scaling is robust and the image may hold outliers, as a depth map does.
	Bulk *bulk `msgpack:",omitempty"`
}

func newChannelMoments(image Image, robust bool) channelMoments {
	m := make(channelMoments, image.Planes*image.Depth)
	for i := 0; robust && i < len(m); i++ {
		m[i].Bulk = &bulk{}
	}
	return m
}

// pixels returns the stretch of features in which every Depth-th is of channel i.
func pixels(features []float32, image Image, i int) []float32 {
	plane := image.Height * image.Width * image.Depth
	return features[image.Offset+i/image.Depth*plane:][i%image.Depth : plane]
}

func (m channelMoments) add(features []float32, image Image) {
	for i := range m {
		c, values := &m[i], pixels(features, image, i)
		if c.Count == 0 {
			c.Mean, c.Low, c.High = float64(values[0]), float64(values[0]), float64(values[0])
		}
		var sum, squares float64
		low, high := c.Low, c.High
		for j := 0; j < len(values); j += image.Depth {
			x := float64(values[j])
			sum, squares = sum+(x-c.Mean), squares+float64((x-c.Mean)*(x-c.Mean))
			if x < low {
				low = x
			} else if x > high {
				high = x
			}
		}
		for j := 0; c.Bulk != nil && j < len(values); j += image.Depth {
			c.Bulk.add(values[j], sampleSize(len(m)))
		}
		c.Count += float64(image.Height * image.Width)
		c.Mean, c.Squares, c.Low, c.High = c.Mean+sum/c.Count, c.Squares+squares-sum*sum/c.Count, low, high
	}
}

// write standardises each channel, but never so far that a value seen is
// clipped: the rare codes of a sparse board must stay apart.
func (m channelMoments) write(n Normalizer, image Image) {
	vectors := n.Vectors()
	for i, c := range m {
		farthest := math.Max(c.High-c.Mean, c.Mean-c.Low) / ObsClip
		mean, scale := float32(c.Mean), inverse(max(c.Squares/c.Count, farthest*farthest), c.Mean)
		values := [...]float32{mean, scale, 0, 0}
		if c.Bulk != nil {
			values[1], values[2], values[3] = c.Bulk.adjust(mean, scale)
		}
		for k, vector := range vectors {
			row := pixels(vector, image, i)
			for j := 0; j < len(row); j += image.Depth {
				row[j] = values[k]
			}
		}
	}
}
