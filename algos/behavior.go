package algos

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent"
	"github.com/gymbridge/gymbridge/algos/internal/health"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/policyfile"
)

// Exploration is how a learner departs from its policy just now. The zero value samples from the policy.
// For package online, an [Explorer] needs the method Exploration() (Exploration, error).
type Exploration struct {
	// Epsilon is the chance of a uniform choice among the allowed actions, for a policy of Q-values.
	Epsilon float64
	// Noise is σ of the Gaussian noise on a deterministic policy's actions, whose bounds count as ±1.
	Noise float64
	// Uniform means that the actions, which are bounded Boxes, are all drawn at random.
	Uniform bool
}

// ErrUnsettled marks a learner whose values are out of bounds just now, but may yet recover.
var ErrUnsettled = errors.New("the learner's Q-values are far beyond what its rewards could add up to; if that lasts, try a lower learning_rate")

// Behavior is a frozen copy of a learner's policy together with its exploration, for acting while the learner trains.
// It belongs to one goroutine, but any may call [Behavior.Fork].
type Behavior struct {
	// OnPolicy means that the learner needs steps that its present policy would take.
	OnPolicy bool

	exploration Exploration
	head        agent.Head
	frozen      *agent.Agent
	decoder     *features.Decoder
	check       *envs.Checker
	options     []int
	radii       []float64 // A choice of 1 moves each Box number this far in the env's units.

	// These belong to one fork.
	agent           *agent.Agent
	rng             *rand.Rand
	inputs, outputs []float32
	best, choice    []float32
	mask, scratch   []bool
	intervals       []features.Interval
}

// BehaviorOf returns that of a learner with an [Options.Experience], once Iterate has been called.
// The error matches [ErrNotFinite] or [ErrUnsettled] if the learner is unfit to act.
func BehaviorOf(l Learner) (*Behavior, error) {
	m := modelsOf(l)
	if m == nil || m.opts.Experience == nil {
		return nil, errors.New("the learner does not embed algos.Models that were made with its Options")
	}
	x := m.opts.Experience
	b := &Behavior{OnPolicy: len(m.replays) == 0, head: m.design.Head, check: x.check, options: m.Spec.Action.Options(), decoder: features.NewDecoder(m.Spec.Action)}
	if e, ok := x.explorer.(interface{ Exploration() (Exploration, error) }); ok {
		var err error
		if b.exploration, err = e.Exploration(); err != nil {
			return nil, err
		}
	} else if x.explorer != nil {
		return nil, errors.New("the learner's Explorer has no method Exploration, so the probabilities of its actions are unknown")
	}
	if err := x.checkHealth(); err != nil {
		return nil, err
	}
	b.frozen, b.decoder.Limit = m.Agent.Frozen(nil), m.Agent.Limit
	for _, leaf := range b.decoder.Leaves {
		for j := 0; leaf.Kind == envs.KindBox && j < leaf.Elements; j++ {
			_, radius := leaf.Scale(j, b.decoder.Limit.Size)
			b.radii = append(b.radii, radius)
		}
	}
	return b.Fork(), nil
}

// checkHealth reports whether the learner is fit to act.
func (x *Experience) checkHealth() error {
	const mostGrowth = 5
	m := x.models
	m.fetchAgent()
	params := m.Agent.Params()
	if !floats.AllFinite(params) || slices.ContainsFunc(m.Agent.Vectors(), func(v []float32) bool { return !floats.AllFinite(v) }) {
		return health.NotFinite("a weight of the policy")
	}
	// Losses and values show the harm of an update only in the next one.
	norm := math.Sqrt(float64(kernel.Dot(params, params)))
	if x.weightNorm > 0 && norm > mostGrowth*x.weightNorm {
		return fmt.Errorf("%w: the policy's weights have suddenly grown %.3g times; try a lower learning_rate", ErrNotFinite, norm/x.weightNorm)
	}
	x.weightNorm = norm
	switch o := m.offPolicy; {
	case o == nil:
	case o.watch.Diverging.Warned && !m.Pretrained(): // Critics from another run may rightly expect rewards that this one has yet to see.
		return fmt.Errorf("%w: the Q-values stay far beyond what the rewards could add up to; try a lower learning_rate", ErrNotFinite)
	case o.watch.Diverging.History != 0:
		return ErrUnsettled
	}
	return nil
}

// Fork returns the same behavior for another goroutine, with random numbers of its own.
func (b *Behavior) Fork() *Behavior {
	size := len(b.options) + len(b.radii)
	fork := &Behavior{
		OnPolicy: b.OnPolicy, exploration: b.exploration, head: b.head, frozen: b.frozen, decoder: b.decoder, check: b.check, options: b.options, radii: b.radii,
		rng: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), inputs: make([]float32, b.frozen.Width()), best: make([]float32, size), choice: make([]float32, size),
	}
	pass := b.frozen.Module.Bind(b.frozen.Params(), nil)
	fork.agent = b.frozen.ForkWith(func(inputs []float32) []float32 {
		fork.outputs = pass.Forward(inputs)
		return fork.outputs
	})
	return fork
}

// See checks an observation, and applies the policy to it. [Behavior.Draw] and [Behavior.LogProb] then refer to that observation.
func (b *Behavior) See(obs envs.Observation) (err error) {
	if err = b.check.Observation(obs); err == nil {
		obs.Mask, err = b.check.MaskOf(obs, &b.scratch)
	}
	if err != nil {
		return err
	}
	if b.mask = b.agent.Encode(b.inputs, obs); b.check.Stuck(b.mask) {
		return errors.New("the action mask allows no action; allow one, or end the episode")
	}
	b.agent.Normalize(b.inputs, b.inputs)
	if b.agent.Choose(b.best, b.inputs, b.mask, nil); !floats.AllFinite(b.outputs) {
		return errors.New("the policy's output is not finite; the observation is far outside what it was trained on")
	}
	return nil
}

