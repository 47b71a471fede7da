package experiment_test

import (
	"testing"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos/xqc"
	"github.com/gymbridge/gymbridge/experiment"
)

func TestAGoNetworkReplacesThePresetsLayersButRefusesTheUsers(t *testing.T) {
	network := nn.Define(func(l *nn.Layers, x ad.Value, outputs int) ad.Value {
		return l.Dense(ad.ReLU(l.LayerNorm(l.UnitDense(x, 8))), outputs)
	})
	config := must(experiment.AutoConfig(t.Context(), "Pendulum-v1", "steps=100", "batch_size=8", "threads=1", "eval_episodes=0"))(t)
	result := must(experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir(), Network: network}))(t)
	if !config.Learner.(*xqc.Config).LayerNorm {
		t.Error("Train has changed the caller's config")
	}
	must(experiment.Resume(t.Context(), experiment.Options{Dir: result.Run}, "steps=120"))(t)

	_, err := experiment.Train(t.Context(), short(t, "xqc Pendulum-v1 net_arch.qf=5"), experiment.Options{Dir: t.TempDir(), Network: network})
	expectError(t, err, true, "net_arch.qf sizes the built-in network")
}
