// Package gpu runs float32 kernels on a GPU, through Vulkan.
//
// Record kernel calls in a [Program] once. Then each submission is some calls of
// [Device.Write], one of [Device.Start], some of [Device.Read], and [Device.Wait].
// After the first failure nothing more is done, and Wait and Err return it.
//
// No kernel uses atomics, and how a sum is split depends on its shape alone, so
// one card and driver give the same bytes in every run.
package gpu

//go:generate ./compile.sh

import (
	"cmp"
	"embed"
	"os"
	"unsafe"

	"github.com/gymbridge/gymbridge/internal/compute/gpu/vulkan"
)

// Err matches every error of a GPU.
var Err = vulkan.Err

//go:embed spirv/*.spv
var compiled embed.FS

// stagingBytes of memory that the CPU and the GPU share carry all transfers.
// More than that take several submissions.
const stagingBytes = 64 << 20

// Device is a GPU. It belongs to one goroutine at a time.
type Device struct {
	vk        *vulkan.Device
	err       error
	pipelines map[string]vulkan.Pipeline

	mirrors []*mirror
	lasting *Arena // of the mirrors

	// The submission being gathered.
	staging       *vulkan.Memory
	staged        int // bytes
	writes, reads []transfer
	started       *Program
	before, after *vulkan.Commands
	arguments     [vulkan.ArgumentWords]uint32

	traffic Traffic
}

// Traffic counts what has passed between the CPU and a GPU.
type Traffic struct{ Submissions, Bytes int }

// transfer is a copy between the GPU's own memory and that for staging.
type transfer struct {
	address      uint64
	staged, size int    // in bytes
	to           []byte // for a read
}

// Open opens the card that $GYMBRIDGE_GPU names, or else the best one.
func Open() (*Device, error) {
	vk, err := vulkan.Open(os.Getenv(vulkan.Variable))
	if err != nil {
		return nil, err
	}
	d := &Device{vk: vk, pipelines: map[string]vulkan.Pipeline{}}
	d.lasting, d.before, d.after = d.NewArena(), d.newCommands(), d.newCommands()
	d.pipeline("copy")
	if d.staging, err = vk.Allocate(stagingBytes, true); d.failed(err) {
		vk.Close()
		return nil, d.err
	}
	return d, nil
}

// Name returns that of the card.
func (d *Device) Name() string { return d.vk.Name }

// Err returns the first failure, if there has been one.
func (d *Device) Err() error { return d.err }

// Traffic returns all that there has been.
func (d *Device) Traffic() Traffic { return d.traffic }

// Close brings back what the GPU keeps, and frees it.
func (d *Device) Close() {
	if d.staging != nil {
		d.ReleaseAll()
		d.vk.Close()
		d.staging, d.err = nil, cmp.Or(d.err, vulkan.Errorf("the GPU has been closed"))
	}
}

// failed takes note of err, and reports whether anything has failed so far.
func (d *Device) failed(err error) bool {
	if d.err == nil {
		d.err = err
	}
	return d.err != nil
}

func (d *Device) newCommands() *vulkan.Commands {
	if d.err != nil {
		return nil
	}
	commands, err := d.vk.NewCommands()
	d.failed(err)
	return commands
}

// pipeline compiles a file of shaders/ when it is first needed.
func (d *Device) pipeline(kernel string) vulkan.Pipeline {
	if _, ok := d.pipelines[kernel]; !ok && d.err == nil {
		spirv, err := compiled.ReadFile("spirv/" + kernel + ".spv")
		if err == nil {
			d.pipelines[kernel], err = d.vk.Compile(spirv)
		}
		d.failed(err)
	}
	return d.pipelines[kernel]
}

func bytesOf(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}

// Write copies values to the start of dst, before the next program runs. The caller may change them at once.
func (d *Device) Write(dst Buffer, values []float32) { d.WriteBytes(dst, bytesOf(values)) }

// WriteBytes is Write for bytes. The rest of their last float is unspecified.
func (d *Device) WriteBytes(dst Buffer, data []byte) {
	for address := dst.Slice(0, (len(data)+3)/4).Address(); len(data) > 0 && d.err == nil; {
		if d.staged == stagingBytes || d.started != nil || len(d.reads) > 0 {
			_ = d.Wait()
		}
		n := copy(d.staging.Mapped[d.staged:], data)
		size := (n + 3) &^ 3
		if last := len(d.writes) - 1; last >= 0 && d.writes[last].address+uint64(d.writes[last].size) == address {
			d.writes[last].size += size
		} else {
			d.writes = append(d.writes, transfer{address: address, staged: d.staged, size: size})
		}
		data, address, d.staged = data[n:], address+uint64(size), d.staged+size
	}
}

// Start makes a program that has ended the one to run, with the mirrors that it uses.
func (d *Device) Start(p *Program) {
	if d.started != nil || len(d.reads) > 0 {
		_ = d.Wait()
	}
	for _, use := range p.mirrors {
		use.send(d)
	}
	if len(p.calls) > 0 {
		d.started = p
	}
	for _, use := range p.mirrors {
		use.settle(d)
	}
}

// Read fills values from the start of src, after the program has run. They are there once Wait returns.
func (d *Device) Read(values []float32, src Buffer) {
	for to, address := bytesOf(values), src.Slice(0, len(values)).Address(); len(to) > 0 && d.err == nil; {
		if d.staged == stagingBytes {
			_ = d.Wait()
		}
		size := min(len(to), stagingBytes-d.staged)
		d.reads = append(d.reads, transfer{address, d.staged, size, to[:size]})
		to, address, d.staged = to[size:], address+uint64(size), d.staged+size
	}
}

// Wait submits what has been gathered, and waits for it.
func (d *Device) Wait() error {
	if d.err == nil && (d.staged > 0 || d.started != nil) && !d.failed(d.submit()) {
		for _, t := range d.reads {
			copy(t.to, d.staging.Mapped[t.staged:])
		}
		d.traffic = Traffic{d.traffic.Submissions + 1, d.traffic.Bytes + d.staged}
	}
	d.staged, d.writes, d.reads, d.started = 0, d.writes[:0], d.reads[:0], nil
	return d.err
}

// submit transfers by a kernel: a card's copy engines take longer to start.
func (d *Device) submit() error {
	move := func(commands *vulkan.Commands, to, from uint64, bytes int) {
		words := uint32(bytes / 4)
		copy(d.arguments[:], []uint32{uint32(to), uint32(to >> 32), uint32(from), uint32(from >> 32), words, words, 0, 0, 1})
		commands.Dispatch(d.pipelines["copy"], groupsFor(bytes/4), &d.arguments)
	}
	all := []*vulkan.Commands{d.before, d.after}
	if d.started != nil {
		all = []*vulkan.Commands{d.before, d.started.commands, d.after}
	}
	err := cmp.Or(d.before.Record(func() {
		for _, t := range d.writes {
			move(d.before, t.address, d.staging.Address+uint64(t.staged), t.size)
		}
		d.before.Barrier()
	}), d.after.Record(func() {
		for _, t := range d.reads {
			move(d.after, d.staging.Address+uint64(t.staged), t.address, t.size)
		}
		d.after.Publish()
	}))
	if err != nil {
		return err
	}
	return d.vk.Submit(all)
}
