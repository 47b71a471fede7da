package study_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/study"
)

// A sweep writes its runs' configs before they open their envs, so it must find out for itself that those are games.
func TestASweepGivesAGameTheSettingsOfASingleRun(t *testing.T) {
	const game = "pettingzoo.classic.tictactoe_v3:env"
	changes := []string{"steps=1", "n_steps=2", "eval_episodes=0"}
	sweep := study.SweepConfig{Algos: []string{"ppo"}, Envs: []string{game}, Seeds: []uint64{0}, Options: study.Options{Out: t.TempDir(), Changes: changes}}
	if _, err := study.Sweep(t.Context(), sweep); err != nil {
		t.Fatal(err)
	}
	swept, err := study.Sweep(t.Context(), sweep) // It must recognise the finished run.
	if err != nil {
		t.Fatal(err)
	}
	config, err := experiment.NewConfig("ppo", game, changes...)
	if err != nil {
		t.Fatal(err)
	}
	single, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	if run := swept.Runs[0]; !run.Result.SelfPlay || run.Result.Steps != single.Steps || !strings.Contains(filepath.Base(run.Dir), "tictactoe") {
		t.Errorf("%s gave %+v, and a single run %+v", run.Dir, run.Result, single)
	}
}
