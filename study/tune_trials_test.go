package study

import (
	"math"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
	"github.com/gymbridge/gymbridge/study/internal/runner"
	"github.com/gymbridge/gymbridge/study/internal/search"
	"github.com/gymbridge/gymbridge/study/internal/stats"
	"github.com/gymbridge/gymbridge/study/internal/values"
)

func TestTPEFindsAPeakThatRandomSearchMisses(t *testing.T) {
	space := must(search.Parse("ppo", []string{"learning_rate=log(1e-6,1)", "gamma=horizon(0.5,0.9999)", "n_epochs=int(1,20)", "init=uniform,lecun,orthogonal"}))
	start := &runner.Setup{Config: must(experiment.NewConfig("ppo", "CartPole-v1"))}
	loss := func(p values.Point) float64 {
		sum := math.Abs(math.Log10(search.Number(p["learning_rate"])/1e-4)) + math.Abs(math.Log10((1-search.Number(p["gamma"]))/0.01))
		if p["init"] != "lecun" {
			sum++
		}
		return sum + math.Abs(search.Number(p["n_epochs"])-15)/5
	}
	const studies = 8
	least := map[string]float64{}
	for _, sampler := range []string{"tpe", "random"} {
		for seed := range uint64(studies) {
			s := &tuner{TuneConfig: TuneConfig{Trials: 50, Sampler: sampler, SearchSeed: seed}, space: space, start: start}
			for trial := s.addTrial(); trial != nil; trial = s.addTrial() {
				trial.Status, trial.Stages = Finished, []Stage{{Score: new(-loss(trial.Settings))}}
			}
			least[sampler] += loss(s.rank(s.record.Trials)[0].Settings) / studies
		}
	}
	if t.Log(least); least["tpe"] > 0.6*least["random"] {
		t.Errorf("the mean least losses are %v", least)
	}
}

func TestEveryLearnerHasASpaceThatItTakes(t *testing.T) {
	for _, algo := range catalog.All {
		env := "CartPole-v1"
		if algo.Name != "dqn" && algo.Name != "c51" {
			env = "Pendulum-v1"
		}
		s := &tuner{TuneConfig: TuneConfig{Algo: algo.Name, Env: env, Finalists: 1, Options: Options{Out: t.TempDir()}}}
		if err := s.plan(t.Context()); err != nil {
			t.Fatal(err)
		}
		if len(s.baselines()) != 1 {
			t.Errorf("%s starts from %v, but its preset is taken for %v", algo.Name, values.Defining(s.start.Config), values.Defining(s.tuned.Config))
		}
		for _, end := range []float64{0, 1} {
			corner := s.space.At(slices.Repeat([]float64{end}, len(s.space)))
			corner["net_arch"] = "8"
			if _, err := s.prepareTrial(t.Context(), &Trial{Settings: corner}); err != nil {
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
	for i, got := range (Measure{By: bySteps}).rank(trials) {
		if got != want[i] {
			t.Errorf("place %d has trial %d", i, slices.Index(want, got))
		}
	}
}

func TestPruningGoesByTheMedian(t *testing.T) {
	rivals := []*Trial{trialAt(Pruned, scored(1)), trialAt(Finished, scored(2), scored(9)), trialAt(Unfinished, scored(3)), trialAt(Diverged, scored(4))}
	for score, want := range map[float64]bool{1.9: true, 2: false, 5: false} {
		if got := (Measure{}).isBehind(trialAt(Unfinished, scored(score)), rivals); got != want {
			t.Errorf("at %v, pruning is %v", score, got)
		}
	}
	if (Measure{}).isBehind(trialAt(Unfinished, scored(0)), rivals[1:]) || (Measure{}).isBehind(trialAt(Unfinished, scored(5), scored(0)), rivals) {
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
	cost := Measure{By: bySteps}
	for _, c := range []struct {
		by        Measure
		x, y      []float64
		finalists int
		gain      float64
		verdict   string
	}{
		{Measure{}, high, low, 3, 10, stats.Better},
		{cost, high, low, 3, -10, stats.Worse},
		{cost, low, high, 3, 10, stats.Better},
		{Measure{}, nearly, low, 1, 10, stats.Better},
		{Measure{}, nearly, low, 3, 10, stats.WithinNoise},
		{Measure{}, high[1:4], low[1:4], 1, 10, stats.TooFewSeeds},
	} {
		if g := c.by.gain(&Candidate{Scores: c.x}, &Candidate{Scores: c.y}, c.finalists); g.Gain.Value != c.gain || g.Verdict != c.verdict {
			t.Errorf("%v: got %+v", c, g)
		}
	}
}
