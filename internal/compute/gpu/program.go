package gpu

import (
	"math"
	"slices"

	"github.com/gymbridge/gymbridge/internal/compute/gpu/vulkan"
)

// Program is a list of kernel calls. They take effect in the order in which they
// are added, but those that share no memory run side by side: each gets the
// first wave after all that it must follow, and barriers part only the waves.
//
// In every method the destination comes first.
type Program struct {
	d        *Device
	scratch  *Arena
	commands *vulkan.Commands

	calls   []call
	history map[*region][]access
	mirrors []mirrorUse
}

type call struct {
	pipeline     vulkan.Pipeline
	groups, wave int
	arguments    [vulkan.ArgumentWords]uint32
}

// access is a call's use of a buffer.
type access struct {
	Buffer
	writes bool
	wave   int
}

func (a access) conflicts(b access) bool {
	return (a.writes || b.writes) && a.lo < b.lo+b.len && b.lo < a.lo+a.len
}

// written marks an argument that a kernel writes. It only reads a plain Buffer.
type written Buffer

// Step is kernel calls that compute a matrix of that width from some others.
type Step struct {
	Cols   int
	Launch func(p *Program, dst Buffer, in []Buffer)
}

// NewProgram returns an empty program, which takes any scratch memory from an arena.
func (d *Device) NewProgram(scratch *Arena) *Program {
	return &Program{d: d, scratch: scratch, commands: d.newCommands(), history: map[*region][]access{}}
}

// Reset empties the program.
func (p *Program) Reset() {
	p.calls, p.mirrors = p.calls[:0], p.mirrors[:0]
	clear(p.history)
}

// Scratch returns a new buffer of n floats.
func (p *Program) Scratch(n int) Buffer { return p.scratch.New(n) }

// End readies the program to run.
func (p *Program) End() {
	if p.d.err != nil {
		return
	}
	// Each wave goes last to first, so that a hazard that was missed shows on a driver that runs calls in turn.
	slices.Reverse(p.calls)
	slices.SortStableFunc(p.calls, func(a, b call) int { return a.wave - b.wave })
	p.d.failed(p.commands.Record(func() {
		for i := range p.calls {
			c := &p.calls[i]
			if p.commands.Dispatch(c.pipeline, c.groups, &c.arguments); i == len(p.calls)-1 || p.calls[i+1].wave > c.wave {
				p.commands.Barrier()
			}
		}
	}))
}

// groupsFor returns the workgroups of a kernel that has a thread for each of n elements.
func groupsFor(n int) int { return ceilDiv(n, vulkan.GroupSize) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// launch adds a call of a file of shaders/, with the arguments that it declares.
func (p *Program) launch(kernel string, groups int, arguments ...any) {
	p.remember(p.place(kernel, groups, arguments))
}

// place is launch, but later calls do not wait for the result until it is remembered.
func (p *Program) place(kernel string, groups int, arguments []any) (accesses []access) {
	if groups == 0 {
		return nil
	}
	c := call{pipeline: p.d.pipeline(kernel), groups: groups}
	words := c.arguments[:0:len(c.arguments)]
	use := func(b Buffer, writes bool) {
		if words = append(words, uint32(b.Address()), uint32(b.Address()>>32)); b.len > 0 {
			accesses = append(accesses, access{Buffer: b, writes: writes})
		}
	}
	for _, argument := range arguments {
		switch x := argument.(type) {
		case Buffer:
			use(x, false)
		case written:
			use(Buffer(x), true)
		case float32:
			words = append(words, math.Float32bits(x))
		case Axis:
			words = append(words, uint32(x.inner), uint32(x.middle), uint32(x.innerStep), uint32(x.middleStep), uint32(x.outerStep))
		default:
			words = append(words, uint32(x.(int)))
		}
	}
	for _, a := range accesses {
		for _, earlier := range p.history[a.region] {
			if a.conflicts(earlier) {
				c.wave = max(c.wave, earlier.wave+1)
			}
		}
	}
	for i := range accesses {
		accesses[i].wave = c.wave
	}
	p.calls = append(p.calls, c)
	return accesses
}

func (p *Program) remember(accesses []access) {
	for _, a := range accesses {
		p.history[a.region] = append(p.history[a.region], a)
		if i := slices.IndexFunc(p.mirrors, func(u mirrorUse) bool { return u.mirror == a.mirror }); i >= 0 {
			p.mirrors[i].writes = p.mirrors[i].writes || a.writes
		} else if a.mirror != nil {
			p.mirrors = append(p.mirrors, mirrorUse{a.mirror, a.writes})
		}
	}
}

// padded returns n arguments: the buffers, and then none.
func padded(n int, buffers []Buffer) (arguments []any) {
	for _, b := range append(slices.Clip(buffers), make([]Buffer, n-len(buffers))...) {
		arguments = append(arguments, b)
	}
	return arguments
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
