package agent

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
	"github.com/gymbridge/gymbridge/internal/features"
	"github.com/gymbridge/gymbridge/internal/format/netfile"
)

// newLogStd is that of a squashed head whose source had none.
const newLogStd = -2

// StartFrom gives a new agent the weights and the normalisation of a trained
// policy, so that it acts as that does. The error names what does not fit.
func (a *Agent) StartFrom(p *Policy) error {
	if err := p.single(); err != nil {
		return err
	}
	p, err := p.resizedFor(a.design.Env.Observation)
	if err != nil {
		return err
	}
	if err := a.design.takes(p.design); err != nil {
		return err
	}
	a.LimitActions(p.file.ActionLimit, true)
	if err := a.takeWeights(p); err != nil {
		return err
	}
	if err := a.computesAs(p); err != nil {
		return err
	}
	trained := slices.Clone(a.params)
	if a.forgetConstants(p); a.computesAs(p) != nil { // A user's network need not begin with a layer on its inputs.
		copy(a.params, trained)
	}
	return a.takeStatistics(p)
}

// takes reports why a policy's inputs or outputs mean something else than this design's.
func (d *Design) takes(source Design) error {
	sameMeaning := func(a, b envs.Leaf) bool {
		return features.SameLayout(a, b) && (a.Kind == envs.KindBox || features.SameBounds(a, b))
	}
	throughTanh := func(h Head) bool { return h == Squashed || h == Deterministic }
	switch own, theirs := d.Env, source.Env; {
	case own.ActionOver != theirs.ActionOver || !slices.Equal(own.Sets().Entities, theirs.Sets().Entities):
		return fmt.Errorf("it has entities=%v and action_over=%q; give this run the same values", theirs.Sets().Entities, theirs.ActionOver)
	case !slices.EqualFunc(own.Observation.Leaves(), theirs.Observation.Leaves(), sameMeaning):
		return fmt.Errorf("it observes %v, but this run's policy would observe %v; give the run the same wrappers", theirs.Observation, own.Observation)
	case !slices.EqualFunc(own.Action.Leaves(), theirs.Action.Leaves(), sameMeaning):
		return fmt.Errorf("it acts in %v, but the env takes %v", theirs.Action, own.Action)
	case source.Algo == "iql" && source.Head == Deterministic && d.Head == Gaussian:
		return fmt.Errorf("it ends in tanh, unlike the policy of %s; train it again with --set squash=false, or go on with sac or td3", d.Algo)
	case d.Head != source.Head && (!throughTanh(d.Head) || !throughTanh(source.Head)):
		then := "imitate --for " + d.Algo
		if d.Head == QValues || d.Head == QAtoms || slices.Contains([]string{"crossq", "td7", "xqc"}, d.Algo) {
			then = "train --demos"
		}
		return fmt.Errorf("its head is %q, but that of %s is %q; record its episodes with eval --record, and then %s", source.Head, d.Algo, d.Head, then)
	case d.Atoms != source.Atoms || d.VMin != source.VMin || d.VMax != source.VMax:
		return fmt.Errorf("it has n_atoms=%d, v_min=%g and v_max=%g; give this run the same values", source.Atoms, source.VMin, source.VMax)
	case d.Memory != source.Memory:
		return fmt.Errorf("its memory is not this run's: it needs ppo with recurrent=%s and lstm_hidden_size=%d", cmp.Or(source.Memory.Cell, "none"), source.Memory.Hidden)
	}
	return nil
}

func (a *Agent) takeWeights(p *Policy) error {
	own, theirs := a.Module.Parameters, p.module.Parameters
	to, from := a.params, p.file.Params
	describe := func(tensors []netfile.Parameter, i int) string {
		if i >= len(tensors) {
			return "nothing more"
		}
		return fmt.Sprintf("%s of %d×%d", tensors[i].Name, tensors[i].Rows, tensors[i].Cols)
	}
	size := a.design.Env.Action.Size()
	for i := range max(len(own), len(theirs)) {
		// A UnitDense layer takes weights only from another one, since its first step would rescale any others and change the policy.
		fits := i < len(own) && i < len(theirs) && own[i].Rows == theirs[i].Rows && (own[i].Init != netfile.UnitInit || strings.Contains(theirs[i].Name, "unit_dense."))
		// A squashed head's last layer has the columns of a deterministic one's, and then those of log σ.
		otherHead := fits && a.design.Head != p.design.Head && i >= len(own)-2 && own[i].Cols+theirs[i].Cols == 3*size
		if !fits || own[i].Cols != theirs[i].Cols && !otherHead {
			return fmt.Errorf("its network has %s, where this run's has %s; give the run the same network, net_arch, cnn and other settings, if any make that network",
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
	copy(to, p.file.LogStd)
	return nil
}

// computesAs tries both networks, since equal shapes say nothing of what lies between them.
func (a *Agent) computesAs(p *Policy) error {
	inputs, rng := make([]float32, a.Module.Inputs), rand.New(rand.NewPCG(0, 0))
	floats.FillNormal(inputs, rng)
	for j, scale := range p.file.ObsScale {
		if scale == 0 { // The policy's network has seen nothing else.
			inputs[j] = 0
		}
	}
	for _, set := range p.encoder.Sets() {
		for j := range set.Rows {
			set.Row(inputs, j)[set.Cols-1] = 1 // Every slot holds an entity.
		}
	}
	own, theirs := a.Module.Bind(a.params, nil).Forward(inputs), p.module.Bind(p.file.Params, nil).Forward(inputs)
	if n := min(len(own), len(theirs)); !slices.EqualFunc(own[:n], theirs[:n], near) {
		return fmt.Errorf("its network has the shapes of this run's, but computes something else; give the run the same activation_fn, if that is tanh or relu, or the same code for its network")
	}
	return nil
}

func near(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-3*math.Abs(float64(b))+1e-5 }

// forgetConstants clears the first weights of the features that never varied for the
// source. Nothing has trained them, and in a harder task those features may vary.
func (a *Agent) forgetConstants(p *Policy) {
	if len(a.Module.Parameters) == 0 || a.Module.Parameters[0].Buffer { // Frozen weights could not grow again.
		return
	}
	first := a.Module.Parameters[0]
	scales := p.file.ObsScale
	if sets := p.encoder.Sets(); len(sets) > 0 && scales != nil { // The first layer then takes an entity of the first set.
		scales = sets[0].Row(scales, 0)[:sets[0].Cols-1]
	}
	for j, scale := range scales {
		if scale == 0 && first.Rows == len(scales) {
			clear(a.params[j*first.Cols:][:first.Cols])
		}
	}
}

// takeStatistics works out those that would give the policy's normaliser.
func (a *Agent) takeStatistics(p *Policy) error {
	theirs := features.Identity(a.Width(), p.file.ZoomScale != nil)
	for k, rest := range p.file.Vectors() {
		for _, span := range a.visible {
			rest = rest[copy(theirs.Vectors()[k][span.Lo:span.Hi], rest):]
		}
	}
	a.Imitate(theirs)
	own := a.Normalizer
	if own.ObsMean == nil {
		own = features.Identity(a.Width(), false)
	}
	if a.Scaling.Scalars && !p.file.Normalize || len(own.Vectors()) != len(theirs.Vectors()) ||
		!slices.EqualFunc(own.ObsMean, theirs.ObsMean, near) || !slices.EqualFunc(own.ObsScale, theirs.ObsScale, near) {
		return fmt.Errorf("it normalizes observations differently from this run; give the run the same normalize_obs, robust_obs, scale_free and scale_images")
	}
	return nil
}
