package algos_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/experiment"
)

func TestRestoreReadsARunsCheckpoint(t *testing.T) {
	config, err := experiment.NewConfig("dqn", "CartPole-v1", "steps=300", "envs=1", "net_arch=[8]", "learning_starts=100")
	algotest.Must(t, err)
	result, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	algotest.Must(t, err)
	file, err := os.ReadFile(filepath.Join(filepath.Dir(result.PolicyPath()), "checkpoint.safetensors"))
	algotest.Must(t, err)

	l, err := dqn.New(native(t, "CartPole-v1"), *config.Learner.(*dqn.Config), algos.Options{Steps: 600, Seed: 9, Threads: 1})
	algotest.Must(t, err)
	defer l.Close()
	algotest.Must(t, algos.Restore(bytes.NewReader(file), l))
	policy, err := agent.Load(result.PolicyPath())
	algotest.Must(t, err)
	want, err := policy.MarshalBinary()
	if algotest.Must(t, err); l.Steps() != result.Steps || !bytes.Equal(policyBytes(t, l), want) {
		t.Errorf("the restored learner is at step %d, want %d, or has another policy than the run", l.Steps(), result.Steps)
	}
	l.Restart()
	algotest.Train(t, l, 600)
}
