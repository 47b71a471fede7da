package replay

import (
	"bytes"
	"fmt"

	"github.com/gymbridge/gymbridge/agent/nn"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
	"github.com/gymbridge/gymbridge/internal/compute/kernel"
)

// imageStore keeps one image of the observation for a replay, as bytes. It cuts
// the image into frames along its planes, or else along its depth, and keeps a
// log of frames for each stream. An image is a stretch of that log, so the frames
// that it shares with the image before are stored once.
type imageStore struct {
	lo, hi      int // its range of features
	stack, size int // frames in an image, and bytes in a frame
	// Pixel j of frame i is feature lo + i·frameStep + j·pixelStep.
	frameStep, pixelStep int
	perChunk             int // frames

	logs []frameLog
	// starts has two places in a log for each record: those of its image and of the next.
	starts  []int
	spare   [][]byte
	current []byte
	onGPU   *gpuFrames
}

// frameLog holds frames First to End-1, in chunks, since how many a replay
// needs depends on the env.
type frameLog struct {
	chunks [][]byte
	frameRange
}

// frameRange is exported field by field, for checkpoints.
type frameRange struct{ First, End int }

func newImageStore(image nn.Tower, envs, capacity int) *imageStore {
	const chunkBytes = 1 << 20
	total := image.Planes * image.Height * image.Width * image.Depth
	s := &imageStore{lo: image.Offset, hi: image.Offset + total, logs: make([]frameLog, envs), current: make([]byte, total)}
	s.starts = make([]int, 0, 2*capacity)
	if image.Planes > 1 {
		s.stack, s.size, s.frameStep, s.pixelStep = image.Planes, total/image.Planes, total/image.Planes, 1
	} else {
		s.stack, s.size, s.frameStep, s.pixelStep = image.Depth, total/image.Depth, 1, image.Depth
	}
	s.perChunk = max(1, min(chunkBytes/s.size, capacity/envs/8))
	return s
}

func (s *imageStore) addState(state map[string]any, prefix string) {
	if s.onGPU != nil {
		s.onGPU.forget()
	}
	state[prefix+"starts"] = &s.starts
	for i := range s.logs {
		state[fmt.Sprint(prefix, i, ".frames")], state[fmt.Sprint(prefix, i, ".range")] = &s.logs[i].chunks, &s.logs[i].frameRange
	}
}

func (s *imageStore) frame(log *frameLog, at int) []byte {
	at -= log.First
	return floats.Row(log.chunks[at/s.perChunk], at%s.perChunk, s.size)
}

// drop frees the frames before the next image of a stream's oldest record, or all if the stream is emptied.
func (s *imageStore) drop(stream, record int, emptied bool) {
	log := &s.logs[stream]
	if emptied {
		s.spare = append(s.spare, log.chunks...)
		log.chunks, log.First = nil, log.End
	}
	for log.First+s.perChunk <= s.starts[2*record+1] {
		s.spare = append(s.spare, log.chunks[0])
		log.chunks, log.First = log.chunks[1:], log.First+s.perChunk
	}
}

// put stores the images of a stream's newest record.
func (s *imageStore) put(stream, record int, features, next []float32) {
	log := &s.logs[stream]
	for len(s.starts) <= 2*record {
		s.starts = append(s.starts, 0, 0)
	}
	s.starts[2*record] = s.add(log, features)
	s.starts[2*record+1] = s.add(log, next)
}

// add makes the log end with the image, and returns where that starts.
func (s *imageStore) add(log *frameLog, features []float32) int {
	for i := range s.stack {
		kernel.ToPixels(floats.Row(s.current, i, s.size), features[s.lo+i*s.frameStep:], s.pixelStep)
	}
	shared := min(s.stack, log.End-log.First)
	for !s.endsWith(log, shared) {
		shared--
	}
	for i := shared; i < s.stack; i++ {
		if log.End-log.First == len(log.chunks)*s.perChunk {
			log.chunks = append(log.chunks, s.newChunk())
		}
		copy(s.frame(log, log.End), floats.Row(s.current, i, s.size))
		log.End++
	}
	return log.End - s.stack
}

// endsWith reports whether the log ends with the first n frames of the current image.
func (s *imageStore) endsWith(log *frameLog, n int) bool {
	for i := range n {
		if !bytes.Equal(s.frame(log, log.End-n+i), floats.Row(s.current, i, s.size)) {
			return false
		}
	}
	return true
}

func (s *imageStore) newChunk() (chunk []byte) {
	if last := len(s.spare) - 1; last >= 0 {
		chunk, s.spare = s.spare[last], s.spare[:last]
		return chunk
	}
	return make([]byte, s.perChunk*s.size)
}

// get writes the features of a record's image: 0 is the one observed, and 1 the next.
func (s *imageStore) get(features []float32, stream, record, which int) {
	log, start := &s.logs[stream], s.starts[2*record+which]
	for i := range s.stack {
		kernel.FromPixels(features[s.lo+i*s.frameStep:], s.frame(log, start+i), s.pixelStep)
	}
}
