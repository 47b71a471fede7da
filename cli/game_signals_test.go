//go:build unix

package cli_test

import (
	"math/rand/v2"
	"reflect"
	"syscall"
	"testing"
	"time"
)

func TestKilledGamesEndAsUnbrokenOnes(t *testing.T) {
	const (
		common   = " --preset reference --envs 4 --set net_arch=8 --set normalize_obs=true --set log_every=100 --checkpoint-every 700 --eval-every 3000 --eval-episodes 4 --out run"
		onPolicy = " --steps 12000 --set n_steps=16 --set n_epochs=1"
		replay   = " --steps 6000 --set batch_size=8 --set learning_starts=100 --set buffer_size=1000"
	)
	for _, run := range []string{
		"train ppo mpe2.simple_speaker_listener_v4:parallel_env" + onPolicy,
		"train ppo pettingzoo.classic.connect_four_v3:env --set pool_size=3" + onPolicy,
		"train dqn pettingzoo.classic.tictactoe_v3:env --set policies=separate" + replay,
	} {
		unbroken := t.TempDir()
		if status, log := signalAfter(t, unbroken, run+common, 0, 1e9, 0); status != 0 {
			t.Fatal(log)
		}
		wantFiles, wantRows := outcome(t, unbroken)
		dir, rng, kills := t.TempDir(), rand.New(rand.NewPCG(1, 2)), 0
		for command := run + common; ; command, kills = "resume run", kills+1 {
			status, log := signalAfter(t, dir, command, syscall.SIGKILL, 5+rng.IntN(20), time.Duration(rng.IntN(1000))*time.Microsecond)
			if status == 0 {
				break
			} else if status != -1 {
				t.Fatalf("%s gave the status %d and the log\n%s", command, status, log)
			}
		}
		if files, rows := outcome(t, dir); kills == 0 || !reflect.DeepEqual(files, wantFiles) || !reflect.DeepEqual(rows, wantRows) {
			t.Errorf("after %d kills, %s differs from the unbroken run", kills, run)
		}
	}
}
