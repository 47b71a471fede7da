package disguise

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment"
	"github.com/gymbridge/gymbridge/internal/testing/testenv"
)

// mostRegret is the largest with which a policy counts as the best one.
const mostRegret = 0.2

// A learner has its tuned preset, with small networks and batches, and the steps that a plain task takes.
type learner struct {
	name                 string
	discrete, continuous bool
	steps                int
	changes              []string
}

var smallBatches = []string{"batch_size=64", "learning_starts=1000"}

var learners = []learner{
	{"reinforce", true, true, 120_000, nil},
	{"vpg", true, true, 500_000, nil},
	{"trpo", true, true, 100_000, nil},
	{"ppo", true, true, 100_000, nil},
	{"dqn", true, false, 30_000, nil},
	{"c51", true, false, 30_000, []string{"n_atoms=51"}},
	{"sac", false, true, 15_000, smallBatches},
	{"td3", false, true, 15_000, nil}, // It explores so little that it needs its preset's long random start.
	{"tqc", false, true, 15_000, append([]string{"n_quantiles=13", "top_quantiles_to_drop_per_net=1"}, smallBatches...)},
	{"crossq", false, true, 15_000, append([]string{"critic_width=1"}, smallBatches...)},
	{"td7", false, true, 30_000, append([]string{"embedding_size=16"}, smallBatches...)},
	{"xqc", false, true, 30_000, smallBatches},
}

// solve trains a learner on the task of a seed, and returns the task and the policy's regret.
func (l learner) solve(t *testing.T, seed uint64) (task, float64, error) {
	task := newTask(seed, !l.discrete || l.continuous && seed%2 == 1)
	id, steps := fmt.Sprintf("Disguised%s%d-v0", l.name, seed), l.steps
	envs.Register(id, func(envs.Args) (envs.Env, error) { return &env{task: task}, nil })
	if task.risky || task.rare {
		steps *= 4
	}
	changes := []string{fmt.Sprint("steps=", steps), fmt.Sprint("seed=", seed), "net_arch=32,32", "threads=1", "eval_episodes=0", "checkpoint_every=0"}
	config, err := experiment.NewConfig(l.name, id, slices.Concat(changes, l.changes)...)
	if err != nil {
		t.Fatal(err)
	}
	result, err := experiment.Train(t.Context(), config, experiment.Options{Dir: t.TempDir()})
	if err != nil {
		return task, 0, err
	}
	policy, err := agent.Load(filepath.Join(result.Run, "policy.safetensors"))
	if err != nil {
		t.Fatal(err)
	}
	regret, err := task.regret(policy)
	return task, regret, err
}

// TestDisguises gives each learner two tasks of its own. Some tasks are too noisy for
// some learners in these few steps, so a few may fail; `make soak` gives each learner's rate.
func TestDisguises(t *testing.T) {
	testenv.Long(t)
	const each, mostFailures = 2, 3
	var failures atomic.Int32
	t.Cleanup(func() {
		if n := failures.Load(); n > mostFailures {
			t.Errorf("%d of %d tasks failed", n, each*len(learners))
		}
	})
	for i, l := range learners {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			for seed := uint64(each * i); seed < uint64(each*(i+1)); seed++ {
				task, regret, err := l.solve(t, seed)
				if err != nil {
					t.Errorf("task %d (%v): %v", seed, task, err)
				} else if regret > mostRegret {
					t.Logf("task %d (%v): regret %.2f", seed, task, regret)
					failures.Add(1)
				}
			}
		})
	}
}
