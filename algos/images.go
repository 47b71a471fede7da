package algos

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
)

// The shorter side of an image, in pixels.
const (
	smallFrom     = 5 // Below this, a filter sees nearly all of it.
	smallAtLeast  = 3
	natureFrom    = 64 // Below this, the Nature network's strides may leave much of it unseen.
	natureAtLeast = 36
	// An array of two axes and no bounds is more likely a table than an image, up to this.
	largestTable = 31
)

// images returns the parts of an env's observation that the settings take for images.
func (s Settings) images(env envs.Spec) []agent.Grid {
	asked := s.CNN == "nature" || s.CNN == "small"
	return slices.DeleteFunc(agent.Grids(env), func(g agent.Grid) bool {
		side := min(g.Height, g.Width)
		switch {
		case g.Space.IsImage():
			return false
		case s.CNN == "none" || s.FindImages == nil && !asked || s.FindImages != nil && !*s.FindImages:
			return true
		case asked:
			return side < smallAtLeast
		}
		return side < smallFrom || !looksLikeImage(g)
	})
}

// looksLikeImage tells an image or a board from a table, such as one with a row
// for each vehicle, whose columns have bounds of their own or none.
func looksLikeImage(g agent.Grid) bool {
	if g.Axes > 2 {
		return true
	}
	low, high := g.Space.Low, g.Space.High
	uniform := slices.Min(low) == slices.Max(low) && slices.Min(high) == slices.Max(high)
	bounded := math.Abs(high[0]-low[0]) < 1e30 || !strings.HasPrefix(g.Space.DType, "float")
	return uniform && (bounded || min(g.Height, g.Width) > largestTable)
}

// scaledImages returns those whose scale is to be measured. Bits and one-hot codes have a known one.
func (s Settings) scaledImages(env envs.Spec) (scaled []nn.Tower) {
	for _, image := range s.images(env) {
		if s.ScaleImages && image.Space.Kind == envs.KindBox {
			scaled = append(scaled, image.Tower)
		}
	}
	return scaled
}

// towers returns the convolutions over an env's images, and the width of the layer that suits them.
func (s Settings) towers(env envs.Spec) (towers []nn.Tower, hidden int, err error) {
	hidden = 128
	for _, image := range s.images(env) {
		least := smallFrom
		if s.CNN == "small" && (s.FindImages == nil || *s.FindImages) {
			least = smallAtLeast
		}
		switch side := min(image.Height, image.Width); {
		case s.CNN == "nature" && side < natureAtLeast:
			return nil, 0, fmt.Errorf("cnn=nature needs an image of at least %d×%[1]d, but this one is %d×%d; use cnn=small",
				natureAtLeast, image.Height, image.Width)
		case s.CNN == "none" || side < least:
			continue
		case s.CNN == "nature" || s.CNN == "auto" && side >= natureFrom:
			image.Convs, hidden = natureConvs(), 512
		case s.CNN == "auto" && s.CNNTrim && side >= natureAtLeast:
			image.Convs, hidden = trimmed(natureConvs(), image.Height, image.Width), 512
		default:
			image.Convs = smallConvs(image.Height, image.Width)
		}
		towers = append(towers, image.Tower)
	}
	return towers, hidden, nil
}

// natureConvs are those of Mnih et al. (2015).
func natureConvs() []nn.Conv {
	return []nn.Conv{
		{Filters: 32, Height: 8, Width: 8, Stride: 4},
		{Filters: 64, Height: 4, Width: 4, Stride: 2},
		{Filters: 64, Height: 3, Width: 3, Stride: 1},
	}
}

// trimmed shortens each filter by less than its stride, so that its last place ends at the edge.
// Otherwise the Nature network would not see the last 6 of 42 columns, where Pong has its paddle.
func trimmed(convs []nn.Conv, height, width int) []nn.Conv {
	trim := func(size, stride, side int) (newSize, places int) {
		steps := (side - size + stride - 1) / stride
		return side - steps*stride, steps + 1
	}
	for i := range convs {
		c := &convs[i]
		c.Height, height = trim(c.Height, c.Stride, height)
		c.Width, width = trim(c.Width, c.Stride, width)
	}
	return convs
}

// smallConvs look at every pixel, and then halve the image until it is at most 8×8.
func smallConvs(height, width int) []nn.Conv {
	convs := []nn.Conv{{Filters: 16, Height: 3, Width: 3, Stride: 1}}
	for height, width = height-2, width-2; max(height, width) > 8 && min(height, width) >= 3; {
		// An even side takes an even filter, or its last pixel would go unseen.
		c := nn.Conv{Filters: 32, Height: 4 - height%2, Width: 4 - width%2, Stride: 2}
		convs, height, width = append(convs, c), (height-c.Height)/2+1, (width-c.Width)/2+1
	}
	return convs
}
