package study

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/study/internal/seq"
)

// saveSuccess writes a run that succeeds in 0.5 of its last 100 training episodes.
func saveSuccess(t *testing.T, seed int, evaluated float64) {
	dir := fmt.Sprint("sac/", seed)
	save(t, dir+"/config.yaml", fmt.Sprintf("algo: sac\nenv: CartPole-v1\nseed: %d\n", seed))
	save(t, dir+"/metrics.csv", "step,time/train_seconds,charts/episodes,charts/episodic_return,charts/success_rate,eval/success_rate\n"+
		"1000,1,50,1,0,\n2000,2,75,2,0.4,0.1\n3000,3,,,,\n4000,4,25,3,0.8,0.2\n")
	save(t, dir+"/result.json", fmt.Sprintf(`{"steps": 4000, "eval_return_mean": 3, "eval_success_rate": %v}`, evaluated))
}

// written returns the JSON, the names of the files, and the text of those that are no charts.
func written(t *testing.T) string {
	report := must(Compare(t.Context(), CompareConfig{Dirs: []string{"."}, Out: t.TempDir()}))
	report.Files, report.Notes = seq.Map(report.Files, func(path string) string {
		if filepath.Ext(path) == ".csv" || filepath.Ext(path) == ".md" {
			return string(must(os.ReadFile(path)))
		}
		return filepath.Base(path)
	}), nil
	return string(must(json.Marshal(report)))
}

func TestTheRateIsShownOnlyWhereRunsHaveOne(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSeeds(t, "ppo", 2)
	if text := written(t); strings.Contains(text, "success") {
		t.Errorf("runs without a success rate give %s", text)
	}
	saveSuccess(t, 1, 0.7)
	saveSuccess(t, 2, 0.9)
	expect(t, "success rate", "3.0) 0.80 ± 0.14", "ppo 1 4000 3.0 3.0 -")
	text := written(t)
	for _, want := range []string{
		`"success_rate":0.8,"success_rate_std":0.1414`, `"success_rate":0.7,`, "CartPole-v1-success.png", "CartPole-v1-evaluation_success.pdf",
		`iqm_high,success_rate,success_rate_std\n`, `,3,0.8,0.1414213562\n`, `,3,,\n`, `never_learned,success_rate\n`, `false,0.9\n`, "| 0.80 ± 0.14 |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %s in %s", want, text)
		}
	}
}

func TestMonitorsBringSuccessInTraining(t *testing.T) {
	t.Chdir(t.TempDir())
	saveSuccess(t, 1, 0.7)
	const header = monitorStart + "\nr,l,t,is_success\n"
	save(t, "her/0/0.monitor.csv", header+"1,5,1,True\n1,5,3,0.0\n1,5,5,unknown\n")
	save(t, "her/0/1.monitor.csv", header+"1,5,2,[ True]\n1,5,4,1.0\n1,5,6,\n")
	save(t, "her/1/monitor.csv", cleanMonitor)
	e := expect(t, "training return", " 0.75 ", " 0.50 ", "Only 1 of the 2 runs of SB3 her have a success rate").Envs[0]
	if got := fmt.Sprint(e.Groups[0].Runs[0].log.Training.Successes); got != "[{5 1 1 1} {10 2 1 1} {15 3 0 1} {20 4 1 1}]" {
		t.Errorf("the monitors' successes are %s", got)
	}
}
