package gpu

import (
	"fmt"

	"github.com/gymbridge/gymbridge/internal/compute/gpu/vulkan"
)

// Buffer is floats in the GPU's memory. The zero value is none.
type Buffer struct {
	*region
	lo, len int
}

// region is a whole buffer. Those of different regions never overlap.
type region struct {
	address uint64
	mirror  *mirror
}

// Len counts the floats.
func (b Buffer) Len() int { return b.len }

// Slice returns floats lo to hi-1. Nothing checks a kernel's reach, so this panics past the end.
func (b Buffer) Slice(lo, hi int) Buffer {
	if lo < 0 || hi < lo || hi > b.len {
		panic(fmt.Sprintf("gpu: floats %d to %d of %d", lo, hi, b.len))
	}
	return Buffer{b.region, b.lo + lo, hi - lo}
}

// Address is how a kernel finds the buffer.
func (b Buffer) Address() uint64 {
	if b.region == nil {
		return 0
	}
	return b.address + 4*uint64(b.lo)
}

// Matrix is rows in a buffer, each Stride floats after the one before.
type Matrix struct {
	Data               Buffer
	Rows, Cols, Stride int
}

// Rows views all of b as rows of that width.
func (b Buffer) Rows(cols int) Matrix { return Matrix{b, b.len / cols, cols, cols} }

// ColRange views columns lo to hi-1.
func (m Matrix) ColRange(lo, hi int) Matrix {
	if m.Rows > 0 {
		m.Data = m.Data.Slice(lo, (m.Rows-1)*m.Stride+hi)
	}
	m.Cols = hi - lo
	return m
}

// RowRange views rows lo to hi-1, of which there must be one at least.
func (m Matrix) RowRange(lo, hi int) Matrix {
	return Matrix{m.Data.Slice(lo*m.Stride, (hi-1)*m.Stride+m.Cols), hi - lo, m.Cols, m.Stride}
}

// maxFloats keeps every offset in bytes within 31 bits, which is all that some drivers compute.
const maxFloats = 1 << 29

// Arena hands out buffers, which it takes back all at once. Drivers allow few allocations.
type Arena struct {
	d      *Device
	blocks []block
	total  int // bytes
}

type block struct {
	*vulkan.Memory
	used int
}

// NewArena returns an empty one. Its memory lasts until the device closes.
func (d *Device) NewArena() *Arena { return &Arena{d: d} }

// New returns a buffer of n floats, whose contents are unspecified.
func (a *Arena) New(n int) Buffer {
	const alignment, smallest, largest = 256, 1 << 20, 64 << 20
	if n > maxFloats {
		a.d.failed(vulkan.Errorf("a matrix of this run takes %.1f GB, and on the GPU one may take %.1f GB; lower n_steps, envs or batch_size, or use --device cpu",
			4e-9*float64(n), 4e-9*maxFloats))
	}
	size := (4*n + alignment - 1) &^ (alignment - 1)
	for i := 0; a.d.err == nil; i++ {
		if i == len(a.blocks) {
			memory, err := a.d.vk.Allocate(max(size, min(max(a.total, smallest), largest)), false)
			if a.d.failed(err) {
				break
			}
			a.blocks, a.total = append(a.blocks, block{Memory: memory}), a.total+memory.Size
		}
		if b := &a.blocks[i]; b.used+size <= b.Size {
			b.used += size
			return Buffer{&region{address: b.Address + uint64(b.used-size)}, 0, n}
		}
	}
	return Buffer{&region{}, 0, n}
}

// Reset takes back all the buffers, and keeps their memory for new ones.
func (a *Arena) Reset() {
	for i := range a.blocks {
		a.blocks[i].used = 0
	}
}

// Free is Reset, and gives the memory back.
func (a *Arena) Free() {
	if a.d.Wait() != nil {
		return
	}
	for _, b := range a.blocks {
		a.d.vk.Free(b.Memory)
	}
	a.blocks, a.total = nil, 0
}

// Fit returns an error if that many more bytes exceed the card's memory. It names what needs them, and the fix.
func (d *Device) Fit(bytes int, what, fix string) error {
	if total, held := d.vk.Capacity(); held+bytes > total {
		return vulkan.Errorf("%s needs %.1f GB, but the GPU has %.1f GB of memory; %s, or use --device cpu", what, float64(bytes)/1e9, float64(total-held)/1e9, fix)
	}
	return nil
}
