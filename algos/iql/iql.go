// Package iql implements implicit Q-learning (Kostrikov et al., 2022), which learns from logged steps alone.
// Its critics never value an action outside the data, and its policy clones the data's actions, weighted by their advantages.
//
// Package experiment gives the learner its data, which the setting demos names.
package iql

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/dist"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/offpolicy"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds IQL's settings.
type Config struct {
	algos.OfflineSettings
	Expectile          *float64 `key:"expectile" range:"[0.5,1)" nil:"auto" help:"how far V(s) leans towards the best logged actions; 0.5 values the logging policy; auto is 0.7, or 0.8 for Box actions in multi-step episodes"`
	Beta               *float64 `key:"beta" range:"[0,inf)" nil:"auto" help:"the policy weights each logged action by exp(beta·advantage), so 0 clones the log; auto is 3, or is fitted to each batch for Box actions in multi-step episodes"`
	MaxWeight          float64  `key:"max_weight" range:"[1,1e9]" help:"upper limit on the weight of a logged action"`
	NormalizeAdvantage bool     `key:"normalize_advantage" help:"divide the advantages by their mean magnitude in the batch, so that beta does not depend on the units of reward"`
	Tau                float64  `key:"tau" range:"(0,1]" help:"fraction by which each target update moves the target network towards the online network"`
	Squash             *bool    `key:"squash" nil:"auto" resume:"fixed" help:"pass Box actions through tanh, as sac, td3 and tqc do; false gives a Gaussian policy like ppo's; auto uses tanh if the Box is bounded"`
}

// Default returns the paper's settings for locomotion, the reference preset.
func Default() Config {
	return Config{
		OfflineSettings: algos.OfflineSettings{
			Settings: algos.DefaultSettings(3e-4, "relu", 256, 256), BatchSize: 256, MaxPasses: new(0), RewardScaling: "return_range", ActionMask: true,
		},
		Expectile: new(0.7), Beta: new(3.0), MaxWeight: 100, Tau: 0.005,
	}
}

// A Gaussian policy's log σ starts at the first of these. The second keeps it from vanishing on actions without noise.
const firstLogStd, leastLogStd = -1, -4

// effectiveShare is the effective sample size that beta=auto aims at, as a share of the batch: mean(w)²/mean(w²).
const effectiveShare, bisections = 0.6, 6

type learner struct {
	*algos.Offline
	cfg              *Config
	head             agent.Head
	actor, value     *algos.Model
	critics, targets offpolicy.Critics
	update           *algos.Update
	expectile        float64
	// The search for β starts at beta, and first moves its logarithm by searchStep. That is 0 for a fixed β.
	beta, searchStep float64
}

// New returns an IQL learner. It never steps env.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	spec := env.Spec()
	head, err := headFor(spec.Action, cfg.Squash)
	if err != nil {
		return nil, err
	}
	loop, err := algos.NewOffline(spec, agent.Design{Algo: "iql", Head: head}, &cfg.OfflineSettings, opts)
	if err != nil {
		return nil, err
	}
	l := &learner{Offline: loop, cfg: &cfg, head: head, actor: loop.NewActor("actor")}
	if _, _, weights := l.Agent.Module.Shape(); !l.Pretrained() {
		kernel.Fill(l.Agent.Params()[weights:], firstLogStd)
	}
	if err = l.newCritics(); err == nil {
		l.update, err = l.Trace(l.step)
	}
	return l.OrClose(l, err)
}

func headFor(action envs.Space, squash *bool) (agent.Head, error) {
	if err := agent.Deterministic.Fits(action); err == nil && (squash == nil || *squash) {
		return agent.Deterministic, nil
	} else if squash != nil && *squash {
		return "", fmt.Errorf("a policy that ends in tanh %w; leave out squash", err)
	}
	heads := []agent.Head{agent.Gaussian, agent.Mixed, agent.Categorical}
	return heads[max(0, slices.IndexFunc(heads, func(h agent.Head) bool { return h.Fits(action) == nil }))], nil
}

