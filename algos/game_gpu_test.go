//go:build gpu

package algos_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/algos"
)

func TestGPULearnsAGameAsTheCPUDoes(t *testing.T) {
	for name, changes := range map[string]string{"ppo": "recurrent=gru lstm_hidden_size=5 batch_size=8 refresh_states=true", "dqn": ""} {
		t.Run(name, func(t *testing.T) {
			settings, steps := brief(name, changes)
			train := func(device string) algos.Learner {
				l := newGame(t, nativeGames(t, "pettingzoo.classic.tictactoe_v3:env", 2), 3*steps, func(opts algos.Options) (algos.Learner, error) {
					opts.Device = device
					return makers[name](nil, settings, opts)
				}, "policies=separate", "pool_size=2")
				playUntil(t, l, 3*steps)
				return l
			}
			got := train("gpu")
			if status := algos.StatusOf(got); status.GPU == "" || status.GPUErr != nil {
				t.Errorf("the status is %+v", status)
			}
			checkAlike(t, got, train("cpu"))
		})
	}
}
