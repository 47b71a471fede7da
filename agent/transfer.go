package agent

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gymbridge/gymbridge/agent/ad"
	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

const (
	// priorWeight is how many observations a trained policy's statistics count for, so
	// that the first of a new run do not move the ground under its weights.
	priorWeight = 1e6
	// newLogStd is that of a squashed head whose source had none.
	newLogStd = -2
)

// StartFrom gives a new agent the weights and the normalisation of a trained
// policy, so that it acts as that does. The error names what does not fit.
func (a *Agent) StartFrom(p *Policy) error {
	if err := a.design.takes(p.design); err != nil {
		return err
	}
	*a.decoder.limit = actionLimit{Size: p.decoder.limit.Size, Fixed: true}
	if err := a.takeWeights(p); err != nil {
		return err
	}
	if err := a.computesAs(p); err != nil {
		return err
	}
	a.forgetConstants(p)
	return a.takeStatistics(p)
}

// takes reports why a policy's inputs or outputs mean something else than this design's.
func (d *Design) takes(source Design) error {
	sameMeaning := func(a, b envs.Leaf) bool {
		return a.Path == b.Path && sameLayout(a.Space, b.Space) && (a.Kind == envs.KindBox || sameBounds(a.Space, b.Space))
	}
	throughTanh := func(h Head) bool { return h == Squashed || h == Deterministic }
	switch own, theirs := d.Env, source.Env; {
	case !slices.EqualFunc(own.Observation.Leaves(), theirs.Observation.Leaves(), sameMeaning):
		return fmt.Errorf("it observes %v, but this run's policy would observe %v; give the run the same wrappers", theirs.Observation, own.Observation)
	case !slices.EqualFunc(own.Action.Leaves(), theirs.Action.Leaves(), sameMeaning):
		return fmt.Errorf("it acts in %v, but the env takes %v", theirs.Action, own.Action)
	case d.Head != source.Head && (!throughTanh(d.Head) || !throughTanh(source.Head)):
		then := "imitate --for " + d.Algo
		if d.Head == QValues || d.Head == QAtoms || d.Algo == "crossq" || d.Algo == "td7" {
			then = "train --demos"
		}
		return fmt.Errorf("its head is %q, but that of %s is %q; carry it over by eval --record, and then %s", source.Head, d.Algo, d.Head, then)
	case d.Atoms != source.Atoms || d.VMin != source.VMin || d.VMax != source.VMax:
		return fmt.Errorf("it has n_atoms=%d, v_min=%g and v_max=%g; set the same", source.Atoms, source.VMin, source.VMax)
	case d.Memory != source.Memory:
		return fmt.Errorf("its memory is not this run's: it needs ppo with recurrent=%s and lstm_hidden_size=%d", cmp.Or(source.Memory.Cell, "none"), source.Memory.Hidden)
	}
	return nil
}

// tensors returns the parts of a model's weights, in their order.
func (m *model) tensors() []ad.Tensor {
	if layered, ok := m.network.(*nn.Layered); ok {
		_, signature := layered.Function()
		return signature.Tensors
	}
	_, _, n := m.network.Shape()
	return []ad.Tensor{{Name: "weights", Rows: 1, Cols: n}}
}

func (a *Agent) takeWeights(p *Policy) error {
	own, theirs := a.tensors(), p.tensors()
	to, logStd := a.split()
	from, theirLogStd := p.split()
	describe := func(tensors []ad.Tensor, i int) string {
		if i >= len(tensors) {
			return "nothing more"
		}
		return fmt.Sprintf("%s of %d×%d", tensors[i].Name, tensors[i].Rows, tensors[i].Cols)
	}
	size := a.decoder.size
	for i := range max(len(own), len(theirs)) {
		fits := i < len(own) && i < len(theirs) && own[i].Rows == theirs[i].Rows
		// A squashed head's last layer has the columns of a deterministic one's, and then those of log σ.
		otherHead := fits && a.design.Head != p.design.Head && i >= len(own)-2 && own[i].Cols+theirs[i].Cols == 3*size
		if !fits || own[i].Cols != theirs[i].Cols && !otherHead {
			return fmt.Errorf("its network has %s, where this run's has %s; give the run the same net_arch, cnn and other settings, if any make that network",
				describe(theirs, i), describe(own, i))
		}
		for range own[i].Rows {
			row := to[:own[i].Cols]
			if rest := row[copy(row, from[:theirs[i].Cols]):]; i == len(own)-1 {
				kernel.Fill(rest, newLogStd)
			} else {
				clear(rest)
			}
			to, from = to[own[i].Cols:], from[theirs[i].Cols:]
		}
	}
	copy(logStd, theirLogStd)
	return nil
}

