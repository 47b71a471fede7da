package replay

import (
	"fmt"
	"math"

	"github.com/gymbridge/gymbridge/internal/compute/gpu"
)

// gpuFrames is a GPU's copy of an imageStore, chunk for chunk. A frame goes there
// when a batch first needs it or a later one of its chunk. The CPU's copy serves checkpoints.
type gpuFrames struct {
	device *gpu.Device
	arena  *gpu.Arena
	logs   []gpuLog
	spare  []gpu.Buffer
}

type gpuLog struct {
	first  int // frame
	chunks []gpuChunk
}

type gpuChunk struct {
	gpu.Buffer
	sent int // frames
}

// KeepFramesOn has a GPU keep the frames, for [Store.AppendPacked]. It refuses a store that cannot fit there.
func (s *Store) KeepFramesOn(device *gpu.Device) error {
	bytes := 0
	for _, image := range s.Images {
		bytes += s.capacity * image.Height * image.Width * image.Depth
	}
	for _, image := range s.images {
		image.onGPU = &gpuFrames{device: device, arena: device.NewArena(), logs: make([]gpuLog, s.Envs)}
	}
	return device.Fit(bytes, fmt.Sprintf("a replay of %d steps", s.capacity), "lower buffer_size")
}

// PackedImages returns how many floats stand for each image in a packed row.
func (s *Store) PackedImages() (widths []int) {
	for _, image := range s.images {
		widths = append(widths, 2*image.stack)
	}
	return widths
}

// AppendPacked appends a record's features, 0 for those observed and 1 for the
// next. In place of each image it has the addresses that [gpu.Program.Frames] takes.
func (s *Store) AppendPacked(dst []float32, record, which int) []float32 {
	stored, at := s.observation(record, which), 0
	for _, span := range s.spans {
		dst, stored, at = append(dst, stored[:span.Lo-at]...), stored[span.Lo-at:], span.Hi
		image := span.image
		if image == nil {
			dst = append(dst, make([]float32, span.Hi-span.Lo)...)
			setOneHot(dst[len(dst)-(span.Hi-span.Lo):], stored[0])
			stored = stored[1:]
			continue
		}
		for i := range image.stack {
			address := image.addressOf(s.stream(record), image.starts[2*record+which]+i)
			dst = append(dst, math.Float32frombits(uint32(address)), math.Float32frombits(uint32(address>>32)))
		}
	}
	return append(dst, stored...)
}

// trimOnGPU frees the GPU's copies of the chunks that a stream's log has dropped.
func (s *imageStore) trimOnGPU(stream int) {
	g, log, copied := s.onGPU, &s.logs[stream], &s.onGPU.logs[stream]
	for ; copied.first < log.First && len(copied.chunks) > 0; copied.first += s.perChunk {
		g.recycle(copied.chunks[0])
		copied.chunks = copied.chunks[1:]
	}
	copied.first = log.First
}

// addressOf returns where the GPU has a frame of a stream's log.
func (s *imageStore) addressOf(stream, at int) uint64 {
	s.trimOnGPU(stream)
	g, log, copied, words := s.onGPU, &s.logs[stream], &s.onGPU.logs[stream], (s.size+3)/4
	number, place := (at-log.First)/s.perChunk, (at-log.First)%s.perChunk
	for len(copied.chunks) <= number {
		copied.chunks = append(copied.chunks, gpuChunk{Buffer: g.newChunk(s.perChunk * words)})
	}
	chunk := &copied.chunks[number]
	for ; chunk.sent <= place; chunk.sent++ {
		g.device.WriteBytes(chunk.Slice(chunk.sent*words, chunk.Len()), s.frame(log, at-place+chunk.sent))
	}
	return chunk.Slice(place*words, (place+1)*words).Address()
}

func (g *gpuFrames) newChunk(words int) (chunk gpu.Buffer) {
	if last := len(g.spare) - 1; last >= 0 {
		chunk, g.spare = g.spare[last], g.spare[:last]
		return chunk
	}
	return g.arena.New(words)
}

func (g *gpuFrames) recycle(chunk gpuChunk) {
	_ = g.device.Wait() // a write to it may be waiting; the next update reports any failure
	g.spare = append(g.spare, chunk.Buffer)
}

// forget drops the frames, since the CPU's may be replaced.
func (g *gpuFrames) forget() {
	for i, log := range g.logs {
		for _, chunk := range log.chunks {
			g.recycle(chunk)
		}
		g.logs[i] = gpuLog{}
	}
}
