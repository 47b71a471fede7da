package adapt

import (
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
)

func TestAnEpisodeBeginsWithThePadding(t *testing.T) {
	single := envs.Tuple(envs.Image(1, 1), envs.Box([]float64{-9}, []float64{9}, 2))
	for _, c := range []struct {
		padding, values []float64
		pixels          []uint8
	}{
		{nil, []float64{1, 2, 1, 2, 1, 2}, []uint8{7, 7, 7}},
		{[]float64{0}, []float64{0, 0, 0, 0, 1, 2}, []uint8{0, 0, 7}},
		{[]float64{3, 4, 5}, []float64{4, 5, 4, 5, 1, 2}, []uint8{3, 3, 7}},
	} {
		var got envs.Observation
		newStack(single, stackSpace(single, 3), c.padding).fill(&got, envs.Observation{Values: []float64{1, 2}, Pixels: []uint8{7}})
		if !slices.Equal(got.Values, c.values) || !slices.Equal(got.Pixels, c.pixels) {
			t.Errorf("the padding %v gave %v", c.padding, got)
		}
	}
}
