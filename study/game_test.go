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

// A run that has mastered its game by its first evaluation has a flat curve too.
func TestAFlatCurveInSelfPlayIsNoSignOfFailure(t *testing.T) {
	config, err := experiment.NewConfig("ppo", "pettingzoo.classic.tictactoe_v3:env", "steps=256", "envs=2", "n_steps=4", "eval_every=32", "log_every=1", "learning_rate=1e-12")
	if err != nil {
		t.Fatal(err)
	}
	run, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	compared, err := study.Compare(t.Context(), study.CompareConfig{Dirs: []string{run.Run}})
	if err != nil {
		t.Fatal(err)
	}
	if notes := strings.Join(compared.Envs[0].Notes, "\n"); strings.Contains(notes, "never learned") || !strings.Contains(notes, "against random play") {
		t.Errorf("the notes are\n%s", notes)
	}
}
