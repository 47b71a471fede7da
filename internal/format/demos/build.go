package demos

import (
	"archive/zip"
	"compress/flate"
	"io"
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/format/spacesfile"
)

// Episode is one episode to write, in the env's own values.
type Episode struct {
	// Observations has the one before each action, and then the last.
	Observations []envs.Observation
	Actions      [][]float64
	// Rewards and Probabilities have a number for each action. Either may be nil.
	Rewards, Probabilities []float64
	Terminated             bool
	Gaps                   Gaps
	// Lines, if not nil, has the line of each action in the table that it came from.
	Lines []int32
}

// Builder gathers episodes as the arrays of an .npz.
type Builder struct {
	// Unit is what [Episode.Lines] count, such as "line".
	Unit string
	// Unordered, if not empty, says why the episodes are only pieces in no order.
	Unordered string

	spec                envs.Spec
	seen, last, actions columns
	lines               []int32
	mask                []float64 // one row of masks

	rewards, probabilities, terminations, truncations, gaps, masks *array
	masked, gapped                                                 bool
}

// NewBuilder returns one without episodes.
func NewBuilder(spec envs.Spec) *Builder {
	return &Builder{
		spec: spec, seen: newColumns("observations", spec.Observation), last: newColumns("final_observations", spec.Observation), actions: newColumns("actions", spec.Action),
		rewards: newArray("rewards", "float64", nil), probabilities: newArray("probabilities", "float64", nil),
		terminations: newArray("terminations", "bool", nil), truncations: newArray("truncations", "bool", nil),
		gaps: newArray("episode_gaps", "uint8", nil), masks: newArray("action_masks", "bool", []int{maskSize(spec)}), mask: make([]float64, maskSize(spec)),
	}
}

// Reserve makes room for that many more steps and episodes, which saves copying the large arrays as they grow.
func (b *Builder) Reserve(steps, episodes int) {
	for _, a := range slices.Concat(b.seen.arrays, b.actions.arrays, []*array{b.rewards}) {
		a.reserve(steps)
	}
	for _, a := range b.last.arrays {
		a.reserve(episodes)
	}
}

// Steps counts the steps that have been added.
func (b *Builder) Steps() int { return b.terminations.rows() }

// Add copies episodes of at least one step. Their values must have the sizes of the spaces, and be whole where those are.
func (b *Builder) Add(episodes ...Episode) *Builder {
	for i := range episodes {
		b.add(&episodes[i])
	}
	return b
}

func (b *Builder) add(e *Episode) {
	for t, action := range e.Actions {
		obs, ends := e.Observations[t], t == len(e.Actions)-1
		b.seen.add(obs)
		b.actions.add(envs.Observation{Values: action})
		b.terminations.addRow(number(ends && e.Terminated))
		b.truncations.addRow(number(ends && !e.Terminated))
		b.gaps.addRow(number(ends) * float64(e.Gaps))
		for i := range b.mask {
			b.mask[i] = number(obs.Mask == nil || obs.Mask[i])
		}
		b.masks.addRow(b.mask...)
		b.masked = b.masked || obs.Mask != nil
	}
	for _, reward := range e.Rewards {
		b.rewards.addRow(reward)
	}
	for _, p := range e.Probabilities {
		if !math.IsNaN(p) {
			b.probabilities.addRow(p)
		}
	}
	b.last.add(e.Observations[len(e.Actions)])
	b.lines, b.gapped = append(b.lines, e.Lines...), b.gapped || e.Gaps != 0
}

// arrays leaves out those that say nothing, and those that some step has no value for.
func (b *Builder) arrays() []*array {
	all := slices.Concat(b.seen.arrays, b.last.arrays, b.actions.arrays, []*array{b.terminations, b.truncations})
	for _, a := range []*array{b.rewards, b.probabilities} {
		if a.rows() == b.Steps() {
			all = append(all, a)
		}
	}
	if b.masked {
		all = append(all, b.masks)
	}
	if b.gapped {
		all = append(all, b.gaps)
	}
	return all
}

// Data checks the episodes as [Read] does. The builder is of no use afterwards.
func (b *Builder) Data() (*Data, error) {
	r := &reader{Data: &Data{spec: b.spec, lines: b.lines, unit: b.Unit, unordered: b.Unordered}, arrays: map[string]*array{}}
	for _, a := range b.arrays() {
		r.arrays[a.name] = a
	}
	if n := b.probabilities.rows(); n > 0 && n < b.Steps() {
		r.notef("The logged probabilities are left out, since %d of the %d steps have none", b.Steps()-n, b.Steps())
	}
	return r.finish()
}

// Write writes the episodes as an .npz, with their spaces and the name of their env.
func (b *Builder) Write(w io.Writer) error {
	spaces, err := spacesfile.Marshal(b.spec)
	if err != nil {
		return err
	}
	all := append(b.arrays(), newText("spaces", string(spaces)))
	if id := envName(b.spec.ID); id != "" {
		all = append(all, newText("env_id", id))
	}
	archive := zip.NewWriter(w)
	// Floats hardly compress, so a higher level would take longer than playing the episodes did.
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	for _, a := range all {
		file, err := archive.Create(a.name + ".npy")
		if err != nil {
			return err
		}
		if err := a.write(file); err != nil {
			return err
		}
	}
	return archive.Close()
}
