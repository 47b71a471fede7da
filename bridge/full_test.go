//go:build full

package bridge_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/bridge"
)

func TestFullSimulators(t *testing.T) {
	t.Chdir(t.TempDir()) // MuJoCo may write a log
	for _, id := range []string{
		"Ant-v5", "HalfCheetah-v5", "Hopper-v5", "Humanoid-v5", "HumanoidStandup-v5", "InvertedDoublePendulum-v5",
		"InvertedPendulum-v5", "Pusher-v5", "Reacher-v5", "Swimmer-v5", "Walker2d-v5", "LunarLander-v3", "BipedalWalker-v3",
	} {
		t.Run(id, func(t *testing.T) {
			must(t, run(t.Context(), open(t, bridge.Options{Env: id}), 200))
		})
	}
}
