// Package trpo implements trust region policy optimisation (Schulman et al.,
// 2015): the natural gradient by conjugate gradients, then a line search that
// keeps the policy within a KL limit.
package trpo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/algos/internal/pg"
	"github.com/gymbridge/gymbridge/algos/internal/reward"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/settings"
)

// Config holds TRPO's settings. The learning rate is the value network's.
type Config struct {
	algos.RolloutSettings
	algos.BaselineSettings
	TargetKL                  float64 `key:"target_kl" range:"(0,inf)" help:"maximum mean KL divergence of an update"`
	CGMaxSteps                int     `key:"cg_max_steps" range:"[1,10000]" help:"maximum iterations of conjugate gradients"`
	CGDamping                 float64 `key:"cg_damping" range:"[0,inf)" help:"damping added to the diagonal of the Fisher matrix"`
	LineSearchMaxIter         int     `key:"line_search_max_iter" range:"[1,1000]" help:"maximum number of step sizes that the line search tries"`
	LineSearchShrinkingFactor float64 `key:"line_search_shrinking_factor" range:"(0,1)" help:"factor by which the line search shrinks the step after each rejection"`
	algos.SDESettings
	LogStdEnvUnits bool `key:"log_std_env_units" old:"false" resume:"fixed" help:"interpret log_std_init in the env's action units, as Stable-Baselines3 does"`
}

// Default returns sb3-contrib's settings, the reference preset.
func Default() Config {
	cfg := Config{TargetKL: 0.01, CGMaxSteps: 15, CGDamping: 0.1, LineSearchMaxIter: 10, LineSearchShrinkingFactor: 0.8}
	cfg.SDESampleFreq = -1
	cfg.Settings = algos.DefaultSettings(1e-3, "tanh", 64, 64)
	cfg.Init, cfg.AdamEps, cfg.ActionMask = "orthogonal", 1e-5, true
	cfg.NSteps, cfg.GAELambda, cfg.NormalizeAdvantage = 2048, 0.95, true
	cfg.Baseline, cfg.NCriticUpdates, cfg.BatchSize = "mlp", 10, 128
	return cfg
}

type learner struct {
	*algos.Models
	cfg      *Config
	loop     *algos.OnPolicy
	pi       *pg.Policy
	baseline pg.Baseline
	solver   *conjugateGradients

	failures int
	failing  health.Symptom
	// gradients are the sizes of the latest natural gradients, for robust_reward.
	gradients reward.Moments

	differentiate, fisher *algos.Update
	// vector is what fisher multiplies, and direction the natural gradient.
	gradient, vector, direction, oldParams []float32
}

// New returns a TRPO learner.
func New(env envs.Vector, cfg Config, opts algos.Options) (algos.Learner, error) {
	if err := settings.Of(&cfg).Validate(); err != nil {
		return nil, err
	}
	noise := pg.Noise{SDESettings: &cfg.SDESettings, InEnvUnits: cfg.LogStdEnvUnits}
	loop, pi, err := pg.New(env, agent.Design{Algo: "trpo"}, &cfg.RolloutSettings, noise, opts)
	if err != nil {
		return nil, err
	}
	n := len(pi.Params.Values)
	l := &learner{
		Models: loop.Models, cfg: &cfg, loop: loop, pi: pi, solver: newConjugateGradients(n),
		gradient: make([]float32, n), vector: make([]float32, n), direction: make([]float32, n), oldParams: make([]float32, n),
	}
	if l.baseline, err = l.pi.NewBaseline(&cfg.BaselineSettings, new(false)); err == nil {
		err = l.trace()
	}
	return l.OrClose(l, err)
}

// surrogateLoss is -mean(ratio·A) - entCoef·entropy.
func (l *learner) surrogateLoss(s pg.Steps) ad.Value {
	ratio := ad.Exp(ad.Sub(s.LogProb, s.OldLogProb))
	return l.pi.WithFloor(ad.Neg(ad.Add(ad.Mean(ad.Mul(ratio, s.Advantages)), ad.Mul(l.cfg.EntCoef, ad.Mean(s.Pi.Entropy())))), s.Pi)
}

// fisherProduct leaves F·vector in the policy's Grads. With J the Jacobian of
// the distribution's arguments and H the Hessian of the KL divergence in them,
// F = JᵀHJ exactly: one forward-mode pass, then one backward pass.
func (l *learner) fisherProduct(arguments, klGradients []ad.Value) {
	var terms []ad.Value
	for i, argument := range arguments {
		hJv := ad.Tangent(klGradients[i], l.pi.Params, l.vector)
		terms = append(terms, ad.Sum(ad.Mul(argument, ad.Detach(hJv))))
	}
	ad.Backward(ad.Sum(ad.Concat(terms...)), l.pi.Params)
}

func (l *learner) trace() (err error) {
	if l.pi.HasTrainingMode() {
		return errors.New("trpo cannot hold the KL limit of a network that differs in training, as with batch norm; use layer norm, or ppo")
	}
	if err := l.pi.SetLoss(l.surrogateLoss); err != nil {
		return err
	}
	var arguments, klGradients []ad.Value
	l.differentiate, err = l.pi.AfterFreeze(func(_ *algos.Update, s pg.Steps) {
		ad.Backward(l.surrogateLoss(s), l.pi.Params)
		arguments = s.Arguments
		for _, argument := range arguments {
			klGradient := ad.Grad(ad.Mean(s.Old.KL(s.Pi)), argument)
			klGradients = append(klGradients, klGradient)
			ad.Keep(klGradient) // It is computed once for all the products.
		}
	})
	if err != nil {
		return err
	}
	if l.fisher, err = l.differentiate.Then(func(*algos.Update) { l.fisherProduct(arguments, klGradients) }); err != nil {
		return fmt.Errorf("trpo needs forward-mode derivatives, which a Gorgonia graph or a pass without Tangent lacks; write the network with nn.Define, or use ppo (%w)", err)
	}
	return nil
}

