package infer

import (
	"fmt"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
)

func TestConvolutionsTellTheirSettings(t *testing.T) {
	image, board := envs.Image(4, 42, 42), envs.Image(7, 7)
	for _, c := range []struct {
		observation envs.Space
		convs       [][2]int
		want        string
	}{
		{image, [][2]int{{256, 32}, {512, 64}, {576, 64}}, "map[cnn:nature]"},
		{image, [][2]int{{144, 32}, {512, 64}, {576, 64}}, "map[cnn_trim:true]"},
		{image, [][2]int{{36, 16}, {256, 32}}, "map[cnn:small]"},
		{envs.Tuple(image, board), [][2]int{{144, 32}, {512, 64}, {576, 64}, {9, 16}}, "map[cnn_trim:true]"},
		{envs.Tuple(image, board), [][2]int{{36, 16}, {256, 32}, {9, 16}}, "map[cnn_trim:false]"},
	} {
		values := map[string]any{}
		if describeConvs(values, c.convs, agent.Grids(envs.Spec{Observation: c.observation})); fmt.Sprint(values) != c.want {
			t.Errorf("%v on %v: got %v, want %s", c.convs, c.observation, values, c.want)
		}
	}
}