// computesAs tries both networks, since equal shapes say nothing of what lies between them.
func (a *Agent) computesAs(p *Policy) error {
	width, _, _ := a.network.Shape()
	inputs, rng := make([]float32, width), rand.New(rand.NewPCG(0, 0))
	for i := range inputs {
		inputs[i] = float32(rng.NormFloat64())
	}
	run := func(m *model) []float32 {
		weights, _ := m.split()
		return m.network.Bind(weights, nil).Forward(inputs)
	}
	own, theirs := run(&a.model), run(&p.model)
	if n := min(len(own), len(theirs)); !slices.EqualFunc(own[:n], theirs[:n], near) {
		return fmt.Errorf("its network has the shapes of this run's, but computes something else; give the run the same activation_fn, if that is tanh or relu")
	}
	return nil
}

func near(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-3*math.Abs(float64(b))+1e-5 }

// forgetConstants clears the first weights of the features that never varied for the
// source. Nothing has trained them, and in a harder task those features may vary.
func (a *Agent) forgetConstants(p *Policy) {
	first := a.tensors()[0]
	for j, scale := range p.normalizer.scale {
		if scale == 0 && first.Rows == len(p.normalizer.scale) {
			clear(a.params[j*first.Cols:][:first.Cols])
		}
	}
}

// takeStatistics works out those that would give the policy's normaliser.
func (a *Agent) takeStatistics(p *Policy) error {
	width := a.all.width
	theirs, spans := identity(width, p.normalizer.robust()), a.visible
	if spans == nil {
		spans = visible{{Hi: width}}
	}
	for k, vector := range p.normalizer.vectors() {
		for i, rest := 0, *vector; i < len(spans) && len(rest) > 0; i++ {
			rest = rest[copy((*theirs.vectors()[k])[spans[i].Lo:spans[i].Hi], rest):]
		}
	}
	variance := func(j int, scaleFree bool) float64 {
		mean, scale, floor := float64(theirs.mean[j]), float64(theirs.scale[j]), 1e-8
		if scale == 0 {
			return 0
		} else if scaleFree {
			floor = 1e-12 * mean * mean
		}
		return max(1/(scale*scale)-floor, 1e-6*floor)
	}
	for j := 0; j < width && a.moments != nil; j++ {
		a.moments.Count, a.moments.Mean[j], a.moments.Squares[j] = priorWeight, float64(theirs.mean[j]), priorWeight*variance(j, a.design.scaleFree())
	}
	for i := range a.bulks {
		a.bulks[i] = priorBulk(theirs, a.scalars[i])
	}
	for i, image := range a.design.ScaledImages {
		for c := range a.channels[i] {
			j := image.Offset + c/image.Depth*image.Height*image.Width*image.Depth + c%image.Depth
			mean, count := float64(theirs.mean[j]), priorWeight*float64(image.Height*image.Width)
			own := &a.channels[i][c]
			own.Count, own.Mean, own.Squares, own.Low, own.High = count, mean, count*variance(j, true), mean, mean
			if own.Bulk != nil {
				*own.Bulk = priorBulk(theirs, j)
			}
		}
	}
	a.Observe(nil)
	own := a.normalizer
	if own.mean == nil {
		own = identity(width, false)
	}
	if a.moments != nil && p.normalizer.mean == nil || own.robust() != theirs.robust() ||
		!slices.EqualFunc(own.mean, theirs.mean, near) || !slices.EqualFunc(own.scale, theirs.scale, near) {
		return fmt.Errorf("it normalises observations otherwise than this run would; give the run the same normalize_obs, robust_obs, scale_free and scale_images")
	}
	return nil
}
