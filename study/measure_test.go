package study

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/study/internal/report"
)

// saveCurve saves a run with a row each 100 steps and 2 seconds. It trains to half of what it evaluates to.
func saveCurve(t *testing.T, algo string, seed int, success float64, returns ...float64) {
	t.Helper()
	dir, last := fmt.Sprintf("%s/%d", algo, seed), returns[len(returns)-1]
	metrics := "step,time/train_seconds,charts/episodes,charts/episodic_return,eval/episodic_return\n"
	for i, value := range returns {
		metrics += fmt.Sprintf("%d,%d,50,%v,%v\n", 100*(i+1), 2*(i+1), value/2, value)
	}
	save(t, dir+"/config.yaml", fmt.Sprintf("env: CartPole-v1\nalgo: %s\nseed: %d\n", algo, seed))
	save(t, dir+"/metrics.csv", metrics)
	save(t, dir+"/result.json", fmt.Sprintf(`{"steps": %d, "eval_return_mean": %v, "eval_success_rate": %v}`, 100*len(returns), last, success))
}

func TestEachMeasureHasItsOwnWinner(t *testing.T) {
	t.Chdir(t.TempDir())
	for seed := range 4 {
		saveCurve(t, "ppo", seed, 0.25, 0, 80, 80, 80)
		saveCurve(t, "dqn", seed, 0.5, 0, 0, 0, 100)
	}
	for _, c := range []struct {
		by            Measure
		winner        string
		first, second float64
		text, columns string
	}{
		{Measure{By: byReturn}, "dqn", 100, 80, "final evaluation return", "return,unfinished,never_learned,success_rate\n"},
		{Measure{By: bySuccess}, "dqn", 0.5, 0.25, "final evaluation success rate", "score,success_rate,unfinished,never_learned\n"},
		{Measure{By: byArea}, "ppo", 50, 12.5, "area under the curve of evaluation return", "score,auc,"},
		{Measure{bySteps, new(80.0)}, "ppo", 200, 400, "200 (200 to 200) 4 of 4", "steps_to_target,unfinished,never_learned,missed_target,success_rate\n"},
		{Measure{bySeconds, new(80.0)}, "ppo", 4, 8, "seconds until the evaluation return reaches 80", "seconds_to_target"},
	} {
		result := must(Compare(t.Context(), CompareConfig{Dirs: []string{"ppo", "dqn"}, Measure: c.by}))
		e := result.Envs[0]
		if pair := e.Comparisons[0]; pair.A != c.winner || pair.Verdict != "better" || *e.Groups[0].Mean != c.first || *e.Groups[1].Mean != c.second {
			t.Errorf("by %s: %+v, with the means %v and %v", c.by.By, pair, *e.Groups[0].Mean, *e.Groups[1].Mean)
		}
		out, folder := result.String(), &report.Folder{Dir: "."}
		if result.writeTables(folder); folder.Err != nil {
			t.Fatal(folder.Err)
		}
		if runs := string(must(os.ReadFile("runs.csv"))); !strings.Contains(strings.Join(strings.Fields(out), " "), c.text) || !strings.Contains(runs, c.columns) {
			t.Errorf("by %s:\n%s\n%s", c.by.By, out, runs)
		}
	}
}

func TestARunThatMissesTheTargetCountsAsTheLongest(t *testing.T) {
	t.Chdir(t.TempDir())
	saveCurve(t, "ppo", 1, 0, 0, 10) // short, which must not make it fast
	saveCurve(t, "dqn", 1, 0, 0, 0, 90, 90, 90)
	e := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}, Measure: Measure{bySteps, new(80.0)}})).Envs[0]
	if missed := e.Groups[1].Runs[0]; *e.Groups[0].Mean != 300 || *missed.Score != 500 || !missed.MissedTarget || !strings.Contains(e.Notes[0], "1 of the 2 runs never reached 80") {
		t.Errorf("got %+v and %q", missed, e.Notes)
	}
	if e = must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}, Measure: Measure{By: byArea}})).Envs[0]; *e.Groups[0].Mean != 2.5 || *e.Groups[1].Mean != 0 {
		t.Errorf("the areas up to step 200 are %v and %v", *e.Groups[0].Mean, *e.Groups[1].Mean)
	}
}

func TestAnAreaNeverGoesByLaterEvaluations(t *testing.T) {
	t.Chdir(t.TempDir())
	saveCurve(t, "ppo", 1, 0, 10, 20)
	saveCurve(t, "dqn", 1, 0, 10, 20, 90, 90, 90, 90)
	save(t, "dqn/1/metrics.csv", "step,time/train_seconds,charts/episodes,charts/episodic_return,eval/episodic_return\n"+
		"100,2,50,5,\n200,4,50,10,\n300,6,50,45,90\n600,12,50,45,90\n")
	e := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}, Measure: Measure{By: byArea}})).Envs[0]
	if *e.Groups[0].Mean != *e.Groups[1].Mean || !strings.Contains(e.Notes[0], "lack two evaluations by step 200") {
		t.Errorf("the areas are %v and %v, with %q", *e.Groups[0].Mean, *e.Groups[1].Mean, e.Notes)
	}
	if e = must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}, Measure: Measure{bySteps, new(10.0)}})).Envs[0]; !strings.Contains(e.Notes[0], "from every 100 to every 300 steps") {
		t.Errorf("got %q", e.Notes)
	}
}

func TestWithoutPeriodicEvaluationsTheCurveIsTrainings(t *testing.T) {
	t.Chdir(t.TempDir())
	saveCurve(t, "ppo", 1, 0, 0, 80, 80, 80) // its last 100 episodes average 0, 20, 40, 40
	save(t, "sb3/monitor.csv", "#{\"t_start\": 0, \"env_id\": \"CartPole-v1\"}\nr,l,t\n90,10,1\n"+strings.Repeat("0,10,2\n", 39))
	e := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}, Measure: Measure{bySteps, new(40.0)}})).Envs[0]
	if lucky := e.Groups[1].Runs[0]; e.Score != "training" || *e.Groups[0].Mean != 300 || !lucky.MissedTarget {
		t.Errorf("%s scores: %v, and %+v", e.Score, *e.Groups[0].Mean, lucky)
	}
	if _, err := Compare(t.Context(), CompareConfig{Dirs: []string{"sb3"}, Measure: Measure{By: bySuccess}}); !errors.Is(err, experiment.ErrSetup) {
		t.Errorf("without any success: %v", err)
	}
}

func TestAMeasureMustBeWhole(t *testing.T) {
	for _, by := range []Measure{{By: "speed"}, {By: bySteps}, {byArea, new(1.0)}, {bySeconds, new(math.NaN())}} {
		if by.check() == nil {
			t.Errorf("%+v passes", by)
		}
	}
}
