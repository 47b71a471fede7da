package dataset

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/demos"
)

func see(x float64, mask ...bool) envs.Observation {
	return envs.Observation{Values: []float64{x}, Mask: mask}
}

func TestInterleavedStreamsBecomeEpisodes(t *testing.T) {
	path, spec := filepath.Join(t.TempDir(), "log.npz"), envs.Spec{Observation: envs.Box([]float64{0}, []float64{9}), Action: envs.Discrete(3)}
	w, err := Create(path, spec)
	if err != nil {
		t.Fatal(err)
	}
	add := func(stream string, x float64) error { return w.Add(stream, Step{see(x), []float64{1}, x, 0.5}) }
	for _, err := range []error{add("a", 1), add("b", 2), add("c", 3), add("a", 4), add("c", 5), w.End("b", nil, true), w.End("a", new(see(6)), false)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for want, step := range map[string]Step{
		"has 2 elements": {see(1), []float64{1, 1}, 0, 0}, "outside": {see(1), []float64{1.5}, 0, 0}, "reward is NaN": {see(1), []float64{1}, math.NaN(), 0},
		"probability is 2": {see(1), []float64{1}, 0, 2}, "forbids": {see(1, true, false, true), []float64{1}, 0, 0}, "observation": {envs.Observation{}, []float64{1}, 0, 0},
	} {
		if err := w.Add("d", step); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if w.End("d", nil, true) == nil || w.Close() != nil || add("a", 1) == nil {
		t.Fatal("a refused step began an episode, or closing failed")
	}
	if _, err := Create(path, spec); err == nil {
		t.Error("the file would be replaced")
	}

	data, err := demos.ReadWith(path, demos.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var steps []string
	for e := range data.Episodes() {
		for row := e.First; row < e.First+e.Known(); row++ {
			var next envs.Observation
			ended := data.Outcome(&next, row)
			steps = append(steps, fmt.Sprint(data.Reward(row), next.Values, ended, data.Probability(row)))
		}
	}
	want := []string{"2 [2] true 0.5", "1 [4] false 0.5", "4 [6] false 0.5", "3 [5] false 0.5"}
	if !slices.Equal(steps, want) || *data.MeanReturn() != 3.5 || data.Spec().Action.String() != "Discrete(3)" {
		t.Errorf("got %q, the return %v and %v", steps, *data.MeanReturn(), data.Spec().Action)
	}
}

// BenchmarkWriter adds steps of 17 observed numbers and 6 of an action, in episodes of 200, and then writes the file.
func BenchmarkWriter(b *testing.B) {
	spec := envs.Spec{Observation: envs.Box([]float64{0}, []float64{1}, 17), Action: envs.Box([]float64{0}, []float64{1}, 6)}
	w, err := Create(filepath.Join(b.TempDir(), "log.npz"), spec)
	numbers, random := make([]float64, 17+6), rand.New(rand.NewPCG(1, 2))
	for i := 0; i < b.N && err == nil; i++ {
		for j := range numbers {
			numbers[j] = random.Float64()
		}
		if err = w.Add("", Step{Observation: envs.Observation{Values: numbers[:17]}, Action: numbers[17:]}); err == nil && i%200 == 199 {
			err = w.End("", nil, true)
		}
	}
	if err != nil {
		b.Fatal(err)
	} else if err := w.Close(); err != nil {
		b.Fatal(err)
	}
}
