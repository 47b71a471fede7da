package study_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
	"github.com/gymbridge/gymbridge/study"
)

const (
	finished, skipped  = study.Finished, study.Skipped
	unfinished, failed = study.Unfinished, study.Failed
)

func TestSweepSkipsExtendsAndKeeps(t *testing.T) {
	dir := t.TempDir()
	const base = "sweep --json --out s --algos ppo --env-ids CartPole-v1" + tiny
	first := command(t, dir, base+"--seeds 1 --steps 256").ends(0, "[1/1] ppo-CartPole-v1-seed1: evaluation return").reports(finished)[0]
	command(t, dir, "train ppo CartPole-v1 --seed 1 --steps 256 --out alone/ppo-CartPole-v1-seed1"+tiny).ends(0)
	samePolicies(t, 1, filepath.Join(dir, "s"), filepath.Join(dir, "alone"))

	log := read(t, dir, first.Log)
	command(t, dir, base+"--seeds 1-2 --steps 256 --threads 1").ends(0, "Skipping 1 run").reports(skipped, finished)
	for flags, cause := range map[string]string{
		"--steps 256 --set gamma=0.5":   ", not 0.5; ask for the same",
		"--steps 512 --set gamma=0.5":   ", not 0.5; ask for the same",
		"--steps 128":                   "steps 256, not 128",
		"--steps 256 --eval-episodes 2": "eval_episodes 1, not 2",
	} {
		command(t, dir, base+"--seeds 1 "+flags).ends(1, cause, first.Dir).reports(failed)
	}
	if read(t, dir, first.Log) != log {
		t.Error("a finished run was started again")
	}
	samePolicies(t, 1, filepath.Join(dir, "s"), filepath.Join(dir, "alone"))

	if r := command(t, dir, base+"--seeds 1 --steps 512").ends(0).reports(finished)[0]; r.Result.Steps != 512 {
		t.Errorf("extended to %d steps", r.Result.Steps)
	}
	if !strings.Contains(read(t, dir, first.Log), "Resuming at step 256") {
		t.Error("the run was not extended from its end")
	}
	command(t, dir, base+"--seeds 1 --steps 512").ends(0).reports(skipped)
	command(t, dir, base+"--steps 512 --out "+first.Dir).ends(2, "the folder of one run")
}

func TestAnExtendedRunGetsALongerSchedule(t *testing.T) {
	dir := t.TempDir()
	const base = "sweep --json --algos ppo --env-ids CartPole-v1 --seeds 1 --set lr_schedule=linear" + tiny
	command(t, dir, base+"--steps 64").ends(0)
	c := command(t, dir, base+"--steps 256").ends(0)
	if log := read(t, dir, c.reports(finished)[0].Log); strings.Contains(c.stderr.String(), "rate is 0") || !strings.Contains(log, "over all 256 steps") {
		t.Errorf("the sweep said\n%s\nand its run\n%s", &c.stderr, log)
	}
}

func TestFailuresLeaveTheOthersToFinish(t *testing.T) {
	dir := t.TempDir()
	const args = "sweep --json --out s --algos sac,ppo --env-ids CartPole-v1 --seeds 1-2 --steps 64 --jobs 1" + tiny
	damaged := filepath.Join("s", "ppo-CartPole-v1-seed1")
	command(t, dir, "train ppo CartPole-v1 --set eval_seed=0 --seed 1 --steps 64 --out "+damaged+tiny).ends(0)
	check(t, os.Remove(filepath.Join(dir, damaged, store.ResultFile)))
	check(t, os.Truncate(filepath.Join(dir, damaged, store.CheckpointFile), 100))
	runs := command(t, dir, args).
		ends(1, "3 of 4 runs failed", "sac does not fit CartPole-v1", store.CheckpointFile, "see "+filepath.Join(damaged, "train.log")).
		reports(failed, failed, failed, finished)
	if !strings.Contains(read(t, dir, runs[1].Log), runs[1].Error) {
		t.Errorf("the log lacks %q", runs[1].Error)
	}
}

func TestAUsersEnvThatBreaks(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	args := "sweep --json --algos ppo --env-ids corridor.py:Corridor,./corridor.py:Corridor --seeds 1 --steps 64 --grid env_args.breaks=True,false,False" +
		tiny + oneProcess + "--python " + testenv.Python(t)
	command(t, dir, args).ends(1, "the floor gave way").reports(failed, finished)
	command(t, dir, args+" --json").ends(1).reports(failed, skipped)
}

func TestMissingRayGivesTheInstallCommand(t *testing.T) {
	dir := t.TempDir()
	const args = "sweep --algos ppo --env-ids CartPole-v1 --ray auto --python "
	command(t, dir, args+"no-such-python").ends(2, "--ray cannot run Python")

	// This stands first on the path, so no Ray that is installed can start.
	check(t, os.WriteFile(filepath.Join(dir, "ray.py"), []byte(`raise ImportError("No module named 'ray'")`), 0o666))
	c := command(t, dir, args+testenv.Python(t))
	c.Env = append(c.Environ(), "PYTHONPATH="+dir)
	c.ends(2, `-m pip install "ray[client]"`)
}
