package adapt

import (
	"bytes"
	"encoding/gob"
	"errors"
	"slices"

	"github.com/gymbridge/gymbridge/envs"
	"github.com/gymbridge/gymbridge/internal/compute/floats"
)

// stackSpace gives each leaf a first axis of n frames, as Gymnasium's FrameStackObservation does.
func stackSpace(s envs.Space, n int) envs.Space {
	s.Parts = slices.Clone(s.Parts)
	for i, part := range s.Parts {
		s.Parts[i] = stackSpace(part, n)
	}
	if s.Kind == envs.KindTuple || s.Kind == envs.KindDict {
		return s
	}
	if s.Shape, s.Names = slices.Concat([]int{n}, s.Shape), nil; s.Kind == envs.KindDiscrete {
		s.Kind = envs.KindMultiDiscrete
	}
	for _, bounds := range []*envs.Bounds{&s.Low, &s.High} {
		if len(*bounds) > 1 {
			*bounds = slices.Repeat(*bounds, n)
		}
	}
	return s
}

// stack moves observations into stacks of them. A stack of one is a copy.
type stack struct {
	leaves         []stackedLeaf
	values, pixels int // of a stack
}

// stackedLeaf says where a leaf lies in an observation and in a stack. A vector
// of bytes becomes an image there.
type stackedLeaf struct {
	from, to, size, total int
	wasImage, isImage     bool
	padding               []float64 // one frame, or nil
}

func newStack(single, stacked envs.Space, padding []float64) (s stack) {
	if len(padding) == 1 {
		padding = slices.Repeat(padding, single.Size())
	}
	singles := single.Leaves()
	for i, to := range stacked.Leaves() {
		from := singles[i]
		leaf := stackedLeaf{from.Offset, to.Offset, from.Size(), to.Size(), from.IsImage(), to.IsImage(), nil}
		if len(padding) > 0 {
			leaf.padding, padding = padding[:leaf.size], padding[leaf.size:]
		}
		s.leaves = append(s.leaves, leaf)
		if to.IsImage() {
			s.pixels += to.Size()
		} else {
			s.values += to.Size()
		}
	}
	return s
}

// fill begins an episode with obs. The older frames are the padding, or else copies of obs.
func (s stack) fill(dst *envs.Observation, obs envs.Observation) { s.put(dst, obs, true) }

// push drops the oldest frame, and appends obs.
func (s stack) push(dst *envs.Observation, obs envs.Observation) { s.put(dst, obs, false) }

func (s stack) put(dst *envs.Observation, obs envs.Observation, all bool) {
	floats.Resize(&dst.Values, s.values)
	floats.Resize(&dst.Pixels, s.pixels)
	for _, l := range s.leaves {
		switch {
		case l.wasImage:
			putFrame(dst.Pixels[l.to:][:l.total], obs.Pixels[l.from:][:l.size], all, l.padding)
		case l.isImage:
			putFrame(dst.Pixels[l.to:][:l.total], obs.Values[l.from:][:l.size], all, l.padding)
		default:
			putFrame(dst.Values[l.to:][:l.total], obs.Values[l.from:][:l.size], all, l.padding)
		}
	}
}

func putFrame[To, From uint8 | float64](frames []To, frame []From, all bool, padding []float64) {
	last := frames[copy(frames, frames[len(frame):]):]
	for i, x := range frame {
		last[i] = To(x)
	}
	for at := 0; all && at < len(frames)-len(frame); at += len(frame) {
		copy(frames[at:], last)
		for i, x := range padding {
			frames[at+i] = To(x)
		}
	}
}

type snapshotView struct {
	*view
	inner envs.Snapshotter
}

type snapshot struct {
	Inner  []byte
	Stacks []envs.Observation
}

func (v *snapshotView) Snapshot() (_ []byte, err error) {
	var state snapshot
	if state.Inner, err = v.inner.Snapshot(); err != nil {
		return nil, err
	}
	for _, c := range v.copies {
		state.Stacks = append(state.Stacks, c.now)
	}
	var out bytes.Buffer
	err = gob.NewEncoder(&out).Encode(state)
	return out.Bytes(), err
}

func (v *snapshotView) Restore(data []byte) error {
	var state snapshot
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&state); err != nil || len(state.Stacks) != len(v.copies) {
		return errors.Join(errors.New("the snapshot has no frames for these envs"), err)
	}
	for i, now := range state.Stacks {
		v.copies[i].now = now
	}
	return v.inner.Restore(state.Inner)
}
