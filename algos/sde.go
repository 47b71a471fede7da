package algos

import (
	"errors"
	"math"
	"math/rand/v2"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// SDESettings ask for generalised state-dependent exploration (Raffin et al., 2021).
type SDESettings struct {
	UseSDE        bool `key:"use_sde" old:"false" resume:"fixed" help:"explore by noise that is the last hidden layer times a Gaussian matrix, and so changes smoothly"`
	SDESampleFreq int  `key:"sde_sample_freq" range:"[-1,inf)" old:"-1" help:"steps of each env between draws of that matrix; -1 for one an iteration"`
	UseExpln      bool `key:"use_expln" old:"false" resume:"fixed" help:"let that matrix's σ grow slowly past 1, as 1 + log(1 + x) in place of exp(x)"`
}

// WithSDE returns settings whose agent gives a mean and the log σ of its noise h·W.
// H is its last hidden layer, and W is Gaussian with a learned log σ for each element.
// For the squashed head the mean stays within ±2, and the noise trains h too, as in Stable-Baselines3.
func (s Settings) WithSDE(sde SDESettings, logStdInit float64, of agent.Head) Settings {
	trunk := nn.Architecture.Trunk
	if s.head != nil {
		trunk = s.head.trunk
	}
	s.head = &head{"use_sde", trunk, func(arch nn.Architecture, l *nn.Layers, h ad.Value, outputs int) ad.Value {
		l.Features(h)
		mean := denseEnd(arch, l, h, outputs/2)
		if of == agent.Squashed {
			mean = ad.Clamp(mean, -2, 2)
		} else {
			h = ad.Detach(h)
		}
		logStd := l.Param("sde.log_std", h.Cols(), outputs/2, func(values []float32, _ *rand.Rand) { kernel.Fill(values, float32(logStdInit)) })
		return ad.Concat(mean, ad.Mul(0.5, ad.Log(noiseVariance(h, sde.logStd(logStd)))))
	}}
	return s
}

// logStd returns log σ, given its parameter x.
func (s SDESettings) logStd(x ad.Value) ad.Value {
	if !s.UseExpln {
		return x
	}
	return ad.Where(ad.Less(0, x), ad.Log(ad.Add(1, ad.Log(ad.Add(1, ad.Max(x, 0))))), x)
}

// noiseVariance is that of h·W, and a little more, in case h is 0.
func noiseVariance(h, logStd ad.Value) ad.Value {
	return ad.Add(ad.MatMul(ad.Square(h), ad.Exp(ad.Mul(2, logStd))), 1e-6)
}

// SDE explores with an agent that was made [Settings.WithSDE].
type SDE struct {
	c              *Collector
	actor          *Model
	settings       SDESettings
	hidden, size   int
	squashed       bool
	state          sdeState
	act            *ad.Plan
	inputs         []float32
	outputs, lastH ad.Result
	std            []float32
}

// sdeState's fields are exported for checkpoints.
type sdeState struct {
	// Draws has a standard normal matrix for each env, which has been used for Age steps.
	Draws []float32
	Age   int
}

// NewSDE returns the exploration of the agent that actor trains.
func (c *Collector) NewSDE(actor *Model, s SDESettings, of agent.Head) (e *SDE, err error) {
	if c.settings.head == nil || c.settings.head.setting != "use_sde" {
		return nil, errors.New("the collector's settings must come from WithSDE")
	}
	e = &SDE{c: c, actor: actor, settings: s, size: c.actionSize, squashed: of == agent.Squashed}
	e.act, err = ad.Trace(c.Pool, func(g *ad.Graph) {
		outputs, h := actor.Trace(g.Input(&e.inputs, c.width), false)
		e.outputs, e.lastH, e.hidden = ad.Keep(outputs), ad.Keep(h), h.Cols()
	})
	return e, err
}

// State holds the matrices in use.
func (e *SDE) State() State { return State{"draws": &e.state} }

// Explore is an [Explorer].
func (e *SDE) Explore(actions, inputs []float32, _ []bool, rng *rand.Rand) {
	s, n, every := &e.state, e.hidden*e.size, e.settings.SDESampleFreq
	beginsIteration := e.c.Steps() == e.c.begunAt
	if s.Draws == nil || every > 0 && s.Age >= every || every <= 0 && beginsIteration {
		floats.FillNormal(floats.Resize(&s.Draws, len(actions)*e.hidden), rng)
		s.Age = 0
	}
	s.Age++
	e.inputs = inputs
	e.c.fetchAgent()
	_ = e.act.Run() // its one input cannot differ in length from another
	params := e.actor.Params.Values
	kernel.Exp(floats.Resize(&e.std, n), params[len(params)-n:])
	for i, x := range params[len(params)-n:] {
		if e.settings.UseExpln && x > 0 {
			e.std[i] = float32(1 + math.Log1p(float64(x)))
		}
	}
	for i := range len(actions) / e.size {
		action, draws := floats.Row(actions, i, e.size), floats.Row(s.Draws, i, n)
		copy(action, floats.Row(e.outputs.Floats(), 2*i, e.size))
		for j, h := range floats.Row(e.lastH.Floats(), i, e.hidden) {
			for k := range action {
				action[k] += h * e.std[j*e.size+k] * draws[j*e.size+k]
			}
		}
	}
	if e.squashed {
		kernel.TanhOf(actions, actions)
	}
}

// Noise returns h·W over its deviation, for the Sample of a distribution, given the
// features that [Model.Trace] gave for the actor. W is made from draws, of length [SDE.Draws].
func (e *SDE) Noise(h ad.Value, draws *ad.Params) ad.Value {
	g, params := h.Graph(), e.actor.Params
	logStd := e.settings.logStd(g.Param(params, len(params.Values)-e.Draws(), e.hidden, e.size))
	noise := ad.MatMul(h, ad.Mul(ad.Exp(logStd), g.Param(draws, 0, e.hidden, e.size)))
	return ad.Div(noise, ad.Sqrt(noiseVariance(h, logStd)))
}

// Draws returns the size of one matrix.
func (e *SDE) Draws() int { return e.hidden * e.size }