func (l *learner) State() algos.State {
	state := l.pi.AddState(l.loop.State()).Add("baseline", l.baseline.State()).
		Add("line_search", algos.State{"failures": &l.failures, "failing": &l.failing})
	if l.cfg.RobustReward {
		state["gradient_scale"] = &l.gradients
	}
	return state
}

func (l *learner) Iterate(ctx context.Context) (*algos.Report, error) {
	return l.loop.Iterate(ctx, l.pi.Explorer, l)
}

func (l *learner) Restart() { l.loop.Restart() }

// Config lets [algos.Restore] check all the settings.
func (l *learner) Config() any { return l.cfg }

// Learn implements [algos.Algorithm]. It takes one step of the policy, and then fits the baseline.
func (l *learner) Learn() error {
	if err := l.pi.Estimate(l.baseline, l.cfg.GAELambda); err != nil {
		return err
	}
	if err := l.pi.ShapeAdvantages(l.cfg.PositiveAdvantage); err != nil {
		return err
	}
	if err := l.updatePolicy(); err != nil {
		return err
	}
	valueLoss, err := l.baseline.Fit(l.loop.LearningRate)
	l.Report.Add("charts/learning_rate", l.loop.LearningRate)
	l.pi.DiagnoseValues(valueLoss)
	return err
}

func (l *learner) updatePolicy() error {
	before, err := l.pi.Freeze()
	if err = cmp.Or(err, l.differentiate.Run()); err != nil {
		return err
	}
	l.Fetch()
	if copy(l.gradient, l.pi.Params.Grads); !floats.Finite(kernel.Dot(l.gradient, l.gradient)) {
		return health.NotFinite("the gradient of the policy")
	}
	curvature, err := l.solver.solve(l.direction, l.dampedFisher, l.gradient, l.cfg.CGMaxSteps)
	if err != nil {
		return err
	}
	result, err := l.lineSearch(curvature, before)
	if err != nil {
		return err
	}
	l.Report.Add("losses/policy_loss", before.Loss)
	l.pi.Diagnose(pg.Outcome{Before: before, After: result.Score, KLLimit: l.cfg.TargetKL, Refused: result.failure != ""})
	l.reportSearch(result.backtracks, result.failure)
	return nil
}

func (l *learner) dampedFisher(dst, v []float32) error {
	copy(l.vector, v)
	err := l.fisher.Run()
	l.Fetch()
	copy(dst, l.pi.Params.Grads)
	kernel.Axpy(dst, float32(l.cfg.CGDamping), v)
	return err
}

// search is where a line search ended. Failure says why, if that is where it began.
type search struct {
	pg.Score
	backtracks int
	failure    string
}

// lineSearch starts from the step whose quadratic model of the KL divergence
// meets the limit, and shrinks it until the loss falls within that limit. If it
// finds none, it restores the weights.
func (l *learner) lineSearch(curvature float64, before pg.Score) (search, error) {
	step := math.Sqrt(2 * l.cfg.TargetKL / curvature)
	if !floats.Finite(step) {
		return search{before, 0, "the natural gradient is zero or not finite"}, nil
	}
	if l.cfg.RobustReward {
		step *= l.relativeSize(math.Sqrt(curvature) * l.loop.Rewards.AdvantageUnit())
	}
	if step *= l.ActorRate; step == 0 {
		return search{Score: before}, nil
	}
	params, failure := l.pi.Params.Values, ""
	copy(l.oldParams, params)
	for backtracks := range l.cfg.LineSearchMaxIter {
		kernel.Axpy(params, float32(-step), l.direction)
		switch after, err := l.pi.Score(); {
		case err != nil:
			return search{}, err
		case !floats.Finite(after.KL) || !floats.Finite(after.Loss):
			failure = "the loss or the KL divergence is not finite"
		case after.KL >= l.cfg.TargetKL:
			failure = "the KL divergence stays over target_kl"
		case after.Loss >= before.Loss:
			failure = "the loss does not fall"
		default:
			return search{after, backtracks, ""}, nil
		}
		l.Fetch()
		copy(params, l.oldParams)
		step *= l.cfg.LineSearchShrinkingFactor
	}
	return search{before, l.cfg.LineSearchMaxIter, failure}, nil
}

// relativeSize returns 1 unless a natural gradient is much smaller than recent ones. If every update
// took a step of the same length, the many rollouts without a rare event would outvote those with one.
func (l *learner) relativeSize(size float64) float64 {
	const updates, slack = 20, 1.5
	l.gradients.Add([]float32{float32(size)}, updates)
	return min(1, slack*size/math.Hypot(l.gradients.Mean, l.gradients.Std()))
}

func (l *learner) reportSearch(backtracks int, failure string) {
	r, success := &l.Report, 1.0
	if failure != "" {
		success = 0
		l.failures++
		r.Notes = append(r.Notes, fmt.Sprintf("line search failed (%d so far), so the policy stays as it was: %s", l.failures, failure))
	}
	r.Add("trpo/backtracks", float64(backtracks))
	r.Add("trpo/line_search_success", success)
	r.Add("trpo/line_search_failures", float64(l.failures))
	if l.failing.Persists(failure != "", 5, 10) {
		r.Warnings = append(r.Warnings, "the line search keeps failing: 5 of the last 10 updates were rolled back; "+
			"try a higher cg_damping or line_search_max_iter, or a lower target_kl")
	}
}
