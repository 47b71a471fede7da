// Package pg holds the policy and the value functions that the policy-gradient learners share.
package pg

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/sde"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/features"
)

// Policy is the stochastic policy that an on-policy loop trains, with its scores and its diagnostics.
type Policy struct {
	*algos.Model
	// Explorer is nil unless use_sde is set.
	Explorer algos.Explorer

	loop      *algos.OnPolicy
	settings  *algos.RolloutSettings
	sde       *sde.Explorer
	stateSize int // It is 0 unless the policy is recurrent.
	symptoms  symptoms
	policyScores
}

// Noise says how a policy of Box actions explores. Its zero value is for a Gaussian with a free log σ.
type Noise struct {
	*algos.SDESettings
	// InEnvUnits is log_std_env_units.
	InEnvUnits bool
}

// New returns a loop, and the policy that it trains. The design needs only its Algo, and any Memory.
func New(env envs.Vector, design agent.Design, s *algos.RolloutSettings, noise Noise, opts algos.Options) (*algos.OnPolicy, *Policy, error) {
	if noise.InEnvUnits && s.FindActionRange {
		return nil, nil, errors.New("log_std_env_units and find_action_range both choose the size of the first actions; leave one out")
	}
	useSDE := noise.SDESettings != nil && noise.UseSDE
	if useSDE {
		design.Head, s.Settings = agent.Normal, sde.WithHead(s.Settings, noise.SDESettings, s.LogStdInit, false)
	}
	loop, err := algos.NewOnPolicy(env, design, s, opts)
	if err != nil {
		return nil, nil, err
	}
	p := &Policy{Model: loop.NewActor("policy"), loop: loop, settings: s, stateSize: design.Memory.Size()}
	logStd := p.logStd()
	if useSDE {
		if p.sde, err = sde.New(loop.Models, p.Model, noise.SDESettings, false); err != nil {
			loop.Close()
			return nil, nil, err
		}
		p.Explorer, logStd = p.sde, p.sde.LogStd()
	}
	if noise.InEnvUnits && !loop.Pretrained() {
		units := actionUnits(loop.Spec.Action)
		for i := range logStd {
			logStd[i] -= float32(math.Log(units[i%len(units)]))
		}
	}
	return loop, p, nil
}

// actionUnits returns, for each number of an action, how far the env's moves when the policy's moves by 1.
func actionUnits(action envs.Space) (units []float64) {
	for _, leaf := range action.Leaves() {
		for i := 0; leaf.Kind == envs.KindBox && i < leaf.Size(); i++ {
			low, high := features.Range(&leaf.Space, i, 0)
			units = append(units, cmp.Or((high-low)/2, 1))
		}
	}
	return units
}

// AddState includes the policy's optimiser, noise and symptoms in a learner's state, and returns that.
func (p *Policy) AddState(state algos.State) algos.State {
	if state["symptoms"] = &p.symptoms; p.sde != nil {
		state.Add("sde", p.sde.State())
	}
	return state.Add("policy.adam", p.AdamState())
}

// Shuffle replaces order with a random order of the numbers below n.
func Shuffle(order *[]int, n int, rng *rand.Rand) []int {
	rows := floats.Resize(order, n)
	clear(rows) // This takes back at once the cache lines that other threads have read.
	for i := range rows {
		j := rng.IntN(i + 1)
		rows[i] = rows[j]
		rows[j] = i
	}
	return rows
}

// logStd returns the end of the policy's parameters, which is empty unless the action has a Box.
func (p *Policy) logStd() []float32 {
	_, _, weights := p.loop.Agent.Module.Shape()
	return p.Params.Values[weights:]
}

// std returns the mean σ of a Gaussian policy.
func (p *Policy) std() (mean float64) {
	p.loop.Fetch()
	for _, logStd := range p.logStd() {
		mean += math.Exp(float64(logStd)) / float64(len(p.logStd()))
	}
	return mean
}

// Distribution returns the policy, given its network's outputs.
func (p *Policy) Distribution(outputs ad.Value, masks *[]bool) dist.Distribution {
	return p.distribution(p.argumentsOf(outputs), masks)
}

// WithFloor adds to a loss the penalty that holds discrete choices above exploration_floor.
func (p *Policy) WithFloor(loss ad.Value, pi dist.Distribution) ad.Value {
	// At the floor, the penalty outweighs a standardised advantage of up to this size.
	const weight = 10
	if mixed, ok := pi.(dist.Mixed); ok {
		pi = mixed.Choices
	}
	if choices, ok := pi.(dist.Categorical); ok && p.settings.ExplorationFloor > 0 {
		return ad.Add(loss, ad.Mul(weight, ad.Mean(choices.Shortfall(p.settings.ExplorationFloor))))
	}
	return loss
}

// argumentsOf returns what the policy's distribution is made from: the outputs, and any log σ.
func (p *Policy) argumentsOf(outputs ad.Value) []ad.Value {
	if n := len(p.logStd()); n > 0 {
		return []ad.Value{outputs, outputs.Graph().Param(p.Params, len(p.Params.Values)-n, 1, n)}
	}
	return []ad.Value{outputs}
}

func (p *Policy) distribution(arguments []ad.Value, masks *[]bool) dist.Distribution {
	outputs, options := arguments[0], p.loop.Spec.Action.Options()
	if size := outputs.Cols() / 2; p.sde != nil {
		return dist.Gaussian{Mean: ad.Columns(outputs, 0, size), LogStd: ad.Columns(outputs, size, 2*size)}
	}
	if len(options) == 0 {
		return dist.Gaussian{Mean: outputs, LogStd: arguments[1]}
	}
	logits := outputs.Cols() - len(p.logStd())
	choices := dist.NewCategorical(ad.Masked(ad.Columns(outputs, 0, logits), masks), options...)
	if len(arguments) == 1 {
		return choices
	}
	return dist.Mixed{Choices: choices, Numbers: dist.Gaussian{Mean: ad.Columns(outputs, logits, outputs.Cols()), LogStd: arguments[1]}}
}
