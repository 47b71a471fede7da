package experiment

import (
	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/c51"
	"github.com/gymbridge/gymbridge/algos/crossq"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/iql"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/algos/td3"
	"github.com/gymbridge/gymbridge/algos/td7"
	"github.com/gymbridge/gymbridge/algos/tqc"
	"github.com/gymbridge/gymbridge/algos/trpo"
	"github.com/gymbridge/gymbridge/algos/vpg"
	"github.com/gymbridge/gymbridge/algos/xqc"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/experiment/internal/bc"
	"github.com/gymbridge/gymbridge/internal/runs/catalog"
)

func init() {
	stochastic := []agent.Head{agent.Mixed, agent.Categorical, agent.Gaussian}
	builtIn("reinforce", "REINFORCE, an update per episode", vpg.DefaultReinforce, vpg.NewReinforce, vpg.ReinforceHooks, stochastic...)
	builtIn("vpg", "vanilla policy gradient with GAE", vpg.Default, vpg.New, vpg.Hooks, stochastic...)
	builtIn("trpo", "trust region policy optimisation", trpo.Default, trpo.New, trpo.Hooks, stochastic...)
	builtIn("ppo", "proximal policy optimisation", ppo.Default, ppo.New, ppo.Hooks, stochastic...)
	builtIn("dqn", "deep Q-learning", dqn.Default, dqn.New, dqn.Hooks, agent.QValues)
	builtIn("c51", "categorical distributional DQN", c51.Default, c51.New, c51.Hooks, agent.QAtoms)
	builtIn("sac", "soft actor-critic", sac.Default, sac.New, sac.Hooks, agent.Squashed)
	builtIn("td3", "twin delayed DDPG", td3.Default, td3.New, td3.Hooks, agent.Deterministic)
	builtIn("tqc", "SAC with truncated quantile critics", tqc.Default, tqc.New, tqc.Hooks, agent.Squashed)
	builtIn("crossq", "SAC with batch renorm and no targets", crossq.Default, crossq.New, crossq.Hooks, agent.Squashed)
	builtIn("td7", "TD3 with learned embeddings", td7.Default, td7.New, td7.Hooks, agent.Deterministic)
	builtIn("xqc", "SAC with normalized, categorical critics", xqc.Default, xqc.New, xqc.Hooks, agent.Squashed)
	builtIn("iql", "implicit Q-learning, from logs alone", iql.Default, iql.New, iql.Hooks, stochastic...)

	builtIn("bc", "behavioural cloning", bc.Default, bc.New, bc.Hooks, stochastic...)
	last := len(catalog.All) - 1
	catalog.Cloning, catalog.All = catalog.All[last], catalog.All[:last]
}

// builtIn registers a learner with its file in internal/runs/catalog/presets. A test
// makes the checks of [Register], which would slow the start of every command.
func builtIn[C any](name, summary string, defaults func() C, build func(envs.Vector, C, algos.Options) (algos.Learner, error), hooks algos.Hooks[C], heads ...agent.Head) {
	presets, err := catalog.BuiltInPresets(name)
	if err != nil {
		panic(err) // This is a mistake in this module, which every test would meet.
	}
	entry := Algo[C]{Name: name, Summary: summary, Heads: heads, Default: defaults, New: build, Presets: presets, Hooks: hooks}.entry()
	entry.BuiltIn = true
	catalog.All = append(catalog.All, entry)
}
