package sweep_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/cli/internal/tune"
	"github.com/gymbridge/gymbridge/internal/runs/runfolder"
)

// These tests are of a pool, by way of the command that uses one.

func (c *call) study() (report tune.Report) {
	c.t.Helper()
	check(c.t, json.Unmarshal(c.stdout.Bytes(), &report))
	return report
}

func TestAKilledStudyEndsAsAnUnbrokenOne(t *testing.T) {
	dir := t.TempDir()
	const args = "tune ppo Pendulum-v1 --trials 12 --steps 640 --eval-every 320 --jobs 1 --finalists 0 --json " +
		"--search-only --search learning_rate=log(1e-4,1e-1) --set n_epochs=2" + tiny
	whole := command(t, dir, args+"--out whole").ends(0).study()
	pruned := slices.IndexFunc(whole.Trials, func(trial *tune.Trial) bool { return trial.Status == tune.Pruned })
	if pruned < 0 || whole.Trials[pruned].Steps != 320 {
		t.Fatalf("no trial was pruned half way: %s", read(t, dir, "whole", "trials.csv"))
	}

	c := command(t, dir, args+"--out broken").start()
	await(t, 3, dir, "broken", "trials", "*", runfolder.Checkpoint)
	command(t, dir, args+"--out broken").ends(2, "another sweep or study is writing")
	check(t, c.Process.Kill())
	_ = c.Wait()
	command(t, dir, args+"--out broken --trials 11").ends(0)
	command(t, dir, args+"--out broken").ends(0, "Going on after the 11 trials")
	for _, name := range []string{"study.json", "best.yaml"} {
		if got, want := read(t, dir, "broken", name), read(t, dir, "whole", name); got != want {
			t.Errorf("%s has\n%s\nwant\n%s", name, got, want)
		}
	}
	samePolicies(t, 12, filepath.Join(dir, "broken", "trials"), filepath.Join(dir, "whole", "trials"))

	// The pause at the rung has cost the best trial nothing.
	command(t, dir, "train --config whole/best.yaml --seed 1 --out straight").ends(0)
	if read(t, dir, "straight", runfolder.Policy) != read(t, dir, "whole", "trials", whole.Best.Label+"-seed1", runfolder.Policy) {
		t.Error("best.yaml trains another policy than its trial's")
	}
}

func TestATrialAveragesItsSeedsAndAFailedOneIsTriedAgain(t *testing.T) {
	dir := t.TempDir()
	const args = "tune chatty Own-v0 --trials 2 --seeds 1,2 --steps 64 --jobs 4 --no-prune --finalists 0 --out s --json" + tiny
	own := func(args string) *call {
		c := command(t, dir, args)
		c.Env = append(c.Env, ownVariable+"=1")
		return c
	}
	report := func(c *call) tune.Report {
		_, _ = c.stdout.ReadString('\n') // the program's banner
		return c.study()
	}
	own(args).ends(2, "nothing to search for chatty")

	obstacle := filepath.Join(dir, "s", "trials", "trial-2-seed2")
	check(t, os.MkdirAll(filepath.Dir(obstacle), 0o777))
	check(t, os.WriteFile(obstacle, nil, 0o666))
	const search = "--search gamma=uniform(0.5,0.9)"
	if first := report(own(args+search).ends(1, "1 of 2 trials failed")); first.Trials[1].Status != tune.Failed || first.Best.Label != "trial-1" {
		t.Errorf("got %+v", first)
	}
	check(t, os.Remove(obstacle))
	trial, sum := report(own(args + search).ends(0)).Trials[1], 0.0
	for _, seed := range []string{"1", "2"} {
		var result struct {
			Mean float64 `json:"eval_return_mean"`
		}
		check(t, json.Unmarshal([]byte(read(t, dir, "s", "trials", "trial-2-seed"+seed, runfolder.Result)), &result))
		sum += result.Mean
	}
	if config := read(t, obstacle, runfolder.Config); *trial.Score != sum/2 || !strings.Contains(config, "gamma: "+trial.Settings["gamma"]+"\n") {
		t.Errorf("%+v has runs that sum to %v, with\n%s", trial, sum, config)
	}
}
