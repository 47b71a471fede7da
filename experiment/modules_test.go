package experiment_test

import (
	"strings"
	"testing"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// py/tests/full/test_networks.py has the tests that need PyTorch.

func TestModuleSettingsThatCannotWorkAreRefused(t *testing.T) {
	for change, want := range map[string]string{
		"network=nets.py":         "as file.py:name",
		"aux_loss=nets:":          "as file.py:name",
		"network_head=false":      "give that, or leave them out",
		"network_args={width: 3}": "give that, or leave them out",
		"aux_coef=2":              "aux_coef weighs aux_loss",
	} {
		_, err := experiment.NewConfig("ppo", "CartPole-v1", change)
		expectError(t, err, true, want)
	}
	config := tinyConfig(t, "ppo", "network=nets:f", "network_args.weights=REDACTED") // as in the config of a card
	_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	expectError(t, err, true, "--set network_args.weights=VALUE")
}

func TestANetworkInGoMayReadNetArch(t *testing.T) {
	var log strings.Builder
	network := nn.Architecture{Hidden: []int{8}, Activation: "tanh"}.Build
	must(experiment.Train(t.Context(), tinyConfig(t, "ppo", "net_arch=[8]"), experiment.Options{Dir: t.TempDir(), Network: network, Log: &log}))(t)
	if !strings.Contains(log.String(), "warning: Options.Network replaces") {
		t.Errorf("the log has no warning:\n%s", &log)
	}
}

func TestTracingNeedsAPythonWithPyTorch(t *testing.T) {
	for python, want := range map[string]string{"no-python": "cannot start Python", testenv.Python(t): "pip install torch"} {
		config := tinyConfig(t, "ppo", "network=nets:f", "python="+python)
		_, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
		expectError(t, err, true, want)
	}
}
