package search

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func spaceOf(t *testing.T, pairs ...string) Space {
	t.Helper()
	s, err := Parse("ppo", pairs)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDrawsFollowTheDensity(t *testing.T) {
	s := spaceOf(t, "gamma=uniform(0,1)", "init=uniform,lecun,orthogonal")
	density := s.parzen([][]float64{{0.05, 0.5}, {0.6, 0.9}, {-3, math.NaN()}})
	const draws, bins, fine = 40_000, 3, 90
	var drawn, want [bins][bins]float64
	random := rand.New(rand.NewPCG(1, 2))
	for range draws {
		x := density.draw(random)
		drawn[int(x[0]*bins)][int(x[1]*bins)] += 1.0 / draws
	}
	for i := range fine {
		for j := range bins {
			want[i*bins/fine][j] += math.Exp(density.logDensity([]float64{(float64(i) + 0.5) / fine, (float64(j) + 0.5) / bins})) / (fine * bins)
		}
	}
	for i := range bins * bins {
		if got, want := drawn[i/bins][i%bins], want[i/bins][i%bins]; math.Abs(got-want) > 0.008 {
			t.Errorf("cell %d has %.3f of the draws, and %.3f of the density", i, got, want)
		}
	}
}

func TestValues(t *testing.T) {
	for pair, want := range map[string]string{ // at the places 0, 0.5 and 1
		"learning_rate=log(1e-5, 1e-1)":     "1e-05 0.001 0.1",
		"gamma=horizon(0.9,0.999)":          "0.9 0.99 0.999",
		"gamma=uniform(0.5001,0.5003)":      "0.5001 0.5002 0.5003",
		"n_epochs=uniform(1,9)":             "1 5 9",
		"batch_size=256,1k,32,256":          "32 256 1000",
		"net_arch=choice([8,8], [16],[8])":  "[8, 8] [16] [8]",
		"env_args={a: 1},{b: 2}":            "{a: 1} {b: 2} {b: 2}",
		"target_kl=none,0.01":               "none 0.01 0.01",
		"env_args.level=int(-2,2)":          "-2 0 2",
		"env_args.g=uniform(1,3)":           "1.0 2.0 3.0",
		"env_args.name='a,b','3',plain,two": "'a,b' plain two",
	} {
		d := spaceOf(t, pair)[0]
		if got := d.value(0) + " " + d.value(0.5) + " " + d.value(1); got != want {
			t.Errorf("%s gives %s, want %s", pair, got, want)
		}
		if again := spaceOf(t, d.Key+"="+d.String())[0]; again.value(d.Place(d.value(0.5))) != d.value(0.5) {
			t.Errorf("%s is spelled %s, which has other values", pair, d)
		}
	}
}

func TestBadSpacesAreRefused(t *testing.T) {
	for pair, want := range map[string]string{
		"learning_rat=log(1,2)":             "the nearest is learning_rate",
		"learning_rate":                     "no values",
		"learning_rate=log(0,1)":            "above 0",
		"learning_rate=log(1,0.1)":          "the lower first",
		"learning_rate=log(1,inf)":          "two numbers",
		"learning_rate=log(1,2,3)":          "two numbers",
		"learning_rate=normal(1,2)":         "no kind of range",
		"learning_rate=0.1":                 "nothing to search",
		"gamma=uniform(0.5,2)":              "gamma",
		"gamma=horizon(0.9,1)":              "below 1",
		"n_epochs=log(1.5,3)":               "whole numbers",
		"activation_fn=uniform(0,1)":        "tanh",
		"steps=1000,2000":                   "the same in every trial",
		"eval_episodes=1,2":                 "the same in every trial",
		"env_args.g=uniform(-1e308,1e308)":  "too wide",
		"env_args.level=int(1,1e300)":       "15 digits",
		"activation_fn=choice(tanh,cosine)": "cosine",
	} {
		if _, err := Parse("ppo", []string{pair}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pair, err, want)
		}
	}
}
