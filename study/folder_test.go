//go:build unix

package study_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestASweepRunsWhereItCannotLock(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	dir := t.TempDir()
	const args = "sweep --json --out . --algos ppo --env-ids CartPole-v1 --steps 64" + tiny
	command(t, dir, args+"--seeds 1").ends(0)
	for _, name := range []string{".sweep.lock", ".jobs.lock"} {
		lock := filepath.Join(dir, name)
		info, err := os.Stat(lock)
		check(t, err)
		if info.Mode()&0o044 != 0o044 {
			t.Errorf("a teammate cannot take %s, whose mode is %v", name, info.Mode())
		}
		check(t, os.Remove(lock))
		check(t, os.Symlink(name, lock)) // a loop, which not even root can open
	}
	command(t, dir, args+"--seeds 1-2").ends(0, "warning: cannot lock").reports(skipped, finished)
}
