package main

import (
	"context"
	"fmt"

	G "gorgonia.org/gorgonia"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/graph"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/envs"
)

const (
	nSteps       = 32
	gamma        = 0.99
	lambda       = 0.95
	entCoef      = 0.003
	learningRate = 2e-3
)

// a2cLoss is (V - R)² - A·log π(a) - entCoef·entropy, for each step.
func a2cLoss(in []*G.Node) *G.Node {
	logits, values, returns, credit := in[0], in[1], in[2], in[3]
	dot := func(a, b *G.Node) *G.Node { return G.Must(G.Sum(G.Must(G.HadamardProd(a, b)), 1)) }
	logP, residual := graph.LogSoftmax(logits), G.Must(G.Sub(values, returns))
	bonus := G.Must(G.Mul(dot(G.Must(G.Exp(logP)), logP), G.NewConstant(float32(-entCoef))))
	return G.Must(G.Sub(dot(residual, residual), G.Must(G.Add(dot(credit, logP), bonus))))
}

// a2c is advantage actor-critic (Mnih et al., 2016) for Discrete actions. The
// collector steps the envs and supplies all of algos.Learner but Iterate.
type a2c struct {
	*algos.Collector
	actor, critic   *model
	loss            *graph.Loss
	rollout         algos.Rollout
	inputs, actions int
}

func newA2C(env envs.Vector, opts algos.Options) (algos.Learner, error) {
	if action := env.Spec().Action; action.Kind != envs.KindDiscrete {
		return nil, fmt.Errorf("a2c needs Discrete actions, not %v", action)
	}
	settings := algos.DefaultSettings(learningRate, "relu", 64, 64)
	settings.Init, settings.NormalizeObs = "orthogonal", true
	c, err := algos.NewCollector(env, agent.Design{Algo: "a2c", Head: agent.Categorical, IgnoreMask: true}, settings, opts)
	if err != nil {
		return nil, err
	}
	l := &a2c{Collector: c, actor: newModel(c.Agent.Network(), c.Agent.Params()), loss: graph.NewLoss(a2cLoss)}
	l.inputs, l.actions, _ = c.Agent.Network().Shape()
	critic, params, err := c.NewNetwork(l.inputs, 1)
	if err != nil {
		c.Close()
		return nil, err
	}
	l.critic = newModel(critic, params)
	return l, nil
}

func (l *a2c) Iterate(ctx context.Context) (*algos.Report, error) {
	l.Begin()
	if err := l.rollout.Collect(ctx, l.Collector, nSteps); err != nil {
		return nil, err
	}
	rows := l.rollout.Len()
	for i := range l.rollout.Rewards {
		l.rollout.Rewards[i] *= 1 - gamma // so that the critic's targets are no larger than a reward
	}
	advantages, values := make([]float32, rows), l.critic.Forward(l.rollout.Inputs)
	l.rollout.GAE(advantages, values, gamma, lambda)
	// Credit has each step's advantage in the column of its action.
	returns, credit := make([]float32, rows), make([]float32, rows*l.actions)
	for i, advantage := range advantages {
		returns[i] = values[i] + advantage
		credit[i*l.actions+int(l.rollout.Actions[i])] = advantage
	}

	inputs := l.rollout.Inputs[:rows*l.inputs] // the rest are only bootstrapped from
	logits, predictions := l.actor.predict(inputs), l.critic.predict(inputs)
	loss, err := l.loss.Mean(rows, logits, predictions, graph.Input{Values: returns}, graph.Input{Values: credit})
	if err != nil {
		return nil, err
	}
	rate := l.Scheduled(learningRate, "linear")
	l.actor.step(logits.Grads, rate)
	l.critic.step(predictions.Grads, rate)
	l.Report.Add("losses/loss", loss)
	return l.End()
}

// State adds what the collector does not know of.
func (l *a2c) State() algos.State {
	return l.Collector.State().Add("actor", l.actor.state()).Add("critic", l.critic.state())
}

// model is a network in training.
type model struct {
	nn.Pass
	params, grads []float32
	adam          *nn.Adam
}

func newModel(network nn.Network, params []float32) *model {
	return &model{network.Bind(params, nil), params, make([]float32, len(params)), nn.NewAdam(len(params), 1e-5, nil)}
}

// predict returns the outputs, with room for the loss's gradient in them.
func (m *model) predict(inputs []float32) graph.Input {
	outputs := m.Forward(inputs)
	return graph.Input{Values: outputs, Grads: make([]float32, len(outputs))}
}

func (m *model) step(dOutputs []float32, rate float64) {
	m.Backward(m.grads, nil, dOutputs)
	m.adam.Step(m.params, m.grads, rate, 1)
}

func (m *model) state() algos.State {
	return algos.State{"params": m.params, "m": m.adam.M, "v": m.adam.V, "steps": &m.adam.Steps}
}
