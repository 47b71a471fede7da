//go:build full

package experiment_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
)

func TestFullLearnersMasterSetsAndActOnLargerOnes(t *testing.T) {
	for _, words := range setRuns {
		t.Run(words, func(t *testing.T) {
			pace := "steps=6000 learning_rate=3e-3 net_arch=[32,32] entity_net_arch=[32,32]"
			switch strings.Fields(words)[0] {
			case "vpg", "trpo", "reinforce":
				pace += " steps=20000"
			case "ppo":
			default:
				pace += " batch_size=32 train_freq=4"
			}
			config := short(t, words+" "+pace)
			dir, _ := trainOnSets(t, config)
			config.EnvArgs = envs.Args{"slots": 8}
			got := evaluate(t, config, filepath.Join(dir, "policy.safetensors"), experiment.EvalOptions{Episodes: 200}).Mean
			// Without a look at the prices, the best returns are 1.34 and -0.28.
			if least := map[bool]float64{true: 1.6, false: -0.18}[config.ActionOver != ""]; got < least {
				t.Errorf("the return on twice as many slots is %.2f", got)
			}
		})
	}
}
