package algos

import (
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// Update is a learner's update as formulas: traced once, and run on every batch.
// While it is traced, its methods record losses, optimiser steps and metrics,
// which then take effect in that order.
type Update struct {
	*ad.Graph
	models *Models
	plan   *ad.Plan

	prepare  []func() error // These fill inputs before each run.
	auxSteps auxSteps
	skipIf   []ad.Value
	trained  []*Model
	metrics  []loggedValue
	gpuSteps []*gpuStep
}

type loggedValue struct {
	name  string
	value ad.Result
}

// Trace calls f once, and returns the update that it describes.
func (m *Models) Trace(f func(u *Update)) (u *Update, err error) {
	u = &Update{models: m}
	if u.plan, err = ad.TraceOn(m.gpu.device, m.Pool, func(g *ad.Graph) { u.Graph = g; f(u) }); err != nil {
		return u, err
	}
	return u, m.batch.add(u.plan)
}

// Then traces an update that goes on from u, as [ad.Plan.Then] does.
func (u *Update) Then(f func(u *Update)) (next *Update, err error) {
	next = &Update{Graph: u.Graph, models: u.models}
	if next.plan, err = u.plan.Then(func(*ad.Graph) { f(next) }); err != nil {
		return next, err
	}
	return next, u.models.batch.add(next.plan)
}

// Run carries the update out on what its inputs hold now, and adds its metrics
// to the report. It fails with [ErrNotFinite] if a gradient is not finite, and
// then takes no optimiser step with it.
func (u *Update) Run() error {
	if u.models.ActorRate == 0 {
		defer u.models.keepActorBuffers()()
	}
	for _, prepare := range u.prepare {
		if err := prepare(); err != nil {
			return err
		}
	}
	for _, m := range u.trained {
		if m.err != nil { // A needless write would cost the model's thread a cache miss.
			m.err = nil
		}
	}
	for _, step := range u.gpuSteps {
		step.prepare()
	}
	if err := u.plan.Run(); err != nil {
		return err
	}
	for _, step := range u.gpuSteps {
		step.finish()
	}
	for _, m := range u.trained {
		if m.err != nil {
			return m.err
		}
	}
	for _, metric := range u.metrics {
		u.models.Report.Add(metric.name, metric.value.Float())
	}
	return nil
}

// Log reports the mean of x under a name, such as "losses/entropy", in every run.
func (u *Update) Log(name string, x ad.Value) ad.Result {
	mean := ad.Keep(ad.Mean(x))
	u.metrics = append(u.metrics, loggedValue{name, mean})
	return mean
}

// Parameter returns the number that a model from [Models.NewParameter] holds.
func (u *Update) Parameter(m *Model) ad.Value {
	if m.network != nil {
		ad.Failf("the %s is a network; apply it with Of or Train", m.name)
	}
	return u.Param(m.Params, 0, 1, 1)
}

// Minimize takes one Adam step down the loss for each of the models, at the rate
// that *learningRate holds in the run. If max_grad_norm is set, it clips their
// gradients as one. A step of the policy includes any [Modules.AuxLoss].
func (u *Update) Minimize(loss ad.Value, learningRate *float64, models ...*Model) {
	if learningRate == nil {
		ad.Failf("it needs a pointer to the learning rate, not nil")
	}
	loss, models = u.withAuxLoss(loss, models)
	params := make([]*ad.Params, len(models))
	for i, m := range models {
		if params[i] = m.Params; m.Adam == nil {
			ad.Failf("a target is not trained; it follows the %s", m.name)
		}
	}
	ad.Backward(loss, params...)
	squares := make([]ad.Value, len(models))
	for i, p := range params {
		squares[i] = ad.Sum(ad.Square(u.Gradient(p)))
	}
	guards := slices.Concat(squares, u.skipIf)
	for i, m := range models {
		step := optimizerStep{m, learningRate, u.models.settings.MaxGradNorm, len(models), i}
		if m.network == nil {
			step.maxNorm = 0 // The limit is for networks.
		}
		if u.models.gpu.device != nil {
			u.stepOnGPU(step, guards)
			continue
		}
		decided := ad.Map(func(_ []float32, rows [][]float32) { step.decide(rows) }, 1, guards...)
		u.Modify(m.Params, m.step, u.Gradient(m.Params), decided)
	}
	for _, m := range models {
		u.restoreUnitWeights(m)
	}
	u.trained = append(u.trained, models...)
}

// restoreUnitWeights scales the columns of each [nn.Layers.UnitDense] back to length 1.
func (u *Update) restoreUnitWeights(m *Model) {
	if m.network == nil {
		return
	}
	const rounding = 1e-6 // Within this a length counts as 1, so that a step of 0 changes no weight.
	for span, p := range m.network.Spans() {
		if p.Init == netfile.UnitInit {
			w := u.Param(m.Params, span.Lo, p.Rows, p.Cols)
			length := ad.Sqrt(ad.Mul(p.Rows, ad.ColumnMean(ad.Square(w))))
			ad.Assign(w, ad.Mul(w, ad.Where(ad.Less(ad.Abs(ad.Sub(length, 1)), rounding), 1, ad.Div(1, ad.Max(length, rounding)))))
		}
	}
}

// SkipStepsIf makes the calls of Minimize that follow change nothing in a run in
// which the condition, one number, is not 0. It returns that number.
func (u *Update) SkipStepsIf(condition ad.Value) ad.Result {
	if condition.String() != "1×1" {
		ad.Failf("a condition must be one number, not %v", condition)
	}
	u.skipIf = append(u.skipIf, condition)
	return ad.Keep(condition)
}

// Follow moves a target the share tau of the way to the model that it copies.
func (u *Update) Follow(target *Model, tau float64) {
	if target.source == nil {
		ad.Failf("the %s follows nothing; make a target with NewTarget", target.name)
	}
	n := len(target.Params.Values)
	ad.Blend(u.Param(target.Params, 0, 1, n), u.Param(target.source.Params, 0, 1, n), tau)
}

// Transitions are a [Batch] from a replay, in an update. The target for a row is
// Reward + Discount × the value of NextObs.
type Transitions struct{ Obs, Action, Reward, Discount, NextObs ad.Value }

// Transitions returns the inputs that each run reads from b.
func (u *Update) Transitions(b *Batch) Transitions {
	return Transitions{
		Obs: u.observations(&b.Inputs), Action: u.Input(&b.Actions, u.models.actionSize), Reward: u.Input(&b.Rewards, 1),
		Discount: u.Input(&b.Discounts, 1), NextObs: u.observations(&b.NextInputs),
	}
}