// newCritics makes V, and two of Q. For a Discrete action, those have an output for each choice.
func (l *learner) newCritics() (err error) {
	action := l.Spec.Action
	design := algos.ModelDesign{Inputs: action.Size(), Outputs: 1}
	for _, options := range action.Options() {
		design.Inputs += options - 1
	}
	if action.Kind == envs.KindDiscrete {
		design = algos.ModelDesign{Outputs: action.Choices(0)}
	}
	if l.critics, err = offpolicy.NewCritics(l.Models, 2, design); err != nil {
		return err
	}
	if l.targets = l.critics.NewTargets(); l.head == agent.Deterministic {
		l.SetQ(func(obs, action ad.Value) ad.Value { return l.critics.Mean(obs, action) })
	} else {
		l.SetValue(func(obs ad.Value) ad.Value { return l.value.Of(obs) })
	}
	l.value, err = l.NewValue()
	return err
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.Offline.Iterate(ctx, l)
}

// Learn implements [algos.Algorithm].
func (l *learner) Learn() error {
	l.expectile, l.beta, l.searchStep = 0.7, 3, 0
	if l.head != agent.Categorical && !l.OneStep {
		// At 0.7, the values are those of a policy that often errs as the log does, and the best action overshoots to allow for that.
		l.expectile, l.beta, l.searchStep = 0.8, 1, math.Log(4)
	}
	if l.cfg.Expectile != nil {
		l.expectile = *l.cfg.Expectile
	}
	if l.cfg.Beta != nil {
		l.beta = *l.cfg.Beta
	}
	return l.update.Run()
}

// step is one update. All three losses use the networks as they were before it.
func (l *learner) step(u *algos.Update) {
	b, rate := u.Transitions(&l.Batch), &l.LearningRate

	// |τ - 1(u < 0)|·u², with u = min Q_target(s, a) - V(s)
	v, targetQ := l.value.Train(b.Obs), l.q(l.targets.Of, b)
	advantage := ad.Sub(ad.Min(targetQ[0], targetQ[1]), v)
	valueLoss := ad.Mean(ad.Mul(ad.Abs(ad.Sub(v.Graph().Scalar(&l.expectile), ad.Less(ad.Detach(advantage), 0))), ad.Square(advantage)))

	// y = r + γ·V(s')
	y := ad.Detach(ad.Add(b.Reward, ad.Mul(b.Discount, l.value.Of(b.NextObs))))
	q := l.q(l.critics.Train, b)
	loss1, loss2 := ad.MSE(q[0], y), ad.MSE(q[1], y)

	// -min(exp(β·u), max_weight)·log π(a|s)
	weight := l.weight(u, ad.Detach(advantage))
	actorLoss := ad.Neg(ad.Mean(ad.Mul(weight, l.logProb(u, b))))

	u.Minimize(valueLoss, rate, l.value)
	u.Minimize(loss1, rate, l.critics[0])
	u.Minimize(loss2, rate, l.critics[1])
	u.Minimize(actorLoss, rate, l.actor)
	u.Follow(l.targets[0], l.cfg.Tau)
	u.Follow(l.targets[1], l.cfg.Tau)

	u.Log("losses/value_loss", valueLoss)
	u.Log("losses/qf_loss", ad.Concat(loss1, loss2))
	u.Log("losses/qf1_values", q[0])
	u.Log("losses/actor_loss", actorLoss)
	u.Log("losses/actor_weight", weight)
}

