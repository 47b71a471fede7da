//go:build unix

package study_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gymbridge/gymbridge/internal/store"
)

const endless = "sweep --json --out s --algos ppo --env-ids CartPole-v1 --seeds 1-3 --jobs 2 --steps 1e12 --checkpoint-every 0" + tiny

func TestCtrlCSavesEveryRun(t *testing.T) {
	for name, target := range map[string]int{"the sweep alone": 1, "its process group, as a terminal does": -1} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			c := command(t, dir, endless)
			c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			c.start()
			await(t, 2, dir, "s", "*", store.MetricsFile)
			command(t, dir, endless).ends(2, "another sweep or study is writing s")
			check(t, syscall.Kill(target*c.Process.Pid, syscall.SIGINT))
			for _, r := range c.ends(130, "the same command again").reports(unfinished, unfinished, unfinished)[:2] {
				read(t, dir, r.Dir, store.CheckpointFile)
			}
		})
	}
}

func TestJobsSaveAndEndWithAKilledSweep(t *testing.T) {
	dir := t.TempDir()
	c := command(t, dir, endless).start()
	await(t, 2, dir, "s", "*", store.MetricsFile)
	check(t, c.Process.Kill())
	c.ends(-1)
	// A sweep begins only once the jobs of the last have gone.
	command(t, dir, "sweep --out s --algos ppo --env-ids CartPole-v1 --seeds 9 --steps 64"+tiny).ends(0)
	for _, seed := range []string{"1", "2"} {
		if log := read(t, dir, "s", "ppo-CartPole-v1-seed"+seed, "train.log"); !strings.Contains(log, "The run is saved") {
			t.Errorf("seed %s did not save:\n%s", seed, log)
		}
	}
}

func TestAKilledSweepEndsAsAnUnbrokenOne(t *testing.T) {
	dir := t.TempDir()
	const args = "sweep --algos ppo,dqn --env-ids CartPole-v1 --seeds 1 --steps 6000 --checkpoint-every 500 --set learning_starts=100" + tiny
	command(t, dir, args+"--out whole --jobs 1").ends(0)
	for out, target := range map[string]int{"alone": 1, "group": -1} {
		c := command(t, dir, args+"--jobs 2 --out "+out)
		c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		c.start()
		await(t, 1, dir, out, "*", store.CheckpointFile)
		check(t, syscall.Kill(target*c.Process.Pid, syscall.SIGKILL))
		_ = c.Wait()
		command(t, dir, args+"--out "+out).ends(0)
		samePolicies(t, 2, filepath.Join(dir, out), filepath.Join(dir, "whole"))
	}
}
