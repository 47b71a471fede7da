package study_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/internal/store"
	"github.com/gymbridge/gymbridge/study"
)

func (c *call) study() (report study.TuneResult) {
	c.t.Helper()
	check(c.t, json.Unmarshal(c.stdout.Bytes(), &report))
	return report
}

func TestAKilledStudyEndsAsAnUnbrokenOne(t *testing.T) {
	dir := t.TempDir()
	const args = "tune ppo Pendulum-v1 --trials 12 --steps 640 --eval-every 320 --jobs 1 --finalists 0 --json " +
		"--search-only --search learning_rate=log(1e-4,1e-1) --set n_epochs=2" + tiny
	whole := command(t, dir, args+"--out whole").ends(0).study()
	pruned := slices.IndexFunc(whole.Trials, func(trial *study.Trial) bool { return trial.Status == study.Pruned })
	if pruned < 0 || whole.Trials[pruned].Steps != 320 {
		t.Fatalf("no trial was pruned half way: %s", read(t, dir, "whole", "trials.csv"))
	}

	c := command(t, dir, args+"--out broken").start()
	await(t, 3, dir, "broken", "trials", "*", store.CheckpointFile)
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
	if read(t, dir, "straight", store.PolicyFile) != read(t, dir, "whole", "trials", whole.Best.Label+"-seed1", store.PolicyFile) {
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
	report := func(c *call) study.TuneResult {
		_, _ = c.stdout.ReadString('\n') // the program's banner
		return c.study()
	}
	own(args).ends(2, "nothing to search for chatty")

	obstacle := filepath.Join(dir, "s", "trials", "trial-2-seed2")
	check(t, os.MkdirAll(filepath.Dir(obstacle), 0o777))
	check(t, os.WriteFile(obstacle, nil, 0o666))
	const search = "--search gamma=uniform(0.5,0.9)"
	if first := report(own(args+search).ends(1, "1 of 2 trials failed")); first.Trials[1].Status != study.Failed || first.Best.Label != "trial-1" {
		t.Errorf("got %+v", first)
	}
	check(t, os.Remove(obstacle))
	trial, sum := report(own(args + search).ends(0)).Trials[1], 0.0
	for _, seed := range []string{"1", "2"} {
		var result struct {
			Mean float64 `json:"eval_return_mean"`
		}
		check(t, json.Unmarshal([]byte(read(t, dir, "s", "trials", "trial-2-seed"+seed, store.ResultFile)), &result))
		sum += result.Mean
	}
	if config := read(t, obstacle, store.ConfigFile); *trial.Score != sum/2 || !strings.Contains(config, "gamma: "+trial.Settings["gamma"]+"\n") {
		t.Errorf("%+v has runs that sum to %v, with\n%s", trial, sum, config)
	}
}

func TestAStudyWhoseTrialsCannotDifferIsRefused(t *testing.T) {
	dir := t.TempDir()
	for args, want := range map[string]string{
		"sac Pendulum-v1 --steps 50":                                            "no trial would update its policy: learning_starts",
		"dqn CartPole-v1 --steps 500 --search learning_starts=int(2000,3000)":   "no trial would update",
		"ppo CartPole-v1 --search log_std_init=uniform(-2,0)":                   "log_std_init would have no effect, since the env has no Box action",
		"ppo CartPole-v1 --search lstm_hidden_size=8,16":                        "recurrent is none",
		"dqn CartPole-v1 --search prioritized_replay_beta=uniform(0,1)":         "prioritized_replay is false",
		"sac Pendulum-v1 --search n_sampled_goal=2,4":                           "the env has no goals",
		"sac Pendulum-v1 --steps 5000 --search buffer_size=1e5,1e6":             "holds all the steps",
		"crossq Pendulum-v1 --set net_arch=8 --search-only --search tau=0.1,.2": "no other settings than the start",
	} {
		command(t, dir, "tune --out s "+args).ends(2, want)
	}
	if _, err := os.Stat(filepath.Join(dir, "s")); err == nil {
		t.Error("a refused study wrote its folder")
	}
	const short = "--steps 64 --trials 2 --finalists 0" + tiny
	command(t, dir, "tune ppo CartPole-v1 --search-only --search lstm_hidden_size=4,8 --search recurrent=none,gru --out both "+short).ends(0)
	command(t, dir, "tune ppo CartPole-v1 --set lr_schedule=constant --set clip_schedule=constant --set exploration_bonus=true --search-only --search schedule_steps=16,1000 --set envs=1 --set n_steps=16 --out bonus --steps 64 --trials 2 --finalists 0 --eval-episodes 1").ends(0)
	command(t, dir, "tune vpg CartPole-v1 --set baseline=linear --search n_steps=keep --out own "+short).ends(0, "vf_learning_rate is not searched")
	command(t, dir, "tune ppo Logged-v0 --search-only --search env_args.size=1,2 --out ignored "+short).ends(2, "trained the same policy")
}

func TestAFullDiskStopsAStudy(t *testing.T) {
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("there is no shell to limit the size of files")
	}
	dir := t.TempDir()
	const args = "tune ppo CartPole-v1 --steps 64 --envs 1 --set n_steps=32 --eval-episodes 1 --search n_steps=keep --trials 2 --jobs 1 --finalists 0 --out s --json"
	c := command(t, dir, args)
	c.Path, c.Args = shell, append([]string{"sh", "-c", `ulimit -f 32 && exec "$0" "$@"`}, c.Args...)
	trials := c.ends(1, "file too large", "the same command again").study().Trials
	if strings.Contains(c.stderr.String(), " resume ") || len(trials) != 1 || trials[0].Status != study.Unfinished {
		t.Errorf("got %s\n%s", &c.stdout, &c.stderr)
	}
	command(t, dir, args).ends(0)
}