// weight returns each row's weight in the policy's loss.
//
// In continuous control, no one β suits all logs. Soft weights leave the policy near the log's mean action. Sharp ones make it follow
// the few rows that the critics overrate, to states that the data lacks. So beta=auto bisects for the β that leaves effectiveShare.
func (l *learner) weight(u *algos.Update, advantage ad.Value) ad.Value {
	if l.cfg.NormalizeAdvantage {
		advantage = ad.Div(advantage, ad.Add(ad.Mean(ad.Abs(advantage)), 1e-12))
	}
	weightAt := func(beta ad.Value) ad.Value {
		return ad.Exp(ad.Min(ad.Mul(beta, advantage), math.Log(l.cfg.MaxWeight)))
	}
	beta := advantage.Graph().Scalar(&l.beta)
	if l.cfg.Beta == nil && l.head != agent.Categorical {
		step := advantage.Graph().Scalar(&l.searchStep)
		for range bisections {
			w := weightAt(beta)
			soft := ad.Less(ad.Mul(effectiveShare, ad.Mean(ad.Square(w))), ad.Square(ad.Mean(w)))
			beta, step = ad.Mul(beta, ad.Exp(ad.Where(soft, step, ad.Neg(step)))), ad.Mul(step, 0.5)
		}
		u.Log("charts/beta", beta)
	}
	return weightAt(beta)
}

// q returns each critic's value of the logged actions.
func (l *learner) q(critics func(...ad.Value) []ad.Value, b algos.Transitions) []ad.Value {
	if l.Spec.Action.Kind == envs.KindDiscrete {
		q := critics(b.Obs)
		return []ad.Value{ad.Pick(q[0], b.Action), ad.Pick(q[1], b.Action)}
	}
	inputs, options := []ad.Value{b.Obs}, l.Spec.Action.Options()
	for i, n := range options {
		inputs = append(inputs, oneHot(ad.Columns(b.Action, i, i+1), n))
	}
	if len(options) < b.Action.Cols() {
		inputs = append(inputs, ad.Columns(b.Action, len(options), b.Action.Cols()))
	}
	return critics(inputs...)
}

func oneHot(index ad.Value, n int) ad.Value {
	indices := make([]float32, n)
	for i := range indices {
		indices[i] = float32(i)
	}
	return ad.Less(ad.Abs(ad.Sub(index, index.Graph().Constant(indices, n))), 0.5)
}

// logProb returns log π(a|s) of the logged actions. A policy that ends in tanh counts as the mean of a Gaussian
// with σ = 1, and the constant is left out. An action at a bound then needs no care, as it would under atanh.
func (l *learner) logProb(u *algos.Update, b algos.Transitions) ad.Value {
	outputs, options := l.actor.Train(b.Obs), l.Spec.Action.Options()
	if l.head == agent.Deterministic {
		return ad.Mul(-0.5, ad.RowSum(ad.Square(ad.Sub(ad.Tanh(outputs), b.Action))))
	}
	var terms []ad.Value
	numbers := b.Action.Cols() - len(options)
	logits := outputs.Cols() - numbers
	if len(options) > 0 {
		pi := dist.NewCategorical(ad.Masked(ad.Columns(outputs, 0, logits), &l.Masks), options...)
		terms = append(terms, pi.LogProb(ad.Columns(b.Action, 0, len(options))))
	}
	if numbers > 0 {
		logStd := u.Param(l.actor.Params, len(l.actor.Params.Values)-numbers, 1, numbers)
		pi := dist.Gaussian{Mean: ad.Columns(outputs, logits, outputs.Cols()), LogStd: ad.Max(logStd, leastLogStd)}
		terms = append(terms, pi.LogProb(ad.Columns(b.Action, len(options), b.Action.Cols())))
	}
	return ad.RowSum(ad.Concat(terms...))
}

// State names the critics otherwise than the online learners do, so that no warm start of those takes values in other units.
func (l *learner) State() algos.State {
	state := l.Offline.State().Add("actor.adam", l.actor.AdamState()).Add("expectile", l.value.State())
	for i, critic := range l.critics {
		name := fmt.Sprint("critic", i+1)
		state.Add(name, critic.State())[name+".target"] = l.targets[i].Params.Values
	}
	return state
}
