package algos

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/gpu"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// ErrGPU marks a GPU that is missing, full or lost. A learner cannot go on after
// it, and its policy and its state are not worth saving.
var ErrGPU = gpu.Err

// onGPU is what a collector has for [Options.Device]. Its zero value is for the CPU.
type onGPU struct {
	device *gpu.Device
	keeps  bool    // since KeepOnGPU
	acts   bool    // the agent does
	frames *Replay // whose batches have addresses in place of images
}

func openDevice(name string) (*gpu.Device, error) {
	switch name {
	case "", "cpu":
		return nil, nil
	case "gpu":
		return gpu.Open()
	}
	return nil, fmt.Errorf("the device is %s; it must be one of cpu, gpu", name)
}

// GPU returns the name of the card that runs the updates, or "" for the CPU. Policy
// and State cannot fail, so ask here whether they could fetch what the card keeps.
func (c *Collector) GPU() (name string, err error) {
	if c.gpu.device == nil {
		return "", nil
	}
	return c.gpu.device.Name(), c.gpu.device.Err()
}

// KeepOnGPU lets a GPU keep the models and the replay that are made from now on.
// Without it, each run of an update sends its parameters there and fetches them back.
//
// In return, once an update has run, call [Collector.Fetch] before you read or write
// a model's Params or Adam, or use the Agent's network outside an [Explorer]. Take
// the observations of a [Batch] only from [Update.Transitions].
func (c *Collector) KeepOnGPU() { c.gpu.keeps = c.gpu.device != nil }

// Fetch hands the models that a GPU keeps back to Go code, until the next update runs.
func (c *Collector) Fetch() {
	if c.gpu.keeps {
		c.gpu.device.ReleaseAll()
	}
}

func (g *onGPU) keep(m *Model) {
	if !g.keeps {
		return
	}
	own := [][]float32{m.Params.Values, m.Params.Grads}
	if m.Adam != nil {
		own = append(own, m.Adam.M, m.Adam.V)
	}
	g.device.Keep(own...)
}

// fetchAgent lets the CPU act, or make a policy, with the latest parameters.
func (c *Collector) fetchAgent() {
	if c.gpu.keeps {
		c.gpu.device.Fetch(c.Agent.Params())
	}
}

// actOnGPU moves acting there for an agent that changes every few steps, if that is quicker than fetching it as often.
func (c *Collector) actOnGPU() error {
	const fewestWeights = 1 << 18
	network, ok := c.Agent.Network().(*nn.Layered)
	if !ok || !c.gpu.keeps {
		return nil
	}
	inputs, outputs, weights := network.Shape()
	if weights < fewestWeights || weights < len(c.Agent.Params()) { // the CPU reads any log σ
		return nil
	}
	var rows []float32
	var result ad.Result
	plan, err := ad.TraceOn(c.gpu.device, c.Pool, func(g *ad.Graph) {
		y, _ := network.Trace(g.Input(&rows, inputs), &ad.Params{Values: c.Agent.Params()}, false)
		result = ad.Keep(y)
	})
	c.gpu.acts, c.Agent = true, c.Agent.ForkWith(func(batch []float32) []float32 {
		if rows = batch; plan.Run() != nil { // the step reports it
			return make([]float32, len(rows)/inputs*outputs)
		}
		return result.Floats()
	})
	return err
}

// observations returns the inputs of the networks, given those of a batch.
func (u *Update) observations(rows *[]float32) ad.Value {
	if u.c.gpu.frames == nil {
		return u.Input(rows, u.c.width)
	}
	store := u.c.gpu.frames.store
	widths := store.PackedImages()
	width := store.Features - store.Pixels()
	for _, w := range widths {
		width += w
	}
	var parts []ad.Value
	packed, column, feature := u.Input(rows, width), 0, 0
	take := func(n int) ad.Value { column += n; return ad.Columns(packed, column-n, column) }
	for i, image := range store.Images {
		if image.Offset > feature {
			parts = append(parts, take(image.Offset-feature))
		}
		layout := gpu.Image{Planes: image.Planes, Height: image.Height, Width: image.Width, Depth: image.Depth}
		frames := gpu.Step{
			Cols:   image.Planes * image.Height * image.Width * image.Depth,
			Launch: func(p *gpu.Program, dst gpu.Buffer, in []gpu.Buffer) { p.Frames(dst, in[0], layout) },
		}
		parts, feature = append(parts, ad.Launch(frames, nil, take(widths[i]))), image.Offset+frames.Cols
	}
	if column < width {
		parts = append(parts, take(width-column))
	}
	return u.c.Agent.Normalized(ad.Concat(parts...))
}

// gpuStep is an optimiser step on a GPU. Its kernel skips it where the CPU would,
// and the CPU learns of that afterwards, so that neither waits for the other.
type gpuStep struct {
	optimizerStep
	earlier   int // steps of the same model in this update
	constants [6]float32
	guards    ad.Result
}

func (u *Update) stepOnGPU(step optimizerStep, guards []ad.Value) {
	m, device, s := step.model, u.c.gpu.device, &gpuStep{optimizerStep: step}
	for _, other := range u.gpuSteps {
		if other.model == m {
			s.earlier++
		}
	}
	joined := ad.Concat(guards...)
	s.guards, u.gpuSteps = ad.Keep(joined), append(u.gpuSteps, s)
	ad.Launch(gpu.Step{Launch: func(p *gpu.Program, params gpu.Buffer, in []gpu.Buffer) {
		adam := gpu.Adam{
			Params: params, Grads: in[0], M: device.Mirror(m.Adam.M), V: device.Mirror(m.Adam.V),
			Constants: device.Mirror(s.constants[:]), Guards: in[1], Norms: step.norms, MaxNorm: float32(step.maxNorm),
		}
		for lo, hi := range m.trained(0, params.Len()) {
			p.Adam(adam, lo, hi)
		}
	}}, m.Params, u.Gradient(m.Params), joined)
}

func (s *gpuStep) prepare() {
	adam, rate := s.model.Adam, *s.learningRate
	if rate > overflowingRate {
		rate = 0
	}
	s.constants = gpu.AdamConstants(kernel.NewAdamStep(adam.Steps+s.earlier+1, rate, adam.Beta1, adam.Eps, adam.WeightDecay))
}

func (s *gpuStep) finish() { s.decide(slices.Collect(slices.Chunk(s.guards.Floats(), 1))) }
