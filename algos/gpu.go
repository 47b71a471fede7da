package algos

import (
	"fmt"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/internal/compute/gpu"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// ErrGPU marks a GPU that is missing, full or lost. A learner cannot go on after
// it, and its policy and its state are not worth saving.
var ErrGPU = gpu.Err

// onGPU is what Models has for [Options.Device]. Its zero value is for the CPU.
type onGPU struct {
	device *gpu.Device
	keeps  bool    // KeepOnGPU has been called.
	acts   bool    // The agent acts on the GPU.
	frames *Replay // Its batches have addresses in place of images.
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

// KeepOnGPU lets a GPU keep the models and the replay that are made from now on.
// Without it, each run of an update sends its parameters there and fetches them back.
//
// In return, once an update has run, call [Models.Fetch] before you read or write
// a model's Params or Adam, or use the Agent's network outside a step. Take
// the observations of a [Batch] only from [Update.Transitions].
func (m *Models) KeepOnGPU() { m.gpu.keeps = m.gpu.device != nil }

// Fetch hands the models that a GPU keeps back to Go code, until the next update runs.
func (m *Models) Fetch() {
	if m.gpu.keeps {
		m.gpu.device.ReleaseAll()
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
func (m *Models) fetchAgent() {
	if m.gpu.keeps {
		m.gpu.device.Fetch(m.Agent.Params())
	}
}

// actOnGPU moves acting there for an agent that changes every few steps, if that is quicker than fetching it as often.
func (m *Models) actOnGPU() error {
	const fewestWeights = 1 << 18
	network := m.Agent.Module
	if head := m.settings.head; network.Acting == nil || !m.gpu.keeps || head != nil && head.setting == "use_sde" { // Its explorer runs on the CPU.
		return nil
	}
	inputs, outputs, weights := network.Shape()
	if weights < fewestWeights || weights < len(m.Agent.Params()) { // The CPU reads any log σ.
		return nil
	}
	var rows []float32
	var result ad.Result
	plan, err := ad.TraceOn(m.gpu.device, m.Pool, func(g *ad.Graph) {
		y, _ := network.Trace(g.Input(&rows, inputs), &ad.Params{Values: m.Agent.Params()}, false)
		result = ad.Keep(y)
	})
	m.gpu.acts, m.Agent = true, m.Agent.ForkWith(func(batch []float32) []float32 {
		if rows = batch; plan.Run() != nil { // The step reports it.
			return make([]float32, len(rows)/inputs*outputs)
		}
		return result.Floats()
	})
	return err
}

// observations returns the inputs of the networks, given those of a batch.
func (u *Update) observations(rows *[]float32) ad.Value {
	if u.models.gpu.frames == nil {
		return u.Input(rows, u.models.width)
	}
	store := u.models.gpu.frames.store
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
	return u.models.Agent.Normalized(ad.Concat(parts...))
}

// gpuStep is an optimiser step on a GPU. Its kernel skips it where the CPU would,
// and the CPU learns of that afterwards, so that neither waits for the other.
type gpuStep struct {
	optimizerStep
	earlier   int // The same model takes this many earlier steps in the update.
	constants [6]float32
	guards    ad.Result
}

func (u *Update) stepOnGPU(step optimizerStep, guards []ad.Value) {
	m, device, s := step.model, u.models.gpu.device, &gpuStep{optimizerStep: step}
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
	adam, rate := s.model.Adam, s.rate()
	if *s.learningRate > overflowingRate {
		rate = 0
	}
	s.constants = gpu.AdamConstants(kernel.NewAdamStep(adam.Steps+s.earlier+1, rate, adam.Beta1, adam.Eps, adam.WeightDecay))
}

func (s *gpuStep) finish() { s.decide(slices.Collect(slices.Chunk(s.guards.Floats(), 1))) }
