package algos

import (
	"fmt"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
)

// The shorter side of an image, in pixels.
const (
	smallFrom     = 5  // below this, a filter sees nearly all of it
	natureFrom    = 64 // below this, the Nature network's strides leave too little
	natureAtLeast = 36
)

// architecture returns the network that the settings give an observation space.
func (s Settings) architecture(observation envs.Space) (nn.Architecture, error) {
	arch := nn.Architecture{Hidden: s.NetArch, Activation: s.Activation, Init: s.Init}
	hidden := 128
	for _, image := range agent.Images(observation) {
		switch side := min(image.Height, image.Width); {
		case s.CNN == "nature" && side < natureAtLeast:
			return arch, fmt.Errorf("cnn=nature needs an image of at least %d×%[1]d, but this one is %d×%d; use cnn=small",
				natureAtLeast, image.Height, image.Width)
		case s.CNN == "none" || side < smallFrom:
			continue
		case s.CNN == "nature" || s.CNN == "auto" && side >= natureFrom:
			image.Convs, hidden = natureConvs(), 512
		default:
			image.Convs = smallConvs(image.Height, image.Width)
		}
		arch.Towers = append(arch.Towers, image)
	}
	if len(arch.Towers) > 0 {
		arch.Hidden, arch.Activation = s.CNNNetArch, "relu"
		if len(arch.Hidden) == 0 {
			arch.Hidden = []int{hidden}
		}
	}
	return arch, nil
}

// natureConvs are those of Mnih et al. (2015).
func natureConvs() []nn.Conv {
	return []nn.Conv{
		{Filters: 32, Height: 8, Width: 8, Stride: 4},
		{Filters: 64, Height: 4, Width: 4, Stride: 2},
		{Filters: 64, Height: 3, Width: 3, Stride: 1},
	}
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

func (c *Collector) builder(headGain float64) nn.Builder {
	if c.opts.Network != nil {
		return c.opts.Network
	}
	return func(inputs, outputs int) (nn.Network, error) {
		arch, err := c.settings.architecture(c.env.Spec().Observation)
		if err != nil {
			return nil, err
		}
		arch.HeadGain = headGain
		return arch.Build(inputs, outputs)
	}
}
