// Package catalog lists the learners by name, with their presets.
package catalog

import (
	"fmt"
	"strings"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/c51"
	"github.com/gymbridge/gymbridge/algos/dqn"
	"github.com/gymbridge/gymbridge/algos/ppo"
	"github.com/gymbridge/gymbridge/algos/sac"
	"github.com/gymbridge/gymbridge/algos/td3"
	"github.com/gymbridge/gymbridge/algos/trpo"
	"github.com/gymbridge/gymbridge/algos/vpg"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/settings/suggest"
	"github.com/gymbridge/gymbridge/internal/settings/usage"
)

// Algo is one learner.
type Algo struct {
	Name, Summary string
	// Actions says in words which action spaces fit.
	Actions string
	// Default returns a pointer to a new config, and New takes one.
	Default func() any
	New     func(env envs.Vector, config any, opts algos.Options) (algos.Learner, error)

	heads []agent.Head
}

type actions struct {
	words string
	heads []agent.Head
}

var (
	anyAction = actions{"Discrete, MultiDiscrete, MultiBinary, Box", []agent.Head{agent.Mixed, agent.Categorical, agent.Gaussian}}
	discrete  = actions{"Discrete", []agent.Head{agent.QValues}}
	bounded   = actions{"bounded Box", []agent.Head{agent.Squashed}}
)

// All has every learner.
var All = []Algo{
	algo("reinforce", "REINFORCE, an update per episode", anyAction, vpg.DefaultReinforce, vpg.NewReinforce),
	algo("vpg", "vanilla policy gradient with GAE", anyAction, vpg.Default, vpg.New),
	algo("trpo", "trust region policy optimisation", anyAction, trpo.Default, trpo.New),
	algo("ppo", "proximal policy optimisation", anyAction, ppo.Default, ppo.New),
	algo("dqn", "deep Q-learning", discrete, dqn.Default, dqn.New),
	algo("c51", "categorical distributional DQN", discrete, c51.Default, c51.New),
	algo("sac", "soft actor-critic", bounded, sac.Default, sac.New),
	algo("td3", "twin delayed DDPG", bounded, td3.Default, td3.New),
}

func algo[C any](name, summary string, takes actions, defaults func() C, build func(envs.Vector, C, algos.Options) (algos.Learner, error)) Algo {
	return Algo{
		Name: name, Summary: summary, Actions: takes.words, heads: takes.heads,
		Default: func() any { return new(defaults()) },
		New: func(env envs.Vector, config any, opts algos.Options) (algos.Learner, error) {
			typed, ok := config.(*C)
			if !ok {
				return nil, fmt.Errorf("%s takes a %T, not a %T", name, typed, config)
			}
			return build(env, *typed, opts)
		},
	}
}

// Find returns the learner called name, in any case.
func Find(name string) (Algo, error) {
	var names []string
	for _, a := range All {
		if strings.EqualFold(a.Name, strings.TrimSpace(name)) {
			return a, nil
		}
		names = append(names, a.Name)
	}
	return Algo{}, usage.Errorf("unknown learner %q; the nearest is %s, and there are: %s", name, suggest.Nearest(name, names), strings.Join(names, ", "))
}

// Fits reports why the learner cannot act in a space.
func (a Algo) Fits(action envs.Space) (err error) {
	for _, head := range a.heads {
		if err = head.Fits(action); err == nil {
			break
		}
	}
	return err
}

// Fitting names the learners that can act in a space.
func Fitting(action envs.Space) []string {
	names := []string{}
	for _, a := range All {
		if a.Fits(action) == nil {
			names = append(names, a.Name)
		}
	}
	return names
}
