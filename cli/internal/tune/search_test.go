package tune

import (
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/cli/internal/compare"
	"github.com/gymbridge/gymbridge/cli/internal/stats"
	"github.com/gymbridge/gymbridge/cli/internal/sweep"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

func spaceOf(t *testing.T, pairs ...string) space {
	t.Helper()
	s, err := newSpace("ppo", pairs)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTPEFindsAPeakThatRandomSearchMisses(t *testing.T) {
	s := spaceOf(t, "learning_rate=log(1e-6,1)", "gamma=horizon(0.5,0.9999)", "n_epochs=int(1,20)", "init=uniform,lecun,orthogonal")
	loss := func(p point) float64 {
		sum := math.Abs(math.Log10(number(p["learning_rate"])/1e-4)) + math.Abs(math.Log10((1-number(p["gamma"]))/0.01))
		if p["init"] != "lecun" {
			sum++
		}
		return sum + math.Abs(number(p["n_epochs"])-15)/5
	}
	const studies = 8
	least := map[string]float64{}
	for _, sampler := range []string{"tpe", "random"} {
		for seed := range uint64(studies) {
			search := &study{Options: Options{Sampler: sampler, SearchSeed: seed, Measure: byReturn}, space: s, record: &record{}}
			for range 50 {
				p := search.suggest()
				search.record.Trials = append(search.record.Trials, &Trial{Settings: p, Status: Finished, Stages: []Stage{{Score: new(-loss(p))}}})
			}
			least[sampler] += loss(rank(byReturn, search.record.Trials)[0].Settings) / studies
		}
	}
	if t.Log(least); least["tpe"] > 0.6*least["random"] {
		t.Errorf("the mean least losses are %v", least)
	}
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
		if again := spaceOf(t, d.key+"="+d.String())[0]; again.value(d.place(d.value(0.5))) != d.value(0.5) {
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
		if _, err := newSpace("ppo", []string{pair}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pair, err, want)
		}
	}
}

func TestEveryLearnerHasASpaceThatItTakes(t *testing.T) {
	for _, algo := range catalog.All {
		env := "CartPole-v1"
		if algo.Name != "dqn" && algo.Name != "c51" {
			env = "Pendulum-v1"
		}
		s := &study{Options: Options{Finalists: 1, Options: sweep.Options{Algos: []string{algo.Name}, Envs: []string{env}, Out: t.TempDir(), Log: io.Discard}}}
		if err := s.plan(t.Context()); err != nil {
			t.Fatal(err)
		}
		if len(s.baselines()) != 1 {
			t.Errorf("%s starts from %v, but its preset is taken for %v", algo.Name, meaningful(s.start.Config), meaningful(s.tuned.Config))
		}
		for _, end := range []float64{0, 1} {
			corner := s.space.point(slices.Repeat([]float64{end}, len(s.space)))
			corner["net_arch"] = "8"
			if _, err := s.prepare(t.Context(), &Trial{Settings: corner}); err != nil {
				t.Error(err)
			}
		}
	}
}

func trialAt(status Status, stages ...Stage) *Trial { return &Trial{Status: status, Stages: stages} }

func scored(score float64) Stage { return Stage{Score: &score} }

func TestRanking(t *testing.T) {
	want := []*Trial{
		trialAt(Finished, scored(0), scored(100)),
		trialAt(Finished, scored(0), scored(200)),
		trialAt(Finished, scored(0), Stage{Score: new(1.0), Unscored: 1}),
		trialAt(Finished, scored(0), Stage{Unscored: 2, TrainReturn: new(5.0)}),
		trialAt(Finished, scored(0), Stage{Unscored: 2, TrainReturn: new(4.0)}),
		trialAt(Pruned, scored(1)),
		trialAt(Diverged, scored(0)),
	}
	trials := append(slices.Clone(want), trialAt(Unfinished))
	slices.Reverse(trials)
	for i, got := range rank(compare.Measure{By: compare.BySteps}, trials) {
		if got != want[i] {
			t.Errorf("place %d has trial %d", i, slices.Index(want, got))
		}
	}
}

func TestPruningGoesByTheMedian(t *testing.T) {
	rivals := []*Trial{trialAt(Pruned, scored(1)), trialAt(Finished, scored(2), scored(9)), trialAt(Unfinished, scored(3)), trialAt(Diverged, scored(4))}
	for score, want := range map[float64]bool{1.9: true, 2: false, 5: false} {
		if got := trialAt(Unfinished, scored(score)).isBehind(byReturn, rivals); got != want {
			t.Errorf("at %v, pruning is %v", score, got)
		}
	}
	if trialAt(Unfinished, scored(0)).isBehind(byReturn, rivals[1:]) || trialAt(Unfinished, scored(5), scored(0)).isBehind(byReturn, rivals) {
		t.Error("too few rivals pruned a trial")
	}
	for every, want := range map[int][]int{0: {200, 500}, 100: {200, 500}, 300: {300, 600}, 600: {600}, 5000: {200, 500}} {
		if got := rungsOf(&experiment.Config{Steps: 1000, EvalEvery: every, EvalEpisodes: 1}); !slices.Equal(got, want) {
			t.Errorf("with eval_every %d, the rungs are %v", every, got)
		}
	}
}

func TestVerdicts(t *testing.T) {
	high, low := []float64{11, 12, 13, 14, 15}, []float64{1, 2, 3, 4, 5}
	nearly := []float64{3.5, 12, 13, 14, 15} // p = 8/252
	cost := compare.Measure{By: compare.BySteps}
	for _, c := range []struct {
		by        compare.Measure
		x, y      []float64
		finalists int
		gain      float64
		verdict   string
	}{
		{byReturn, high, low, 3, 10, stats.Better},
		{cost, high, low, 3, -10, stats.Worse},
		{cost, low, high, 3, 10, stats.Better},
		{byReturn, nearly, low, 1, 10, stats.Better},
		{byReturn, nearly, low, 3, 10, stats.WithinNoise},
		{byReturn, high[1:4], low[1:4], 1, 10, stats.TooFewSeeds},
	} {
		if g := gain(c.by, &Candidate{Scores: c.x}, &Candidate{Scores: c.y}, c.finalists); g.Gain.Value != c.gain || g.Verdict != c.verdict {
			t.Errorf("%v: got %+v", c, g)
		}
	}
}
