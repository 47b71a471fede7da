package study

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/gymbridge/gymbridge/study/internal/logs"
	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// steady is a group of one run of 10,000 steps, whose return is 0 and 100 by turns.
func steady(rows int, seconds float64) *Group {
	run := &Member{Steps: 10_000, Seconds: seconds, Score: new(50.0), log: &logs.Run{}}
	for i := 1; i <= rows; i++ {
		share := float64(i) / float64(rows)
		run.log.Training.Returns = append(run.log.Training.Returns, logs.Point{Step: share * 10_000, Seconds: share * seconds, Value: float64(i % 2 * 100), Episodes: 1})
	}
	return &Group{N: 1, Runs: []*Member{run}}
}

func TestGroupsAreSmoothedAlike(t *testing.T) {
	for rows, want := range map[int]float64{1000: 200, 20: 500, 2: 200} {
		if got := stretchWidth(&Env{Groups: []*Group{steady(1000, 1), steady(rows, 1)}}); got != want {
			t.Errorf("beside a run of %d rows, a stretch is %v steps, want %v", rows, got, want)
		}
	}
}

func TestUnlikeTimesGetALogAxis(t *testing.T) {
	for seconds, want := range map[float64]bool{4: false, 40: true} {
		picture := views[1].chart(&Env{Groups: []*Group{steady(100, 1), steady(100, seconds)}}, map[string]int{"": 0})
		if picture.LogX != want {
			t.Errorf("1 s beside %v s: LogX is %v", seconds, picture.LogX)
		}
		if err := picture.Save(t.TempDir() + "/time.png"); err != nil {
			t.Error(err)
		}
	}
}

func envOf(labels ...string) *Env {
	return &Env{Groups: seq.Map(labels, func(label string) *Group {
		g := steady(100, 1)
		g.Label = label
		return g
	})}
}

func TestManyGroupsKeepFewBandsAndLabels(t *testing.T) {
	for groups, want := range map[int]string{
		5:   "5 bands, 5 styles, 5 labels, the last 4 (n = 1)",
		9:   "1 bands, 9 styles, 9 labels, the last 8 (n = 1)",
		100: "1 bands, 10 styles, 11 labels, the last 90 more, further down the table",
	} {
		var names, labels []string
		for i := range groups {
			names = append(names, fmt.Sprint(i))
		}
		e := envOf(names...)
		lines, bands, styles := views[0].chart(e, (&CompareResult{Envs: []*Env{e}}).stylesOf(e)).Lines, 0, map[int]bool{}
		for _, line := range lines {
			bands += min(1, len(line.Low))
			if !line.Faint {
				styles[line.Style] = true
			}
			if line.Label != "" {
				labels = append(labels, line.Label)
			}
		}
		got := fmt.Sprintf("%d bands, %d styles, %d labels, the last %s", bands, len(styles), len(labels), labels[len(labels)-1])
		if got != want || len(lines) != groups || lines[0].Low == nil {
			t.Errorf("%d groups give %d lines: %s", groups, len(lines), got)
		}
	}
}

func TestALabelKeepsItsStyleAcrossEnvs(t *testing.T) {
	r := &CompareResult{Envs: []*Env{envOf("ppo", "dqn"), envOf("sac", "ppo")}}
	a, b := r.stylesOf(r.Envs[0]), r.stylesOf(r.Envs[1])
	if got := []int{a["dqn"], a["ppo"], b["ppo"], b["sac"]}; !slices.Equal(got, []int{0, 1, 1, 2}) {
		t.Errorf("got %v and %v", a, b)
	}
}

func TestChartsOfReturnShowTheTarget(t *testing.T) {
	e := &Env{Groups: []*Group{steady(100, 8)}, Measure: Measure{By: "seconds", Target: new(75.0)}}
	run := e.Groups[0].Runs[0]
	run.log.Evaluation.Returns = logs.Series{{Step: 2500, Seconds: 2, Value: 10, Episodes: 1}, {Step: 10_000, Seconds: 8, Value: 90, Episodes: 1}}
	run.log.Training.Successes, run.log.Evaluation.Successes = run.log.Training.Returns, run.log.Evaluation.Returns
	got := map[string]string{}
	for _, v := range views {
		for _, line := range v.chart(e, map[string]int{"": 0}).Lines {
			if line.Guide {
				got[v.suffix] = fmt.Sprintf("%s: %.0f at %.0f", line.Label, line.Y, line.X)
			}
		}
	}
	want := map[string]string{
		"steps": "Target, 75: [75 75] at [150 9950]", "time": "Target, 75: [75 75] at [0 8]",
		"evaluation": "Target, 75: [75 75] at [2500 10000]", "evaluation_time": "Target, 75: [75 75] at [2 8]",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
