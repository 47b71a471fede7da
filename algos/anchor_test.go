package algos_test

import (
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
)

func TestALearnerThatIgnoresAnchorCoefWarnsOnce(t *testing.T) {
	s := dqn.Default().OffPolicySettings
	s.AnchorCoef = 1
	l, err := newQLearner(native(t, "CartPole-v1"), s, algos.Options{Steps: 100})
	algotest.Must(t, err)
	defer l.Close()
	if got := algotest.Train(t, l, 100).Warnings; len(got) != 1 || !strings.Contains(got[0], "anchor_coef does nothing") {
		t.Errorf("the warnings are %q", got)
	}
	if got := algotest.Train(t, newSmall(t, "td3", native(t, "Pendulum-v1"), 10, "anchor_coef=1"), 10).Warnings; len(got) > 0 {
		t.Errorf("TD3 warns %q", got)
	}
}
