// Package sde implements generalised state-dependent exploration (Raffin et al., 2021).
package sde

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/algos"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// WithHead returns settings whose agent gives a mean and the log σ of its noise h·W.
// H is its last hidden layer, and W is Gaussian with a learned log σ for each element.
// If the action is squashed, the mean stays within ±2 and the noise trains h too, as in Stable-Baselines3.
func WithHead(s algos.Settings, sde *algos.SDESettings, logStdInit float64, squashed bool) algos.Settings {
	return s.WithHead("use_sde", func(arch nn.Architecture, l *nn.Layers, h ad.Value, outputs int) ad.Value {
		l.Features(h)
		l.Gain = arch.HeadGain
		mean := l.Dense(h, outputs/2)
		if squashed {
			mean = ad.Clamp(mean, -2, 2)
		} else {
			h = ad.Detach(h)
		}
		x := l.Param("sde.log_std", h.Cols(), outputs/2, func(values []float32, _ *rand.Rand) { kernel.Fill(values, float32(logStdInit)) })
		return ad.Concat(mean, ad.Mul(0.5, ad.Log(noiseVariance(h, logStd(x, sde)))))
	})
}

// logStd returns log σ, given its parameter x.
func logStd(x ad.Value, s *algos.SDESettings) ad.Value {
	if !s.UseExpln {
		return x
	}
	return ad.Where(ad.Less(0, x), ad.Log(ad.Add(1, ad.Log(ad.Add(1, ad.Max(x, 0))))), x)
}

// noiseVariance is that of h·W, and a little more, in case h is 0.
func noiseVariance(h, logStd ad.Value) ad.Value {
	return ad.Add(ad.MatMul(ad.Square(h), ad.Exp(ad.Mul(2, logStd))), 1e-6)
}

// Explorer explores with an agent whose settings came from [WithHead].
type Explorer struct {
	models         *algos.Models
	actor          *algos.Model
	settings       *algos.SDESettings
	hidden, size   int
	squashed       bool
	state          state
	act            *ad.Plan
	inputs         []float32
	outputs, lastH ad.Result
	std            []float32
}

// state has exported fields for checkpoints.
type state struct {
	// Draws has a standard normal matrix for each stream, which has been used for Age steps.
	Draws []float32
	Age   int
}

// New returns the explorer of the agent that actor trains.
func New(m *algos.Models, actor *algos.Model, s *algos.SDESettings, squashed bool) (e *Explorer, err error) {
	e = &Explorer{models: m, actor: actor, settings: s, size: m.Spec.Action.Size(), squashed: squashed}
	e.act, err = ad.Trace(m.Pool, func(g *ad.Graph) {
		outputs, h := actor.Trace(g.Input(&e.inputs, m.Width()), false)
		e.outputs, e.lastH, e.hidden = ad.Keep(outputs), ad.Keep(h), h.Cols()
	})
	return e, err
}

// State holds the matrices in use.
func (e *Explorer) State() algos.State { return algos.State{"draws": &e.state} }

// LogStd returns the parameters of W's log σ, which are the actor's last.
func (e *Explorer) LogStd() []float32 {
	params := e.actor.Params.Values
	return params[len(params)-e.hidden*e.size:]
}

// Explore implements [algos.Explorer].
func (e *Explorer) Explore(t *algos.Transition) {
	s, n, every := &e.state, e.hidden*e.size, e.settings.SDESampleFreq
	beginsIteration := e.models.Report.Steps == 0
	if every > 0 && s.Age >= every || every <= 0 && beginsIteration {
		s.Draws, s.Age = s.Draws[:0], 0
	}
	s.Age++
	if drawn, needed := len(s.Draws), (slices.Max(t.Streams)+1)*n; drawn < needed {
		s.Draws = slices.Grow(s.Draws, needed-drawn)[:needed]
		floats.FillNormal(s.Draws[drawn:], e.models.Rand)
	}
	e.inputs = t.Inputs
	_ = e.act.Run() // Its one input cannot differ in length from another.
	kernel.Exp(floats.Resize(&e.std, n), e.LogStd())
	for i, x := range e.LogStd() {
		if e.settings.UseExpln && x > 0 {
			e.std[i] = float32(1 + math.Log1p(float64(x)))
		}
	}
	for i, stream := range t.Streams {
		action, draws := floats.Row(t.Actions, i, e.size), floats.Row(s.Draws, stream, n)
		copy(action, floats.Row(e.outputs.Floats(), 2*i, e.size))
		for j, h := range floats.Row(e.lastH.Floats(), i, e.hidden) {
			for k := range action {
				action[k] += h * e.std[j*e.size+k] * draws[j*e.size+k]
			}
		}
	}
	if e.squashed {
		kernel.TanhOf(t.Actions, t.Actions)
	}
}

// Noise returns h·W over its deviation, for the Sample of a distribution, given the features
// that [algos.Model.Trace] gave for the actor. W is made from draws, which are as many as LogStd.
func (e *Explorer) Noise(h ad.Value, draws *ad.Params) ad.Value {
	g, params := h.Graph(), e.actor.Params
	logStd := logStd(g.Param(params, len(params.Values)-len(e.LogStd()), e.hidden, e.size), e.settings)
	noise := ad.MatMul(h, ad.Mul(ad.Exp(logStd), g.Param(draws, 0, e.hidden, e.size)))
	return ad.Div(noise, ad.Sqrt(noiseVariance(h, logStd)))
}
