package algos_test

import (
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/c51"
	"github.com/gymbridge/gymbridge/algos/crossq"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/internal/algotest"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/algos/td3"
	"github.com/gymbridge/gymbridge/algos/td7"
	"github.com/gymbridge/gymbridge/algos/tqc"
	"github.com/gymbridge/gymbridge/algos/trpo"
	"github.com/gymbridge/gymbridge/algos/vpg"
	"github.com/gymbridge/gymbridge/algos/xqc"
	"github.com/gymbridge/gymbridge/envs"
	_ "github.com/gymbridge/gymbridge/envs/classic"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	onPolicy   = []string{"reinforce", "vpg", "trpo", "ppo"}
	qLearners  = []string{"dqn", "c51"}
	twins      = []string{"sac", "td3", "tqc", "crossq", "td7", "xqc"}
	offPolicy  = slices.Concat(qLearners, twins)
	discrete   = slices.Concat(onPolicy, qLearners)
	continuous = slices.Concat(onPolicy, twins)
	all        = slices.Concat(onPolicy, offPolicy)
)

var makers = map[string]algotest.Maker{
	"reinforce": algotest.MakerOf(vpg.DefaultReinforce, vpg.NewReinforce),
	"vpg":       algotest.MakerOf(vpg.Default, vpg.New),
	"trpo":      algotest.MakerOf(trpo.Default, trpo.New),
	"ppo":       algotest.MakerOf(ppo.Default, ppo.New),
	"dqn":       algotest.MakerOf(dqn.Default, dqn.New),
	"c51":       algotest.MakerOf(c51.Default, c51.New),
	"sac":       algotest.MakerOf(sac.Default, sac.New),
	"td3":       algotest.MakerOf(td3.Default, td3.New),
	"tqc":       algotest.MakerOf(tqc.Default, tqc.New),
	"crossq":    algotest.MakerOf(crossq.Default, crossq.New),
	"td7":       algotest.MakerOf(td7.Default, td7.New),
	"xqc":       algotest.MakerOf(xqc.Default, xqc.New),
}

// small holds the settings with which each learner masters a Task in a few thousand steps.
var small = map[string]string{
	"reinforce": "learning_rate=0.002",
	"vpg":       "learning_rate=0.03 vf_learning_rate=0.01 n_steps=32 n_critic_updates=10",
	"trpo":      "learning_rate=0.01 target_kl=0.03 n_steps=32 n_critic_updates=5 batch_size=32",
	"ppo":       "learning_rate=0.01 n_steps=32 n_epochs=4 batch_size=32",
	"dqn":       smallReplay + "target_update_interval=40",
	"c51":       smallReplay + "target_update_interval=40 n_atoms=21 v_min=-5 v_max=5",
	"sac":       smallReplay + "tau=0.1 ent_coef_init=0.1",
	"td3":       smallReplay + "tau=0.1 exploration_noise=0.3",
	"tqc":       smallReplay + "tau=0.1 ent_coef_init=0.1 n_quantiles=5 top_quantiles_to_drop_per_net=1",
	"crossq":    smallReplay + "ent_coef_init=0.1 critic_width=1 renorm_warmup_steps=100",
	"td7":       smallReplay + "exploration_noise=0.3 embedding_size=8 target_update_interval=10",
	"xqc":       smallReplay + "tau=0.1 gradient_steps=1 n_atoms=21 policy_delay=2 layer_norm=true exploration_repeat=4",
}

const smallReplay = "learning_rate=0.01 learning_starts=100 train_freq=2 batch_size=32 buffer_size=1000 "

// newSmall returns a learner with the small settings and then the given changes.
func newSmall(t testing.TB, name string, env envs.Vector, steps int, changes string) algos.Learner {
	t.Helper()
	return makers[name].New(t, env, smallSettings(name, changes), algos.Options{Steps: steps, Seed: 1, Threads: 1})
}

func smallSettings(name, changes string) string {
	if name == "crossq" { // it has no targets, and refuses another tau
		changes += " tau=1"
	}
	return "net_arch=[16,16] gamma=0.5 lr_schedule=linear " + small[name] + " " + changes
}

func forEach(t *testing.T, names []string, test func(t *testing.T, name string)) {
	t.Helper()
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}

// usualAction returns an action space that the learner takes.
func usualAction(name string) envs.Space {
	if slices.Contains(twins, name) {
		return envs.Box([]float64{-1}, []float64{1})
	}
	return envs.Discrete(3)
}

func native(t testing.TB, id string) envs.Vector {
	t.Helper()
	env, err := envs.MakeVector(id, nil, 1)
	algotest.Must(t, err)
	return env
}
