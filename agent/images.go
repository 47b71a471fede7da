package agent

import (
	"slices"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/features"
)

// Images locates the images of an observation space among a network's inputs,
// as towers that have no convolutions yet.
func Images(observation envs.Space) (images []nn.Tower) {
	e, _ := features.NewEncoder(observation) // an agent refuses what is too wide
	for _, l := range e.Leaves {
		if l.Encoding == features.Pixels {
			image := layout(l.Shape)
			image.Offset = l.Lo
			images = append(images, image)
		}
	}
	return images
}

// Grid is an array of the observation that convolutions could read.
type Grid struct {
	// Tower locates it among a network's inputs, and has no convolutions yet.
	nn.Tower
	Space envs.Space
	// Axes counts those of one frame.
	Axes int
}

// Grids is like [Images] for all arrays of two axes or more, whatever they hold, apart from sets.
// Stacked frames count as channels, and so do the one-hot codes of a MultiDiscrete.
func Grids(env envs.Spec) (grids []Grid) {
	e, _ := features.NewEncoder(env.Observation)
	for _, l := range e.Leaves {
		if l.Entities || l.Padded {
			continue
		}
		shape := l.Shape
		if env.FrameStack > 0 {
			shape = shape[1:]
		}
		g := Grid{Space: l.Space, Axes: len(shape)}
		if l.Encoding == features.Pixels && len(shape) == 1 { // a stack of bytes is a line of pixels
			shape = []int{1, shape[0]}
		}
		if len(shape) < 2 || l.Size() == 0 {
			continue
		}
		g.Tower = layout(shape)
		g.Offset, g.Planes = l.Lo, g.Planes*max(env.FrameStack, 1)
		if l.Encoding == features.OneHot {
			options := l.Options()
			if slices.Min(options) != slices.Max(options) {
				continue
			}
			g.Depth *= options[0]
		}
		grids = append(grids, g)
	}
	return grids
}

// layout decides whether the last three axes are C×H×W or H×W×C. Two equal
// neighbours are H and W; failing that, C is the smaller of the first and the
// last. Axes before those stack frames.
func layout(shape []int) nn.Tower {
	n := len(shape)
	if n == 2 {
		return nn.Tower{Planes: 1, Height: shape[0], Width: shape[1], Depth: 1}
	}
	frames, a, b, c := envs.Space{Shape: shape[:n-3]}.Size(), shape[n-3], shape[n-2], shape[n-1]
	if b == c || a != b && a <= c {
		return nn.Tower{Planes: frames * a, Height: b, Width: c, Depth: 1}
	}
	return nn.Tower{Planes: frames, Height: a, Width: b, Depth: c}
}