// Draw writes an action in the env's units.
func (b *Behavior) Draw(action []float64) {
	first := 0
	for i, options := range b.options {
		chance, left := b.chances(first, options), b.rng.Float64()
		for option := 0; option < options && left >= 0; option++ { // Rounding may leave some over, which the last possible option gets.
			if p := chance.of(b, option); p > 0 {
				b.choice[i], left = float32(option), left-p
			}
		}
		first += options
	}
	for j := range b.radii {
		mean, std := b.gaussian(j)
		x := mean + std*b.rng.NormFloat64()
		switch {
		case b.exploration.Uniform:
			x = 2*b.rng.Float64() - 1
		case b.head == agent.Squashed:
			x = math.Tanh(x)
		case b.head == agent.Deterministic:
			x = floats.Clamp(x, -1, 1)
		}
		b.choice[len(b.options)+j] = float32(floats.Clamp(x, -1e30, 1e30))
	}
	b.decoder.Decode(action, b.choice)
}

// LogProb returns the logarithm of the chance that Draw gives an action. A Box of floats adds its density in the env's units,
// except for a number at a bound, which adds the chance of being clipped to it. The result is NaN for a Box without noise.
func (b *Behavior) LogProb(action []float64) (logProb float64) {
	first := 0
	for i := range b.decoder.Leaves {
		leaf := &b.decoder.Leaves[i]
		for j := 0; leaf.Kind != envs.KindBox && j < leaf.Elements; j++ {
			options, option := leaf.Choices(j), int(action[leaf.Offset+j]-leaf.Low.At(j))
			logProb, first = logProb+math.Log(b.chances(first, options).of(b, option)), first+options
		}
	}
	b.intervals = b.decoder.ChoicesOf(b.intervals[:0], action)
	for j, choices := range b.intervals {
		logProb += b.logProbOfNumber(j, choices)
	}
	return logProb
}

// chances is the distribution of the discrete element whose options start at first in a mask.
type chances struct {
	first          int
	largest, total float64 // of the logits and their weights; for Q-values, total counts the allowed options
}

func (b *Behavior) allows(option int) bool { return b.mask == nil || b.mask[option] }

func (b *Behavior) hasValues() bool { return b.head == agent.QValues || b.head == agent.QAtoms }

func (b *Behavior) chances(first, options int) chances {
	c := chances{first: first, largest: math.Inf(-1)}
	for i := first; i < first+options; i++ {
		if b.allows(i) {
			c.largest = max(c.largest, float64(b.outputs[i]))
		}
	}
	for i := first; i < first+options; i++ {
		if b.allows(i) && b.hasValues() {
			c.total++
		} else if b.allows(i) {
			c.total += math.Exp(float64(b.outputs[i]) - c.largest)
		}
	}
	return c
}

func (c chances) of(b *Behavior, option int) float64 {
	switch epsilon := b.exploration.Epsilon; {
	case !b.allows(c.first + option):
		return 0
	case !b.hasValues():
		return math.Exp(float64(b.outputs[c.first+option])-c.largest) / c.total
	case option == int(b.best[0]):
		return 1 - epsilon + epsilon/c.total
	default:
		return epsilon / c.total
	}
}

// gaussian returns the distribution of a Box number, before it is squashed or clipped.
func (b *Behavior) gaussian(j int) (mean, std float64) {
	last := func(row []float32) float64 { return float64(row[len(row)-len(b.radii)+j]) }
	switch b.head {
	case agent.Deterministic:
		return last(b.best), b.exploration.Noise
	case agent.Squashed:
		return float64(b.outputs[j]), math.Exp(floats.Clamp(last(b.outputs), policyfile.MinLogStd, policyfile.MaxLogStd))
	case agent.Normal:
		return last(b.best), math.Exp(last(b.outputs))
	}
	return last(b.best), math.Exp(last(b.agent.Params()))
}

// logProbOfNumber takes all the choices that give a Box number its value.
func (b *Behavior) logProbOfNumber(j int, choices features.Interval) float64 {
	const edge = 1 - 0x1p-25 // In float32, all beyond this is 1.
	low, high := choices.Low, choices.High
	if b.head == agent.Squashed || b.head == agent.Deterministic {
		if low, high = min(low, edge), max(high, -edge); high >= edge {
			high = math.Inf(1)
		}
		if low <= -edge {
			low = math.Inf(-1)
		}
	}
	mean, std := b.gaussian(j)
	stretch := b.radii[j] // The action moves this far for each unit of what is drawn.
	switch {
	case b.exploration.Uniform && low == high:
		return -math.Log(2 * stretch)
	case b.exploration.Uniform:
		return math.Log((min(high, 1) - max(low, -1)) / 2)
	case std == 0:
		return math.NaN()
	case b.head == agent.Squashed:
		stretch *= 1 - low*low
		low, high = math.Atanh(max(low, -1)), math.Atanh(min(high, 1))
	}
	if low, high = (low-mean)/std, (high-mean)/std; low == high {
		return -low*low/2 - math.Log(math.Sqrt(2*math.Pi)*std*stretch)
	} else if high < -low { // Erfc is precise in the upper tail.
		low, high = -high, -low
	}
	return math.Log((math.Erfc(low/math.Sqrt2) - math.Erfc(high/math.Sqrt2)) / 2)
}
